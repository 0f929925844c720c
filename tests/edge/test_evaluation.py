"""`walksplat evaluate`, against the plain rasteriser."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from support import reference
from support.backend_suite import fields_of, psnr
from support.walks import TINY, orbit_walk
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import invert
from walksplat.edge import api
from walksplat.edge.cli.main import app
from walksplat.edge.evaluation import evaluate
from walksplat.edge.scanning.adding import add_files
from walksplat.edge.scanning.resources import prepare
from walksplat.edge.store.folder import ScanFolder

WALK = orbit_walk(10, 40, camera=TINY)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluation")
    (root / "photos").mkdir()
    for frame in WALK.frames():
        picture = frame.image if frame.index != 9 else np.full_like(frame.image, 128)
        Image.fromarray(picture).save(root / f"photos/{frame.index}.png")
    resources = prepare(api.Settings(api.Quality.FAST, max_splats=1000, depth_model="none", holdout=3), lambda _: None)
    add_files(ScanFolder.create(root / "scan", resources.settings), [root / "photos"], resources, lambda _: None)
    return root / "scan"


def test_scores_are_those_of_the_plain_rasteriser_and_an_unposed_frame_is_black(scan):
    found, scene = json.loads(CliRunner().invoke(app, ["evaluate", str(scan), "--json"]).stdout), api.load_scan(scan)
    scores = {score["frame"]: score for score in found["frames"]}
    assert list(scores) == [0, 3, 6, 9]
    camera, pose = replace(scene.keyframes[0].camera, radial=0.0), invert(scene.trajectory[6][1])
    plain = reference.render(fields_of(scene.gaussians), camera, pose)[0][..., :3].clip(0, 1)
    assert scores[6]["psnr"] == pytest.approx(psnr(plain, WALK.frame(6).image / 255), abs=0.1)
    assert not scores[9]["posed"] and scores[9]["psnr"] == pytest.approx(-20 * np.log10(128 / 255), abs=1e-3)
    assert found["psnr"] == pytest.approx(np.mean([score["psnr"] for score in scores.values()]))


def test_fewer_views_are_spread_and_a_smaller_size_is_kinder(scan):
    small, whole = evaluate(scan, 80, 2), evaluate(scan, None, 2)
    assert [score.frame for score in small] == [0, 9]
    assert small[0].psnr > whole[0].psnr and 1 > small[0].ssim > whole[0].ssim > 0


def test_what_is_missing_is_named(scan, tmp_path):
    copy = ScanFolder(shutil.copytree(scan, tmp_path / "scan"))
    copy.update(clips=[])
    with pytest.raises(UserError, match="no footage"):
        evaluate(copy.path, None, 24)
    copy.update(settings=replace(copy.record().settings, holdout=None))
    with pytest.raises(UserError, match="--holdout"):
        evaluate(copy.path, None, 24)
