"""What commands print: progress and errors on standard error, and the summary."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.text import Text

from astrosplit._core import progress
from astrosplit._core.errors import AstrosplitError, RequestError, listing
from astrosplit.auditing.sharing import STATUSES
from astrosplit.cli.exits import LEAKED, REFUSED, explanation, stopper
from astrosplit.report.model import Report
from astrosplit.report.terminal import literal, show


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
            stack.callback(progress.listener.reset, progress.listener.set(_stoppable()))
            yield
    except (AstrosplitError, OSError, MemoryError) as error:
        stopper.check()  # the signal is then the cause
        message = Text.assemble(("error: ", "bold red"), _lines(explanation(error)))
        console.print(message, soft_wrap=True)
        sys.exit(REFUSED)


def conclude(
    report: Report, out: Path | None, fail_on: Sequence[str], quiet: bool, as_json: bool = False
) -> NoReturn:
    """Print the summary, and exit."""
    if as_json:
        say(report.to_dict())
    console = Console(stderr=(quiet := quiet or as_json))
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
        Console().print(_lines(content), soft_wrap=True)
    else:
        print(json.dumps(content, indent=2))


def check_statuses(asked: Sequence[str] | None) -> list[str]:
    statuses = [word.strip().lower() for words in asked or () for word in words.split(",")]
    for status in set(statuses) - set(STATUSES):
        raise RequestError(
            f"There is no status {status!r}.", f"Give --fail-on {listing(STATUSES[1:4])}."
        )
    return statuses


def _lines(text: str) -> Text:
    """Whoever joins lines that hold users' names passes each through `printable` first."""
    return Text("\n").join(map(literal, text.split("\n")))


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


def _stoppable() -> progress.Listener:
    """The present listener, through which each thread also learns of Ctrl-C as it advances."""
    listen = progress.listener.get()

    @contextmanager
    def checking(description: str, total: int | None) -> Iterator[progress.Advance]:
        with listen(description, total) if listen else nullcontext(int) as advance:

            def step(amount: int) -> None:
                stopper.check()
                advance(amount)

            yield step

    return checking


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
