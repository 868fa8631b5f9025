"""Runs a step on Dask's workers, or else on the threads of this process."""

from __future__ import annotations

import atexit
import logging
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from astrosplit._core.errors import AstrosplitError, OutputError, RequestError
from astrosplit._core.progress import task
from astrosplit._core.resources import streaming_memory
from astrosplit.kernels.threads import in_parallel, thread_count
from astrosplit.partitioned.shelf import Shelf

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_PIECE_BYTES = 600 * 2**20  # about what the work on one partition takes
_ROOMIER = "Set ASTROSPLIT_SCRATCH to a folder that has room, and that every worker sees."


class _Failure(NamedTuple):
    error: BaseException | None  # None if the piece was skipped after another failed


class Workers:
    """`scheduler` is `local`, an address or a Client. `lazy` uses Dask's default if it is None."""

    def __init__(self, scheduler: Any, near: Path | None, *, lazy: bool) -> None:
        self._on_dask = lazy or scheduler is not None
        self._client: Any = None
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._base = os.environ.get("ASTROSPLIT_SCRATCH") or near
        self.shelf = Shelf(_scratch(self._base))
        stack.callback(_remove, self.shelf.folder, os.getpid())
        if scheduler is not None:
            self._client = _connect(scheduler, stack, self.shelf.folder)
        elif lazy:
            from dask.base import get_scheduler

            self._client = get_scheduler()  # now, since a current Client is not seen from threads

    def lasting_shelf(self) -> Shelf:
        """For what lazy frames read, which may outlive the run. It goes when the process ends."""
        folder = _scratch(self._base)
        atexit.register(_remove, folder, os.getpid())
        return Shelf(folder)

    def map(
        self,
        description: str,
        step: Callable[..., Result],
        pieces: int | Iterable[int],
        *more: Sequence[Any],
    ) -> list[Result]:
        """`step` of each number, and of its entry in each of `more`, which may be Dask's delayed.

        After a failure no further piece is started, and those that run are waited for.
        """
        calls = list(zip(range(pieces) if isinstance(pieces, int) else pieces, *more, strict=True))
        with task(description, None if self._on_dask else len(calls)) as advance:
            if self._on_dask:
                return self._compute(step, calls)

            def run(call: tuple[Any, ...]) -> Result:
                result = _attempt(step, self.shelf, call)
                advance(1)
                return result

            return in_parallel(run, calls, most=max(1, streaming_memory() // _PIECE_BYTES))

    def _compute(self, step: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        import dask

        name = uuid.uuid4().hex
        self.shelf.put(name, 0, step)
        run = dask.delayed(_on_worker, pure=False)
        tasks = [run(str(self.shelf.folder), name, *call) for call in calls]
        try:
            # Optimising would rename the partitions of a frame that other steps use too.
            results = list(dask.compute(*tasks, scheduler=self._client, optimize_graph=False))
        except BaseException as error:
            with suppress(OSError):
                self.shelf.put(name, 1, "stop")
            if type(error).__name__ in ("KilledWorker", "FutureCancelledError", "CommClosedError"):
                raise RequestError(
                    f"The cluster gave up: {str(error).partition('. ')[0]}.",
                    "Workers that die again and again usually lack memory: give each 2 GiB.",
                ) from error
            raise
        for result in results:
            if isinstance(result, _Failure) and result.error is not None:
                raise result.error
        return results


def _on_worker(folder: str, name: str, *call: Any) -> Any:
    shelf = Shelf(Path(folder))
    if not shelf.path(name).exists():
        return _Failure(RequestError(f"A worker does not see the folder {folder}.", _ROOMIER))
    if shelf.path(name, 1).exists():
        return _Failure(None)
    step = _step(shelf, name)
    try:
        return _attempt(step, shelf, call)
    except (AstrosplitError, MemoryError, OSError) as error:
        with suppress(OSError):
            shelf.path(name, 1).touch()
        return _Failure(error)


@lru_cache(maxsize=2)
def _step(shelf: Shelf, name: str) -> Any:
    return shelf.get(name)


def _attempt(step: Callable[..., Result], shelf: Shelf, call: tuple[Any, ...]) -> Result:
    try:
        return step(*call)
    except OSError as error:
        if shutil.disk_usage(shelf.folder).free < 2**26:
            raise OutputError(f"The disk of {shelf.folder.parent} is full.", _ROOMIER) from error
        raise


def _scratch(base: str | Path | None) -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix=".astrosplit-", dir=base)).absolute()
    except OSError as error:
        where = base or tempfile.gettempdir()
        raise OutputError(
            f"{where} cannot hold working files: {error.strerror}.", _ROOMIER
        ) from error


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to the parent
        shutil.rmtree(folder, ignore_errors=True)


def _connect(scheduler: Any, stack: ExitStack, scratch: Path) -> Any:
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise RequestError(
            "A scheduler needs Dask, which is not installed.",
            "Install astrosplit with its extra [dask], or leave out --scheduler.",
        ) from error
    if isinstance(scheduler, Client):
        return scheduler
    if scheduler == "local":
        scheduler = stack.enter_context(
            LocalCluster(
                n_workers=thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
                local_directory=str(scratch),
                env={"ASTROSPLIT_THREADS": "1"},
            )
        )
    try:
        client = stack.enter_context(
            Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        )
        client.wait_for_workers(1, timeout=30 * _CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise RequestError(
            f"No Dask scheduler with workers answers at {scheduler}: {error}.",
            "Start `dask scheduler` and `dask worker ADDRESS`,",
            ("or use this machine's cores", "--scheduler local"),
        ) from error
    return client
