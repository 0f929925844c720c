"""Moves arrays to and from the device, and says plainly when its memory runs out."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ....capture.arrays import Floats

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# On a Jetson, torch's allocator trips over a missing NVML call while it words its own error.
_SIGNS_OF_FULL_MEMORY = ("out of memory", "NVML_SUCCESS == ")


def raises_memory_error(verb: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Turns torch's ways of running out of memory into Python's."""

    @functools.wraps(verb)
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return verb(*arguments, **named)
        except RuntimeError as error:
            if not any(sign in str(error) for sign in _SIGNS_OF_FULL_MEMORY):
                raise
        # Raised out here, it does not carry the first error's frames, and the tensors in them are freed.
        raise MemoryError("The GPU's memory is full.")

    return guarded


def on_host(array: ArrayLike) -> Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def send(device: torch.device, *arrays: ArrayLike) -> list[Tensor]:
    """Small arrays, in one copy that does not wait for the device."""
    packed = on_host(np.concatenate([np.ravel(array) for array in arrays]))
    if device.type == "cuda":
        packed = packed.pin_memory().to(device, non_blocking=True)
    parts = packed.split([np.size(array) for array in arrays])
    return [part.view(np.shape(array)) for part, array in zip(parts, arrays, strict=True)]


def fetch(tensor: Tensor) -> Floats:
    """A copy on the host. It waits for the device, and takes none of its memory if the tensor is contiguous."""
    return tensor.detach().to("cpu", copy=True).numpy()
