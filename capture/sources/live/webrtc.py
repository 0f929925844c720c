"""Video from a phone, or any WHIP sender, over one connection after another."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import replace

from aiortc import RTCDataChannel, RTCRtpReceiver, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from ...errors import UserError
from .encoded import Encoded
from .peer import describe, new_peer
from .sdp import MalformedOffer, checked_offer, with_bitrate
from .sensors import Sensors

_DRAIN_SECONDS = 0.1
_KEYFRAME_PAUSE_SECONDS = 0.5
_BROWSER_LONG_SIDE = 1280  # what the app asks the camera for
_TRANSPORT_LINE = re.compile(r"^a=(?:ice-ufrag|ice-pwd|fingerprint|setup):.*\n", re.MULTILINE)


def with_mux_only(description: str) -> str:
    """WHIP asks for this line in offers and answers, and aiortc does not write it."""
    return description.replace("a=rtcp-mux\r\n", "a=rtcp-mux\r\na=rtcp-mux-only\r\n")


def _with_shared_transport(offer: str) -> str:
    """A bundle-only section may leave its transport to the first, but aiortc looks for one in each."""
    session, first, *others = re.split(r"(?m)^(?=m=)", offer)
    shared = "".join(_TRANSPORT_LINE.findall(first)) + "a=rtcp-mux\r\n"
    others = [_TRANSPORT_LINE.sub("", each) + shared if "a=bundle-only" in each else each for each in others]
    return "".join([session, first, *others])


class Link:
    """One WebRTC connection that receives video."""

    def __init__(self) -> None:
        self.least_side = 0  # of a sender that fits the picture's size to the network
        self.sensors = Sensors()
        self._peer = new_peer()
        self._video = self._peer.addTransceiver("video", direction="recvonly")
        self._reading: asyncio.Task[None] | None = None
        self._asked_at = -_KEYFRAME_PAUSE_SECONDS
        self._peer.on("datachannel", self._listen)
        # H.264 first: only it carries the colour tags, without which reds and greens shift.
        codecs = RTCRtpReceiver.getCapabilities("video")
        assert codecs is not None
        self._video.setCodecPreferences(sorted(codecs.codecs, key=lambda codec: codec.name != "H264"))

    @property
    def connected(self) -> bool:
        return self._peer.connectionState == "connected"

    async def answer(self, offer: str, addresses: list[str], bits_per_second: float) -> str:
        """Answers with candidates at these addresses of ours. The sender must reach one of them."""
        offer = _with_shared_transport(checked_offer(offer))
        if " transport-cc" in offer:  # browsers offer it; senders of a file do not
            self.least_side = _BROWSER_LONG_SIDE
        try:
            await self._peer.setRemoteDescription(RTCSessionDescription(offer, "offer"))
            answer = await describe(self._peer, addresses)
        except Exception as error:  # as with its parser, aiortc has no one error for an offer that it cannot apply
            raise MalformedOffer from error
        if self._video.receiver.track is None:
            raise UserError("The offer has no video format that the box reads. Send H.264 or VP8.")
        return with_mux_only(with_bitrate(answer, bits_per_second))

    def deliver_to(self, receive: Callable[[Encoded], None]) -> None:
        self._reading = asyncio.create_task(self._read(receive))

    def stop_delivering(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def ask_for_keyframe(self) -> None:
        if self.connected and time.monotonic() > self._asked_at + _KEYFRAME_PAUSE_SECONDS:
            self._asked_at = time.monotonic()
            for source in self._video.receiver.getSynchronizationSources():
                await self._video.receiver._send_rtcp_pli(source.source)  # aiortc has no public way

    async def close(self) -> None:
        """Returns once every frame that had arrived is delivered."""
        await self._peer.close()
        if self._reading:  # it ends by itself, unless the video never started
            await asyncio.wait([self._reading], timeout=_DRAIN_SECONDS)
            self._reading.cancel()

    async def _read(self, receive: Callable[[Encoded], None]) -> None:
        with contextlib.suppress(MediaStreamError):
            while True:
                frame: object = await self._video.receiver.track.recv()
                assert isinstance(frame, Encoded)
                up = self.sensors.up(time.monotonic())
                receive(replace(frame, up=up, hidden=self.sensors.hidden, least_side=self.least_side))

    def _listen(self, channel: RTCDataChannel) -> None:
        if channel.label == "phone":
            channel.on("message", lambda text: self.sensors.read(text, time.monotonic()))
