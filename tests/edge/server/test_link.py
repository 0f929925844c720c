"""One sender and one receiver, with no server between."""

import asyncio
import re

import cv2
import numpy as np
import pytest
from aiortc import AudioStreamTrack, RTCSessionDescription, VideoStreamTrack

from support.phones import walk_pictures
from walksplat.capture.frame import Frame
from walksplat.capture.sources.live import peer
from walksplat.capture.sources.live.encoded import Decoder
from walksplat.capture.sources.live.outgoing import Outgoing
from walksplat.capture.sources.live.webrtc import Link, with_mux_only
from walksplat.capture.sources.video_frames import to_picture


async def receive(link, count):
    arrivals, decoder = asyncio.Queue(), Decoder()
    link.deliver_to(arrivals.put_nowait)
    return [to_picture(decoder.decode(await arrivals.get()), 640) for _ in range(count)]


def test_pictures_arrive_sharp_and_true_in_colour_whatever_their_size():
    red = np.full((65, 97, 3), (200, 40, 40), np.uint8)
    pictures = [*walk_pictures()[:5], red]

    async def exchange():
        outgoing, link = Outgoing(), Link()
        answer = await link.answer(await outgoing.offer("127.0.0.1"), ["127.0.0.1"], 6e6)
        await outgoing.play(answer, (Frame(index, index / 30, picture) for index, picture in enumerate(pictures)))
        arrived = await receive(link, len(pictures))
        await asyncio.gather(outgoing.peer.close(), link.close())
        return arrived

    *walk, flat = asyncio.run(exchange())
    grey = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (*walk, *pictures[:5])]
    assert min(map(cv2.PSNR, grey[:5], grey[5:])) > 36
    np.testing.assert_allclose(flat, red[:64, :96], atol=3)


def test_h264_is_preferred_and_vp8_works():
    async def exchange(offered):
        sender, link = peer.new_peer(), Link()
        sender.addTrack(VideoStreamTrack())
        answer = await link.answer(offered(await peer.describe(sender, ["127.0.0.1"])), ["127.0.0.1"], 3e6)
        await sender.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        await receive(link, 2)
        await asyncio.gather(sender.close(), link.close())
        payload_type, name = re.search(r"a=rtpmap:(\d+) (\w+)", answer).groups()
        assert f"a=fmtp:{payload_type} x-google-start-bitrate=3000;" in answer
        return name

    assert asyncio.run(exchange(lambda offer: offer)) == "H264"
    assert asyncio.run(exchange(lambda offer: offer.replace("H264", "AV1"))) == "VP8"


def as_in_the_standard(offer):
    """As figure 2 of RFC 9725 has it: the video is bundle-only, with port 0 and no transport of its own."""
    sound, video = offer.split("m=video")
    video = re.sub(r"^(c=|a=(ice-|fingerprint|setup|rtcp:|rtcp-mux|candidate|end-of-c)).*\n", "", video, flags=re.M)
    return with_mux_only(sound) + "m=video" + re.sub(r"\d+", "0", video, count=1) + "a=bundle-only\r\n"


@pytest.mark.parametrize("offered", [str, as_in_the_standard, lambda offer: offer.replace("actpass", "active")])
def test_every_kind_of_offer_that_whip_allows_is_answered_as_it_asks(offered):
    async def exchange():
        sender, link = peer.new_peer(), Link()
        sender.addTrack(AudioStreamTrack())
        sender.addTrack(VideoStreamTrack())
        offer = await peer.describe(sender, ["127.0.0.1"])
        assert offer.count("a=sendrecv") == 2
        answer = await link.answer(offered(offer), ["127.0.0.1"], 3e6)
        await sender.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        await asyncio.wait_for(receive(link, 1), 30)
        await asyncio.gather(sender.close(), link.close())
        return answer

    answer = asyncio.run(exchange())
    assert "a=group:BUNDLE 0 1" in answer
    assert answer.count("a=recvonly") == answer.count("a=rtcp-mux-only") == 2
    assert len(set(re.findall(r"a=candidate:.*", answer))) == 1


def test_only_a_sender_with_a_browsers_congestion_control_may_start_small():
    async def may_start_small(feedback):
        outgoing, link = Outgoing(), Link()
        offer = await outgoing.offer("127.0.0.1")
        await link.answer(offer.replace("goog-remb", feedback), ["127.0.0.1"], 6e6)
        await asyncio.gather(outgoing.peer.close(), link.close())
        return link.least_side

    assert asyncio.run(may_start_small("transport-cc"))
    assert not asyncio.run(may_start_small("goog-remb"))


def test_the_box_can_ask_for_a_keyframe():
    async def exchange():
        outgoing, link, arrivals = Outgoing(), Link(), asyncio.Queue()
        answer = await link.answer(await outgoing.offer("127.0.0.1"), ["127.0.0.1"], 6e6)
        await outgoing.play(answer, (Frame(index, index / 30, walk_pictures()[0]) for index in range(200)))
        link.deliver_to(arrivals.put_nowait)
        assert [(await arrivals.get()).is_key for _ in range(2)] == [True, False]
        await link.ask_for_keyframe()
        while not (await asyncio.wait_for(arrivals.get(), 30)).is_key:
            pass
        await asyncio.gather(outgoing.peer.close(), link.close())

    asyncio.run(exchange())
