"""How our own kernels, which Triton compiles, are declared and started."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import triton
import triton.language as tl

Function = TypeVar("Function", bound=Callable[..., Any])

# Inside a kernel: the address of an array, a whole number, and the values that one program works on.
Array: TypeAlias = tl.tensor
Count: TypeAlias = tl.tensor
Block: TypeAlias = tl.tensor

_INTERPRETED = triton.knobs.runtime.interpret  # on the CPU, in tests, where a program costs much and its size little
_MOST_INTERPRETED = 1 << 14


def constant(value: Any) -> Any:
    """For the globals that kernels read. The interpreter's arithmetic trips over wrapped ones."""
    return value if _INTERPRETED else tl.constexpr(value)


def inline(function: Function) -> Function:
    """For helpers of kernels."""
    return cast(Function, triton.jit(function))


def kernel(block: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a function of (count, ..., BLOCK). Enough programs start to cover `count` items, `block` in each."""

    def declare(function: Callable[..., None]) -> Callable[..., None]:
        # Or it would be compiled again, in the middle of a scan, when a size first came out as a multiple of 16.
        compiled = triton.jit(function, do_not_specialize=list(inspect.signature(function).parameters)[:-1])

        def start(count: int, *arguments: Any) -> None:
            size = min(triton.next_power_of_2(count), _MOST_INTERPRETED) if _INTERPRETED else block
            compiled[-(-count // size),](count, *arguments, size)

        vars(start).update(compiled=compiled, block=block)  # to compile it ahead, for any GPU
        return start

    return declare


@inline
def items(BLOCK: tl.constexpr) -> Block:
    """The indices of this program's items."""
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@inline
def sign(values: Block) -> Block:
    return tl.where(values > 0, 1.0, tl.where(values < 0, -1.0, 0.0))
