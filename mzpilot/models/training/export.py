"""scikit-learn estimators to an ONNX file with its card and checksum, and networks back again."""

import importlib.metadata
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType

from mzpilot import __version__
from mzpilot.models.card import Card
from mzpilot.models.runtime import INPUT_NAME, ModelFile
from mzpilot.models.sealing import seal
from mzpilot.models.training.network import Layers

AGREEMENT = 1e-4
AGREEMENT_SCORE = "largest difference from scikit-learn"
_OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8
_SAMPLE_ROWS = 2000
_HALF = ".half"


def _member_graph(estimator: Any, width: int, prefix: str) -> onnx.GraphProto:
    model = convert_sklearn(
        estimator,
        initial_types=[(INPUT_NAME, FloatTensorType([None, width]))],
        target_opset=_OPSETS,
    )
    graph = compose.add_prefix_graph(model.graph, prefix)
    graph.node.insert(0, helper.make_node("Identity", [INPUT_NAME], [prefix + INPUT_NAME]))
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and (values.astype(np.float16) == values).all():
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF))
            graph.node.insert(0, helper.make_node("Cast", [name + _HALF], [name], to=TensorProto.FLOAT))
    return graph


def with_scores(file: ModelFile, scores: dict[str, float]) -> ModelFile:
    """The same model with more scores on its card."""
    card = msgspec.structs.replace(file.card, scores={**file.card.scores, **scores})
    return ModelFile(seal(onnx.load_from_string(file.content), card), file.name)


def export(members: Sequence[Any], card: Card, features: NDArray[np.float32]) -> ModelFile:
    """The mean of some regressors as a model file, checked against scikit-learn on rows of `features`."""
    sample = features[:: max(1, len(features) // _SAMPLE_ROWS)]
    expected = np.mean([member.predict(sample) for member in members], axis=0).reshape(len(sample), -1)
    width, outputs = sample.shape[1], expected.shape[1]
    graphs = [_member_graph(member, width, f"member{at}/") for at, member in enumerate(members)]
    graph = helper.make_graph(
        [
            *(node for graph in graphs for node in graph.node),
            helper.make_node("Mean", [graph.output[0].name for graph in graphs], ["mean"]),
            # skl2onnx flattens a network's outputs into one column.
            helper.make_node("Constant", [], ["shape"], value_ints=[-1, outputs]),
            helper.make_node("Reshape", ["mean", "shape"], ["output"]),
        ],
        card.kind,
        [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, [None, width])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [None, outputs])],
        [tensor for graph in graphs for tensor in graph.initializer],
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="mzpilot")
    software = {name: importlib.metadata.version(name) for name in ("scikit-learn", "skl2onnx")}
    card = msgspec.structs.replace(card, software={"mzpilot": __version__, **software})
    file = ModelFile(seal(model, card), f"the new {card.kind} model")
    difference = float(np.abs(file.run(sample) - expected).max())
    if not difference <= AGREEMENT:
        raise RuntimeError(f"The exported model differs from scikit-learn's by {difference:.2g}.")
    return with_scores(file, {AGREEMENT_SCORE: difference})


def network_layers(file: ModelFile) -> list[Layers]:
    """The weights of each network in a file that `export` wrote, to go on training from."""
    graph = onnx.load_from_string(file.content).graph
    tensors = {
        tensor.name.removesuffix(_HALF): numpy_helper.to_array(tensor).astype(np.float32)
        for tensor in graph.initializer
    }
    biases = {node.input[0]: tensors[node.input[1]].ravel() for node in graph.node if node.op_type == "Add"}
    members: dict[str, Layers] = {}
    for node in graph.node:
        if node.op_type == "MatMul":
            member = node.input[1].partition("/")[0]
            members.setdefault(member, []).append((tensors[node.input[1]], biases[node.output[0]]))
    return list(members.values())
