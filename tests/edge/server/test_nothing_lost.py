"""Whatever stops a scan, what was walked is kept, the cause is told, and the box carries on."""

import json
import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.phones import Phone
from support.serving import Server, is_running, wait_until
from walksplat.edge.server import limits
from walksplat.edge.server.jobs.queue_marks import Mark, write_mark
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.formats import read_splats

IMPATIENT = {"NO_VIDEO_SECONDS": 1.5, "TAKEOVER_SECONDS": 2, "ABANDONED_SECONDS": 4, "WAKING_SECONDS": 2}


@pytest.fixture(scope="module")
def _own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), limits=IMPATIENT) as server:
        yield server


@pytest.fixture
def box(_own_server):
    if _own_server.process.poll() is not None:
        _own_server.start()
    yield _own_server
    assert "Traceback" not in _own_server.log


def walking(box, **query):
    phone = Phone(box)
    phone.start(**query)
    phone.wait_for_more("keyframes", 5)
    return phone


def assert_can_be_finished(box, scan_id, keyframes):
    box.wait_for_state(scan_id, "interrupted")
    assert box.request("POST", f"/api/scans/{scan_id}/refine").status == 202
    scan = box.wait_for_state(scan_id, "done")
    assert scan["counts"]["keyframes"] >= keyframes
    assert scan["problem"] is None


def test_a_killed_worker_is_reported_and_replaced(box):
    with walking(box) as phone:
        stream = box.watch(phone.id)
        keyframes = next(decoder.status["keyframes"] for decoder in stream if "keyframes" in decoder.status)
        os.kill(box.worker_pid(), signal.SIGKILL)
        *_, last = stream
    assert last.status["state"] == "interrupted"
    assert "signal 9" in last.status["problem"] == box.scan(phone.id)["problem"]
    wait_until(lambda: "signal 9" in box.log)
    assert_can_be_finished(box, phone.id, keyframes - 1)


def test_a_worker_that_died_while_idle_is_replaced_for_the_next_scan(box):
    os.kill(worker := box.worker_pid(), signal.SIGKILL)
    wait_until(lambda: not is_running(worker))
    with walking(box) as phone:
        assert box.request("DELETE", f"/api/scans/{phone.id}").status == 204


def test_a_worker_that_dies_before_it_takes_up_a_scan_is_replaced_for_that_scan(box):
    os.kill(worker := box.worker_pid(), signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        before, starting = box.log.count("Scanning into"), thread.submit(walking, box)
        wait_until(lambda: box.log.count("Scanning into") > before)
        os.kill(worker, signal.SIGKILL)
    with starting.result() as phone:
        assert box.request("DELETE", f"/api/scans/{phone.id}").status == 204


def test_a_disk_that_takes_no_more_is_reported_and_the_worker_carries_on(box):
    worker = box.worker_pid()
    usual = resource.prlimit(worker, resource.RLIMIT_FSIZE)
    with walking(box) as phone:
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (100, usual[1]))
        scan = box.wait_for_state(phone.id, "interrupted")
    assert "could not read or write" in scan["problem"]
    wait_until(lambda: scan["problem"] in box.log)
    resource.prlimit(worker, resource.RLIMIT_FSIZE, usual)
    assert_can_be_finished(box, phone.id, 4)
    assert box.worker_pid() == worker


def test_the_scan_of_a_vanished_phone_is_finished_by_itself(box):
    with walking(box) as phone:
        phone.loss = 1
        scan = box.wait_for_state(phone.id, "done")
    assert any("No video came" in warning for warning in scan["warnings"])
    assert "No video came" in box.log


def test_a_new_scan_replaces_a_silent_one_and_blocked_video_is_diagnosed(box):
    with walking(box) as vanished, Phone(box) as blocked:
        vanished.loss = 1
        reply = wait_until(lambda: (reply := blocked.post()).status != 503 and reply)
    assert box.scan(vanished.id)["state"] in ("interrupted", "done")  # done, if this machine is slower than the limit
    assert (box.data / vanished.id / "scene.ply").exists()

    scan_id = reply.headers["Location"].removeprefix("/whip/")
    assert "firewall" in box.wait_for(scan_id, lambda scan: scan["problem"])["problem"]
    assert box.request("DELETE", reply.headers["Location"]).status == 200
    assert "firewall" in box.wait_for_state(scan_id, "failed")["problem"]
    assert "firewall" in box.log


