"""Whole scans of a video, by the pipeline that the commands use: decoding, tracking, fitting and saving."""

import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from walksplat.edge.evaluation import evaluate
from walksplat.edge.events import Event, Tracking
from walksplat.edge.scanning.refining import refine
from walksplat.edge.scanning.resources import NO_MODEL, Resources
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import Counts
from walksplat.models.backends.hardware import Hardware
from walksplat.models.depth.net import DepthNet
from walksplat.models.fitting.recipe import Recipe

from .timing import TRACKING, Stages

_HOLDOUT, _SCORED_VIEWS = 8, 12


@dataclass(frozen=True)
class Scanned:
    folder: ScanFolder
    counts: Counts
    psnr: float
    tracked: int  # frames; a live scan drops the others
    since_first_frame: float  # seconds, until the scene was saved
    stages: Stages

    def summary(self) -> str:
        counts = self.counts
        return (
            f"{self.psnr:.2f} dB in {self.stages.seconds:.1f} s; {counts.posed} of {counts.frames} frames posed, "
            f"{counts.keyframes} keyframes, {counts.splats:,} splats"
        )

    def tracker_pace(self) -> str:
        """Time beyond the CPU's own was spent waiting: for a core, the disk, or Python's lock."""
        each = 1000 * np.array(self.stages.calls[TRACKING])
        return (
            f"{each.mean():.1f} ms a frame, of which {1000 * self.stages.tracker_cpu / len(each):.1f} on the CPU; "
            f"95 % within {np.quantile(each, 0.95):.0f} ms, and the slowest {each.max():.0f}"
        )


@dataclass(frozen=True)
class Scans:
    hardware: Hardware
    net: DepthNet | None
    work: Path

    def of(self, video: Path, recipe: Recipe, *, max_size: int | None = None, live: bool = False) -> Scanned:
        """`live` plays it at its own rate, with previews."""
        settings, moments = Settings(max_size=max_size, holdout=_HOLDOUT), []
        resources = Resources(settings, self.hardware, self.net, NO_MODEL, [], 0.0, recipe)
        folder = ScanFolder.create(Path(mkdtemp(dir=self.work)), resources.settings)
        folder.footage.remember(video)

        def listen(event: Event) -> None:
            if isinstance(event, Tracking):
                moments.append(time.perf_counter())

        with Stages() as stages:
            record = refine(folder, resources, listen, previews=live, realtime=live)
            seconds = time.perf_counter() - moments[0] + stages.calls[TRACKING][0]
        psnr = float(np.mean([each.psnr for each in evaluate(folder.path, None, _SCORED_VIEWS)]))
        return Scanned(folder, record.counts, psnr, len(moments), seconds, stages)
