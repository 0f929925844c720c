"""The browser's decoder and Python's, on the same bytes."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from support.needs import ROOT, lacking, program
from support.streams import churning_scan, cloud, decoded
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO, KEEP_ALIVE, message, status_message
from walksplat.models.gaussians import Gaussians

VECTORS = {
    "empty": lambda: encode_scene(Gaussians.empty()),
    "status": lambda: status_message(problem="Café ☕", pose=None) + KEEP_ALIVE + message(99, b"unknown"),
    "live": lambda: b"".join(churning_scan(6, 3000, bitrate=200_000)),
    "live, then final": lambda: b"".join(churning_scan(2, 3000)) + encode_scene(cloud(100, degree=1)),
    "degree 2": lambda: encode_scene(cloud(1, degree=2)),
    "degree 3, in parts": lambda: encode_scene(cloud(4500, degree=3)),
    "far and wide": lambda: encode_scene(replace(cloud(3), means=[[1e4, -1e4, 3], [-7e8, 0, 1e-9], [0, 0, 1e20]])),
    "padded, of several blocks": lambda: encode_scene(cloud(3, degree=1)[np.arange(13_000) % 3]),
}


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    folder, esbuild = tmp_path_factory.mktemp("replay"), ROOT / "edge/web/node_modules/.bin/esbuild"
    if not esbuild.exists():
        lacking("edge/web/node_modules")
    source, bundle = ROOT / "tests/export/stream/replay.ts", folder / "replay.js"
    subprocess.run([esbuild, source, "--bundle", "--platform=node", f"--outfile={bundle}"], check=True)

    def run(data):
        (folder / "saved.stream").write_bytes(data)
        return json.loads(subprocess.check_output([program("node"), bundle, folder / "saved.stream"]))

    return run


@pytest.mark.parametrize("name", VECTORS)
def test_both_decoders_agree(replay, name):
    data = VECTORS[name]()
    python, typescript = decoded(data), replay(HELLO + data)
    assert typescript["status"] == python.status
    assert typescript["ids"] == python.ids.tolist()
    assert typescript["awaited"] == 0
    scene = python.gaussians
    harmonics = scene.sh[:, 1:].reshape(len(scene), 3 * (scene.sh.shape[1] - 1))
    xyzw = np.roll(scene.quaternions, -1, axis=1)
    expected = np.column_stack([scene.means, scene.log_scales, xyzw, scene.colours, scene.opacities, harmonics])
    rows = np.array(typescript["rows"], float).reshape(expected.shape)
    np.testing.assert_array_equal(rows[:, :3], scene.means)
    np.testing.assert_allclose(rows, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "data", [b"<html>Sign in to the guest network</html>", status_message(), HELLO + message(4, b"\xff" * 100)]
)
def test_foreign_and_damaged_streams_throw(replay, data):
    assert "stream" in replay(data)["error"]