def test_a_page_that_may_be_holding_frames_is_replaced_only_by_someone_who_was_asked(box):
    with walking(box, sender="a") as silent, Phone(box) as other:
        silent.loss = 1
        assert wait_until(lambda: (status := other.post(sender="b").status) != 503 and status) == 423
        assert other.post().status == 503
        other.start(sender="b", insist=1)
        assert box.request("GET", f"/whip/{silent.id}/frames?sender=a").status == 409
        assert "took this one's place" in box.wait_for_state(silent.id, "interrupted")["warnings"][-1]
        assert box.request("DELETE", f"/api/scans/{other.id}").status == 204


def test_a_stopped_worker_is_woken(box, video):
    os.kill(worker := box.worker_pid(), signal.SIGSTOP)
    assert box.wait_for_state(box.upload(video), "done")["counts"]["posed"] == 40
    assert box.worker_pid() == worker


def test_scan_after_scan_leaves_no_socket_or_file_open(box):
    def open_files():
        return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in (box.process.pid, box.worker_pid()))

    def scan():
        with Phone(box) as phone:
            phone.start()
            phone.wait_for_more("frames", 1)
            assert box.request("DELETE", f"/api/scans/{phone.id}").status == 204

    scan()
    before = open_files()
    for _ in range(5):
        scan()
    wait_until(lambda: open_files() <= before, seconds=30)


def test_killing_the_server_loses_neither_the_walk_nor_the_uploads_behind_it(box, video):
    with walking(box) as phone:
        uploads = [box.upload(video) for _ in range(2)]
        received, worker = phone.progress("received"), box.worker_pid()
        box.stop(signal.SIGKILL)
    wait_until(lambda: not is_running(worker), seconds=30)
    assert "Traceback" not in box.log
    box.start()
    assert [box.scan(scan_id)["progress"]["ahead"] for scan_id in uploads] in ([0, 1], [0, 0])
    for scan_id in uploads:
        scan = box.wait_for_state(scan_id, "done")
        assert (scan["counts"]["posed"], scan["problem"]) == (40, None)
    assert_can_be_finished(box, phone.id, 4)
    assert box.scan(phone.id)["counts"]["posed"] >= received


def test_work_that_was_stopped_says_so_and_goes_on_unless_it_keeps_killing_the_box(box, video, finished_scan):
    improved, fatal = (ScanFolder(shutil.copytree(finished_scan, box.data / name)) for name in ("improved", "fatal"))
    write_mark(fatal, Mark(purpose="improve", crashes=limits.CRASHES))
    scene, uploaded = improved.scene_path.read_bytes(), box.upload(video)
    assert box.request("POST", "/api/scans/improved/refine").status == 202
    stream = box.watch("improved")
    next(stream)
    box.wait_for(uploaded, lambda scan: scan["progress"].get("frames"))
    box.process.send_signal(signal.SIGINT)
    *_, last = stream
    assert box.process.wait() == 0
    assert "was stopped" in last.status["problem"] == improved.record().problem
    box.start()
    assert box.wait_for_state(uploaded, "done")["counts"]["posed"] == 40
    assert box.wait_for_state("improved", "done")["problem"] is None
    assert improved.scene_path.read_bytes() != scene == fatal.scene_path.read_bytes()
    assert "not tried again" in box.scan("fatal")["problem"]
    assert not list(box.data.glob("*/.queued"))


def test_stopping_the_server_as_systemd_does_saves_the_scene_so_far(box):
    with walking(box) as phone:
        os.kill(worker := box.worker_pid(), signal.SIGTERM)
        assert box.stop(signal.SIGTERM) == 0
    assert not is_running(worker)
    assert json.loads((box.data / phone.id / "scan.json").read_text())["state"] == "interrupted"
    assert len(read_splats(box.data / phone.id / "scene.ply")) > 0
