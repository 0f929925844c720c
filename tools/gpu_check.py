"""Checks the GPU path and times its targets: python tools/gpu_check.py. See docs/gpu.md.

It runs from a bare checkout, with only torch, Triton, gsplat, numba, numpy, scipy and OpenCV installed.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses it, on tiny inputs")
    parser.add_argument("--keyframes", type=Path, metavar="FILE", help="from --pack; by default a generated walk")
    parser.add_argument("--pack", type=Path, metavar="SCAN", help="only write this scan's keyframes to --keyframes")
    parser.add_argument("--depth-model", metavar="M", help="for the check of TensorRT; by default the usual one")
    parser.add_argument("--report", type=Path, metavar="FILE", help="JSON, rewritten after each result")
    arguments = parser.parse_args()
    if arguments.pack and not arguments.keyframes:
        parser.error("--pack needs --keyframes FILE")

    # The checkout is the package, installed or not.
    sys.modules["walksplat"] = package = ModuleType("walksplat")
    package.__path__ = [str(ROOT)]
    sys.path.append(str(ROOT / "tests"))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a scan: on 16 cores its threads make seeding ten times slower
    if arguments.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    from walksplat.tools.gpu import checks, material

    if arguments.pack:
        material.pack(arguments.pack, arguments.keyframes)
        return 0
    results = []
    for result in checks.run(arguments.device == "cpu", arguments.keyframes, arguments.depth_model):
        print(f"{result.verdict:<8}{result.name}: {result.figures}", flush=True)
        results.append(result)
        if arguments.report:
            arguments.report.write_text(json.dumps([result._asdict() for result in results], indent=1))
    return any(result.verdict == checks.FAILED for result in results)


if __name__ == "__main__":
    sys.exit(main())
