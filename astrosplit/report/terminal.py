"""The report as a summary for a terminal. Users' text is never markup or a control code."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from astrosplit.errors import counted

if TYPE_CHECKING:
    from astrosplit.report.model import Report

_MOST_LINES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def literal(words: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(words)), style)


def as_text(report: Report) -> str:
    stream = io.StringIO()
    show(report, Console(file=stream, width=100, force_jupyter=False, color_system=None))
    return stream.getvalue().rstrip()


def show(report: Report, console: Console) -> None:
    for item in _summary(report):
        console.print(item, soft_wrap=isinstance(item, Text))


def _summary(report: Report) -> Iterator[RenderableType]:
    inputs = report.inputs
    source = inputs[0]["name"] if len(inputs) == 1 else counted(len(inputs), "input")
    headline = f"{counted(report.rows, 'row')} from {source}"
    if report.groups is not None and report.keys is not None:
        headline += f": {counted(report.groups, 'group')}, {counted(report.keys, 'key')}"
    yield literal(headline, "bold")
    for rule in report.rules:
        count = "" if rule.groups in (None, report.groups) else f" ({rule.groups:,})"
        yield literal(f"  held out: {rule.description}{count}")
    for role, columns in report.columns.items():
        yield literal(f"  {role}: {'; '.join(columns[:5])}")
    yield from ("", _sides(report), "")
    if report.grid:
        rules = [rule.description for rule in report.rules]
        cells = ([*cell.allowed, cell.outcome, f"{cell.rows:,}"] for cell in report.grid)
        yield from (_table([*rules, "gives", "rows"], cells, len(rules) + 1), "")
    if report.classes:
        yield from (_classes(report), "")

    if report.excluded:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in report.excluded.items())
        yield literal(f"Rows excluded: {reasons}.")
    if report.leaks.test_rows == 0:
        yield literal("No test row has a source, as linked above, with a development row.", "green")
    yield from map(literal, report.findings[:_MOST_LINES])
    for warning in report.warnings[:_MOST_LINES]:
        yield literal(f"warning: {warning}", "yellow")
    yield literal("Not checked:", "dim")
    for item in report.not_checked[:_MOST_LINES]:
        yield literal(f"  - {item}", "dim")


def _sides(report: Report) -> Table:
    lines = [
        [
            name,
            f"{side.rows:,}",
            _percent(side.row_share),
            _percent(side.asked_share),
            *([] if side.groups is None else [f"{side.groups:,}", _percent(side.group_share)]),
        ]
        for name, side in report.sides.items()
        if side.rows
    ]
    groups = [f"{report.group_noun}s", "share"] if report.group_noun else []
    return _table(["side", "rows", "share", "asked", *groups], lines, 1)


def _classes(report: Report) -> Table:
    sides = [name for name, side in report.sides.items() if side.rows]
    lines = (
        [name, *(f"{rows[s]:,} ({_percent(rows[s] / sum(rows.values()))})" for s in sides)]
        for name, rows in report.classes.items()
    )
    return _table(["class", *sides], lines, 1)


def _table(titles: Sequence[str], lines: Iterable[Sequence[str]], text_columns: int) -> Table:
    table = Table(box=None, header_style="bold", padding=(0, 0, 0, 2))
    for i, title in enumerate(titles):
        justify = "left" if i < text_columns else "right"
        table.add_column(literal(title), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for i, line in enumerate(lines):
        if i == 2 * _MOST_LINES:
            table.add_row("(more in report.json)")
            break
        table.add_row(*map(literal, line))
    return table


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
