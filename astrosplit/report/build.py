"""Puts what was counted and examined into one Report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import counted, listing
from astrosplit.auditing.comparison import Comparison
from astrosplit.auditing.coverage import Covered
from astrosplit.auditing.leaks import ALWAYS_TOLD, KINDS, SAME_SOURCE, Leaks
from astrosplit.auditing.sharing import DERIVED, SHARED, UNIVERSAL, UNKNOWN, Dependency
from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Notes
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.report.model import GridCell, Report, RuleSummary, Side
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, NO_KEY, SIDES, TEST, Grid, cross, meanings, rows_on_sides


class GroupCount(NamedTuple):
    noun: str
    groups: int
    keys: int | None


class RuleCount(NamedTuple):
    """One rule on its own."""

    description: str
    rows: Array  # that have each code
    validates: bool
    groups: GroupCount | None


class Findings(NamedTuple):
    recipe: Recipe
    notes: Notes
    outcomes: Array  # the rows that have each code
    rules: list[RuleCount]
    grid: Grid
    groups: GroupCount | None  # the sources, else the groups of the first rule that has any
    groups_by_side: list[int] | None
    leaks: Leaks
    dependencies: list[Dependency]
    covered: Covered
    comparison: list[Comparison]


def build_report(
    rows: Partitions, totals: Findings, digest: str, offending: Mapping[str, Array] | None
) -> Report:
    """`offending` has the rows that an audit found, and is None for our own split."""
    notes, leaks, groups, covered = totals.notes, totals.leaks, totals.groups, totals.covered
    outcomes, audit = totals.outcomes.tolist(), offending is not None
    unchecked, warnings = list(notes.not_checked), list(notes.warnings)
    if leaks.test_rows is None:
        how = "--id COLUMN or --radius 1arcsec" + ("" if audit else ", and --report-only")
        unchecked.insert(0, f"Whether test sources were trained on: add {how}.")
    if leaks.test_rows and totals.groups_by_side and SAME_SOURCE not in leaks.kinds:
        tested = counted(totals.groups_by_side[TEST], "test source")
        warnings.append(
            f"{leaks.test_sources:,} of {tested} were seen in development "
            f"({counted(leaks.test_rows, 'test row')}), so this is no test on new sources."
        )
    if leaks.validation_rows:
        warnings.append(
            f"The sources of {counted(leaks.validation_rows, 'validation row')} are in train."
        )
    verdict, leaked = verdict_of(leaks, totals.dependencies)
    inputs = zip(rows.files, np.diff(rows.file_starts).tolist(), strict=True)
    dates = [
        f"{name} runs from {show_date(first)} to {show_date(last)} UTC."
        for name, (first, last) in notes.dates.items()
    ]
    return Report(
        verdict=verdict,
        leaked=leaked,
        audit=audit,
        whole_files=rows.whole_files,
        inputs=[{"name": name, "rows": count} for name, count in inputs],
        rows=sum(outcomes),
        groups=groups.groups if groups else None,
        keys=groups.keys if groups else None,
        group_noun=groups.noun if groups else None,
        columns=notes.columns,
        rules=list(map(_summarise, totals.rules)),
        sides=_sides(totals.recipe, totals),
        excluded={CODES[c]: outcomes[c] for c in range(NO_KEY, len(CODES)) if outcomes[c]},
        grid=_grid(totals),
        classes=_classes(*covered.classes) if covered.classes else {},
        leaks=leaks,
        dependencies=totals.dependencies,
        coverage=covered.coverage,
        neighbours=covered.neighbours,
        comparison=totals.comparison,
        findings=list(dict.fromkeys([*dates, *notes.findings])),
        warnings=warnings,
        not_checked=list(dict.fromkeys(unchecked)),
        digest=digest,
        offending=dict(offending or {}),
        sample=covered.sample,
    )


def verdict_of(leaks: Leaks, dependencies: list[Dependency]) -> tuple[str, bool]:
    """What was found, claiming no more than was checked; and whether it is a leak."""
    found = [
        f"{counted(rows, 'test row')} {'has' if rows == 1 else 'have'} {KINDS[kind]}."
        for kind, rows in leaks.kinds.items()
        if rows and (kind in ALWAYS_TOLD or rows != leaks.test_rows)
    ]
    if derived := [d.name for d in dependencies if d.status == DERIVED]:
        found.append(f"Development's {listing(derived, 4)} was built from a test observation.")
    if found:
        return f"Leak: {' '.join(found)}", True
    passed = [KINDS[kind] for kind in leaks.kinds if kind in ALWAYS_TOLD]
    if leaks.test_rows == 0 and SAME_SOURCE not in leaks.kinds:
        passed.append(KINDS[SAME_SOURCE])
    words = [f"No test row has {', or '.join(passed)}."] if passed else []
    if leaks.test_rows != 0:
        words.append(
            "Sources were not compared."
            if leaks.test_rows is None
            else "Test sources were seen in development."
        )
    if dependencies:
        common = sum(d.status in (SHARED, UNIVERSAL) for d in dependencies)
        words.append(
            f"Dependencies that the sides share: {common} of {len(dependencies)} examined."
        )
        if unknown := sum(d.status == UNKNOWN for d in dependencies):
            words.append(f"The files do not tell for {unknown:,} of them.")
    return " ".join(words), False


def _sides(recipe: Recipe, totals: Findings) -> dict[str, Side]:
    rows, sides = rows_on_sides(totals.outcomes), {}
    shares = recipe.shares.wanted if totals.rules and recipe.uses_shares else {}
    for side, name in enumerate(SIDES):
        groups = totals.groups_by_side[side] if totals.groups_by_side else None
        sides[name] = Side(
            rows=rows[side],
            groups=groups,
            row_share=rows[side] / sum(rows),
            group_share=(groups or 0) / max(1, totals.groups.groups) if totals.groups else None,
            asked_share=float(shares[side]) if side in shares else None,
        )
    return sides


def _summarise(rule: RuleCount) -> RuleSummary:
    allowed = meanings(rule.validates)
    rows = {CODES[allowed[code]]: int(rule.rows[code]) for code in np.flatnonzero(rule.rows)}
    noun, groups, keys = rule.groups[:3] if rule.groups else (None, None, None)
    return RuleSummary(rule.description, rows, noun, groups, keys)


def _grid(totals: Findings) -> list[GridCell]:
    if len(totals.rules) < 2:
        return []
    cells, validates = sorted(totals.grid), [rule.validates for rule in totals.rules]
    outcomes = cross(list(np.array(cells, np.uint8).T), validates)
    return [
        GridCell(
            [CODES[meanings(own)[code]] for own, code in zip(validates, cell, strict=True)],
            CODES[outcome],
            totals.grid[cell],
        )
        for cell, outcome in zip(cells, outcomes, strict=True)
    ]


def _classes(names: list[str], rows: Array) -> dict[str, dict[str, int]]:
    return {
        names[c]: dict(zip(SIDES, rows[c].tolist(), strict=True))
        for c in np.argsort(-rows.sum(axis=1), kind="stable")
        if rows[c].any()
    }
