"""Declares kernels, and chooses how each call runs: as machine code, or as Python.

Stored machine code is always used. Without it, small calls run as Python, because compiling takes
seconds. `docs/development.md` has the rules that make both ways give the same result.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, Literal, TypeVar, cast, overload

import numpy as np

from astrosplit.kernels import machine_code
from astrosplit.kernels.machine_code import Signature
from astrosplit.kernels.translation import as_python, mark_as_step

Function = TypeVar("Function", bound=Callable[..., Any])
StandIn = Callable[..., Any] | Literal[False] | None

SMALL_BYTES = 2**22  # of all the arrays of a call that may run as Python
PYTHON_SECONDS = 0.5  # a process compiles once its kernels have run as Python for so long

compile_listeners: list[Callable[[], None]] = []  # called before each compilation

_uncompiled: dict[tuple[Kernel, Signature], float] = {}  # the seconds that each has run as Python
_compiling = threading.Event()  # set for good when this process first compiles
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a half-done compilation
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, python: StandIn) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, *, python: StandIn = None) -> Any:
    """Declare a loop over arrays that Python calls. Compiled, it releases the GIL.

    `python` is a quicker function to use while the kernel is not compiled. Give False to compile
    always, if even small arrays can take long.
    """
    return Kernel(function, python) if function else partial(Kernel, python=python)


def step(function: Function) -> Function:
    """Declare a part of a kernel, which only kernels call. It is compiled into its callers."""
    return cast(Function, mark_as_step(function))


class Kernel:
    def __init__(self, function: Callable[..., Any], python: StandIn) -> None:
        self.function, self.stand_in = mark_as_step(function), python
        self._ready: dict[Signature, Callable[..., Any]] = {}
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        signature = machine_code.signature_of(arguments)
        compiled = self._ready.get(signature) or self._choose(signature, arguments)
        if compiled:
            return compiled(*arguments)
        start = time.thread_time()
        result = self.in_python(*arguments)
        with _lock:
            if not _compiling.is_set():
                _uncompiled[self, signature] += time.thread_time() - start
                if sum(_uncompiled.values()) > PYTHON_SECONDS:
                    _compile_all()
        return result

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def in_python(self) -> Callable[..., Any]:
        return self.stand_in or as_python(self.function)

    def compiled(self, signature: Signature) -> Callable[..., Any]:
        with _lock:
            if not self._load(signature):
                for listener in compile_listeners:
                    listener()
                self._ready[signature] = machine_code.build(self.function, signature)
            return self._ready[signature]

    def _load(self, signature: Signature) -> bool:
        if signature not in self._ready and (found := machine_code.load(self.function, signature)):
            self._ready[signature] = found
        return signature in self._ready

    def _choose(
        self, signature: Signature, arguments: tuple[Any, ...]
    ) -> Callable[..., Any] | None:
        """The compiled kernel, or None if this call is to run as Python."""
        size = sum(value.nbytes for value in arguments if isinstance(value, np.ndarray))
        with _lock:
            if (self, signature) in _uncompiled or not self._load(signature):
                _uncompiled.setdefault((self, signature), 0.0)
                if _compiling.is_set() or size > SMALL_BYTES or self.stand_in is False:
                    _compile_all()
            return self._ready.get(signature)


def _compile_all() -> None:
    """Also those that have run as Python so far, so that the next such run needs no Python."""
    _compiling.set()
    while _uncompiled:
        (waiting, signature), _ = _uncompiled.popitem()
        waiting.compiled(signature)
