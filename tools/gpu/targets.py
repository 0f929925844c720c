"""The GPU path's targets for speed, each beside its rival, and where the time went."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch

from walksplat.capture.errors import UserError
from walksplat.models.backends.base import Rates

from . import fits, material, stock
from .bench import NOTED, Bench, Result, judged
from .material import Material
from .scans import Scanned
from .timing import Stages, shares, traced

_POSED_SHARE = 0.95
_LIVE_DB, _LIVE_WAIT = 1.0, 5.0
_SPEED_UP = 5
_FITTING_SHARE = 0.97  # of our time; the rest is for the last step and the copy to the host
_NAMED_KERNELS = 10


def scan(bench: Bench) -> Iterator[Result]:
    if bench.real:
        yield from _whole("the video", bench.real)
    yield from _whole("the generated walk", bench.unhurried)


def _whole(name: str, scanned: Scanned) -> Iterator[Result]:
    is_whole = scanned.counts.posed >= _POSED_SHARE * scanned.counts.frames and scanned.counts.splats > 0
    yield judged(is_whole, f"a whole scan of {name}", scanned.summary())
    yield from _where(scanned)


def _where(scanned: Scanned) -> Iterator[Result]:
    yield Result(NOTED, "  the tracker", scanned.tracker_pace())
    yield Result(NOTED, "  on the host", scanned.stages.on_host())


def live(bench: Bench) -> Iterator[Result]:
    sizes, goal = bench.sizes, bench.unhurried.psnr
    for changes, recipe in bench.request.recipes.items():
        name = f"live at {sizes.walk_side} px and {sizes.walk_rate} frames a second [{changes}]"
        try:
            scanned = bench.scans.of(bench.walk, recipe, live=True)
        except UserError as error:  # too few frames were left to track
            yield bench.timed(False, name, str(error))
            continue
        dropped = sizes.walk_frames - scanned.tracked
        wait = scanned.since_first_frame - (sizes.walk_frames - 1) / sizes.walk_rate
        yield bench.timed(
            not dropped and wait <= _LIVE_WAIT and scanned.psnr >= goal - _LIVE_DB,
            name,
            f"{dropped} frames dropped; saved {wait:.1f} s after the last; {scanned.psnr:.2f} dB, unhurried {goal:.2f}",
        )
        yield from _where(scanned)


def against_stock(bench: Bench) -> Iterator[Result]:
    device = "cpu" if bench.request.rehearsal else "cuda"
    error = stock.loss_error(device)
    yield judged(error < stock.LOSS_TOLERANCE, "the stock recipe's loss", f"{error:.1e} from plain 11-pixel SSIM's")
    if not bench.request.rehearsal:
        stock.fit(bench.generated.fitted[:2], device, 1)  # so that loading its libraries is not counted
    if bench.real:
        yield from _raced(bench, "the video", material.of_scan(bench.real.folder), device)
    yield from _raced(bench, "the generated walk", bench.generated, device)


def _raced(bench: Bench, name: str, given: Material, device: str) -> Iterator[Result]:
    """Each recipe gets a fifth of the time that the stock one took, for its seeding and stereo too."""
    given = given.shrunk(bench.sizes.side)
    start = time.perf_counter()
    theirs = stock.fit(given.fitted, device, bench.sizes.stock_steps)
    their_seconds, goal = time.perf_counter() - start, given.score(fits.holding(bench.gpu, theirs))
    figures = f"{goal:.2f} dB in {their_seconds:.1f} s, {len(theirs):,} splats"
    yield Result(NOTED, f"the stock recipe on {name}, at {given.side} px", figures)
    for changes, recipe in bench.request.recipes.items():
        with Stages() as stages:
            deadline = fits.Deadline(_FITTING_SHARE * their_seconds / _SPEED_UP)
            ours = fits.fit(bench.gpu, given.fitted, recipe, deadline).backend
            count = len(ours.snapshot())
        score = given.score(ours)
        yield bench.timed(
            score >= goal and stages.seconds <= their_seconds / _SPEED_UP,
            f"a fifth of its time [{changes}]",
            f"{score:.2f} dB in {stages.seconds:.1f} s, {count:,} splats; "
            f"{deadline.steps:,} steps after {deadline.spent_before:.1f} s of seeding and stereo",
        )
        yield Result(NOTED, "  on the host", stages.on_host())


def step(bench: Bench) -> Iterator[Result]:
    """A fit by each recipe under the profiler, then one step on the last scene. What runs after it may be slower."""
    given, count, on_gpu = bench.generated, bench.sizes.timed_steps, not bench.request.rehearsal
    for changes, recipe in bench.request.recipes.items():
        progress = fits.in_steps(round(recipe.steps * bench.scans.hardware.effort))
        with traced(on_gpu) as trace, Stages() as stages:
            backend = fits.fit(bench.scans.hardware, given.fitted, recipe, progress).backend
        yield Result(NOTED, f"a profiled fit [{changes}]", f"{len(progress):,} steps in {stages.seconds:.1f} s")
        yield Result(NOTED, "  on the host", stages.on_host())
        yield Result(NOTED, "  on the device", stages.on_device(trace.kernels))
    backend = fits.holding(bench.gpu, backend.snapshot())
    still = replace(fits.step_on(backend, given.fitted[0]), rates=Rates(*[0.0] * 6))  # so that each step is the same

    start = time.perf_counter()
    for _ in range(count):
        backend.step(still)
    backend.take_view_gradients()
    seconds = (time.perf_counter() - start) / count
    with traced(on_gpu) as idle:
        one = torch.ones(1, device="cuda" if on_gpu else "cpu")
    with traced(on_gpu) as plain:
        backend.step(still)
    with traced(on_gpu) as planted:  # a count that cannot see this one proves nothing
        backend.step(still)
        one.item()
    waits, with_planted = plain.waits - idle.waits, planted.waits - idle.waits
    figures = f"{waits}, and {with_planted} with one planted; gsplat has one of its own"
    yield judged(with_planted == waits + 1 and (waits == 1 or not on_gpu), "waits in a step", figures)

    busy: dict[str, float] = defaultdict(float)
    for kernel in plain.kernels:
        busy[re.split(r"[<(]", kernel.name.removeprefix("void "))[0].split("::")[-1].strip()] += kernel.seconds
    total = sum(busy.values())
    figures = f"{1000 * seconds:.2f} ms with {len(backend):,} splats; the device is busy for {1000 * total:.2f} ms"
    yield Result(NOTED, "a step", figures)
    yield Result(NOTED, "  on the device", shares(busy, total, _NAMED_KERNELS))
