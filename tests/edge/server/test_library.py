"""The library over HTTP: listing, editing, uploads, refinement and downloads."""

import asyncio
import gzip
import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from support.phones import walk_pictures
from walksplat.edge.server import limits
from walksplat.edge.server.jobs import exports
from walksplat.edge.server.library import Library
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.formats import read_splats
from walksplat.export.formats.ply import write_ply
from walksplat.export.options import ExportOptions


def test_an_uploaded_video_becomes_a_scan_named_after_it(server, scan_id):
    (scan,) = server.scans()
    assert (scan["id"], scan["name"], scan["state"], scan["video"]) == (scan_id, "Grüne Vase", "done", False)
    assert scan["counts"]["frames"] == 40
    keyframe = next((server.data / scan_id / "images").iterdir())
    for path in ("thumbnail.jpg", f"keyframes/{int(keyframe.stem)}.jpg"):
        assert Image.open(io.BytesIO(server.request("GET", f"/api/scans/{scan_id}/{path}").body)).size == (160, 120)
    assert server.request("GET", f"/api/scans/{scan_id}/keyframes/9999.jpg").status == 404


def test_photos_of_one_name_keep_their_order_and_lose_their_location(server):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[27] = b"a secret place"

    def jpeg(picture):
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=95, exif=exif)
        return file.getvalue()

    photos = [("../../image.JPG", jpeg(picture)) for picture in walk_pictures()[::3]]
    assert b"a secret place" in photos[0][1]
    scan = server.wait_for_state(server.post_files([*photos, (".DS_Store", b"stray")]).json()["id"], "done")
    assert scan["counts"]["posed"] == len(photos)
    centres = np.loadtxt(server.data / scan["id"] / "trajectory.csv", delimiter=",", skiprows=1)[:, 2:5]
    assert (np.diff(np.linalg.norm(centres - centres[0], axis=1)) > 0).all()
    assert not any(b"a secret place" in path.read_bytes() for path in server.data.parent.rglob("*") if path.is_file())


def test_an_upload_that_is_no_video_fails_with_its_name_and_not_our_path(server):
    scan = server.wait_for_state(server.post_files([("notes.mp4", b"not a video")]).json()["id"], "failed")
    assert scan["problem"].startswith("notes.mp4 ")
    *_, last = server.watch(scan["id"])
    assert (last.status["state"], last.status["problem"]) == ("failed", scan["problem"])
    assert server.request("GET", f"/api/scans/{scan['id']}/scene.spz").status == 409


def test_a_problem_is_gone_once_another_walksplat_has_mended_the_scan(server):
    scan = server.wait_for_state(server.post_files([("notes.mp4", b"not a video")]).json()["id"], "failed")
    ScanFolder(server.data / scan["id"]).update(state="done", problem=None)
    assert scan["problem"] and server.scan(scan["id"])["problem"] is None


@pytest.mark.parametrize("names", [[], ["one.jpg"], ["a.mp4", "b.mp4"], [".hidden"]])
def test_an_upload_must_be_one_video_or_many_photos(server, names):
    assert server.post_files([(name, b"x") for name in names]).status == 422
    assert server.scans() == []


def test_jobs_wait_their_turn_and_a_waiting_one_can_be_deleted(server, scan_id, video):
    before = (server.data / scan_id / "scene.ply").read_bytes()
    first, second = server.upload(video), server.upload(video)
    assert server.request("POST", f"/api/scans/{scan_id}/refine").status == 202
    assert server.request("POST", f"/api/scans/{scan_id}/refine").status == 409
    assert server.scan(scan_id)["state"] == "finishing"
    assert server.request("DELETE", f"/api/scans/{second}").status == 204
    assert server.request("DELETE", f"/api/scans/{first}").status == 204
    assert server.wait_for_state(scan_id, "done")["problem"] is None
    assert (server.data / scan_id / "scene.ply").read_bytes() != before


