"""The library over HTTP: listing, editing, uploads, refinement and downloads."""

import asyncio
import gzip
import io
import os
import shutil
import unicodedata
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, unquote

import numpy as np
import pytest
from PIL import Image

from support.phones import walk_pictures
from walksplat.edge.server import limits
from walksplat.edge.server.jobs import exports
from walksplat.edge.server.library import Library
from walksplat.edge.server.routes.downloads import file_name
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.formats import read_splats
from walksplat.export.formats.ply import write_ply
from walksplat.export.options import Crop, ExportOptions, Preset


def test_an_uploaded_video_becomes_a_scan_named_after_it(server, scan_id):
    (scan,) = server.scans()
    assert (scan["id"], scan["name"], scan["state"], scan["video"]) == (scan_id, "Grüne Vase", "done", False)
    assert scan["counts"]["frames"] == 40
    keyframe = next((server.data / scan_id / "images").iterdir())
    for path in ("thumbnail.jpg", f"keyframes/{int(keyframe.stem)}.jpg"):
        assert Image.open(io.BytesIO(server.request("GET", f"/api/scans/{scan_id}/{path}").body)).size == (160, 120)
    assert server.request("GET", f"/api/scans/{scan_id}/keyframes/9999.jpg").status == 404


def jpeg(picture, **tags):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=95, **tags)
    return file.getvalue()


def test_photos_of_one_name_keep_their_order_and_lose_their_location(server):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[27] = b"a secret place"
    photos = [("../../image.JPG", jpeg(picture, exif=exif)) for picture in walk_pictures()[::3]]
    assert b"a secret place" in photos[0][1]
    scan = server.wait_for_state(server.post_files([*photos, (".DS_Store", b"stray")]).json()["id"], "done")
    assert scan["counts"]["posed"] == len(photos)
    centres = np.loadtxt(server.data / scan["id"] / "trajectory.csv", delimiter=",", skiprows=1)[:, 2:5]
    assert (np.diff(np.linalg.norm(centres - centres[0], axis=1)) > 0).all()
    assert not any(b"a secret place" in path.read_bytes() for path in server.data.parent.rglob("*") if path.is_file())


def test_a_failed_scan_says_why_until_another_walksplat_has_mended_it(server):
    scan = server.wait_for_state(
        server.post_files([(f"{name}.jpg", jpeg(walk_pictures()[0])) for name in "ab"]).json()["id"], "failed"
    )
    *_, last = server.watch(scan["id"])
    assert (last.status["state"], last.status["problem"]) == ("failed", scan["problem"])
    assert server.request("GET", f"/api/scans/{scan['id']}/scene.spz").status == 409
    assert server.request("POST", f"/api/scans/{scan['id']}/refine").status == 202  # its footage is there to try again
    assert server.wait_for_state(scan["id"], "failed")["problem"] == scan["problem"]
    ScanFolder(server.data / scan["id"]).update(state="done", problem=None)
    assert "never moved" in scan["problem"] and server.scan(scan["id"])["problem"] is None


@pytest.mark.parametrize("names", [[], ["one.jpg"], ["a.mp4", "b.jpg"], [".hidden"]])
def test_an_upload_must_be_videos_or_many_photos(server, names):
    assert server.post_files([(name, b"x") for name in names]).status == 422
    assert server.scans() == []


def test_an_upload_with_a_file_that_is_no_video_is_refused_whole_by_its_name(server, scan_id, video):
    before, files = server.scans(), [("good.mp4", video.read_bytes()), ("notes #2.mp4", b"not a video")]
    for path in ("/api/uploads", f"/api/scans/{scan_id}/footage"):
        reply = server.post_files(files, path)
        assert (reply.status, reply.json()["error"][:13]) == (422, "notes #2.mp4 ")
    assert server.scans() == before


def test_a_video_a_zip_and_photos_are_all_used_under_the_name_as_it_was(server, video):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for index, picture in enumerate(walk_pictures()[30:10:-4]):
            zipped.writestr(f"photos/{index}.jpg", jpeg(picture))
    photos = [(f"{index}.jpg", jpeg(picture)) for index, picture in enumerate(walk_pictures()[10:0:-4])]
    name = "Mum's garden #2; 100% 🌸 " + "and more " * 9 + "Küche"
    files = [
        photos[0],
        (unicodedata.normalize("NFD", name) + ".mp4", video.read_bytes()),
        ("more.zip", archive.getvalue()),
    ]
    scan = server.wait_for_state(server.post_files([*files, *photos[1:]]).json()["id"], "done")
    assert (scan["name"], len(scan["clips"]), scan["counts"]["posed"]) == (name, 3, 40 + 5 + 3)


