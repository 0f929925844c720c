"""The part of TensorRT that we use, on ONNX Runtime and host memory.

It has no name that the real bindings lack (a test compares them), so code that runs on this uses only real names.
A plan is the ONNX file itself. Tests replace `Builder.build_serialized_network` to get wrong or missing engines.
"""

import ctypes
from enum import Enum, IntEnum
from pathlib import Path

import numpy as np
import onnxruntime

__version__ = "10.0.0"

NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
MemoryPoolType = Enum("MemoryPoolType", ["WORKSPACE"])
TensorIOMode = Enum("TensorIOMode", ["INPUT", "OUTPUT"])
DataType = Enum("DataType", ["FLOAT"])


def nptype(trt_type):
    return {DataType.FLOAT: np.float32}[trt_type]


class Logger:
    ERROR = 1

    def __init__(self, min_severity):
        pass


class ITensor:
    name = "pixel_values"


class INetworkDefinition:
    def get_input(self, index):
        return [ITensor()][index]


class ParserError:
    def desc(self):
        return "not a model"


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, model):
        assert isinstance(model, str)
        self._network._model = Path(model).read_bytes()
        self.num_errors = int(b"pixel_values" not in self._network._model)
        return not self.num_errors

    def get_error(self, index):
        return ParserError()


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max):
        assert input == ITensor.name and len(opt) == 4 and min <= opt <= max
        self._is_set = True


class IBuilderConfig:
    def add_optimization_profile(self, profile):
        self._has_profile = profile._is_set

    def set_memory_pool_limit(self, pool, pool_size):
        assert pool in MemoryPoolType


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        assert config._has_profile
        return memoryview(network._model)


class IExecutionContext:
    def _buffer(self, name):
        return np.ctypeslib.as_array(ctypes.cast(self._addresses[name], ctypes.POINTER(ctypes.c_float)), self._of[name])

    def set_input_shape(self, name, shape):
        self._of, self._addresses = {name: shape, "predicted_depth": (1, *shape[2:])}, {}
        return True

    def get_tensor_shape(self, name):
        return self._of[name]

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        self._buffer("predicted_depth")[:] = self._session.run(None, {ITensor.name: self._buffer(ITensor.name)})[0]
        return True


class ICudaEngine:
    num_io_tensors = 2

    def get_tensor_name(self, index):
        return [ITensor.name, "predicted_depth"][index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == ITensor.name else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType.FLOAT

    def create_execution_context(self):
        context = IExecutionContext()
        context._session = onnxruntime.InferenceSession(self._plan, providers=["CPUExecutionProvider"])
        return context


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        engine = ICudaEngine()
        engine._plan = serialized_engine
        return engine
