"""The report as a summary for a terminal. Users' text is never markup or a control code."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from astrosplit._core.errors import counted, listing, printable
from astrosplit.auditing.sharing import UNIVERSAL
from astrosplit.report.leak_lines import leak_lines
from astrosplit.report.wording import coverage_sentences, price

if TYPE_CHECKING:
    from astrosplit.report.model import Report

_MOST_LINES = 20


def literal(words: object, style: str = "") -> Text:
    return Text(printable(words), style)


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
    source = f"{report.batches:,} batches" if (report.batches or 0) > 1 else source
    headline = f"{counted(report.rows, 'row')} from {source}"
    headline += "" if report.groups is None else f": {counted(report.groups, 'group')}"
    headline += "" if report.keys is None else f", {counted(report.keys, 'key')}"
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
    if report.dependencies:
        yield from _dependencies(report)

    if report.excluded:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in report.excluded.items())
        yield literal(f"Rows excluded: {reasons}.")
    yield from map(literal, coverage_sentences(report))
    yield from map(literal, report.findings[:_MOST_LINES])
    for warning in report.warnings[:_MOST_LINES]:
        yield literal(f"warning: {warning}", "yellow")
    yield literal("Not checked:", "dim")
    for item in report.not_checked[:_MOST_LINES]:
        yield literal(f"  - {item}", "dim")
    yield literal(report.verdict, "bold red" if report.leaked else "bold")
    yield from map(literal, leak_lines(report))


def _dependencies(report: Report) -> Iterator[RenderableType]:
    """Those on all sides alike take one line. The remedies of the first are spelt out."""
    universal = [d.name for d in report.dependencies if d.status == UNIVERSAL]
    lines = [
        [
            d.name,
            d.kind + " (proxy)" * d.proxy,
            d.status,
            f"{d.values:,}",
            f"{d.test_rows_exposed:,}",
        ]
        for d in report.dependencies
        if d.status != UNIVERSAL
    ]
    if lines:
        yield _table(["dependency", "kind", "status", "values", "test rows exposed"], lines, 3)
    if universal:
        yield literal(f"  universal, so beyond any split of these data: {listing(universal)}")
    for first in [d for d in report.dependencies if d.remedies][:1]:
        yield from ("", literal(f"{first.name}: {first.example}. {first.meaning}"))
        for remedy in first.remedies:
            yield literal(f"  --{remedy.kind}: {price(remedy)}")
            if not remedy.refused:
                yield literal(f"    {remedy.command}", "dim")
    yield ""


def _sides(report: Report) -> Table:
    asked = ["asked"] if report.sides["test"].asked_share else []
    lines = [
        [
            name,
            f"{side.rows:,}",
            _percent(side.row_share),
            *([_percent(side.asked_share)] if asked else []),
            *([] if side.groups is None else [f"{side.groups:,}", _percent(side.group_share)]),
        ]
        for name, side in report.sides.items()
        if side.rows
    ]
    groups = [f"{report.group_noun}s", "share"] if report.group_noun else []
    return _table(["side", "rows", "share", *asked, *groups], lines, 1)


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
