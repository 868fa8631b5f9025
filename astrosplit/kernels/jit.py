"""How every kernel is compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels fill arrays that their callers allocate, so they need no reference counts (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_LOADS_WITHOUT_COMPILER = {(0, 68)}  # the releases on which the shortcut below was tested


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to keep the cache
        return numba.njit(**_OPTIONS)(function)
    if numba.version_info.short in _LOADS_WITHOUT_COMPILER:
        # numba would first load its whole compiler, and scipy: a third of a small run. These
        # kernels use none of its runtime, so they can be loaded without.
        compiled._cache.load_overload = partial(_load_cached, compiled._cache)
    return compiled


def step(function: Function) -> Function:
    """Compile a part of a kernel, which only kernels call, into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def _load_cached(cache: Any, signature: Any, context: Any) -> Any:
    try:
        return cache._load_overload(signature, context)
    except OSError:
        return None
