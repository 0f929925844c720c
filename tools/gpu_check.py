"""Checks the GPU path and times its targets: python tools/gpu_check.py. See docs/gpu.md.

It runs from a bare checkout: walksplat need not be installed, nor what only its server and exports need.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
CHECKS = "agreement", "scan", "live", "stock", "step", "depth", "memory"  # the most telling first


def main() -> int:
    # The checkout is the package, installed or not.
    sys.modules["walksplat"] = package = ModuleType("walksplat")
    package.__path__ = [str(ROOT)]
    sys.path.append(str(ROOT / "tests"))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a scan: on 16 cores its threads make seeding ten times slower
    from walksplat.tools.gpu.recipes import changed_recipe

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses it, on tiny inputs")
    parser.add_argument("--video", type=Path, metavar="FILE", help="a real capture, besides the generated walk")
    parser.add_argument("--depth-model", metavar="M", default="none", help="as for a scan; by default none")
    parser.add_argument("--recipe", action="append", metavar="CHANGES", help="to balanced, in TOML; may be repeated")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS, help="these checks, in this order")
    parser.add_argument("--seconds", type=float, default=420, help="after so many, no further check begins")
    parser.add_argument("--report", type=Path, metavar="FILE", help="JSON, rewritten after each result")
    arguments = parser.parse_args()
    try:
        recipes = {changes or "balanced": changed_recipe(changes) for changes in arguments.recipe or [""]}
    except ValueError as error:
        parser.error(f"--recipe: {error}")
    if arguments.video and not arguments.video.exists():
        parser.error(f"{arguments.video} does not exist")
    if rehearsal := arguments.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    from walksplat.tools.gpu import bench, checks

    request, results = bench.Request(rehearsal, arguments.video, arguments.depth_model, recipes), []
    for result in checks.run(request, arguments.only, arguments.seconds):
        print(f"{result.verdict:<8}{result.name}: {result.figures}", flush=True)
        results.append(result)
        if arguments.report:
            arguments.report.write_text(json.dumps([result._asdict() for result in results], indent=1))
    return any(result.verdict == bench.FAILED for result in results)


if __name__ == "__main__":
    sys.exit(main())
