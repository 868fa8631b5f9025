"""Reads a kernel with its steps and constants: to identify it, or to run it in either way."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, get_args, get_type_hints

import numpy as np

_LARGEST_CONSTANT = 10**6  # bytes; numba would compile in the address of a larger array
_ZERO = np.uint64(0)


def mark_as_step(function: Any) -> Any:
    function.is_step = True
    return function


def describe(value: Any) -> Any:
    """All that decides what a kernel does, as nested plain values, whichever file it is from."""
    if hasattr(value, "is_step"):
        function = inspect.unwrap(value)
        used = {name: describe(item) for name, item in _globals_used(function).items()}
        return describe(function.__code__), describe(function.__defaults__), used
    if isinstance(value, CodeType):
        return value.co_code, describe(value.co_consts), value.co_names, value.co_varnames
    if isinstance(value, tuple):
        return type(value).__name__, *map(describe, value)
    if isinstance(value, np.ndarray) and value.flags.forc and value.nbytes <= _LARGEST_CONSTANT:
        return value.dtype.str, value.shape, value.tobytes()
    if value is None or value is math or value is np:
        return getattr(value, "__name__", None)
    if isinstance(value, int | float | str | bytes | np.generic):
        return type(value).__name__, str(value)
    raise TypeError(f"A kernel may use steps, math, np, numbers and small arrays, not {value!r}.")


def result_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """The type of each number that a kernel returns, from its annotation."""
    returned = get_type_hints(function)["return"]
    return () if returned is type(None) else get_args(returned) or (returned,)


def translated(function: Any, wrap: Callable[[Any], Any], convert: Callable[[Any], Any]) -> Any:
    """A copy, with `wrap` around it and each of its steps, and `convert` applied to constants."""
    function = inspect.unwrap(function)
    names = {
        name: translated(value, wrap, convert) if hasattr(value, "is_step") else convert(value)
        for name, value in _globals_used(function).items()
    }
    names["__name__"] = function.__module__
    return wrap(FunctionType(function.__code__, names, argdefs=function.__defaults__))


def as_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel as a Python function that calculates as the compiled one does.

    numba widens small integers to 64 bits before it calculates, and numpy does not. So arrays of
    integers are read through memory views, which give Python's integers, and are quicker too.
    """
    body, kinds = translated(function, lambda copy: copy, _widened), result_types(function)

    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            result = body(*map(_widened, arguments))
        if len(kinds) > 1:
            return tuple(kind(number) for kind, number in zip(kinds, result, strict=True))
        return kinds[0](result) if kinds else None

    return run


def _globals_used(function: Any) -> dict[str, Any]:
    if function.__closure__ or any(isinstance(c, CodeType) for c in function.__code__.co_consts):
        raise TypeError(f"The kernel {function.__name__} may not be nested, nor hold a function.")
    known = function.__globals__
    return {name: known[name] for name in function.__code__.co_names if name in known}


def _widened(value: Any) -> Any:
    """Floats and uint64 stay numpy's, which overflow and divide by zero as machine code does."""
    if value is np:
        return _NUMPY
    if not isinstance(value, np.ndarray | np.generic):
        return np.float64(value) if isinstance(value, float) else value
    if value.dtype.kind == "f" or value.dtype == np.uint64:
        return value
    if value.ndim == 0:
        return value.item()
    return value.data if value.ndim == 1 and value.flags.aligned else _Integers(value)


class _Integers:
    """For the arrays that a memory view cannot index: unaligned ones, or those with rows."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return _widened(self._array[index])

    def __setitem__(self, index: Any, value: int) -> None:
        self._array[index] = value


def _wrapped(least: int, count: int, value: Any) -> int:
    return (int(value) - least) % count + least


def _uint64(value: Any) -> np.uint64:
    return _ZERO + (int(value) & 0xFFFF_FFFF_FFFF_FFFF)  # a sum is quicker than np.uint64()


# A cast keeps the low bits, where numpy would refuse a number that does not fit.
_NUMPY = SimpleNamespace(**vars(np))
_NUMPY.uint64 = _uint64
for _name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"):
    setattr(_NUMPY, _name, partial(_wrapped, np.iinfo(_name).min, 2 ** np.iinfo(_name).bits))
