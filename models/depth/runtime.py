"""Runs an ONNX depth net."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from ...capture.arrays import Floats

# From normalised pictures (1, 3, H, W) to inverse depth (1, h, w), up to scale and shift.
Runner: TypeAlias = Callable[[Floats], Floats]
Shape: TypeAlias = tuple[int, int]  # height, width

_PATCH = 14
_ASPECT = 3 / 2  # 4:3 and 16:9 are each stretched by less than a fifth to reach it
_CUDA = "CUDAExecutionProvider"
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
_FATAL = 4  # lesser errors reach us as exceptions


def has_cuda_provider() -> bool:
    import onnxruntime

    return _CUDA in onnxruntime.get_available_providers()


class OnnxRunner:
    def __init__(self, path: Path, cuda: bool = False) -> None:
        """For `cuda`, import torch first: ONNX Runtime then uses the CUDA libraries that it brought."""
        import onnxruntime

        if cuda and not has_cuda_provider():
            raise RuntimeError("this is its build for CPUs, not onnxruntime-gpu")
        onnxruntime.set_default_logger_severity(_FATAL)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores have other work
        providers = [*([(_CUDA, _CUDA_OPTIONS)] if cuda else []), "CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
        if cuda and _CUDA not in self._session.get_providers():  # it lists the provider, then quietly does without
            raise RuntimeError("it could not load CUDA and cuDNN")

    def __call__(self, pixels: Floats) -> Floats:
        result: Floats = self._session.run(None, {self._session.get_inputs()[0].name: pixels})[0]
        return result


class FixedShapes:
    """A GPU prepares for each shape, slowly. So it gets just two, wide and tall, both ready before the first frame."""

    def __init__(self, runner_for: Callable[[Shape], Runner], long_side: int) -> None:
        short_side = _PATCH * round(long_side / _ASPECT / _PATCH)
        self._wide, self._tall = (short_side, long_side), (long_side, short_side)
        self._runners = {shape: runner_for(shape) for shape in (self._wide, self._tall)}
        for shape, run in self._runners.items():
            run(np.zeros((1, 3, *shape), np.float32))

    def __call__(self, pixels: Floats) -> Floats:
        shape = self._tall if pixels.shape[2] > pixels.shape[3] else self._wide
        planes = [cv2.resize(plane, shape[::-1]) for plane in pixels[0].astype(np.float32, copy=False)]
        return self._runners[shape](np.array([planes], np.float32))
