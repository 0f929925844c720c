"""What the checks share: the GPU, the inputs, and the form of a result."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from walksplat.edge.scanning.resources import choose_net
from walksplat.models.backends import hardware
from walksplat.models.backends.base import Backend
from walksplat.models.backends.hardware import Hardware
from walksplat.models.depth.net import DepthNet
from walksplat.models.fitting.recipe import BALANCED, Recipe

from . import fits, material, stock
from .material import Material
from .scans import Scanned, Scans

PASSED, FAILED, NOTED, SKIPPED = "pass", "FAIL", "note", "skip"


class Result(NamedTuple):
    verdict: str
    name: str
    figures: str


def judged(passed: bool, name: str, figures: str) -> Result:
    return Result(PASSED if passed else FAILED, name, figures)


@dataclass(frozen=True)
class Request:
    rehearsal: bool
    video: Path | None
    depth_model: str
    recipes: dict[str, Recipe]


@dataclass(frozen=True)
class Sizes:
    side: int = 1280  # of the generated keyframes
    keyframes: int = 90
    video_side: int = 640  # at which a real capture is fitted
    compared_side: int = 320  # of the fit that the CPU does too
    compared_steps: int = 1000
    stock_steps: int = stock.STEPS
    timed_steps: int = 100
    walk_side: int = 1920  # of the generated video
    walk_frames: int = 900
    walk_degrees: float = 360
    walk_rate: int = 30
    scan_steps: float = 1.0  # as a share of the recipe's


_REHEARSAL = Sizes(48, 5, 192, 48, 12, 6, 1, 192, 8, 24, 10, 0.01)


@dataclass
class Bench:
    """Each input is made when it is first needed, so that `--only` pays for no more than it asks."""

    request: Request
    work: Path
    gpu: Hardware = field(init=False)  # once gsplat is compiled

    @property
    def sizes(self) -> Sizes:
        return _REHEARSAL if self.request.rehearsal else Sizes()

    @cached_property
    def generated(self) -> Material:
        return material.generated(self.sizes.side, self.sizes.keyframes)

    @cached_property
    def small(self) -> Material:
        return self.generated.shrunk(self.sizes.compared_side)

    @cached_property
    def fitted_on_cpu(self) -> Backend:
        return self.compared_fit(hardware.cpu())

    @cached_property
    def walk(self) -> Path:
        sizes, path = self.sizes, self.work / "walk.mp4"
        material.walk(sizes.walk_side, sizes.walk_frames, sizes.walk_degrees, sizes.walk_rate).write_video(path)
        return path

    @cached_property
    def scans(self) -> Scans:
        """The stand-in is too slow for pictures that can be tracked, so a rehearsal scans on the CPU's back end."""
        on = hardware.cpu() if self.request.rehearsal else self.gpu
        return Scans(replace(on, effort=on.effort * self.sizes.scan_steps), self._net(on), self.work)

    @cached_property
    def unhurried(self) -> Scanned:
        return self.scans.of(self.walk, BALANCED)

    @cached_property
    def real(self) -> Scanned | None:
        video = self.request.video
        return self.scans.of(video, BALANCED, max_size=self.sizes.video_side) if video else None

    def compared_fit(self, on: Hardware) -> Backend:
        alike = replace(on, effort=1.0, max_splats=1_000_000)
        return fits.fit(alike, self.small.fitted, BALANCED, fits.in_steps(self.sizes.compared_steps)).backend

    def timed(self, passed: bool, name: str, figures: str) -> Result:
        """A rehearsal's times mean nothing."""
        return Result(NOTED, name, figures) if self.request.rehearsal else judged(passed, name, figures)

    def _net(self, on: Hardware) -> DepthNet | None:
        loaded = choose_net(self.request.depth_model, on, print, print)
        return loaded.net if loaded else None
