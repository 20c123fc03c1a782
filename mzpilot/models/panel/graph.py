"""A panel as an ONNX graph: normalisation, imputation, the logistic score and the reference value."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mzpilot import __version__
from mzpilot.models.card import Card, Source
from mzpilot.models.panel.definition import KIND, SETTING, Definition
from mzpilot.models.panel.locked import LockedPanel
from mzpilot.models.runtime import INPUT_NAME, ModelFile
from mzpilot.models.sealing import seal

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, name: str, values: Any, kind: type = np.float64) -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, kind), name))
        return name

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"{operator}_{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]


def _row_median(graph: _Graph, values: str, width: int) -> str:
    """The median of what is not NaN: gaps sort to the end, and the middle of the rest is gathered."""
    is_gap = graph.add("IsNaN", values)
    filled = graph.add("Where", is_gap, graph.constant("last", np.inf), values)
    ordered = graph.add("TopK", filled, graph.constant("width", [width], np.int64), outputs=2, largest=0)
    present = graph.add("Cast", graph.add("Not", is_gap), to=TensorProto.INT64)
    count = graph.add("ReduceSum", present, graph.constant("across", [1], np.int64))
    doubled = graph.add("Sub", count, graph.constant("middle_pair", [[1, 0]], np.int64))
    places = graph.add("Div", doubled, graph.constant("two", 2, np.int64))
    return graph.add("ReduceMean", graph.add("GatherElements", ordered, places, axis=1), axes=[1])


def _build(definition: Definition) -> Any:
    graph, markers, width = _Graph(), definition.markers, len(definition.inputs)
    inputs = graph.add("Cast", INPUT_NAME, to=TensorProto.DOUBLE)
    levels = graph.add("Gather", inputs, graph.constant("markers", range(len(markers)), np.int64), axis=1)
    if definition.normalisers:
        places = graph.constant("normalisers", range(len(markers), width), np.int64)
        usual = graph.constant("normaliser_levels", [each.level for each in definition.normalisers])
        ratios = graph.add("Sub", graph.add("Gather", inputs, places, axis=1), usual)
        levels = graph.add("Sub", levels, _row_median(graph, ratios, len(definition.normalisers)))
    fills = graph.constant("imputation_values", [each.fill for each in markers])
    levels = graph.add("Where", graph.add("IsNaN", levels), fills, levels)
    total = graph.add(
        "MatMul", levels, graph.constant("coefficients", [[each.coefficient] for each in markers])
    )
    logit = graph.add("Add", total, graph.constant("intercept", definition.intercept))
    score = graph.add("Sigmoid", logit)
    is_case = graph.add("Greater", score, graph.constant("reference_value", definition.reference_value))
    columns = [graph.add("Cast", each, to=TensorProto.FLOAT) for each in (score, is_case, logit)]
    graph.nodes.append(helper.make_node("Concat", columns, ["score_call_logit"], axis=1))
    whole = helper.make_graph(
        graph.nodes,
        KIND,
        [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, [None, width])],
        [helper.make_tensor_value_info("score_call_logit", TensorProto.FLOAT, [None, 3])],
        graph.constants,
        doc_string=definition.use,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="mzpilot")


def lock(
    definition: Definition,
    method: str,
    sources: Sequence[Source] = (),
    seed: int = 0,
    settings: Mapping[str, float | str] | None = None,
    scores: Mapping[str, float] | None = None,
) -> LockedPanel:
    """Seal a definition with its card."""
    card = Card(
        kind=KIND,
        method=method,
        features=definition.features(),
        sources=tuple(sources),
        seed=seed,
        settings={**(settings or {}), SETTING: msgspec.json.encode(definition).decode()},
        scores={name: value for name, value in (scores or {}).items() if np.isfinite(value)},
        software={"mzpilot": __version__},
    )
    return LockedPanel(ModelFile(seal(_build(definition), card), "the new panel"))
