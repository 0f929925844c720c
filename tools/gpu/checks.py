"""Each check of the GPU path, with its target."""

import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from walksplat.capture.errors import UserError
from walksplat.models.backends import hardware
from walksplat.models.backends.base import Backend, Step, View
from walksplat.models.backends.cuda import toolchain
from walksplat.models.backends.cuda.backend import CudaBackend
from walksplat.models.backends.hardware import Hardware
from walksplat.models.depth.engine_store import forget_failures
from walksplat.models.depth.loading import load_net
from walksplat.models.depth.model_file import DEFAULT_MODEL
from walksplat.models.fitting import recipe
from walksplat.models.fitting.undistort import pinhole_for, undistorted
from walksplat.models.gaussians import Gaussians

from . import fits, material, stock
from .material import Material, psnr

PASSED, FAILED, NOTED, SKIPPED = "pass", "FAIL", "note", "skip"
_RENDER_DB, _FIT_DB, _LIVE_DB = 50, 0.3, 1.0
# On a fitted scene up to 3 % is by design: the CPU skips the faintest splats, and L1's sign turns on errors near zero.
# The common suite holds each back end to 1 % of the true gradient.
_GRADIENT_SHARE = 0.05
_SPEED_UP = 5
_KEYFRAME_RATE, _MOST_DELAY = 10, 1.0


class Result(NamedTuple):
    verdict: str
    name: str
    figures: str


@dataclass(frozen=True)
class Sizes:
    side: int
    keyframes: int
    compared_side: int  # of the fit that the CPU does too
    compared_steps: int
    stock_steps: int
    brisk_steps: int  # for each keyframe
    unhurried_steps: int
    finishing_steps: int
    timed_steps: int


_FULL = Sizes(1280, 90, 320, 1000, stock.STEPS, 6, 100, recipe.BALANCED.steps, 100)
_REHEARSAL = Sizes(48, 5, 48, 24, 8, 1, 2, 3, 2)


def run(rehearsal: bool, keyframes: Path | None, depth_model: str | None) -> Iterator[Result]:
    start, sizes = time.perf_counter(), _REHEARSAL if rehearsal else _FULL
    if not rehearsal and (problems := list(toolchain.problems())):
        yield from (Result(FAILED, "the GPU", problem) for problem in problems)
        return
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(_stand_in if rehearsal else partial(hardware.cuda, print))  # the CPU's part meanwhile
        given = material.unpack(keyframes) if keyframes else material.generated(sizes.side, sizes.keyframes)
        given = given.shrunk(sizes.side) if given.side > sizes.side else given
        small = given.shrunk(sizes.compared_side)
        on_cpu = _compared_fit(hardware.cpu(), small, sizes)
        try:
            gpu = compiling.result()
        except UserError as error:
            yield Result(FAILED, "the GPU", str(error))
            return
    yield Result(NOTED, "ready", f"{gpu.name}, torch {torch.__version__}, after {time.perf_counter() - start:.0f} s")

    bench = _Bench(gpu, given, sizes, rehearsal)
    suite = [partial(bench.common, check) for check in import_module("support.backend_suite").CHECKS]
    checks: list[Callable[[], Iterator[Result]]] = [*suite, partial(bench.against_the_cpu, small, on_cpu)]
    checks += [bench.against_stock, bench.live, partial(bench.tensorrt, depth_model or DEFAULT_MODEL)]
    for check in checks:
        try:
            yield from check()
        except Exception as error:  # a GPU's minutes are dear: one fault must not hide the other results
            traceback.print_exc()
            yield Result(FAILED, "an exception", repr(error)[:300])
    yield Result(NOTED, "in all", f"{time.perf_counter() - start:.0f} s")


def _stand_in() -> Hardware:
    import_module("support.plain_gsplat").install()
    return hardware.sized_gpu("a stand-in on the CPU", partial(CudaBackend, "cpu"), 8 << 30, integrated=False)


