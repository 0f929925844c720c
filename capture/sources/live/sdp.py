"""What the box takes out of a sender's offer, and adds to its answer."""

import re

from aiortc.sdp import SessionDescription

from ...errors import UserError

_CEILING_OVER_START = 4 / 3
_FLOOR_OVER_START = 1 / 2  # aiortc takes a busy box for a slow network; but weak Wi-Fi needs room to back off


class MalformedOffer(UserError):
    def __init__(self) -> None:
        super().__init__("The offer is not valid SDP for WebRTC.")


def checked_offer(offer: str) -> str:
    """The offer without its candidates: the box sends nothing to an address just because an offer names it."""
    lines = [line for line in offer.splitlines() if not line.startswith(("a=candidate", "a=end-of-candidates"))]
    offer = "\r\n".join([*lines, ""])
    try:
        sections = SessionDescription.parse(offer).media
    except Exception as error:  # aiortc's parser lets assertion, index, key and value errors through
        raise MalformedOffer from error
    if not any(section.dtls and section.dtls.fingerprints for section in sections):
        raise MalformedOffer
    videos = [section for section in sections if section.kind == "video"]
    kinds = [section.kind for section in sections]
    if not videos or videos[0].direction in ("recvonly", "inactive") or len(set(kinds)) < len(kinds):
        raise UserError("The offer must send one video track, with at most one sound track and one data channel.")
    return offer


def with_bitrate(answer: str, bits_per_second: float) -> str:
    """Tells a browser to start at this rate. Alone it starts at 0.3 Mbit/s, and sends 270p or 2 frames a second."""
    start = bits_per_second / 1000
    rates = (
        f"x-google-start-bitrate={start:.0f};x-google-min-bitrate={start * _FLOOR_OVER_START:.0f};"
        f"x-google-max-bitrate={start * _CEILING_OVER_START:.0f}"
    )
    for mapping, payload_type in re.findall(r"^(a=rtpmap:(\d+) (?:H264|VP8)/90000\r\n)", answer, re.MULTILINE):
        parameters = f"a=fmtp:{payload_type} "
        if parameters in answer:
            answer = answer.replace(parameters, f"{parameters}{rates};")
        else:
            answer = answer.replace(mapping, f"{mapping}{parameters}{rates}\r\n")
    return answer
