"""How the tracker's loops are compiled: on one thread, without the GIL, so that the fitter runs beside them."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

# Every fast-math liberty except assuming that NaN and infinity never occur.
_LIBERTIES = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    return cast(Function, njit(nogil=True, cache=True, fastmath=_LIBERTIES, error_model="numpy")(function))
