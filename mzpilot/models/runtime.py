"""Loading and running ONNX files. No other module imports onnxruntime."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.errors import UserError
from mzpilot.formats.files import read_bytes
from mzpilot.models.card import CARD_KEY, CHECKSUM_LENGTH, Card, Features, checksum

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
import onnxruntime

onnxruntime.disable_telemetry_events()

SHIPPED = Path(__file__).parent / "shipped"
INPUT_NAME = "features"
MAX_MODEL_BYTES = 1024**3
_FATAL_ONLY = 4


class ModelFile:
    """An ONNX graph from rows of features to rows of outputs, with its card."""

    def __init__(self, content: bytes, name: str, threads: int = 1) -> None:
        self.name, self.content = name, content
        if CARD_KEY.encode() not in content:
            raise UserError(
                f"{name} is not an mzpilot model, or is cut short: it has no card. "
                "Name a file that `mzpilot train` wrote, or copy it again."
            )
        # A changed weight would still load, and give wrong numbers.
        if checksum(content) != content[-CHECKSUM_LENGTH:]:
            raise UserError(
                f"{name} is damaged: its checksum does not match. Copy the file again, or retrain."
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(threads, 1)
        options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            self.card = msgspec.json.decode(
                self._session.get_modelmeta().custom_metadata_map[CARD_KEY], type=Card
            )
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise UserError(f"This version of mzpilot cannot load {name} ({error}). Retrain it.") from None

    @classmethod
    def read(cls, path: Path, threads: int = 1) -> "ModelFile":
        return cls(read_bytes(path, MAX_MODEL_BYTES), str(path), threads)

    def require(self, kind: str, layouts: Mapping[str, Callable[[], Features]]) -> None:
        """Refuse a model of another kind, or one whose features are none of `layouts`."""
        if self.card.kind != kind:
            raise UserError(
                f"{self.name} is a {self.card.kind} model, but a {kind} model is needed here. "
                f"Name a file from `mzpilot train {kind}`, or none for the default."
            )
        features = self.card.features
        layout = layouts.get(features.name)
        if not layout or layout() != features or self._session.get_inputs()[0].shape[1] != features.width:
            raise UserError(
                f"{self.name} was trained on other features ({features.name}, version {features.version}) "
                f"than this version of mzpilot computes. Retrain it with `mzpilot train {kind}`."
            )

    def run(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._session.run(None, {INPUT_NAME: features})[0]
