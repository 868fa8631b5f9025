"""What commands print: progress and errors on standard error, and the summary."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console

from astrosplit._core import progress
from astrosplit._core.errors import AstrosplitError, RequestError, listing
from astrosplit.auditing.statuses import STATUSES
from astrosplit.report.model import Report
from astrosplit.report.terminal import literal, show

LEAKED, REFUSED = 1, 2


@contextmanager
def session(quiet: bool) -> Iterator[None]:
    """Show progress on a terminal, and turn a refusal into its message and exit status."""
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    console = Console(stderr=True)
    try:
        with ExitStack() as stack:
            if not quiet:
                stack.enter_context(_compiling_notice(console))
            if sys.stderr.isatty() and not quiet:
                stack.enter_context(_progress_bars(console))
            yield
    except (AstrosplitError, OSError, MemoryError) as error:
        console.print(
            literal("error: ", "bold red").append(literal(_explain(error), "not bold default")),
            soft_wrap=True,
        )
        sys.exit(REFUSED)


def conclude(report: Report, out: Path | None, fail_on: Sequence[str], quiet: bool) -> NoReturn:
    """Print the summary, and exit."""
    console = Console(stderr=quiet)
    failing = [dependency for dependency in report.dependencies if dependency.status in fail_on]
    if quiet:
        for line in [
            *(f"warning: {w}" for w in report.warnings),
            *[report.verdict] * report.leaked,
        ]:
            console.print(literal(line, "yellow"), soft_wrap=True)
    else:
        show(report, console)
        if out is not None:
            console.print(literal(f"Written to {out}"), soft_wrap=True)
    if failing:
        names = listing(f"{dependency.name} is {dependency.status}" for dependency in failing)
        console.print(literal(f"Failed, as asked: {names}.", "bold red"), soft_wrap=True)
    sys.exit(LEAKED if report.leaked or failing else 0)


def say(content: str | dict[str, Any]) -> None:
    """Text as text, and anything else as JSON."""
    if isinstance(content, str):
        Console().print(literal(content), soft_wrap=True)
    else:
        print(json.dumps(content, indent=2))


def check_statuses(asked: Sequence[str] | None) -> list[str]:
    statuses = [word.strip().lower() for words in asked or () for word in words.split(",")]
    for status in set(statuses) - set(STATUSES):
        raise RequestError(
            f"There is no status {status!r}.", f"Give --fail-on {listing(STATUSES[1:4])}."
        )
    return statuses


def _explain(error: Exception) -> str:
    if isinstance(error, AstrosplitError):
        return error.describe()
    if isinstance(error, MemoryError):
        return "The key columns do not fit in memory.\n  Use a larger machine, or fewer rows."
    return f"{error}.\n  Check the path, its permissions, and the free disk space."


@contextmanager
def _compiling_notice(console: Console) -> Iterator[None]:
    from astrosplit.kernels.jit import compile_listeners

    @cache  # so that it is said once
    def notice() -> None:
        console.print("Compiling for this machine. This takes some seconds.", style="dim")

    compile_listeners.append(notice)
    try:
        yield
    finally:
        compile_listeners.remove(notice)


@contextmanager
def _progress_bars(console: Console) -> Iterator[None]:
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

    token = progress.listener.set(listen)
    try:
        with bars:
            yield
    finally:
        progress.listener.reset(token)
