"""A live walk's order, its recording and its decoding, with no network."""

import io
import random
import threading
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from support.media import blotches
from walksplat.capture.sources.conform import Conformer
from walksplat.capture.sources.files.inputs import open_input
from walksplat.capture.sources.live.encoded import Encoded
from walksplat.capture.sources.live.playout import Playout
from walksplat.capture.sources.live.recorded import Recorded, Recorder
from walksplat.capture.sources.live.timeline import Timeline


def picture_at(step, size=(96, 64)):
    return np.ascontiguousarray(np.roll(cv2.resize(cv2.blur(blotches(96, 64), (9, 9)), size), step, axis=1))


def video(count, codec="h264", size=(96, 64), start=0):
    encoder = av.CodecContext.create({"h264": "libx264", "vp8": "libvpx"}[codec], "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.bit_rate = *size, "yuv420p", 2_000_000
    encoder.options = {"tune": "zerolatency", "g": "999", "qp": "18"} if codec == "h264" else {"lag-in-frames": "0"}
    for step in range(start, start + count):
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture_at(step, size), "rgb24"))
        yield Encoded(codec, bytes(packet), step / 30, packet.is_keyframe, up=(0, -1, 0))


def held(step):
    Image.fromarray(picture_at(step)).save(file := io.BytesIO(), "JPEG", quality=90)
    return Encoded("mjpeg", file.getvalue(), step / 30)


def record(folder, frames):
    recorder = Recorder(folder)
    for index, frame in frames:
        recorder.write(index, frame)
    recorder.close()


def played(frames, long_side=640):
    """Each frame as soon as it is decoded, so that none is dropped."""
    playout = Playout(lambda: None)
    out = playout.frames(long_side)
    for index, frame in frames:
        playout.put(index, frame)
        if index is not None:
            yield next(out)
    playout.close()


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_cuts_every_moment_is_taken_once_and_in_order(seed):
    chance, taken = random.Random(seed), []
    timeline = Timeline(lambda index, frame: taken.append((index, frame)))
    timeline.fills_gaps = True
    video_is_up, requests_pass, sent, pictures, origin = True, True, 0, [], 0
    for step in range(1500):
        now = step / 30
        if 30 < step < 1300 and chance.random() < 0.01:
            video_is_up, requests_pass = chance.choice([(True, True), (False, False), (False, True)])
            if video_is_up and chance.random() < 0.5:
                timeline.change_connection()
                origin = now
        video_is_up, requests_pass = video_is_up or step >= 1300, requests_pass or step >= 1300
        if video_is_up:
            timeline.add_video(Encoded("h264", b"", now - origin), 1000 + now)
            sent += 1
        pictures = [at for at in pictures if at > timeline.reached] + [now] * (step % 4 == 0)
        while requests_pass and pictures and pictures[0] < now - 0.7 and chance.random() < 0.7:
            timeline.add_held(Encoded("mjpeg", b"", pictures.pop(0)), 1000 + now)
    timeline.close()
    indices, seconds = np.array([(index, frame.seconds) for index, frame in taken if index is not None]).T
    assert indices.tolist() == list(range(timeline.count))
    assert np.diff(seconds).min() > 0 and np.diff(seconds).max() < 0.55
    assert seconds[-1] == pytest.approx(now, abs=0.1)
    assert sum(frame.codec == "h264" for _, frame in taken) == sent  # the decoder needs every one


def test_video_does_not_wait_for_ever_and_only_for_a_sender_that_holds_frames():
    for fills_gaps, counts in (True, [1, 1, 1, 4]), (False, [1, 2, 3, 4]):
        timeline, seen = Timeline(lambda *_: None), []
        timeline.fills_gaps = fills_gaps
        for now in (0, 5, 6, 40):
            timeline.add_video(Encoded("h264", b"", now), now)
            seen.append(timeline.count)
        assert seen == counts
        assert not timeline.add_held(Encoded("mjpeg", b"", 3), 40)  # too late
        assert not timeline.add_held(Encoded("mjpeg", b"", 1e9), 40)


