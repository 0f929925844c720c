"""Measure the tracker alone on one core: share of frames posed, path error, focal length and speed.

python tools/track_eval.py CAPTURE... [--reverse] [--skip 0.33] [--every 6]

A capture is a folder with video.mp4 or images/, and optionally reference.csv (name,x,y,z camera centres).
"""

import argparse
import csv
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import procrustes
from threadpoolctl import threadpool_limits

from walksplat.capture.arrays import Floats
from walksplat.capture.sources.files.inputs import open_input
from walksplat.capture.tracking.tracker import Tracker, warm_up

LONG_SIDE = 640


def path_error(centres: dict[str, Floats], reference_file: Path, distrusted: list[str]) -> float:
    """RMS distance after the best similarity, in percent of the reference path's diagonal."""
    with reference_file.open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] not in distrusted]
    reference = {row["name"]: [float(row[axis]) for axis in "xyz"] for row in rows}
    names = [name for name in reference if name in centres]
    theirs = np.array([reference[name] for name in names])
    unexplained = procrustes(theirs, [centres[name] for name in names])[2]
    diagonal = np.linalg.norm(np.ptp(list(reference.values()), axis=0))
    return float(100 * np.sqrt(unexplained * theirs.var(axis=0).sum()) / diagonal)


def evaluate(capture: Path, options: argparse.Namespace) -> str:
    photos = sorted(capture.glob("images/*"))
    frames = list(open_input(capture / ("images" if photos else "video.mp4"), LONG_SIDE).frames())
    frames = frames[int(options.skip * len(frames)) :][:: -options.every if options.reverse else options.every]
    tracker, started = Tracker(), time.process_time()
    for index, frame in enumerate(frames):
        tracker.track(replace(frame, index=index, seconds=abs(frame.seconds - frames[0].seconds)))
    tracking = time.process_time() - started
    solution = tracker.finish()
    finishing = time.process_time() - started - tracking

    sizes = Counter(placement.segment for placement in solution.placements.values())
    largest = max(sizes, key=sizes.__getitem__, default=None)
    centres = {
        photos[frames[index].index].stem if photos else f"{frames[index].index:06d}": placement.world_from_camera[:3, 3]
        for index, placement in solution.placements.items()
        if placement.segment == largest
    }
    report = f"{capture.name}: {len(centres) / len(frames):.1%} posed, focal {solution.last.camera.focal:.0f} px"
    if (capture / "reference.csv").exists() and centres:
        report += f", path error {path_error(centres, capture / 'reference.csv', options.distrust):.2f}%"
    speed = f"{tracking:.1f} s ({len(frames) / tracking:.0f} frames a second) + {finishing:.1f} s to finish"
    return f"{report}, {len(solution.sparse_depths)} keyframes, {speed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("captures", type=Path, nargs="+")
    parser.add_argument("--reverse", action="store_true")
    parser.add_argument("--skip", type=float, default=0.0, help="share of the frames to leave off the start")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--distrust", nargs="*", default=[], help="names whose reference positions are wrong")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        warm_up()
        for capture in options.captures:
            print(evaluate(capture, options), flush=True)


if __name__ == "__main__":
    main()
