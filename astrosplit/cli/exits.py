"""How the command ends. Status 1 means a leak, so no crash and no signal may give it."""

from __future__ import annotations

import math
import signal
import sys
import time
import traceback
import warnings
from typing import Any

import click

from astrosplit._core.errors import AstrosplitError, FileError, OutputError, printable
from astrosplit._core.resources import address_space, is_shortage, save_address_space


class _Finding(int):
    """Only this exits 1: a plain 1 comes from a library that gave up."""


LEAKED = _Finding(1)
REFUSED, CRASHED, BROKEN_PIPE = 2, 3, 141
_TIDYING_SECONDS = 5


class _Stopper:
    """Turns a signal into SystemExit, so that working files are removed on the way out."""

    def __init__(self) -> None:
        self.status, self._since = 0, -math.inf

    def install(self) -> None:
        for number in signal.Signals:
            is_request = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
            if is_request and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    def check(self) -> None:
        """For other threads, which get no signal."""
        if self.status:
            raise SystemExit(self.status)

    def _handle(self, number: int, frame: Any) -> None:
        if time.monotonic() - self._since > _TIDYING_SECONDS:  # a signal often comes twice
            self.status, self._since = self.status or 128 + number, time.monotonic()
            self.check()


stopper = _Stopper()


def exit_status(command: click.Command) -> int:
    """Run the command as the whole job of this process."""
    stopper.install()
    warnings.formatwarning = _warning_as_text
    is_tight, status = address_space() is not None, 0
    try:
        if is_tight:
            save_address_space()
            _replace_native_status(REFUSED)
        status = command(prog_name="astrosplit", standalone_mode=False) or 0
    except BaseException as error:
        status = stopper.status or _status_after(error)
    if is_tight:
        _replace_native_status(status)
    return status


def explanation(error: BaseException) -> str:
    """The cause, and under it the remedies."""
    # A reader or writer may take a lack of memory for a fault of its file.
    if isinstance(error, AstrosplitError) and not (
        isinstance(error, FileError | OutputError) and is_shortage(error)
    ):
        return error.describe()
    if is_shortage(error):
        limit = address_space()
        under = f" under the limit of {limit / 2**30:.2f} GiB that ulimit sets" if limit else ""
        cause = printable(str(error.__cause__ or error).strip().split("\n")[-1]) or "MemoryError"
        return (
            f"The run is short of memory or threads{under} ({cause.rstrip('.')}).\n"
            "  Allow it more, or give fewer rows.\n"
            "  ASTROSPLIT_MEMORY=500MB and ASTROSPLIT_THREADS=1 make it take less."
        )
    if isinstance(error, OSError):
        return f"{printable(error)}.\n  Check the path, its permissions, and the free disk space."
    if isinstance(error, ImportError):
        return f"A library cannot be loaded: {printable(error)}.\n  Install astrosplit again."
    return (
        f"astrosplit failed unexpectedly: {type(error).__name__}: {printable(error)}.\n"
        "  This says nothing about leaks. Please report it, with the lines above."
    )


def _status_after(error: BaseException) -> int:
    if isinstance(error, click.ClickException):
        error.show()
        return REFUSED
    if isinstance(error, SystemExit):
        status = error.code or 0
        if status is LEAKED or (isinstance(status, int) and status != 1):
            return int(status)
    if isinstance(error, SystemExit | click.Abort):  # on a closed pipe, and on an EOFError
        error = error.__context__ or error
    if isinstance(error, BrokenPipeError):
        return BROKEN_PIPE
    is_refusal = isinstance(error, AstrosplitError | OSError | ImportError) or is_shortage(error)
    try:
        lines = [] if is_refusal else "".join(traceback.format_tb(error.__traceback__)).splitlines()
        print(*map(printable, lines), f"error: {explanation(error)}", sep="\n", file=sys.stderr)
    except (OSError, MemoryError):  # the status must do
        pass
    return REFUSED if is_refusal else CRASHED


def _replace_native_status(status: int) -> None:
    """OpenBLAS calls C's `exit(1)` if it gets no memory. The last status given here wins."""
    import ctypes

    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)


def _warning_as_text(message: Any, category: Any, *place: Any, **more: Any) -> str:
    return f"{category.__name__}: {printable(message)}\n"
