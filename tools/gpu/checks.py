"""Runs the checks of the GPU path, having made their inputs while gsplat compiled."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from walksplat.capture.errors import UserError
from walksplat.edge.scanning.resources import load_kernels
from walksplat.models.backends import hardware
from walksplat.models.backends.cuda import toolchain
from walksplat.models.backends.cuda.backend import CudaBackend
from walksplat.models.backends.hardware import Hardware
from walksplat.models.backends.trial import trial

from . import soundness, targets
from .bench import FAILED, NOTED, SKIPPED, Bench, Request, Result

# Each with the inputs that the CPU can make alone.
_CHECKS: dict[str, tuple[Callable[[Bench], Iterator[Result]], list[str]]] = {
    "agreement": (soundness.agreement, ["fitted_on_cpu"]),
    "scan": (targets.scan, ["walk"]),
    "live": (targets.live, ["walk"]),
    "stock": (targets.against_stock, ["generated"]),
    "step": (targets.step, ["generated"]),
    "depth": (soundness.depth_net, ["generated"]),
    "memory": (soundness.full_memory, ["fitted_on_cpu"]),
}


def run(request: Request, names: Sequence[str], seconds: float) -> Iterator[Result]:
    start = time.perf_counter()
    if not request.rehearsal and (problems := list(toolchain.problems())):
        yield from (Result(FAILED, "the GPU", problem) for problem in problems)
        return
    with TemporaryDirectory() as work:
        bench = Bench(request, Path(work))
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(_stand_in if request.rehearsal else _compiled)
            if not request.rehearsal:  # so that no compile is timed
                load_kernels(print)
            for needed in {needed for name in names for needed in _CHECKS[name][1]}:
                getattr(bench, needed)
            try:
                bench.gpu = compiling.result()
            except UserError as error:
                yield Result(FAILED, "the GPU", str(error))
                return
        machine = f"{bench.gpu.name}, {os.cpu_count()} cores, torch {torch.__version__}"
        yield Result(NOTED, "ready", f"{machine}, after {time.perf_counter() - start:.0f} s")
        for name in names:
            if time.perf_counter() - start > seconds:
                yield Result(SKIPPED, name, f"there was no time: run it with --only {name}")
            else:
                yield from _guarded(name, bench)
    yield Result(NOTED, "in all", f"{time.perf_counter() - start:.0f} s")


def _guarded(name: str, bench: Bench) -> Iterator[Result]:
    """A GPU's minutes are dear: one fault must not hide the other results."""
    try:
        yield from _CHECKS[name][0](bench)
    except Exception as error:
        traceback.print_exc()
        yield Result(FAILED, name, repr(error)[:300])


def _compiled() -> Hardware:
    gpu = hardware.cuda(partial(print, flush=True))
    trial(gpu.make_backend)  # which compiles our own kernels
    return gpu


def _stand_in() -> Hardware:
    import_module("support.plain_gsplat").install()
    return hardware.sized_gpu("a stand-in on the CPU", partial(CudaBackend, "cpu"), 8 << 30, integrated=False)