def test_a_name_stays_text(server, scan_id):
    name = '<b>"Küche"</b>\r\nSet-Cookie: a=b; ../..'
    assert server.request("PATCH", f"/api/scans/{scan_id}", {"name": name}).json()["name"] == name
    reply = server.request("GET", f"/api/scans/{scan_id}/scene.spz")
    assert "Set-Cookie" not in reply.headers
    assert unquote(reply.headers["Content-Disposition"].rpartition("''")[2]) == "-b-Küche-b-Set-Cookie- a=b; ..-.spz"
    assert reply.body == (server.data / scan_id / "scene.spz").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        *({"name": name} for name in ("", "x" * 201, 5, None, "\ud800")),
        *({"scale": scale} for scale in (0, -1, 1e-9, 1e9, True, float("nan"), float("inf"), "big", [])),
        *({"crop": crop} for crop in ({}, {"min": [0, 0, 0], "max": [1, 1, 0]}, {"min": [0], "max": [1]}, 3)),
        {"state": "failed"},
        {"self": 1},
        [],
        b"{",
        b"[" * 50_000,
        b"\xff\xfe",
    ],
    ids=lambda change: ascii(change)[:30],
)
def test_a_bad_change_is_refused_and_changes_nothing(server, scan_id, change):
    before = server.scan(scan_id)
    reply = server.request("PATCH", f"/api/scans/{scan_id}", change)
    assert reply.status in (400, 422)
    assert reply.json()["error"]
    assert server.scan(scan_id) == before


def test_downloads_follow_the_scale_and_the_options(server, scan_id, tmp_path):
    def download(name, query=""):
        reply = server.request("GET", f"/api/scans/{scan_id}/{name}{query}")
        assert reply.status == 200, reply.body
        assert int(reply.headers["Content-Length"]) == len(reply.body)
        (tmp_path / name).write_bytes(reply.body)
        return read_splats(tmp_path / name).means

    saved = download("scene.ply")
    (server.data / scan_id / "scene.spz").unlink()
    assert len(download("scene.spz")) == len(saved)
    for scale in (2, 3):  # the second must not come from the cache
        server.request("PATCH", f"/api/scans/{scan_id}", {"scale": scale})
        np.testing.assert_allclose(np.sort(download("scene.ply"), axis=0), scale * np.sort(saved, axis=0), rtol=1e-5)
    server.request("PATCH", f"/api/scans/{scan_id}", {"scale": None, "crop": {"min": [0, -99, -99], "max": [99] * 3}})
    assert len(download("scene.spz")) < len(download("scene.spz", "?crop=none")) == len(saved)
    assert server.request("GET", f"/api/scans/{scan_id}/scene.glb").body.startswith(b"glTF")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("scene.exe", 404),
        ("scene.spz?max_splats=many", 400),
        ("scene.spz?colour=red", 400),
        ("scene.spz?max_mb=nan", 422),
        ("scene.spz?crop=box", 422),
    ],
)
def test_a_bad_download_says_why(server, scan_id, path, status):
    reply = server.request("GET", f"/api/scans/{scan_id}/{path}")
    assert reply.status == status
    assert reply.json()["error"]


def test_a_damaged_scan_hides_no_other_and_can_be_deleted(server, scan_id):
    (server.data / "damaged").mkdir()
    (server.data / "damaged" / "scan.json").write_bytes(gzip.compress(b"{}"))
    assert [scan["id"] for scan in server.scans()] == [scan_id]
    assert server.request("GET", "/api/scans/damaged").status == 422
    assert server.request("DELETE", "/api/scans/damaged").status == 204


def test_a_scans_stream_is_kept_for_as_long_as_its_scene(server, scan_id):
    def watched(_=None):
        *_, last = server.watch(scan_id)
        assert last.status["state"] == "done"
        return len(last.gaussians)

    scene, scratch = server.data / scan_id / "scene.ply", server.data / ".scratch"
    assert watched() == len(read_splats(scene)) and not list(scratch.iterdir())
    write_ply(read_splats(scene)[:100], scene)
    with ThreadPoolExecutor(crowd := limits.WAITING_EXPORTS + 4) as viewers:  # they all wait for one file
        assert set(viewers.map(watched, range(crowd))) == {100}
    server.request("PATCH", f"/api/scans/{scan_id}", {"scale": 2})
    assert watched() == 100 and len(list(scratch.iterdir())) == 1


def test_a_file_is_not_cached_under_a_scale_that_changed_while_it_was_made(finished_scan, tmp_path, monkeypatch):
    folder = ScanFolder(shutil.copytree(finished_scan, tmp_path / "scan"))
    changes = [3]

    async def export(function, source, output, options):
        if changes:
            folder.update(scale=changes.pop())
        output.write_text(str(folder.record().scale))

    async def download(scale):
        folder.update(scale=scale)
        with await cache.open("scan", ".glb", ExportOptions()) as file:
            return float(file.read())

    monkeypatch.setattr(exports, "call", export)
    cache = exports.Exports(Library(tmp_path, tmp_path))
    assert [asyncio.run(download(2)) for _ in range(2)] == [3, 2]
