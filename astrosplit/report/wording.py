"""Sentences that the terminal and the page have in common, and the methods paragraph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from astrosplit import __version__
from astrosplit._core.errors import counted, listing
from astrosplit.auditing.sharing import DERIVED, SHARED, UNIVERSAL, Remedy
from astrosplit.columns.angles import show_angle

if TYPE_CHECKING:
    from astrosplit.report.model import Report


def price(remedy: Remedy) -> str:
    if remedy.rows is None:
        return f"not possible. {remedy.refused}"
    rows = ", ".join(f"{count:,} {side}" for side, count in remedy.rows.items() if count)
    return f"leaves {rows}; status {remedy.status}"


def coverage_sentences(report: Report) -> Iterator[str]:
    for coverage in report.coverage:
        if coverage.test_rows_outside:
            yield (
                f"Extrapolation: {coverage.name} is outside the development range in "
                f"{counted(coverage.test_rows_outside, 'test row')}."
            )
    if near := report.neighbours:
        among = f", in a sample of {near.test_rows_measured:,}" if near.sample else ""
        yield (
            f"From a test row to the nearest development row{among}: at least "
            f"{show_angle(near.least_arcsec / 3600)}, "
            f"median {show_angle(near.median_arcsec / 3600)}."
        )


def methods(report: Report) -> str:
    """A paragraph for a paper."""
    sizes = ", ".join(
        f"{name} {side.rows:,}"
        + (f" ({counted(side.groups, str(report.group_noun))})" if side.groups else "")
        for name, side in report.sides.items()
        if side.rows and name != "excluded"
    )
    tool = f"astrosplit {__version__}"
    if report.audit:
        links = listing(report.columns.get("checked as", ["rows"]))
        words = [f"We audited our split of {report.rows:,} rows with {tool}, comparing {links}."]
    else:
        rules = "; and ".join(rule.description for rule in report.rules)
        words = [f"We split {report.rows:,} rows with {tool}, holding out {rules}."]
        if len(report.rules) > 1:
            words.append("A row took a side only if every rule allowed it.")
    words.append(f"The numbers of rows are: {sizes}.")
    if report.excluded:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in report.excluded.items())
        words.append(f"We excluded {report.sides['excluded'].rows:,} rows ({reasons}).")
    words.append(report.verdict)
    common = [d for d in report.dependencies if d.status in (DERIVED, SHARED, UNIVERSAL)]
    if kinds := dict.fromkeys(
        d.name if d.kind == "other" and not d.pipeline else d.kind for d in common
    ):
        words.append(f"The test does not probe errors in what is shared: {listing(kinds, 20)}.")
    return " ".join([*words, f"The assignment's digest begins {report.digest[:23]}."])
