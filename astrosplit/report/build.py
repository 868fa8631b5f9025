"""Counts what an assignment reached."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit.errors import counted
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, histogram, look_up
from astrosplit.report.model import GridCell, Leaks, Report, RuleSummary, Side
from astrosplit.rules.sides import CODES, NO_KEY, SIDES, TEST, TRAIN, VALIDATION
from astrosplit.rules.verdict import Verdict, cross
from astrosplit.splitting import Assignment

_ALWAYS_UNCHECKED = "Calibration files, templates and labels that the sides may share."


def build_report(assignment: Assignment, not_checked: Sequence[str] = ()) -> Report:
    data, grouping, notes = assignment.data, assignment.grouping, assignment.data.notes
    outcomes = histogram(assignment.outcomes, len(CODES)).tolist()
    seen = codes_per_group(assignment.sides, grouping.labels, grouping.count) if grouping else None
    unchecked = [*notes.not_checked, *not_checked, _ALWAYS_UNCHECKED]
    if assignment.sources is None:
        unchecked.insert(0, "Whether test sources were trained on: add --id COLUMN --report-only.")
    leaks = _leaks(assignment, seen)
    warnings = list(notes.warnings)
    if leaks.test_rows and seen is not None:
        tested = np.count_nonzero(seen & 1 << TEST)
        warnings.append(
            f"{leaks.test_sources:,} of {counted(tested, 'test source')} were seen in development "
            f"({counted(leaks.test_rows, 'test row')}), so this is no test on new sources."
        )
    return Report(
        inputs=[{"name": part.table.name, "rows": len(part)} for part in data.parts],
        rows=data.rows,
        groups=grouping.count if grouping else None,
        keys=grouping.key_ranks[1] if grouping else None,
        group_noun=grouping.noun if grouping else None,
        columns=notes.columns,
        rules=[_summarise(verdict) for verdict in assignment.verdicts],
        sides=_sides(assignment, [*outcomes[: TEST + 1], sum(outcomes[NO_KEY:])], seen),
        excluded={CODES[c]: outcomes[c] for c in range(NO_KEY, len(CODES)) if outcomes[c]},
        grid=_grid(assignment.verdicts),
        classes=_classes(assignment),
        leaks=leaks,
        findings=list(dict.fromkeys(notes.findings)),
        warnings=warnings,
        not_checked=list(dict.fromkeys(unchecked)),
        digest=assignment.digest,
    )


def _sides(assignment: Assignment, rows: list[int], seen: Array | None) -> dict[str, Side]:
    recipe, sides = assignment.recipe, {}
    asked = {side: float(share) for side, share in recipe.shares.wanted.items()}
    for side, name in enumerate(SIDES):
        groups = None if seen is None else int(np.count_nonzero(seen & 1 << side))
        sides[name] = Side(
            rows=rows[side],
            groups=groups,
            row_share=rows[side] / assignment.data.rows,
            group_share=None if seen is None or groups is None else groups / max(1, len(seen)),
            asked_share=asked.get(side) if recipe.uses_shares else None,
        )
    return sides


def _leaks(assignment: Assignment, seen: Array | None) -> Leaks:
    if assignment.sources is None or seen is None:
        return Leaks(None, None)
    torn = (seen & 1 << TEST > 0) & (seen & (1 << TRAIN | 1 << VALIDATION) > 0)
    if not torn.any():
        return Leaks(0, 0)
    rows = look_up(np.append(torn, False), assignment.sources.labels) & (assignment.sides == TEST)
    return Leaks(int(np.count_nonzero(rows)), int(np.count_nonzero(torn)))


def _summarise(verdict: Verdict) -> RuleSummary:
    counts, grouping = histogram(verdict.codes, len(CODES)), verdict.grouping
    return RuleSummary(
        description=verdict.description,
        rows={CODES[verdict.meanings[code]]: int(counts[code]) for code in np.flatnonzero(counts)},
        group_noun=grouping.noun if grouping else None,
        groups=grouping.count if grouping else None,
        keys=grouping.key_ranks[1] if grouping else None,
    )


def _grid(verdicts: list[Verdict]) -> list[GridCell]:
    if len(verdicts) < 2:
        return []
    shape = (len(CODES),) * len(verdicts)
    combined = np.zeros(len(verdicts[0].codes), np.int32)
    for verdict in verdicts:
        combined *= len(CODES)
        combined += verdict.codes
    counts = histogram(combined, int(np.prod(shape)))
    cells = np.flatnonzero(counts)
    corners = [
        Verdict("", codes.astype(np.uint8), verdict.has_validation)
        for codes, verdict in zip(np.unravel_index(cells, shape), verdicts, strict=True)
    ]
    return [
        GridCell(
            [CODES[c.meanings[c.codes[i]]] for c in corners], CODES[outcome], int(counts[cell])
        )
        for i, (cell, outcome) in enumerate(zip(cells, cross(corners), strict=True))
    ]


def _classes(assignment: Assignment) -> dict[str, dict[str, int]]:
    if assignment.classes is None:
        return {}
    codes, names = assignment.classes
    counts = histogram(codes * len(SIDES) + assignment.sides, len(names) * len(SIDES))
    rows = counts.reshape(len(names), len(SIDES))
    return {
        names[c]: dict(zip(SIDES, rows[c].tolist(), strict=True))
        for c in np.argsort(-rows.sum(axis=1), kind="stable")
        if rows[c].any()
    }
