import json
import runpy
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from support.needs import ROOT
from walksplat.edge.store.folder import ScanFolder
from walksplat.models.fitting.recipe import BALANCED
from walksplat.models.fitting.trainer import Trainer

# A machine that has a GPU to lend may have none of these, and no walksplat installed.
BARE = """
import runpy, sys
for name in "aiohttp aiortc cryptography huggingface_hub ifaddr onnxruntime pxr pycolmap pytest segno".split():
    sys.modules[name] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def tool(name):
    return runpy.run_path(ROOT / f"tools/gpu/{name}.py")


def test_the_rehearsal_runs_every_check_on_a_bare_machine(tmp_path):
    pytest.importorskip("triton", reason="Triton is built for Linux alone")
    script, report = ROOT / "tools/gpu_check.py", tmp_path / "report.json"
    command = [sys.executable, "-c", BARE, script, "--device", "cpu", "--report", report, "--seconds", "inf"]
    result = subprocess.run([*command, "--recipe", "density=0.1"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    results = {each["name"].split(",")[0]: each for each in json.loads(report.read_text())}
    judged = ["back-end suite", "renders", "gradients", "fits", "a whole scan of the generated walk"]
    assert {results[name]["verdict"] for name in [*judged, "the stock recipe's loss", "waits in a step"]} == {"pass"}
    assert {name.split()[0] for name in results if name.endswith("[density=0.1]")} == {"live", "a"}
    assert "stereo" in results["  on the host"]["figures"]


def test_a_recipe_is_changed_at_any_depth_and_a_mistake_is_named():
    changed = tool("recipes")["changed_recipe"]
    assert changed("") == BALANCED
    assert changed("steps=9, stereo.sweeps=[3, 2]") == replace(
        BALANCED, steps=9, stereo=replace(BALANCED.stereo, sweeps=(3, 2))
    )
    for changes, words in [("stereo.sweep=1", "stereo has no sweep, only sweeps"), ("steps='9'", "cannot be '9'")]:
        with pytest.raises(ValueError, match=words):
            changed(changes)


def test_time_and_kernels_go_to_the_innermost_stage(monkeypatch):
    timing, launches = tool("timing"), []

    def launch(*_):
        time.sleep(0.002)
        launches.append(time.time_ns())
        time.sleep(0.002)

    monkeypatch.setattr(Trainer, "_densify", launch)
    monkeypatch.setattr(Trainer, "add", lambda _: (Trainer._densify(None), launch()))
    with timing["Stages"]() as stages:
        Trainer.add(None)
    assert Trainer._densify is launch
    assert stages.host["seeding"] + stages.host["densification"] == pytest.approx(*stages.calls["seeding"])
    kernels = [timing["Kernel"]("", at, part * stages.seconds) for at, part in zip(launches, (0.2, 0.1), strict=True)]
    assert stages.on_device(kernels) == "idle 70.0 %, densification 20.0 %, seeding 10.0 %"


def test_a_deadline_spreads_the_schedule_over_the_time_that_is_left(monkeypatch):
    deadline = tool("fits")["Deadline"]
    with monkeypatch.context() as clock:
        clock.setattr(time, "perf_counter", iter([0, 6, 6, 8, 10]).__next__)
        progress = list(late := deadline(10))
    assert (progress, late.spent_before, late.steps) == ([0, 0.5], 6, 2)


def test_the_rivals_loss_would_not_pass_with_our_own_window(monkeypatch):
    pytest.importorskip("triton", reason="Triton is built for Linux alone")
    stock = tool("stock")["loss_error"].__globals__
    monkeypatch.setitem(stock, "loss", stock["our_loss"])
    assert stock["loss_error"]("cpu") > stock["LOSS_TOLERANCE"]


def test_a_scan_gives_its_keyframes_with_their_pictures_and_without_its_exposures():
    keyframes = tool("material")["of_scan"](ScanFolder.open(ROOT / "tests/edge/store/format-1/done")).keyframes
    assert keyframes and all(each.frame.image.any() and each.exposure is None for each in keyframes)
