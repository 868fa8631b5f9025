"""Puts what was counted and examined into one Report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import counted, listing
from astrosplit.auditing.examination import Examination
from astrosplit.auditing.leaks import ALWAYS_TOLD, KINDS, SAME_SOURCE, Leaks
from astrosplit.auditing.statuses import DERIVED, SHARED, UNIVERSAL, Dependency
from astrosplit.auditing.totals import Totals
from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.report.model import GridCell, Report, RuleSummary, Side
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, NO_KEY, SIDES, TEST, rows_on_sides
from astrosplit.rules.verdict import RuleCount, Verdict, cross


class Subject(NamedTuple):
    """What is reported on."""

    files: list[str]
    starts: Array
    whole_files: bool
    recipe: Recipe
    notes: Notes
    digest: str
    offending: Mapping[str, Array] | None  # the rows that an audit found; None for our own split


def build_report(subject: Subject, totals: Totals, examined: Examination) -> Report:
    notes, leaks, groups, outcomes = (
        subject.notes,
        totals.leaks,
        totals.groups,
        totals.outcomes.tolist(),
    )
    audit = subject.offending is not None
    unchecked, warnings = [*notes.not_checked, *examined.not_checked], list(notes.warnings)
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
    verdict, leaked = _verdict(leaks, examined.dependencies)
    inputs = zip(subject.files, np.diff(subject.starts).tolist(), strict=True)
    dates = [
        f"{name} runs from {show_date(first)} to {show_date(last)} UTC."
        for name, (first, last) in notes.dates.items()
    ]
    return Report(
        verdict=verdict,
        leaked=leaked,
        audit=audit,
        whole_files=subject.whole_files,
        inputs=[{"name": name, "rows": rows} for name, rows in inputs],
        rows=sum(outcomes),
        groups=groups.groups if groups else None,
        keys=groups.keys if groups else None,
        group_noun=groups.noun if groups else None,
        columns=notes.columns,
        rules=list(map(_summarise, totals.rules)),
        sides=_sides(subject.recipe, totals),
        excluded={CODES[c]: outcomes[c] for c in range(NO_KEY, len(CODES)) if outcomes[c]},
        grid=_grid(totals),
        classes=_classes(*examined.classes) if examined.classes else {},
        leaks=leaks,
        dependencies=examined.dependencies,
        coverage=examined.coverage,
        neighbours=examined.neighbours,
        findings=list(dict.fromkeys([*dates, *notes.findings])),
        warnings=warnings,
        not_checked=list(dict.fromkeys(unchecked)),
        digest=subject.digest,
        offending=dict(subject.offending or {}),
        sample=examined.sample,
    )


def _verdict(leaks: Leaks, dependencies: list[Dependency]) -> tuple[str, bool]:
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
    return " ".join(words), False


def _sides(recipe: Recipe, totals: Totals) -> dict[str, Side]:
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
    meanings = Verdict("", rule.rows, rule.has_validation).meanings
    rows = {CODES[meanings[code]]: int(rule.rows[code]) for code in np.flatnonzero(rule.rows)}
    noun, groups, keys = rule.groups[:3] if rule.groups else (None, None, None)
    return RuleSummary(rule.description, rows, noun, groups, keys)


def _grid(totals: Totals) -> list[GridCell]:
    if len(totals.rules) < 2:
        return []
    cells = sorted(totals.grid)
    corners = [
        Verdict("", np.array(codes, np.uint8), rule.has_validation)
        for codes, rule in zip(zip(*cells, strict=True), totals.rules, strict=True)
    ]
    return [
        GridCell(
            [CODES[c.meanings[c.codes[i]]] for c in corners], CODES[outcome], totals.grid[cell]
        )
        for i, (cell, outcome) in enumerate(zip(cells, cross(corners), strict=True))
    ]


def _classes(names: list[str], rows: Array) -> dict[str, dict[str, int]]:
    return {
        names[c]: dict(zip(SIDES, rows[c].tolist(), strict=True))
        for c in np.argsort(-rows.sum(axis=1), kind="stable")
        if rows[c].any()
    }