def test_an_upload_adds_to_a_scan_whose_footage_can_then_be_dropped(server, scan_id):
    photos = [(f"{index}.jpg", jpeg(picture)) for index, picture in enumerate(walk_pictures()[24::3])]
    assert server.post_files(photos, f"/api/scans/{scan_id}/footage").json() == {"id": scan_id}
    assert server.request("DELETE", f"/api/scans/{scan_id}/footage").status == 409
    assert server.post_files(photos, f"/api/scans/{scan_id}/footage").status == 409
    scan = server.wait_for_state(scan_id, "done")
    assert (scan["counts"]["posed"], scan["problem"]) == (40 + len(photos), None)

    before = server.request("GET", f"/api/scans/{scan_id}/disk").json()
    assert server.request("DELETE", f"/api/scans/{scan_id}/footage").status == 204
    after = server.request("GET", f"/api/scans/{scan_id}/disk").json()
    assert before["footage"] > 0 == after["footage"]
    assert after["total"] == pytest.approx(before["total"] - before["footage"], abs=10_000)


def test_jobs_wait_their_turn_and_a_waiting_one_can_be_deleted(server, scan_id, video):
    before = (server.data / scan_id / "scene.ply").read_bytes()
    first, second = server.upload(video), server.upload(video)
    assert server.request("POST", f"/api/scans/{scan_id}/refine").status == 202
    assert server.request("POST", f"/api/scans/{scan_id}/refine").status == 409
    assert server.scan(scan_id)["state"] == "finishing"
    assert len(next(decoder for decoder in server.watch(scan_id) if len(decoder.gaussians)).gaussians)
    assert server.request("GET", f"/api/scans/{scan_id}/scene.ply").body == before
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
    assert (download("scene.ply", "?box=-99,-99,-99,0,99,99")[:, 0] <= 0).all()  # not the stored box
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


def test_a_download_address_needs_no_token_and_works_once(server, scan_id):
    def promised(path):
        reply = server.request("POST", f"/api/scans/{scan_id}/{path}")
        assert reply.status == 201, reply.body
        return reply.json()

    def fetch(download):
        return server.request("GET", download["url"], headers={"Authorization": None})

    first, later = promised("scene.spz?crop=none"), promised("scene.spz")
    reply = fetch(first)
    assert reply.body == (server.data / scan_id / "scene.spz").read_bytes() and len(reply.body) == first["bytes"]
    assert (first["name"], reply.headers["Cache-Control"]) == ("Grüne Vase.spz", "no-store")
    assert fetch(first).status == fetch({"url": "/downloads/guess/a.spz"}).status == 410
    assert server.request("DELETE", f"/api/scans/{scan_id}").status == 204
    assert fetch(later).status == 410


def test_files_that_differ_in_kind_differ_in_name():
    kinds = [{}, {"mesh": True}, {"crop": Crop.SUBJECT}, {"box": (0, 0, 0, 1, 1, 1)}, {"preset": Preset.AR}]
    assert len({file_name("Vase", ".glb", ExportOptions(**kind)) for kind in kinds}) == len(kinds)
    assert len(file_name("🌸" * 200, ".glb", ExportOptions(mesh=True)).encode()) <= 255
    assert file_name("..", ".ply", ExportOptions()) == "scan.ply"


def test_a_scene_that_was_cut_short_is_never_sent(server, scan_id, tmp_path):
    def cut(name):
        os.truncate(path := server.data / scan_id / name, path.stat().st_size // 2)
        return server.request("GET", f"/api/scans/{scan_id}/{name}")

    (tmp_path / "afresh.spz").write_bytes(cut("scene.spz").body)
    assert len(read_splats(tmp_path / "afresh.spz")) == server.scan(scan_id)["counts"]["splats"]
    reply = cut("scene.ply")
    assert reply.status == 422 and "scene.ply" in reply.json()["error"]


def test_the_scratch_folder_may_be_removed_at_any_time(server, scan_id, video):
    for act in (
        *[lambda: server.request("GET", f"/api/scans/{scan_id}/scene.glb")] * 2,
        lambda: server.post_files([(video.name, video.read_bytes())]),
        lambda: server.request("DELETE", f"/api/scans/{scan_id}"),
    ):
        shutil.rmtree(server.data / ".scratch")
        assert act().status < 300


@pytest.mark.parametrize(
    "name",
    ["kitchen {old}", "x" * 255, "100%25 ?#&+", "a\\xff b\n", os.fsdecode(b"K\xfcche")],
    ids=lambda name: ascii(name)[:20],
)
def test_a_scan_folder_may_have_any_name(server, finished_scan, name):
    shutil.copytree(finished_scan, server.data / name)
    (scan,) = server.scans()
    path = f"/api/scans/{quote(scan['id'], safe='')}"
    for rest in ("", "/scene.spz", "/thumbnail.jpg", "/stream", "/disk"):
        assert server.request("GET", path + rest).status == 200, rest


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
