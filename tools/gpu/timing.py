"""Where the time goes: to which stage on the host, and to which stage's kernels on the device."""

import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

from torch.profiler import ProfilerActivity, profile

from walksplat.capture.tracking.tracker import Tracker
from walksplat.edge.scanning import finishing
from walksplat.edge.scanning.pipeline import Pipeline
from walksplat.edge.scanning.previews import Previewer
from walksplat.edge.store.folder import ScanFolder
from walksplat.models.fitting.dense_depth import DenseDepth
from walksplat.models.fitting.trainer import Trainer
from walksplat.models.fitting.views import Views

TRACKING, _OTHER = "tracking", "other"
# These run beside the fitter's thread, and start nothing on the device.
_TRACKER_STAGES = {TRACKING: (Pipeline, "add"), "final adjustment": (Tracker, "finish")}
_FITTER_STAGES = {
    "seeding": (Trainer, "add"),
    "corrections": (Trainer, "correct"),
    "previews": (Previewer, "offer"),
    "enlarging": (finishing, "enlarge"),
    "stereo": (DenseDepth, "maps"),
    "reseeding": (Trainer, "reseed"),
    "breadth": (Trainer, "breadth"),
    "pictures": (Views, "load"),
    "steps": (Trainer, "_step"),
    "densification": (Trainer, "_densify"),
    "saving": (ScanFolder, "save"),
}


class Kernel(NamedTuple):
    """A kernel or a copy on the device."""

    name: str
    launched: int  # by time.time_ns
    seconds: float


@dataclass
class Trace:
    kernels: list[Kernel] = field(default_factory=list)
    waits: int = 0  # of the host for the device, with the profiler's own as it stops


@contextmanager
def traced(on_gpu: bool) -> Iterator[Trace]:
    """Filled in when the block ends. It comes from CUPTI, which also sees inside compiled extensions.

    Without a GPU, torch's operators stand for kernels, and reading a scalar stands for a wait.
    """
    trace = Trace()
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
        yield trace
    assert profiler.profiler and profiler.profiler.kineto_results
    events = profiler.profiler.kineto_results.events()  # raw, since torch takes minutes to digest a whole fit's
    calls = [each for each in events if each.device_type().name == "CPU"]
    kernels = [each for each in events if each.device_type().name == "CUDA"] if on_gpu else calls
    launches = {each.correlation_id(): each.start_ns() for each in calls if each.name().startswith("cu")}
    for each in kernels:
        launched = launches.get(each.correlation_id(), each.start_ns())
        trace.kernels.append(Kernel(each.name(), launched, each.duration_ns() / 1e9))
    wait = "Synchronize" if on_gpu else "_local_scalar_dense"
    trace.waits = sum(wait in each.name() for each in calls)


class Stages:
    """Times the stages of what runs inside its `with` block. A stage's time leaves out the stages that it calls."""

    def __init__(self) -> None:
        self.host: dict[str, float] = defaultdict(float)  # seconds
        self.calls: dict[str, list[float]] = defaultdict(list)  # the seconds of each, with what it calls
        self.tracker_cpu = self.seconds = 0.0
        self._open: dict[int, list[str]] = defaultdict(lambda: [_OTHER])  # by thread
        self._changes = [(0, _OTHER)]  # of the fitter's stage, by time.time_ns

    def __enter__(self) -> "Stages":
        self._patches, self._start = ExitStack(), time.perf_counter()
        for stage, (owner, name) in (_TRACKER_STAGES | _FITTER_STAGES).items():
            self._patches.enter_context(patch.object(owner, name, self._timed(stage, getattr(owner, name))))
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._start
        self._patches.close()

    def on_host(self) -> str:
        """Shares of the whole time. Tracking runs beside the fitter, so they can add up to more than all of it."""
        return shares({stage: seconds for stage, seconds in self.host.items() if stage != _OTHER}, self.seconds)

    def on_device(self, kernels: list[Kernel]) -> str:
        busy: dict[str, float] = defaultdict(float)
        for kernel in kernels:
            _, stage = self._changes[bisect_right(self._changes, kernel.launched, key=lambda change: change[0]) - 1]
            busy[stage] += kernel.seconds
        return shares(busy | {"idle": self.seconds - sum(busy.values())}, self.seconds)

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            stack = self._open[threading.get_ident()]
            stack.append(stage)
            if stage in _FITTER_STAGES:
                self._changes.append((time.time_ns(), stage))
            start, cpu = time.perf_counter(), time.thread_time() if stage == TRACKING else 0.0
            try:
                return function(*arguments, **named)
            finally:
                seconds = time.perf_counter() - start
                self.calls[stack.pop()].append(seconds)
                self.host[stage] += seconds
                self.host[stack[-1]] -= seconds
                if stage in _FITTER_STAGES:
                    self._changes.append((time.time_ns(), stack[-1]))
                if stage == TRACKING:
                    self.tracker_cpu += time.thread_time() - cpu

        return timed


def shares(parts: dict[str, float], whole: float, most: int | None = None) -> str:
    """The largest first."""
    ranked = sorted(parts.items(), key=lambda part: -part[1])[:most]
    return ", ".join(f"{name} {100 * seconds / whole:.1f} %" for name, seconds in ranked)
