"""send, demo, view and invite, as a user runs them."""

import contextlib
import os
import re
import shutil
import signal
import subprocess

import numpy as np
from PIL import Image

from support.serving import QUICK, Client, command
from walksplat.edge.demo import vacant_folder
from walksplat.export.formats import read_splats


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def assert_refused(result, cause):
    assert result.returncode == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) <= 2


@contextlib.contextmanager
def viewing(source):
    with subprocess.Popen(command("view", source), stdout=subprocess.PIPE, text=True, env=without_display()) as view:
        try:
            yield Client(*re.search(r"(http\S+)#token=(\w+)&scan=scan", view.stdout.readline()).groups())
        finally:
            view.send_signal(signal.SIGINT)
    assert view.returncode == 0


def without_display():
    return {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")}


def test_demo_sends_a_video_and_leaves_a_scene_and_its_picture(video, tmp_path, monkeypatch):
    result = run("demo", video, "--exit", *QUICK, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    out = tmp_path / "walksplat-demo"
    assert "walksplat-demo/scene.ply" in result.stdout
    assert len(read_splats(out / "scene.spz")) > 1000
    assert np.std(Image.open(out / "thumbnail.jpg")) > 20

    scene = (out / "scene.ply").read_bytes()
    assert_refused(run("demo", video, "--exit", "--out", out), "holds another scan")
    assert (out / "scene.ply").read_bytes() == scene
    monkeypatch.chdir(tmp_path)
    assert vacant_folder().name == "walksplat-demo-2"


def test_send_finds_the_token_on_the_same_machine_and_waits_for_the_scene(server, video):
    result = run("send", video, server.url, "--data", server.data)
    (scan,) = server.scans()
    assert (result.returncode, scan["state"]) == (0, "done"), result.stderr
    assert scan["id"] in result.stdout


def test_send_refuses_a_missing_file_before_it_starts_a_scan(server, tmp_path):
    assert_refused(run("send", tmp_path / "missing.mp4", server.link), "does not exist")
    assert server.scans() == []


def test_send_fails_when_the_scan_does(server, tmp_path):
    for number in range(3):
        Image.new("RGB", (97, 65), "grey").save(tmp_path / f"{number}.png")
    assert_refused(run("send", tmp_path, server.link), "No scene")


def test_invite_shows_the_link_that_the_log_does_not(server):
    assert server.link in run("invite", "--data", server.data).stdout
    assert "walksplat invite" in server.log


def test_serve_refuses_a_taken_port_or_data_folder(server, tmp_path):
    port = server.url.rpartition(":")[2]
    assert_refused(run("serve", "--host", "127.0.0.1", "--port", port, "--data", tmp_path), "already in use")
    assert_refused(run("serve", "--host", "127.0.0.1", "--port", 0, "--data", server.data), "Another walksplat")


def test_view_shows_one_folder_and_not_its_neighbours(finished_scan, tmp_path):
    for name in ("mine", "other"):
        shutil.copytree(finished_scan, tmp_path / name)
    with viewing(tmp_path / "mine") as viewer:
        assert [(scan["id"], scan["read_only"]) for scan in viewer.scans()] == [("scan", False)]
        assert viewer.request("GET", "/api/scans/other").status == 404
        assert viewer.request("PATCH", "/api/scans/scan", {"scale": 2}).json()["scale"] == 2
        assert viewer.request("DELETE", "/api/scans/scan").status == 403
        assert viewer.post_files([("a.mp4", b"x")]).status == 403


def test_view_shows_a_splat_file(finished_scan):
    with viewing(finished_scan / "scene.spz") as viewer:
        *_, shown = viewer.watch("scan")
        assert (shown.status["state"], len(shown.gaussians)) == ("done", len(read_splats(finished_scan / "scene.spz")))
        assert viewer.request("PATCH", "/api/scans/scan", {"name": "x"}).status == 403
