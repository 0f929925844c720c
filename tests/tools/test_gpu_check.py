import json
import subprocess
import sys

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
    script, report = ROOT / "tools/gpu_check.py", tmp_path / "report.json"
    command = [sys.executable, "-c", BARE, script, "--device", "cpu", "--report", report]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = {each["name"].split(",")[0]: each["verdict"] for each in json.loads(report.read_text())}
    assert [verdicts[name] for name in ("back-end suite", "renders", "gradients", "fits")] == ["pass"] * 4
    assert verdicts["a fifth of the stock recipe's time"] == verdicts["live against unhurried"] == "note"