def _compared_fit(on: Hardware, small: Material, sizes: Sizes) -> Backend:
    trainer = fits.walked(replace(on, effort=1.0, max_splats=1_000_000), small.fitted, sizes.brisk_steps)
    return fits.finished(trainer, fits.in_steps(sizes.compared_steps)).backend


def _holding(on: Hardware, gaussians: Gaussians) -> Backend:
    backend = on.make_backend()
    backend.append(gaussians)
    return backend


def _first_step(backend: Backend, given: Material) -> Step:
    """Gives it a view, and returns a step on that."""
    keyframe = given.fitted[0]
    pinhole, neutral = pinhole_for(keyframe.camera), np.array([[1.0] * 3, [0] * 3])
    backend.add_view(0, View(undistorted(keyframe.frame.image, keyframe, pinhole)))
    return Step(0, pinhole, keyframe.world_from_camera, neutral, recipe.FAST.stage(1.0).rates)


def _judged(passed: bool, name: str, figures: str) -> Result:
    return Result(PASSED if passed else FAILED, name, figures)


@dataclass(frozen=True)
class _Bench:
    gpu: Hardware
    given: Material
    sizes: Sizes
    rehearsal: bool

    def common(self, check: Callable[[Callable[[], Backend]], None]) -> Iterator[Result]:
        check(self.gpu.make_backend)
        yield Result(PASSED, "back-end suite", check.__name__.removeprefix("check_").replace("_", " "))

    def against_the_cpu(self, small: Material, on_cpu: Backend) -> Iterator[Result]:
        ours, theirs = (_holding(on, on_cpu.snapshot()) for on in (self.gpu, hardware.cpu()))
        views = [(pinhole_for(each.camera), each.world_from_camera) for each in small.held_out]
        worst = min(psnr(ours.render(*view).colour, theirs.render(*view).colour) for view in views)
        yield _judged(worst >= _RENDER_DB, "renders, cuda against cpu", f"{worst:.1f} dB at worst")

        for backend in (ours, theirs):
            backend.step(_first_step(backend, small))
        found, expected = vars(ours.momentum()), vars(theirs.momentum())
        shares = {name: np.linalg.norm(found[name] - right) / np.linalg.norm(right) for name, right in expected.items()}
        figures = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
        yield _judged(all(share < _GRADIENT_SHARE for share in shares.values()), "gradients, cuda against cpu", figures)

        fit, goal = small.score(_compared_fit(self.gpu, small, self.sizes)), small.score(on_cpu)
        yield _judged(abs(fit - goal) <= _FIT_DB, "fits, cuda against cpu", f"{fit:.2f} and {goal:.2f} dB")

    def against_stock(self) -> Iterator[Result]:
        """Ours gets a fifth of the time that it took, seeding included."""
        device = "cpu" if self.rehearsal else "cuda"
        stock.fit(self.given.fitted[:2], device, 1)  # so that loading its libraries is not counted
        start = time.perf_counter()
        theirs = stock.fit(self.given.fitted, device, self.sizes.stock_steps)
        their_seconds, goal = time.perf_counter() - start, self.given.score(_holding(self.gpu, theirs))

        start = time.perf_counter()
        trainer = fits.walked(self.gpu, self.given.fitted, self.sizes.brisk_steps)
        seeded = time.perf_counter() - start
        deadline = start + 0.95 * their_seconds / _SPEED_UP  # the rest is for the last step and the copy to the host
        ours = fits.finished(trainer, fits.until(deadline)).backend.snapshot()
        seconds, score = time.perf_counter() - start, self.given.score(trainer.backend)
        yield self._timed(
            score >= goal and seconds <= their_seconds / _SPEED_UP,
            f"a fifth of the stock recipe's time, at {self.given.side} px",
            f"ours {score:.2f} dB in {seconds:.1f} s ({seeded:.1f} s before finishing, {len(ours):,} splats); "
            f"stock {goal:.2f} dB in {their_seconds:.1f} s ({len(theirs):,} splats)",
        )
        yield from self._steps(ours)
        yield from self._full_memory(ours)

    def live(self) -> Iterator[Result]:
        keyframes, progress = self.given.fitted, fits.in_steps(self.sizes.finishing_steps)
        trainer, delays, steps = fits.walked_live(self.gpu, keyframes, _KEYFRAME_RATE)
        yield self._timed(
            max(delays) < _MOST_DELAY,
            f"{_KEYFRAME_RATE} keyframes a second, at {self.given.side} px",
            f"seeded {np.median(delays):.2f} s after arriving, {max(delays):.2f} s at worst; "
            f"{steps / len(keyframes):.0f} steps each",
        )
        hurried = self.given.score(fits.finished(trainer, progress).backend)
        trainer = fits.walked(self.gpu, keyframes, max(self.sizes.unhurried_steps, 2 * steps // len(keyframes)))
        calm = self.given.score(fits.finished(trainer, progress).backend)
        yield self._timed(hurried >= calm - _LIVE_DB, "live against unhurried", f"{hurried:.2f} and {calm:.2f} dB")

    def tensorrt(self, model: str) -> Iterator[Result]:
        if self.rehearsal or not find_spec("tensorrt"):
            yield Result(SKIPPED, "TensorRT", "needs a GPU" if self.rehearsal else "it is not installed")
            return
        forget_failures()
        loaded = load_net(model, self.gpu, print)  # which compares each new engine with ONNX Runtime
        start = time.perf_counter()
        for keyframe in self.given.keyframes:
            loaded.net.inverse_depth(keyframe.frame.image)
        each = (time.perf_counter() - start) / len(self.given.keyframes)
        figures = " ".join([f"{loaded.runtime}, {1000 * each:.1f} ms a picture.", *loaded.passed_over])
        yield _judged(not loaded.passed_over, "TensorRT", figures)

    def _steps(self, gaussians: Gaussians) -> Iterator[Result]:
        backend = _holding(self.gpu, gaussians)
        step, start = _first_step(backend, self.given), time.perf_counter()
        for _ in range(self.sizes.timed_steps):
            backend.step(step)
        backend.take_view_gradients()
        yield Result(NOTED, "a step", f"{1000 * (time.perf_counter() - start) / self.sizes.timed_steps:.2f} ms")
        if not self.rehearsal:
            torch.cuda.set_sync_debug_mode("warn")
            with warnings.catch_warnings(record=True, action="always") as caught:
                backend.step(step)
            torch.cuda.set_sync_debug_mode("default")
            yield _judged(len(caught) <= 1, "waits in a step", f"{len(caught)} seen; one is gsplat's own")

    def _full_memory(self, gaussians: Gaussians) -> Iterator[Result]:
        if self.rehearsal:
            yield Result(SKIPPED, "full memory", "needs a GPU")
            return
        backend, rows = _holding(self.gpu, gaussians), np.arange(0, len(gaussians), 2)
        allowed = torch.cuda.get_per_process_memory_fraction()
        step, refused = _first_step(backend, self.given), False
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.0)
        try:
            try:
                backend.step(replace(step, rates=replace(step.rates, means=0.0)))
            except MemoryError:
                refused = True
            backend.keep(rows)
            drawn = backend.render(step.camera, step.world_from_camera).alpha.any()
            whole = np.array_equal(backend.snapshot().means, gaussians.means[rows])
        finally:
            torch.cuda.set_per_process_memory_fraction(allowed)
        yield _judged(bool(drawn and whole), "full memory", f"step refused: {refused}; rows whole: {whole}")

    def _timed(self, passed: bool, name: str, figures: str) -> Result:
        """A rehearsal's times mean nothing."""
        return Result(NOTED, name, figures) if self.rehearsal else _judged(passed, name, figures)
