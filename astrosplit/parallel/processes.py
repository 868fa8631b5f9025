"""Runs work that holds the GIL in further interpreters.

multiprocessing would fork a process that has threads, or else run the user's script again.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

_SERVE = """
import pickle, sys
while True:
    work, *given = pickle.load(sys.stdin.buffer)
    pickle.dump(work(*given), sys.stdout.buffer)
    sys.stdout.flush()
"""


@contextmanager
def interpreters(count: int) -> Iterator[Callable[..., Any]]:
    """Gives `call(work, *given)`, for threads. What fails there is done here, and raises here."""
    idle = SimpleQueue[Any]()

    def call(work: Callable[..., Any], *given: Any) -> Any:
        if count:
            own = idle.get()
            try:
                own.stdin.write(pickle.dumps((work, *given)))
                own.stdin.flush()
                return pickle.load(own.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                own.kill()
            finally:
                idle.put(own)
        return work(*given)

    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        for _ in range(count):
            idle.put(
                own := subprocess.Popen([sys.executable, "-Pc", _SERVE], env=settings, **pipes)
            )
            stack.callback(_end, own)
        yield call


def _end(process: Any) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
