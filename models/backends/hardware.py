"""What a scan is fitted on, and how much that can hold."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from .base import Backend


@dataclass(frozen=True)
class Hardware:
    name: str
    make_backend: Callable[[], Backend]
    max_size: int  # the defaults for those settings
    max_splats: int
    view_bytes: int  # for the views that a back end holds at once
    effort: float = 1.0  # how many times a CPU's steps a quality level buys here


def cpu() -> Hardware:
    from .cpu.backend import CpuBackend

    cores = os.cpu_count() or 1
    return Hardware(f"cpu ({cores} cores)", CpuBackend, 640 if cores < 8 else 960, 1_000_000, 600 << 20)
