"""The wire: a MessagePack header frame, then raw little-endian arrays. See docs/protocol.md."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.scan import Chromatogram, ChromatogramHeader, Number, Scan, ScanHeader, Text

VERSION = 1
MAX_POINTS = 2_000_000
MAX_FRAME_BYTES = 8 * MAX_POINTS
MAX_FRAMES = 5  # any after these are ignored
MAX_HEADER_BYTES = 1024**2
_MAX_HEIGHT = 1e30  # sums of heights then stay finite in 32 bits
_UNEVEN_PAIR = b"", b"?"

Frames = Sequence[bytes]
StreamId = Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Message(msgspec.Struct, tag_field="type", kw_only=True, gc=False):
    version: int = VERSION


class RunStart(Message, tag="run_start"):
    """Opens a run, or takes it up again after a break."""

    stream: StreamId
    name: Text
    next_seq: Count = 1  # the oldest message that the sender can still deliver
    simulated: bool = False


class Numbered(Message):
    """What a run consists of: numbered from 1 within its stream, and kept until acknowledged."""

    stream: StreamId
    seq: Count


class ScanMessage(Numbered, tag="scan"):
    scan: ScanHeader
    sent_s: Number | None = None  # since 1970


class ChromatogramMessage(Numbered, tag="chromatogram"):
    chromatogram: ChromatogramHeader


class RunEnd(Numbered, tag="run_end"):
    problem: Text | None = None  # why the run is incomplete, if it is


class Heartbeat(Message, tag="heartbeat"):
    stream: StreamId
    seq: Count  # the last message sent


class StatusRequest(Message, tag="status_request"):
    pass


class StopRequest(Message, tag="stop"):
    pass


class Ready(Message, tag="ready"):
    """Answers `RunStart`: everything up to `seq` is on disk already."""

    stream: str
    seq: int
    ended: bool = False


class Ack(Message, tag="ack"):
    stream: str
    seq: int
    rejected: int = 0  # how many of the run's messages were malformed


class Resend(Message, tag="resend"):
    stream: str


class Refusal(Message, tag="error"):
    message: str


class StatusReply(Message, tag="status"):
    """Answers both requests. A second frame holds the status as JSON."""


Request = RunStart | ScanMessage | ChromatogramMessage | RunEnd | Heartbeat | StatusRequest | StopRequest
Reply = Ready | Ack | Resend | Refusal | StatusReply


class _Envelope(msgspec.Struct):
    """What can still be learned from a header that is otherwise unusable."""

    version: int = VERSION
    stream: StreamId | None = None
    seq: Count | None = None


class WireError(Exception):
    """A message that breaks the protocol. `stream` and `seq` are set where they could be read."""

    def __init__(self, reason: str, stream: str | None = None, seq: int | None = None) -> None:
        super().__init__(reason)
        self.stream, self.seq = stream, seq


encode = msgspec.msgpack.Encoder(enc_hook=lambda number: number.item()).encode  # NumPy's scalars
_decode_request = msgspec.msgpack.Decoder(Request).decode
_decode_envelope = msgspec.msgpack.Decoder(_Envelope).decode
_decode_reply = msgspec.msgpack.Decoder(Reply).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def encode_item(item: Scan | Chromatogram, stream: str, seq: int, sent_s: float) -> Frames:
    if isinstance(item, Chromatogram):
        return [encode(ChromatogramMessage(stream, seq, item.header)), *_pack(item.rt_min, item.intensity)]
    frames = [encode(ScanMessage(stream, seq, item.header, sent_s)), *_pack(item.mz, item.intensity)]
    if item.noise_mz is not None and item.noise is not None:
        frames += _pack(item.noise_mz, item.noise)
    return frames


def _pack(positions: NDArray[np.float64], heights: NDArray[np.float32]) -> tuple[bytes, bytes]:
    if len(positions) > MAX_POINTS:
        return _UNEVEN_PAIR  # which is counted as rejected, where an oversized frame would only cut the link
    return positions.astype("<f8", copy=False).tobytes(), heights.astype("<f4", copy=False).tobytes()


def decode_reply(frames: Frames) -> Reply | None:
    """The daemon's reply, or None for one that this version does not know."""
    try:
        return _decode_reply(frames[0])
    except _UNREADABLE:
        return None


def decode_request(frames: Frames) -> tuple[Request, Scan | Chromatogram | None]:
    """A checked message, and the scan or chromatogram that it carries. Raises only `WireError`."""
    message = _decode_header(frames[0])
    try:
        if type(message) is ScanMessage:
            mz, intensity = _unpack(frames[1:3])
            noise_mz, noise = _unpack(frames[3:5]) if len(frames) > 3 else (None, None)
            return message, Scan(message.scan, mz, intensity, noise_mz, noise)
        if type(message) is ChromatogramMessage:
            return message, Chromatogram(message.chromatogram, *_unpack(frames[1:3]))
    except ValueError as error:
        assert isinstance(message, Numbered)
        raise WireError(str(error), message.stream, message.seq) from None
    return message, None


def _decode_header(header: bytes) -> Request:
    if len(header) > MAX_HEADER_BYTES:
        raise WireError(f"the header is over the limit of {MAX_HEADER_BYTES} bytes")
    try:
        message: Request = _decode_request(header)
        if message.version == VERSION:
            return message
    except _UNREADABLE as error:
        reason = str(error)[:200]
    try:
        envelope = _decode_envelope(header)
    except _UNREADABLE as error:
        raise WireError(f"the header is not a valid MessagePack map: {str(error)[:200]}") from None
    if envelope.version != VERSION:
        raise WireError(f"it is of protocol version {envelope.version}, and this daemon speaks {VERSION}")
    raise WireError(reason, envelope.stream, envelope.seq)


def _unpack(pair: Frames) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    if len(pair) != 2 or len(pair[0]) != 2 * len(pair[1]) or len(pair[1]) % 4:
        raise ValueError(
            f"arrays must be pairs of one length, up to {MAX_POINTS:,}: 64-bit positions, then 32-bit heights"
        )
    positions, heights = np.frombuffer(pair[0], "<f8"), np.frombuffer(pair[1], "<f4")
    if not len(positions):
        return positions, heights
    # Each comparison is false for NaN. argmin and argmax stop at one too, and cost less than min and max.
    if np.count_nonzero(positions[1:] >= positions[:-1]) != len(positions) - 1:
        order = positions.argsort(kind="stable")
        positions, heights = positions[order], heights[order]
    lowest, highest = heights[heights.argmin()], heights[heights.argmax()]
    if not (positions[0] > -1e9 and positions[-1] < 1e9 and lowest > -_MAX_HEIGHT and highest < _MAX_HEIGHT):
        raise ValueError("an array holds a value that is not finite, or is absurdly large")
    return positions, (heights if lowest >= 0 else heights.clip(0))
