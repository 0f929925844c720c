"""What a scan is fitted on, and how much that can hold. Only `cuda()` imports torch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...capture.errors import UserError
from ..depth.net import CPU_SIDE
from .base import Backend

_GIGABYTE = 1 << 30
_SPLAT_BYTES = 1500  # its rows at degree 3, a step's gradients and tile lists, and room to grow
_MOST_SPLATS = 3_000_000
_SPLAT_SHARE, _VIEW_SHARE = 0.5, 0.2  # of a GPU's memory; the rest is for a step's pictures and the depth net
_SHARED_SHARE = 0.4  # of memory that the CPU uses too: the system, the tracker and the libraries need the rest

_DRIVER_FILES = ("etc/nv_tegra_release", "dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"


@dataclass(frozen=True)
class Hardware:
    name: str
    make_backend: Callable[[], Backend]
    live_size: int  # the long side of the pictures that are fitted while frames arrive
    max_size: int  # the defaults for those settings
    max_splats: int
    view_bytes: int  # for the views that a back end holds at once
    effort: float = 1.0  # how many times a CPU's steps a quality level buys here
    is_gpu: bool = False
    depth_side: int = CPU_SIDE  # of the pictures that the depth net gets


def cpu() -> Hardware:
    from .cpu.backend import CpuBackend

    cores = os.cpu_count() or 1
    return Hardware(
        f"cpu ({cores} cores)", CpuBackend, *((640, 1280) if cores < 8 else (960, 1600)), 1_000_000, 320 << 20
    )


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """Usable or not: a card without a driver counts. One that the user has hidden does not."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any((root / name).exists() for name in _DRIVER_FILES) or any(
        vendor.read_text().startswith(_NVIDIA) and vendor.with_name("class").read_text().startswith(_DISPLAY_CONTROLLER)
        for vendor in root.glob("sys/bus/pci/devices/*/vendor")
    )


def cuda(announce: Callable[[str], None]) -> Hardware:
    """The first GPU, with gsplat compiled for it. A UserError says what is in the way, and how to mend it."""
    from .cuda import toolchain

    # Sizes change with every keyframe. Rounded up, they fit the blocks that torch has already cached.
    os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "roundup_power2_divisions:8")
    if problem := next(toolchain.problems(), None):
        raise UserError(problem)
    announce("Loading the GPU's kernels (the first run compiles them, which takes minutes)")
    toolchain.load_kernels()

    import torch

    from .cuda.backend import CudaBackend

    gpu = torch.cuda.get_device_properties(0)
    if gpu.is_integrated:
        # Without a ceiling Linux would kill the process before any allocation failed.
        torch.cuda.set_per_process_memory_fraction(_SHARED_SHARE)
    memory = _SHARED_SHARE * gpu.total_memory if gpu.is_integrated else torch.cuda.mem_get_info()[0]
    return sized_gpu(gpu.name, CudaBackend, memory, bool(gpu.is_integrated))


def sized_gpu(name: str, make_backend: Callable[[], Backend], memory: float, integrated: bool) -> Hardware:
    """`memory` is the number of bytes that we may take."""
    live_size = 1280 if memory > 5 * _GIGABYTE else 960 if memory > 2 * _GIGABYTE else 640
    return Hardware(
        name=f"cuda ({name})",
        make_backend=make_backend,
        live_size=live_size,
        max_size=live_size * 3 // 2,
        max_splats=min(_MOST_SPLATS, max(1, int(_SPLAT_SHARE * memory / _SPLAT_BYTES / 100_000)) * 100_000),
        view_bytes=int(_VIEW_SHARE * memory),
        effort=1.0 if integrated else 2.0,
        is_gpu=True,
        depth_side=364 if integrated else 518,
    )
