"""Checks a box, does the slow work ahead of its first scan, and says how to mend what is missing."""

import socket
import sys
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from pathlib import Path

from ..capture.errors import UserError
from ..models.backends import hardware as hardwares
from ..models.backends.cuda import toolchain
from ..models.backends.hardware import Hardware
from ..models.depth.engine_store import forget_failures
from ..models.depth.model_file import DEFAULT_MODEL
from ..models.messages import brief
from .scanning import resources
from .settings import Device, Settings

# Those with compiled parts that a system can lack or break.
_LIBRARIES = ("aiortc", "av", "fast_simplification", "onnxruntime", "pi_heif", "pxr.Usd")
_APP = Path(__file__).parent / "static" / "index.html"


class Health(StrEnum):
    OK = "ok"
    ADVICE = "advice"  # scans work, but could work better
    FAULT = "fault"


@dataclass(frozen=True)
class Finding:
    topic: str
    health: Health
    text: str


def examine(settings: Settings, announce: Callable[[str], None]) -> Iterator[Finding]:
    """Each finding as soon as it is known. One fault does not hide the next."""
    hardware = yield from _device(settings.device, announce)
    yield from _depth(settings.depth_model, hardware, announce)
    broken = list(_broken_libraries())
    yield from broken
    if not broken:
        yield _kernels(announce)
        yield _udp_buffer()
    if _APP.exists():
        yield Finding("Phone app", Health.OK, "It is built.")
    else:
        yield Finding("Phone app", Health.FAULT, "It is not built. To mend it: install again, with Node 20 or later")


def _device(device: Device, announce: Callable[[str], None]) -> Generator[Finding, None, Hardware]:
    has_gpu = device is not Device.CPU and hardwares.has_nvidia_gpu()
    faults = list(toolchain.problems()) if has_gpu else []
    hardware = hardwares.cpu() if faults else resources.choose_hardware(device, announce, faults.append)
    for fault in faults:
        yield Finding("GPU", Health.FAULT, fault)
    budgets = f"{hardware.name}: pictures of up to {hardware.max_size} px, and {hardware.max_splats:,} splats."
    yield Finding("Fitting", Health.OK, budgets + ("" if has_gpu or device is Device.CPU else " No NVIDIA GPU."))
    return hardware


def _depth(name: str | None, hardware: Hardware, announce: Callable[[str], None]) -> Iterator[Finding]:
    if hardware.is_gpu:
        forget_failures()
    warnings: list[str] = []
    try:
        loaded = resources.choose_net(name, hardware, announce, warnings.append)
    except UserError as error:
        yield Finding("Depth", Health.FAULT, str(error))
        return
    if loaded:
        yield Finding("Depth", Health.OK, f"{name or DEFAULT_MODEL}, on {loaded.runtime}.")
        yield from (Finding("Depth", Health.ADVICE, reason) for reason in loaded.passed_over)
    elif warnings:
        mend = "To mend it: run this once with internet, or copy the model's ONNX file here and pass --depth-model FILE"
        yield Finding("Depth", Health.ADVICE, f"{warnings[0]} {mend}")
    else:
        yield Finding("Depth", Health.OK, "No net, as asked: depth is guided by colour alone.")


def _broken_libraries() -> Iterator[Finding]:
    for name in _LIBRARIES:
        try:
            import_module(name)
        except (ImportError, OSError) as error:
            mend = toolchain.mend_by_pip("walksplat")
            yield Finding("Libraries", Health.FAULT, f"{name} does not load: {brief(error)}. {mend}")


def _kernels(announce: Callable[[str], None]) -> Finding:
    start = time.perf_counter()
    resources.load_kernels(announce)
    return Finding("Kernels", Health.OK, f"Compiled and cached ({time.perf_counter() - start:.0f} s).")


def _udp_buffer() -> Finding:
    """Asks for what a phone's connection will ask for, on a socket that is never bound."""
    import_module("...capture.sources.live.peer", __name__)  # it sets the size
    from aioice.turn import UDP_SOCKET_BUFFER_SIZE as wanted

    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted)
        granted = udp.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    granted //= 2 if sys.platform == "linux" else 1  # which adds as much again for its own records
    if granted >= wanted:
        return Finding("Network", Health.OK, f"UDP buffers of {wanted / 1e6:.0f} MB are allowed.")
    mend = f"echo net.core.rmem_max={wanted} | sudo tee /etc/sysctl.d/60-walksplat.conf && sudo sysctl --system"
    lack = f"UDP buffers stop at {granted // 1000} kB, so a sender's bursts can be lost."
    return Finding("Network", Health.ADVICE, f"{lack} To mend it: {mend}")
