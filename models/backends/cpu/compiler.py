"""How kernels are compiled, cached and spread over the cores."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# By default idle threads spin. Beside one busy core, that makes a fit take up to five times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_HERE = Path(__file__).parent
_SOURCES = [*sorted(_HERE.glob("*.py")), _HERE.parent / "base.py", _HERE.parents[1] / "harmonics.py"]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]
# Without Numba's runtime there is no reference counting in inner loops, and no allocation either.
_INNER = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """For helpers of kernels."""
    return cast(Function, njit(forceinline=True, **_INNER)(function))


def worker(function: Function) -> Function:
    """For what one thread does in a parallel kernel."""
    return cast(Function, njit(**_INNER)(function))


def kernel(function: Function, parallel: bool = False) -> Function:
    """For entry points. They release the GIL, and are cached on disk."""
    # Numba's cache only notices edits to the kernel's own file, so the name carries all the sources' digest.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, njit(cache=True, nogil=True, parallel=parallel, error_model="numpy")(function))


def parallel_kernel(function: Function) -> Function:
    return kernel(function, parallel=True)


def _claim(typing_context: Any, tickets: Any) -> Any:
    """The next job's number. Threads take jobs as they come free, so a busy core delays no one for long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = context.make_array(tickets)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(tickets), generate


claim = intrinsic(_claim)
