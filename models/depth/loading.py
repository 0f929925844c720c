"""Loads the depth net on the best runtime that works: TensorRT, then ONNX Runtime on CUDA, then on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ...capture.errors import UserError
from ..backends.hardware import Hardware
from ..messages import brief
from .model_file import HALF_PRECISION, find_model
from .net import DepthNet
from .runtime import FixedShapes, OnnxRunner


@dataclass(frozen=True)
class LoadedNet:
    net: DepthNet
    runtime: str
    passed_over: list[str]  # a sentence for each better runtime


def load_net(name: str, hardware: Hardware, announce: Callable[[str], None]) -> LoadedNet:
    path = find_model(name, lambda: announce(f"Downloading the depth model {name}, once"))
    announce("Loading the depth model")
    passed_over = []
    # Neither library's errors share a narrower base than Exception.
    if hardware.is_gpu:
        try:
            return on_tensorrt(name, path, hardware.depth_side, announce)
        except Exception as error:
            passed_over.append(f"Not on TensorRT: {brief(error, 300)}.")
        try:
            return LoadedNet(on_onnx_cuda(path, hardware.depth_side), "ONNX Runtime on CUDA", passed_over)
        except Exception as error:
            passed_over.append(f"Not on ONNX Runtime's CUDA: {brief(error)}.")
    try:
        return LoadedNet(_tried(DepthNet(OnnxRunner(path))), "ONNX Runtime on the CPU", passed_over)
    except Exception as error:
        raise UserError(f"The depth model {name} does not run: {brief(error, 300)}.") from error


def _tried(net: DepthNet) -> DepthNet:
    net.inverse_depth(np.zeros((48, 64, 3), np.uint8))
    return net


def on_onnx_cuda(path: Path, side: int) -> DepthNet:
    runner = OnnxRunner(path, cuda=True)
    return _tried(DepthNet(FixedShapes(lambda _: runner, side), side))


def on_tensorrt(name: str, path: Path, side: int, announce: Callable[[str], None]) -> LoadedNet:
    from ..backends.cuda.toolchain import mend_by_pip
    from .engine_store import EngineStore

    if not find_spec("tensorrt"):
        raise RuntimeError(f"it is not installed. {mend_by_pip()}")

    def find_half() -> Path | None:
        try:
            half = find_model(name, lambda: announce(f"Downloading {name} in fp16, once"), HALF_PRECISION)
        except UserError:
            return None
        return None if half == path else half

    store = EngineStore(path, find_half, announce)
    net = _tried(DepthNet(FixedShapes(store.engine, side), side))
    return LoadedNet(net, f"TensorRT {store.version} ({' and '.join(sorted(store.precisions))})", [])
