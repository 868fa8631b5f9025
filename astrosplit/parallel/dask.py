"""The executor that runs its steps on Dask, which schedules them and retries them."""

from __future__ import annotations

import logging
import pickle
import signal
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from astrosplit._core.errors import AstrosplitError, RequestError, needing_extra
from astrosplit._core.progress import task
from astrosplit.kernels.threads import thread_count
from astrosplit.parallel.executor import T, ThreadExecutor, attempt
from astrosplit.parallel.scratch import ROOMIER, ScratchDir

_CONNECT_SECONDS = 10


class _Failure(NamedTuple):
    error: BaseException | None  # None if the call was skipped after another failed


class DaskExecutor(ThreadExecutor):
    """`scheduler` is `local`, an address, a Client, or None for Dask's current one."""

    def __init__(self, near: Path | None, scheduler: Any) -> None:
        super().__init__(near)
        stack = ExitStack()
        self._disconnect = weakref.finalize(self, stack.close)
        if scheduler is None:
            from dask.base import get_scheduler

            self._client = get_scheduler()  # now, since a current Client is not seen from threads
        else:
            self._client = _connect(scheduler, stack, self.scratch.path)

    def run(self, what: str, step: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """Arguments may be Dask's delayed values. The step goes to the workers once, in a file."""
        import cloudpickle
        import dask

        folder = ScratchDir(self.scratch.path)
        with folder.writing("step") as stream:
            cloudpickle.dump((step, folder), stream)
        call = dask.delayed(_on_worker, pure=False)
        tasks = [call(str(folder.file("step")), *given) for given in calls]
        try:
            with task(what):  # optimising would rename partitions that other steps use too
                results = list(dask.compute(*tasks, scheduler=self._client, optimize_graph=False))
        except BaseException as error:
            with suppress(OSError):
                folder.file("stop").touch()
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

    def close(self) -> None:
        self._disconnect()
        super().close()


def _on_worker(path: str, *given: Any) -> Any:
    try:
        step, folder = _load(path)
    except FileNotFoundError:
        return _Failure(RequestError(f"A worker does not see {Path(path).parents[1]}.", ROOMIER))
    if folder.file("stop").exists():
        return _Failure(None)
    try:
        return attempt(step, folder, *given)
    except (AstrosplitError, MemoryError, OSError) as error:
        with suppress(OSError):
            folder.file("stop").touch()
        return _Failure(error)


@lru_cache(maxsize=2)
def _load(path: str) -> Any:
    return pickle.loads(Path(path).read_bytes())


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _connect(scheduler: Any, stack: ExitStack, scratch: Path) -> Any:
    with needing_extra("dask", "A scheduler"):
        from distributed import Client, LocalCluster
    if isinstance(scheduler, Client):
        return scheduler
    if is_local := scheduler == "local":
        import dask

        with dask.config.set(temporary_directory=str(scratch)):
            cluster = LocalCluster(
                n_workers=thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
                env={"ASTROSPLIT_THREADS": "1"},
            )
        scheduler = stack.enter_context(cluster)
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
    if is_local:  # Ctrl-C reaches the workers too, and this process stops them
        client.run(_ignore_interrupts)
    return client
