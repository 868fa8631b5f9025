"""Runs some of every test file's kernel calls as Python too, and compares with the machine code."""

import ctypes
import ctypes.util
import json
import os
import sys
import threading
import time
from collections import Counter
from functools import cache

import numpy as np
import pytest

from astrosplit.kernels import jit, machine_code, md5

SECONDS = int(os.environ.get("ASTROSPLIT_EXAMPLES", 60)) / 3000  # for each kernel and test file
spent = Counter()


def arrays_written(arguments):
    return [own for own in arguments if isinstance(own, np.ndarray) and own.flags.writeable]


def run_both_ways(kernel, *arguments):
    written = set(map(id, arrays_written(arguments)))
    copies = [own.copy() if id(own) in written else own for own in arguments]
    in_python = kernel.in_python(*copies)
    compiled = kernel.compiled(machine_code.signature_of(arguments))(*arguments)
    message = f"{kernel.__name__} gives other results as Python than compiled"
    assert repr(in_python) == repr(compiled), message
    for copy, own in zip(arrays_written(copies), arrays_written(arguments), strict=True):
        assert np.array_equal(copy, own, equal_nan=True), message
    return compiled


@cache
def check_it_can_be_loaded(kernel, signature):
    """One that needs numba's runtime, as to allocate or raise, is compiled in every process."""
    if sys.platform != "linux" or not kernel.__module__.startswith("astrosplit."):
        return
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    name = machine_code._folder_name(kernel.function, signature)
    for root in machine_code._cache_roots():
        if (path := root / name / machine_code._machine_name()).exists():
            needs = json.loads(path.read_bytes().split(b"\n")[1])["needs"]
            assert all(hasattr(library, symbol) for symbol in needs), kernel.__name__


@pytest.fixture(autouse=True, scope="module")
def kernels_run_both_ways(request):
    """A file that counts Python's calls sets `COMPILED_ONLY`."""
    spent.clear()

    def call(kernel, *arguments):
        compiled = kernel.compiled(signature := machine_code.signature_of(arguments))
        check_it_can_be_loaded(kernel, signature)
        if (
            spent[kernel] > SECONDS
            or hasattr(request.module, "COMPILED_ONLY")
            or sum(np.asarray(own).nbytes for own in arguments) > jit.SMALL_BYTES
            or threading.current_thread() is not threading.main_thread()  # others may write too
            or kernel is md5._hash  # its scratch arrays differ: test_md5.py tries both ways
        ):
            return compiled(*arguments)
        start = time.thread_time()
        result = run_both_ways(kernel, *arguments)
        spent[kernel] += time.thread_time() - start
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit.Kernel, "__call__", call)
        yield
