"""Live scans through real WebRTC, over a link that misbehaves."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from support.media import blotches
from support.needs import lacking, program
from support.phones import FPS, Phone, to_and_fro, walk_pictures
from support.serving import wait_until
from walksplat.capture.frame import Frame
from walksplat.capture.sources.live.recorded import Recorded
from walksplat.edge.store.folder import ScanFolder


def trajectory(server, scan_id):
    with (server.data / scan_id / "trajectory.csv").open() as file:
        return np.array([(int(row["frame"]), float(row["seconds"])) for row in csv.DictReader(file)])


def test_a_viewer_gets_splats_during_the_scan_and_ends_with_the_saved_scene(server):
    with Phone(server) as phone:
        stream = server.watch(phone.start())
        live = next(decoder for decoder in stream if len(decoder.gaussians) and decoder.status.get("pose"))
        assert live.status["state"] == "live"
        assert server.wait_for(phone.id, lambda scan: scan["video"])["state"] == "live"
        phone.wait_for_more("keyframes", 3)
        phone.finish()
        *_, final = stream
    assert final.status["state"] == "done"
    assert (server.data / phone.id / "scene.spz").exists()
    *_, late = server.watch(phone.id)
    assert len(final.gaussians) == server.scan(phone.id)["counts"]["splats"] > 0
    np.testing.assert_array_equal(final.gaussians.means, late.gaussians.means)
    assert "subject" in late.status
    assert np.any(live.status["coverage"]["cells"])
    scan = server.scan(phone.id)
    assert (
        scan["counts"]["frames"]
        == final.status["received"]
        == Recorded(server.data / phone.id / "footage/1", 160).count
    )
    assert str(server.data / phone.id / "scene.ply") in wait_until(lambda: "Done" in server.log and server.log)


def test_loss_and_a_blackout_leave_one_scan(server):
    with Phone(server) as phone:
        phone.start()
        phone.wait_for_more("keyframes", 2)
        phone.loss = 0.03
        phone.wait_for_more("frames", 30)
        assert phone.lost
        before_blackout = phone.progress("received")

        phone.loss = 1
        scan = server.wait_for(phone.id, lambda scan: scan["problem"])  # which takes 5 s
        assert "video has stopped" in scan["problem"]
        assert not scan["video"]
        phone.loss = 0.03
        phone.wait_for_more("posed", 15)
        server.wait_for(phone.id, lambda scan: not scan["problem"])
        phone.finish()
    assert server.wait_for_state(phone.id, "done")["counts"]["segments"] == 1
    indices, seconds = trajectory(server, phone.id).T
    never_arrived = np.round(seconds * FPS - indices)
    assert not never_arrived[indices < before_blackout].any()  # lost packets were sent again
    assert never_arrived[-1] > 0
    assert "video has stopped" in server.log


def test_a_phone_reconnects_into_its_scan_turned_and_at_another_size(server):
    with Phone(server) as first:
        scan_id = first.start()
        first.wait_for_more("keyframes", 3)
    smaller = [np.ascontiguousarray(np.rot90(picture[::2, ::2])) for picture in walk_pictures()]
    with Phone(server, to_and_fro(smaller)) as second:
        assert second.start(scan_id=scan_id) == scan_id
        second.wait_for_more("posed", 10)
        second.finish()
        assert server.wait_for_state(scan_id, "done")["counts"]["segments"] == 1
        assert second.post(scan_id=scan_id).status == 409
        assert second.post(scan_id="another").status == 404
    assert (np.diff(trajectory(server, scan_id), axis=0) > 0).all()
    assert [scan["id"] for scan in server.scans()] == [scan_id]


def test_one_sender_has_a_scan_until_another_insists_and_is_then_told(server):
    with Phone(server) as first, Phone(server) as second:
        assert second.post(sender="a").status == 201  # as if this answer were lost on its way
        scan_id = first.start(sender="a")
        assert [scan["id"] for scan in server.scans()] == [scan_id]
        frames = f"/whip/{scan_id}/frames"
        first.wait_for_more("received", 1)
        assert server.request("GET", f"{frames}?sender=a").json()["reached"] >= 0
        for query, body, status in [
            ("sender=a&seconds=0", b"no picture", 415),
            ("sender=a&seconds=nan", b"\xff\xd8\xff", 400),
            ("sender=a&seconds=1&up=1,2", b"\xff\xd8\xff", 400),
            ("sender=a&seconds=1&up=nan,0,0", b"\xff\xd8\xff", 400),
            ("sender=b&seconds=1", b"\xff\xd8\xff", 423),
            ("sender=a&seconds=1e99&up=0,0,0", b"\xff\xd8\xff", 200),
        ]:
            assert server.request("POST", f"{frames}?{query}", body).status == status, query
        assert second.post(scan_id=scan_id, sender="b").status == 423
        second.start(scan_id=scan_id, sender="b", insist=1)
        assert "taken over" in server.request("GET", f"{frames}?sender=a").json()["error"]
        assert first.post(scan_id=scan_id, sender="a").status == 423


def test_a_second_walk_adds_to_a_scan_unless_it_is_cancelled_or_of_another_place(server, scan_id):
    def contents():
        scan = server.scan(scan_id)
        return scan["state"], scan["clips"], scan["counts"], (server.data / scan_id / "scene.ply").read_bytes()

    before = contents()
    with Phone(server) as phone:
        assert phone.start(add=scan_id) == scan_id
        phone.wait_for_more("frames", 10)
        assert server.request("DELETE", f"/api/scans/{scan_id}/refine").status == 204
    assert contents() == before and server.scan(scan_id)["problem"] is None

    elsewhere = [cv2.imencode(".jpg", blotches(320, 240)[step:])[1].tobytes() for step in range(3)]
    server.post_files([(f"{n}.jpg", photo) for n, photo in enumerate(elsewhere)], f"/api/scans/{scan_id}/footage")
    assert "was not added" in server.wait_for_state(scan_id, "done")["problem"] and contents() == before

    with Phone(server) as phone:
        phone.start(add=scan_id)
        phone.wait_for_more("frames", 45)
        phone.finish()
    scan = server.wait_for_state(scan_id, "done")
    assert scan["problem"] is None and len(scan["clips"]) == 2
    assert scan["counts"]["posed"] > before[2]["posed"] + 30


def test_a_box_with_no_time_for_the_walk_makes_the_scene_from_its_recording(server):
    pictures = walk_pictures()[::2] + [walk_pictures()[-1]] * 5
    os.kill(worker := server.worker_pid(), signal.SIGSTOP)
    with Phone(server, (Frame(index, index / 30, picture) for index, picture in enumerate(pictures))) as phone:
        phone.start()
        wait_until(phone.outgoing.played.done)
        phone.finish()
    os.kill(worker, signal.SIGCONT)
    counts = server.wait_for_state(phone.id, "done")["counts"]
    assert counts["posed"] == counts["frames"] == len(pictures)


def test_gravity_reaches_the_keyframes_and_a_hidden_page_sends_nothing(server):
    with Phone(server, data_channel=True) as phone:
        phone.start()
        for nonsense in ("", "{", b"\xff", "[" * 5000, '{"type": "gravity", "up": [NaN, 0, 0]}'):
            phone.say(nonsense)
        while phone.progress("keyframes") < 4:
            phone.say(json.dumps({"type": "gravity", "up": [0, -4, -3]}))
            time.sleep(0.05)
        phone.say(json.dumps({"type": "visibility", "hidden": True}))
        received = server.wait_for(phone.id, lambda scan: not scan["video"])["progress"]["received"]
        assert phone.outgoing.sent > received
        phone.finish()
    server.wait_for_state(phone.id, "done")
    keyframes = ScanFolder.open(server.data / phone.id).load(images=False).segments[0].keyframes
    ups = [keyframe.frame.up for keyframe in keyframes if keyframe.frame.up is not None]
    assert ups
    np.testing.assert_allclose(ups, [[0, -0.8, -0.6]] * len(ups), atol=1e-4)


def test_the_answer_is_tuned_and_the_box_sends_nothing_to_an_offered_address(server):
    with socket.socket(type=socket.SOCK_DGRAM) as bystander, Phone(server) as phone:
        bystander.bind(("127.0.0.1", 0))
        bystander.setblocking(False)
        phone.start(re.sub(r"127\.0\.0\.1 \d+ typ", f"127.0.0.1 {bystander.getsockname()[1]} typ", phone.offer))
        phone.wait_for_more("frames", 1)
        with pytest.raises(BlockingIOError):
            bystander.recv(1)
    assert re.findall(r"a=candidate:\S+ 1 udp \d+ (\S+)", phone.answer) == ["127.0.0.1"]
    assert "a=recvonly" in phone.answer
    assert "x-google-start-bitrate=6000" in phone.answer


def test_of_senders_that_come_at_once_one_gets_the_box(server):
    with Phone(server) as phone, ThreadPoolExecutor() as threads:
        replies = sorted(threads.map(lambda _: phone.post(), range(4)), key=lambda reply: reply.status)
    assert [reply.status for reply in replies] == [201, 503, 503, 503]
    assert replies[-1].headers["Retry-After"]
    assert "another scan" in replies[-1].json()["error"]
    assert len(server.scans()) == 1


def test_deleting_a_live_scan_discards_it_and_frees_the_box(server):
    with Phone(server) as phone:
        stream = server.watch(phone.start())
        next(decoder for decoder in stream if len(decoder.gaussians))
        assert server.request("DELETE", f"/api/scans/{phone.id}").status == 204
        *_, last = stream
        assert last.status["state"] == "interrupted"
        assert not (server.data / phone.id).exists()
        assert phone.post().status == 201


@pytest.mark.parametrize(("shape", "cause"), [((3200, 3200), "megapixels"), ((16, 16), "too small")])
def test_frames_of_an_unusable_size_fail_the_scan_and_say_why(server, shape, cause):
    with Phone(server, iter([Frame(0, 0, np.zeros((*shape, 3), np.uint8))])) as phone:
        assert cause in server.wait_for_state(phone.start(), "failed")["problem"]


@pytest.mark.parametrize("sound", [False, True])
def test_ffmpeg_completes_a_scan(server, video, sound):
    ffmpeg = program("ffmpeg")
    if b" whip " not in subprocess.run([ffmpeg, "-muxers"], capture_output=True).stdout:
        lacking("an ffmpeg with the whip muxer (8 or later)")
    with_sound = ["-f", "lavfi", "-i", "sine=r=48000", "-ac", "2", "-c:a", "libopus", "-shortest"]
    high_profile = ["-c:v", "libx264", "-profile:v", "high", "-bf", "0", "-preset", "veryfast", "-threads", "1"]
    encoding = [*with_sound, *high_profile] if sound else ["-c", "copy"]
    whip = ["-f", "whip", "-authorization", server.token, f"{server.url}/whip"]
    sent = subprocess.run([ffmpeg, "-readrate", "0.7", "-i", video, *encoding, *whip], capture_output=True, text=True)
    assert sent.returncode == 0, sent.stderr
    (scan,) = server.scans()
    assert server.wait_for_state(scan["id"], "done")["counts"]["splats"] > 0
