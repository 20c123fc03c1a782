"""Putting the card and the checksum into an ONNX model."""

import msgspec
import onnx
from onnx import helper

from mzpilot.models.card import CARD_KEY, CHECKSUM_KEY, CHECKSUM_LENGTH, Card, checksum


def seal(model: onnx.ModelProto, card: Card) -> bytes:
    """The file's bytes. Joined protobuf messages read as one, which puts the checksum at the very end."""
    helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    trailer = onnx.ModelProto()
    helper.set_model_props(trailer, {CHECKSUM_KEY: "0" * CHECKSUM_LENGTH})
    content = model.SerializeToString() + trailer.SerializeToString()
    return content[:-CHECKSUM_LENGTH] + checksum(content)
