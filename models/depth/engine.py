"""Builds and runs a TensorRT engine, with only such calls as TensorRT 10 and 11 both have."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
import torch

from ...capture.arrays import Floats
from .runtime import Shape

VERSION: str = trt.__version__
_DEVICE = "cuda"
_WORKSPACE_BYTES = 1 << 30  # unlimited, the builder's trials can take all of a Jetson's memory
_LOGGER = trt.Logger(trt.Logger.ERROR)  # TensorRT keeps the first that it is given, for the life of the process


def build(model: Path, shape: Shape) -> bytes:
    """A plan for one shape. Strongly typed: it computes in the precision that the file states."""
    builder = trt.Builder(_LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _LOGGER)
    if not parser.parse_from_file(str(model)):
        raise RuntimeError(parser.get_error(0).desc() if parser.num_errors else "its parser cannot read the model")
    profile, dimensions = builder.create_optimization_profile(), (1, 3, *shape)
    profile.set_shape(network.get_input(0).name, dimensions, dimensions, dimensions)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise RuntimeError("its builder gave up")
    return bytes(plan)


class Engine:
    """It takes all its memory at the start, so it cannot run out during a scan."""

    def __init__(self, plan: bytes, shape: Shape) -> None:
        self._runtime = trt.Runtime(_LOGGER)  # each of these three must outlive the next
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        self._context: Any = None if engine is None else engine.create_execution_context()
        if self._context is None:
            raise RuntimeError("its engine does not load")
        names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
        self._input = next(name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT)
        self._output = next(name for name in names if name != self._input)
        if not self._context.set_input_shape(self._input, (1, 3, *shape)):
            raise RuntimeError("its engine is for another shape")

        self._stream, self._buffers = torch.cuda.Stream(), {}
        with torch.cuda.stream(self._stream):
            for name in names:
                zeros = np.zeros(tuple(self._context.get_tensor_shape(name)), trt.nptype(engine.get_tensor_dtype(name)))
                self._buffers[name] = torch.from_numpy(zeros).to(_DEVICE)
                self._context.set_tensor_address(name, self._buffers[name].data_ptr())

    def __call__(self, pixels: Floats) -> Floats:
        with torch.cuda.stream(self._stream):
            self._buffers[self._input].copy_(torch.from_numpy(pixels))
            if not self._context.execute_async_v3(self._stream.cuda_stream):
                raise RuntimeError("its engine does not run")
            return self._buffers[self._output].cpu().numpy().astype(np.float32)
