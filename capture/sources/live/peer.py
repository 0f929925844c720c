"""aiortc as a box needs it. aiortc has no settings for these things, so importing this module adjusts it."""

import asyncio
import copy
import queue
import threading
from contextvars import ContextVar
from typing import Any

import aioice.ice
import aioice.turn
import aiortc.rtcrtpreceiver
import av
from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpCodecParameters
from aiortc.codecs import CODECS, get_decoder
from aiortc.jitterbuffer import JitterFrame

MAX_FRAME_PIXELS = 4096 * 2304
_MAX_UNDECODED_FRAMES = 90
_SOCKET_BUFFER_BYTES = 4_000_000  # senders that do not pace their keyframes overflow aioice's 256 KB
_MORE_H264_PROFILES = ("640c1f", "64001f", "4d001f")  # constrained high, high and main: the decoder reads them all

_local_addresses: ContextVar[list[str]] = ContextVar("local_addresses")


class OversizedFrame:
    """Comes out of a video track in place of a picture that was too large to decode."""


def new_peer() -> RTCPeerConnection:
    return RTCPeerConnection(RTCConfiguration(iceServers=[]))  # the default list names a public host


async def describe(peer: RTCPeerConnection, addresses: list[str]) -> str:
    """Makes the peer's offer or answer, with one socket and one candidate for each of these addresses of ours."""
    before = _local_addresses.set(addresses)
    try:
        await peer.setLocalDescription()
    finally:
        _local_addresses.reset(before)
    return peer.localDescription.sdp


def _decode_video(
    loop: asyncio.AbstractEventLoop,
    encoded: queue.Queue[tuple[RTCRtpCodecParameters, JitterFrame] | None],
    decoded: asyncio.Queue[object],
    needs_keyframe: threading.Event,
) -> None:
    """A receiver's decoding thread. Unlike aiortc's, it bounds its backlog and the picture size, and skips sound."""
    decoders: dict[str, Any] = {}
    while task := encoded.get():
        codec, frame = task
        if not codec.mimeType.startswith("video/"):
            continue
        if encoded.qsize() > _MAX_UNDECODED_FRAMES:
            needs_keyframe.set()  # the receiver now asks for one, and queues nothing until it comes
            with encoded.mutex:
                while encoded.queue and encoded.queue[0] is not None:
                    encoded.queue.popleft()
            continue
        if codec.name not in decoders:
            decoders[codec.name] = get_decoder(codec)
            decoders[codec.name].codec.options = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}
        decoder = decoders[codec.name]
        try:
            pictures = decoder.decode(frame)
        except av.FFmpegError:
            needs_keyframe.set()
            pictures = [OversizedFrame()] if decoder.codec.width * decoder.codec.height > MAX_FRAME_PIXELS else []
        for picture in pictures:
            loop.call_soon_threadsafe(decoded.put_nowait, picture)
    loop.call_soon_threadsafe(decoded.put_nowait, None)


def _accept_h264_profile(profile: str) -> None:
    """Adds a copy of the last H.264 entry, and of the retransmission entry that follows it."""
    codec, repair = copy.deepcopy(CODECS["video"][-2:])
    codec.parameters["profile-level-id"] = profile
    codec.payloadType = repair.parameters["apt"] = (repair.payloadType or 0) + 1
    repair.payloadType = codec.payloadType + 1
    CODECS["video"] += [codec, repair]


for _profile in _MORE_H264_PROFILES:
    _accept_h264_profile(_profile)
aioice.turn.UDP_SOCKET_BUFFER_SIZE = _SOCKET_BUFFER_BYTES
aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: _local_addresses.get([])
aiortc.rtcrtpreceiver.decoder_worker = _decode_video  # type: ignore[assignment]
