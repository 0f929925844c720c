"""What `export` makes for people without walksplat. tests/edge/web opens the pages."""

import base64
import re
import zipfile

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from support import rooms
from support.browser import needs_the_app
from support.splats import lopsided
from walksplat.capture.errors import UserError
from walksplat.edge import api, sharing
from walksplat.edge.cli.main import app
from walksplat.export.stream.decoder import StreamDecoder

CROP = {"min": (-0.3, -0.5, -0.3), "max": (0.3, 0.05, 0.3)}
SITE = ["README.txt", "index.html", "model.glb", "model.usdz", "poster.jpg", "scene.bin", "viewer.js"]


@pytest.fixture
def scan(tmp_path, monkeypatch):
    needs_the_app()
    monkeypatch.chdir(tmp_path)
    folder = rooms.still_life().save(tmp_path / "scan", 'A "{{scripts}}" & <b>')
    folder.update(crop=CROP, scale=2.0)
    return folder.path


def run(arguments):
    result = CliRunner().invoke(app, ["export", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def decoded(stream):
    decoder = StreamDecoder()
    decoder.push(stream)
    return decoder


def scene_in(page):
    return decoded(base64.b64decode(re.search(r'id="scene">([^<]*)<', page.read_text())[1]))


def test_a_page_holds_the_crop_and_nothing_else_of_the_scan(scan):
    run("scan page.html")
    page = scan.with_name("page.html")
    stream, means = scene_in(page), api.load(scan).means
    assert len(stream.gaussians) == ((means >= CROP["min"]) & (means <= CROP["max"])).all(axis=1).sum() > 500
    assert np.abs(stream.gaussians.means[:, ::2]).max() < 0.31 and stream.status["scale"] == 2
    assert stream.status.keys() == {"state", "scale", "crop", "view", "camera", "layout"}
    text = page.read_text()
    assert "<title>A &quot;{{scripts}}&quot; &amp; &lt;b&gt;</title>" in text and "<b>" not in text
    assert text.count("data:image") == 1 and str(scan.parent) not in text and "== three ==" in text


def test_a_page_of_a_splat_file_keeps_within_a_size(scan):
    api.save(lopsided(20_000, degree=1), "large.ply")
    run("large.ply page.html --max-mb 1.8")
    page = scan.with_name("page.html")
    assert 1.7e6 < page.stat().st_size <= 1.8e6 and 1000 < len(scene_in(page).gaussians) < 20_000


def test_a_website_is_a_folder_or_a_zip_and_replaces_nothing(scan):
    run("scan shop/")
    shop = scan.with_name("shop")
    assert sorted(path.name for path in shop.iterdir()) == SITE
    assert decoded((shop / "scene.bin").read_bytes()).status["crop"]["max"] == list(CROP["max"])
    assert (shop / "model.glb").read_bytes().startswith(b"glTF") and zipfile.is_zipfile(shop / "model.usdz")
    with pytest.raises(UserError, match="folder"):
        run("scan shop/")
    assert sorted(path.name for path in scan.parent.iterdir()) == ["scan", "shop"]


def test_a_website_that_fails_leaves_nothing(scan, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(sharing, "write_mesh_within", full)
    for output in ("shop/", "shop.zip"):
        with pytest.raises(OSError, match="No space"):
            run(f"scan {output}")
    assert [path.name for path in scan.parent.iterdir()] == ["scan"]


def test_a_video_goes_once_round_and_a_picture_shows_three_sides(scan):
    run("scan turn.mp4")
    with av.open("turn.mp4") as video:
        frames = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)], float)
    steps = [np.abs(frames[index] - frames[0]).mean() for index in (-1, 40)]
    assert len(frames) == 300 and steps[0] < steps[1] / 2
    run("scan sides.jpg")
    assert Image.open("sides.jpg").size == (1080, 360)