@pytest.mark.parametrize("codec", ["h264", "vp8"])
def test_a_recording_gives_what_the_tracker_got_and_holds_the_bytes_that_came(tmp_path, codec):
    first, second = list(video(6, codec)), list(video(4, codec, (128, 96), start=12))
    frames = [*first[:4], held(6), held(9), *first[4:], *second]
    numbered = list(zip([0, 1, None, 2, 3, 4, None, None, 5, 6, 7, 8], frames, strict=True))
    record(tmp_path, numbered)
    source = open_input(tmp_path, 640)
    assert source.count == 9
    for again, live in zip(source.frames(), played(numbered), strict=True):
        assert (again.index, again.seconds) == (live.index, live.seconds)
        assert np.array_equal(again.image, live.image) and np.array_equal(again.up, live.up)
        assert cv2.PSNR(live.image, picture_at(round(live.seconds * 30), live.image.shape[1::-1])) > 28
    assert [frame.index for frame in source.frames(only={3, 8})] == [3, 8] and not source.warnings
    with av.open(tmp_path / f"{codec}.ivf") as container:
        assert [bytes(packet) for packet in container.demux() if packet.size] == [f.data for f in first + second]
    with av.open(tmp_path / "held.ivf") as container:
        assert len(list(container.decode())) == 2


def test_a_recording_that_was_cut_off_anywhere_is_whole_up_to_there(tmp_path):
    assert Recorded(tmp_path, 640).count == 0
    record(tmp_path, enumerate(video(8)))
    chance, whole = random.Random(0), {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(25):
        for path, data in whole.items():
            path.write_bytes(data[: chance.randint(len(data) // 2, len(data))])
        source = Recorded(tmp_path, 640)
        assert [frame.index for frame in source.frames()] == list(range(source.count))


def test_a_damaged_frame_is_left_out_with_a_warning(tmp_path):
    record(tmp_path, enumerate([held(0), replace(held(1), data=b"\xff\xd8\xff"), held(2)]))
    source = Recorded(tmp_path, 640)
    assert [frame.index for frame in source.frames()] == [0, 2]
    assert "1 of" in source.warnings[0]


@pytest.mark.parametrize(
    ("least_side", "long_side", "shape"),
    [(1280, 640, (360, 640, 3)), (1280, 1920, (720, 1280, 3)), (0, 640, (180, 320, 3))],
)
def test_a_browser_that_starts_small_does_not_keep_the_scan_small(tmp_path, least_side, long_side, shape):
    frames = [*video(1, size=(320, 180)), *video(1, size=(1280, 720), start=1)]
    numbered = [(index, replace(frame, least_side=least_side)) for index, frame in enumerate(frames)]
    record(tmp_path, numbered)
    for source in (played(numbered, long_side), Recorded(tmp_path, long_side).frames()):
        for frame in map(Conformer(long_side).conform, source):
            assert frame.image.shape == shape and frame.blank is None


def test_a_decoder_that_falls_behind_skips_its_backlog_and_asks_for_a_keyframe():
    frames, stuck, asked = list(video(200)), threading.Event(), threading.Event()
    playout = Playout(lambda: (asked.set(), stuck.wait()))
    playout.put(None, replace(frames[0], data=b"\0\0\0\1\x65damaged"))
    assert asked.wait(60)
    asked.clear()
    for index, frame in enumerate(frames):
        playout.put(index, frame)
    stuck.set()
    assert asked.wait(60)
    playout.put(200, frames[0])
    playout.close()
    assert [frame.index for frame in playout.frames(640)] == [200]


def test_after_a_cut_a_slow_tracker_is_led_through_all_that_came_late():
    stuck, asked = threading.Event(), threading.Event()
    playout = Playout(lambda: (asked.set(), stuck.wait()))
    playout.put(None, Encoded("h264", b"\0\0\0\1\x65damaged", 0))
    assert asked.wait(60)
    for index, frame in enumerate([*map(held, range(0, 120, 4)), *video(120, start=120)]):
        playout.put(index, frame)
    playout.close()
    stuck.set()
    seconds = [frame.seconds for frame in playout.frames(640)]
    assert seconds[0] == 0 and seconds[-1] > 7.7 and np.diff(seconds).max() < 0.3
