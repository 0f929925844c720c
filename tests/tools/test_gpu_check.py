import json
import subprocess
import sys

import pytest

from support.needs import ROOT

# A machine that has a GPU to lend may have none of these, and no walksplat installed.
BARE = """
import runpy, sys
for name in "aiohttp aiortc av huggingface_hub onnxruntime PIL pycolmap pydantic pytest typer zstandard".split():
    sys.modules[name] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_rehearsal_runs_every_stage_on_a_bare_machine(tmp_path):
    pytest.importorskip("triton", reason="Triton is built for Linux alone")
    script, report = ROOT / "tools/gpu_check.py", tmp_path / "report.json"
    command = [sys.executable, "-c", BARE, script, "--device", "cpu", "--report", report]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = {each["name"].split(",")[0]: each["verdict"] for each in json.loads(report.read_text())}
    assert [verdicts[name] for name in ("back-end suite", "renders", "gradients", "fits")] == ["pass"] * 4
    assert verdicts["a fifth of the stock recipe's time"] == verdicts["live against unhurried"] == "note"


def test_packed_keyframes_come_back_as_they_were(tmp_path):
    scan, packed = ROOT / "tests/edge/store/format-1/done", tmp_path / "keyframes.npz"
    script = """if True:
        import runpy, sys, numpy as np
        from pathlib import Path
        assert runpy.run_path(sys.argv.pop(1))["main"]() == 0
        from walksplat.edge.store.folder import ScanFolder
        from walksplat.tools.gpu.material import unpack
        stored = ScanFolder.open(Path(sys.argv[2])).load().segments[0].keyframes
        for found, expected in zip(unpack(Path(sys.argv[4])).keyframes, stored, strict=True):
            assert found.camera == expected.camera and np.array_equal(found.sparse_points, expected.sparse_points)
            assert np.abs(found.frame.image.astype(int) - expected.frame.image).mean() < 8
    """
    command = [sys.executable, "-c", script, ROOT / "tools/gpu_check.py", "--pack", scan, "--keyframes", packed]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
