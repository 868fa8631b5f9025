"""Progress bars and errors on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer
from rich.console import Console

from astrosplit import progress
from astrosplit.errors import AstrosplitError
from astrosplit.report.terminal import literal

REFUSED = 2


@contextmanager
def session(quiet: bool) -> Iterator[None]:
    """Show progress on a terminal, and turn a refusal into its message and exit status."""
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    console = Console(stderr=True)
    try:
        with ExitStack() as stack:
            if sys.stderr.isatty() and not quiet:
                stack.enter_context(_progress_bars(console))
            yield
    except (AstrosplitError, OSError, MemoryError) as error:
        console.print(
            literal("error: ", "bold red").append(literal(_explain(error), "not bold default")),
            soft_wrap=True,
        )
        raise typer.Exit(REFUSED) from error


def _explain(error: Exception) -> str:
    if isinstance(error, AstrosplitError):
        return error.describe()
    if isinstance(error, MemoryError):
        return "The key columns do not fit in memory.\n  Use a larger machine, or fewer rows."
    return f"{error}.\n  Check the path, its permissions, and the free disk space."


@contextmanager
def _progress_bars(console: Console) -> Iterator[None]:
    from numba.core import event
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    bars = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
    )

    @contextmanager
    def listen(description: str, total: int | None) -> Iterator[progress.Advance]:
        task = bars.add_task(description, total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)

    class CompilingNotice(event.Listener):
        shown = False

        def on_start(self, started: Any) -> None:
            if not self.shown:
                self.shown = True
                console.print("Compiling for this machine. Later runs skip this.", style="dim")

        def on_end(self, ended: Any) -> None:
            pass

    token = progress.listener.set(listen)
    try:
        with bars, event.install_listener("numba:compile", CompilingNotice()):
            yield
    finally:
        progress.listener.reset(token)
