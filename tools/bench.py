"""Times whole runs of `walksplat reconstruct` beside COLMAP's poses alone, and has a judge score them.

    python tools/bench.py CAPTURES OUT --judge 'python score.py' [--modes fast best] [--depth-model M] [--plot FILE]

Each capture is a folder with video.mp4 or images/. The judge is run as JUDGE CAPTURE SCAN --sheet FILE, and prints JSON
with psnr, posed and ate_percent. Results gather in OUT/results.json, so modes can be run one at a time. Use idle cores.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from walksplat.capture.sources.files.inputs import open_input
from walksplat.edge.store.pictures import picture_name, write_picture

SIZE, HOLDOUT, VIDEO_STRIDE = 640, 8, 8
YARDSTICK = "colmap"
MODES = {
    "fast": ["--quality", "fast"],
    "balanced": ["--quality", "balanced"],
    "best": ["--quality", "best"],
    "realtime": ["--quality", "fast", "--realtime"],
}
STAGES = ["prepare", "track", "seed_and_fit", "adjust", "catch_up", "finish", "save"]
Results = dict[str, dict[str, dict[str, Any]]]  # by mode, then capture


def input_of(capture: Path) -> Path:
    return capture / "video.mp4" if (capture / "video.mp4").exists() else capture / "images"


def run_colmap(capture: Path) -> dict[str, Any]:
    import pycolmap

    pycolmap.logging.minloglevel = 2
    source = open_input(input_of(capture), SIZE)
    with tempfile.TemporaryDirectory() as scratch:
        images, database = Path(scratch, "images"), Path(scratch, "database.db")
        images.mkdir()
        for frame in source.frames():
            if not source.is_video or frame.index % VIDEO_STRIDE == 0:
                write_picture(frame.image, images / picture_name(frame.index))
        start = time.perf_counter()
        pycolmap.extract_features(database, images, camera_mode=pycolmap.CameraMode.SINGLE)
        pycolmap.match_sequential(database)
        models = pycolmap.incremental_mapping(database, images, scratch)
        seconds = time.perf_counter() - start
        posed = max((model.num_reg_images() for model in models.values()), default=0)
        return {"seconds": seconds, "posed": round(posed / len(list(images.iterdir())), 3)}


def run_walksplat(capture: Path, scan: Path, flags: list[str], judge: list[str]) -> dict[str, Any]:
    shutil.rmtree(scan, ignore_errors=True)
    command = [
        str(Path(sys.executable).with_name("walksplat")),
        "reconstruct",
        str(input_of(capture)),
        "--out",
        str(scan),
    ]
    start = time.perf_counter()
    process = subprocess.Popen(
        [*command, f"--holdout={HOLDOUT}", f"--max-size={SIZE}", *flags], stdout=subprocess.DEVNULL
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"walksplat failed on {capture}")
    score = json.loads(subprocess.check_output([*judge, capture, scan, "--sheet", scan.with_suffix(".png")]))
    record = json.loads((scan / "scan.json").read_text())
    return {"seconds": seconds, "megabytes": usage.ru_maxrss / 1024, **score, **record["timings"]}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print("\n" + "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))


def report(results: Results, names: list[str]) -> None:
    def cell(run: dict[str, Any] | None) -> str:
        return "" if not run else (f"{run['psnr']:.1f} dB, " if "psnr" in run else "") + f"{run['seconds']:.0f} s"

    rows = []
    for mode, runs in results.items():
        ours = sum(runs[name]["seconds"] for name in names if name in runs)
        theirs = sum(results.get(YARDSTICK, {}).get(name, {}).get("seconds", 0) for name in names if name in runs)
        rows.append(
            [mode, *(cell(runs.get(name)) for name in names), f"{ours:.0f} s", f"{ours / theirs:.2f}" if theirs else ""]
        )
    print_table(["Mode", *names, "In all", "Of the yardstick"], rows)

    details = ["posed", "ate_percent", "gaussians", "megabytes", *STAGES]
    rows = [
        [mode, name, *("" if run.get(key) is None else f"{round(run[key], 2):g}" for key in details)]
        for mode, runs in results.items()
        for name, run in runs.items()
        if mode != YARDSTICK and name in names
    ]
    print_table(["Mode", "Capture", *details], rows)


def plot(results: Results, names: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((7, 4), layout="constrained")).subplots()
    for name in names:
        runs = [results[mode][name] for mode in ("fast", "balanced", "best") if name in results.get(mode, {})]
        (line,) = axes.plot([run["seconds"] for run in runs], [run["psnr"] for run in runs], "o-", label=name)
        if name in results.get(YARDSTICK, {}):
            axes.axvline(results[YARDSTICK][name]["seconds"], color=line.get_color(), linestyle=":")
    axes.set(xscale="log", xlabel="Seconds, whole process (dotted: COLMAP's poses alone)", ylabel="Held-out PSNR, dB")
    axes.set_title("fast, balanced and best")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:g}"[0] in "25" else "")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("captures", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--judge", type=shlex.split, required=True)
    parser.add_argument("--names", nargs="+", default=["fox", "toy", "kitchen", "bonsai"])
    parser.add_argument("--modes", nargs="*", choices=[YARDSTICK, *MODES], default=[YARDSTICK, *MODES])
    parser.add_argument("--depth-model")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    arguments.out.mkdir(parents=True, exist_ok=True)
    stored = arguments.out / "results.json"
    results: Results = json.loads(stored.read_text()) if stored.exists() else {}
    net = ["--depth-model", arguments.depth_model] if arguments.depth_model else []
    for mode in arguments.modes:
        for name in arguments.names:
            capture = arguments.captures / name
            if mode == "realtime" and input_of(capture).is_dir():
                continue
            scan = arguments.out / f"{name}-{mode}"
            if mode == YARDSTICK:
                with ProcessPoolExecutor(1) as apart:  # or later commands would inherit its peak memory
                    run = apart.submit(run_colmap, capture).result()
            else:
                run = run_walksplat(capture, scan, MODES[mode] + net, arguments.judge)
            results.setdefault(mode, {})[name] = run
            stored.write_text(json.dumps(results, indent=1))
            print(mode, name, run, file=sys.stderr)
    report(results, arguments.names)
    if arguments.plot:
        plot(results, arguments.names, arguments.plot)


if __name__ == "__main__":
    main()
