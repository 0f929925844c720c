"""Whether the GPU finds what the CPU finds, and copes when its memory is full."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch

from walksplat.edge.scanning.resources import NO_MODEL
from walksplat.models.backends import hardware
from walksplat.models.depth import loading
from walksplat.models.depth.engine_store import TOLERANCE, forget_failures
from walksplat.models.depth.model_file import find_model
from walksplat.models.depth.net import DepthNet
from walksplat.models.depth.runtime import FixedShapes, OnnxRunner, has_cuda_provider
from walksplat.models.fitting.undistort import pinhole_for

from .bench import NOTED, SKIPPED, Bench, Result, judged
from .fits import holding, step_on
from .material import psnr

_RENDER_DB, _FIT_DB = 50, 0.2
# On a fitted scene up to 3 % is by design: the CPU skips the faintest splats, and L1's sign turns on errors near zero.
# The common suite holds each back end to 1 % of the true gradient.
_GRADIENT_SHARE = 0.05
_TIMED_PICTURES = 8


def agreement(bench: Bench) -> Iterator[Result]:
    suite, failures = import_module("support.backend_suite").CHECKS, []
    suite = suite[-2:-1] if bench.request.rehearsal else suite  # the tests run all of it on the stand-in
    for check in suite:
        try:
            check(bench.gpu.make_backend)
        except AssertionError as error:
            failures.append(f"{check.__name__}: {error}")
    yield judged(not failures, "back-end suite", "; ".join(failures) or f"all {len(suite)}")

    small, on_cpu = bench.small, bench.fitted_on_cpu
    ours, theirs = (holding(on, on_cpu.snapshot()) for on in (bench.gpu, hardware.cpu()))
    views = [(pinhole_for(each.camera), each.world_from_camera) for each in small.held_out]
    worst = min(psnr(ours.render(*view).colour, theirs.render(*view).colour) for view in views)
    yield judged(worst >= _RENDER_DB, "renders, cuda against cpu", f"{worst:.1f} dB at worst")

    for backend in (ours, theirs):
        backend.step(step_on(backend, small.fitted[0]))
    found, expected = vars(ours.momentum()), vars(theirs.momentum())
    shares = {name: np.linalg.norm(found[name] - right) / np.linalg.norm(right) for name, right in expected.items()}
    figures = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
    yield judged(all(share < _GRADIENT_SHARE for share in shares.values()), "gradients, cuda against cpu", figures)

    fit, goal = small.score(bench.compared_fit(bench.gpu)), small.score(on_cpu)
    yield judged(abs(fit - goal) <= _FIT_DB, "fits, cuda against cpu", f"{fit:.2f} and {goal:.2f} dB")


def depth_net(bench: Bench) -> Iterator[Result]:
    """Each runtime against ONNX Runtime on the CPU, given the same pictures."""
    model, side, on_gpu = bench.request.depth_model, bench.gpu.depth_side, not bench.request.rehearsal
    if model == NO_MODEL:
        yield Result(SKIPPED, "the depth net", "name one with --depth-model")
        return
    path, pictures = find_model(model, lambda: None), [each.frame.image for each in bench.generated.keyframes]

    def run(net: DepthNet) -> tuple[np.ndarray, str]:
        start = time.perf_counter()
        found = np.array([net.inverse_depth(picture) for picture in pictures[:_TIMED_PICTURES]])
        return found, f"{1000 * (time.perf_counter() - start) / len(found):.1f} ms a picture"

    expected, pace = run(DepthNet(FixedShapes(lambda _: OnnxRunner(path), side), side))
    yield Result(NOTED, "the depth net on the CPU", pace)
    runtimes: list[tuple[str, bool, Callable[[], DepthNet]]] = [
        ("ONNX Runtime's CUDA", has_cuda_provider(), lambda: loading.on_onnx_cuda(path, side)),
        ("TensorRT", bool(find_spec("tensorrt")), lambda: loading.on_tensorrt(model, path, side, print).net),
    ]
    for runtime, is_here, load in runtimes:
        if not (on_gpu and is_here):
            yield Result(SKIPPED, f"the depth net on {runtime}", "it is not installed" if on_gpu else "needs a GPU")
            continue
        forget_failures()
        try:
            found, pace = run(load())
        except Exception as error:  # the other runtime may work
            yield judged(False, f"the depth net on {runtime}", repr(error)[:300])
        else:
            gap = np.abs(found - expected).mean() / np.abs(expected).mean()
            yield judged(gap <= TOLERANCE, f"the depth net on {runtime}", f"{gap:.2%} from the CPU's; {pace}")


def full_memory(bench: Bench) -> Iterator[Result]:
    if bench.request.rehearsal:
        yield Result(SKIPPED, "full memory", "needs a GPU")
        return
    gaussians = bench.fitted_on_cpu.snapshot()
    backend, rows = holding(bench.gpu, gaussians), np.arange(0, len(gaussians), 2)
    allowed = torch.cuda.get_per_process_memory_fraction()
    step, refused = step_on(backend, bench.generated.fitted[0]), False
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
    yield judged(bool(drawn and whole), "full memory", f"step refused: {refused}; rows whole: {whole}")
