"""aiortc as a box needs it. aiortc has no settings for these things, so importing this module adjusts it."""

import asyncio
import copy
import queue
import threading
from contextvars import ContextVar

import aioice.ice
import aioice.turn
import aiortc.rtcrtpreceiver
from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpCodecParameters
from aiortc.codecs import CODECS, is_keyframe
from aiortc.jitterbuffer import JitterFrame

from .encoded import Codec, Encoded

_CODECS: dict[str, Codec] = {"H264": "h264", "VP8": "vp8"}
_SOCKET_BUFFER_BYTES = 4_000_000  # senders that do not pace their keyframes overflow aioice's 256 KB
_MORE_H264_PROFILES = ("640c1f", "64001f", "4d001f")  # constrained high, high and main: the decoder reads them all

_local_addresses: ContextVar[list[str]] = ContextVar("local_addresses")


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


def _pass_on_undecoded(
    loop: asyncio.AbstractEventLoop,
    received: queue.Queue[tuple[RTCRtpCodecParameters, JitterFrame] | None],
    track: asyncio.Queue[object],
    _: threading.Event,
) -> None:
    """In place of a receiver's decoding thread: its track yields Encoded frames, to be recorded, and no sound."""
    while task := received.get():
        codec, frame = task
        if codec.name in _CODECS:
            seconds, is_key = frame.timestamp / codec.clockRate, is_keyframe(codec, frame.data)
            loop.call_soon_threadsafe(track.put_nowait, Encoded(_CODECS[codec.name], frame.data, seconds, is_key))
    loop.call_soon_threadsafe(track.put_nowait, None)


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
aiortc.rtcrtpreceiver.decoder_worker = _pass_on_undecoded  # type: ignore[assignment]
