"""Counts what an assignment reached."""

from __future__ import annotations

import numpy as np

from astrosplit.auditing.examination import Examination
from astrosplit.auditing.leaks import ALWAYS_TOLD, KINDS, SAME_SOURCE, Leaks, count_leaks
from astrosplit.auditing.statuses import DERIVED, SHARED, UNIVERSAL, Dependency
from astrosplit.columns.classes import Classes
from astrosplit.errors import counted, listing
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, histogram, rows_by_side
from astrosplit.report.model import GridCell, Report, RuleSummary, Side
from astrosplit.rules.sides import CODES, NO_KEY, SIDES, TEST
from astrosplit.rules.verdict import Verdict, cross
from astrosplit.splitting import Assignment


def build_report(
    assignment: Assignment, examined: Examination, offending: dict[str, Array] | None = None
) -> Report:
    """`offending` has the rows that an audit found, and is None for a split of our own."""
    data, grouping, notes = assignment.data, assignment.grouping, assignment.data.notes
    outcomes = histogram(assignment.outcomes, len(CODES)).tolist()
    seen = codes_per_group(assignment.sides, grouping.labels, grouping.count) if grouping else None
    leaks = count_leaks(assignment, offending or {})
    unchecked, warnings = [*notes.not_checked, *examined.not_checked], list(notes.warnings)
    if assignment.sources is None:
        how = "--id COLUMN" if offending is not None else "--id COLUMN --report-only"
        unchecked.insert(0, f"Whether test sources were trained on: add {how}.")
    if leaks.test_rows and seen is not None and SAME_SOURCE not in leaks.kinds:
        tested = np.count_nonzero(seen & 1 << TEST)
        warnings.append(
            f"{leaks.test_sources:,} of {counted(tested, 'test source')} were seen in development "
            f"({counted(leaks.test_rows, 'test row')}), so this is no test on new sources."
        )
    if leaks.validation_rows:
        warnings.append(
            f"The sources of {counted(leaks.validation_rows, 'validation row')} are in train."
        )
    verdict, leaked = _verdict(leaks, examined.dependencies)
    files, starts = data.files()
    return Report(
        verdict=verdict,
        leaked=leaked,
        audit=offending is not None,
        whole_files=data.parts[0].table.whole_files,
        inputs=[
            {"name": n, "rows": rows}
            for n, rows in zip(files, np.diff(starts).tolist(), strict=True)
        ],
        rows=data.rows,
        groups=grouping.count if grouping else None,
        keys=grouping.key_ranks[1] if grouping and offending is None else None,
        group_noun=grouping.noun if grouping else None,
        columns=notes.columns,
        rules=[_summarise(verdict) for verdict in assignment.verdicts],
        sides=_sides(assignment, [*outcomes[: TEST + 1], sum(outcomes[NO_KEY:])], seen),
        excluded={CODES[c]: outcomes[c] for c in range(NO_KEY, len(CODES)) if outcomes[c]},
        grid=_grid(assignment.verdicts),
        classes=_classes(examined.classes, assignment.sides),
        leaks=leaks,
        dependencies=examined.dependencies,
        coverage=examined.coverage,
        neighbours=examined.neighbours,
        findings=list(dict.fromkeys(notes.findings)),
        warnings=warnings,
        not_checked=list(dict.fromkeys(unchecked)),
        digest=assignment.digest,
        offending=offending or {},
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


def _sides(assignment: Assignment, rows: list[int], seen: Array | None) -> dict[str, Side]:
    recipe, sides = assignment.recipe, {}
    shares = recipe.shares.wanted if assignment.verdicts and recipe.uses_shares else {}
    asked = {side: float(share) for side, share in shares.items()}
    for side, name in enumerate(SIDES):
        groups = None if seen is None else int(np.count_nonzero(seen & 1 << side))
        sides[name] = Side(
            rows=rows[side],
            groups=groups,
            row_share=rows[side] / assignment.data.rows,
            group_share=None if seen is None or groups is None else groups / max(1, len(seen)),
            asked_share=asked.get(side),
        )
    return sides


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


def _classes(classes: Classes | None, sides: Array) -> dict[str, dict[str, int]]:
    if classes is None:
        return {}
    codes, names = classes
    rows = rows_by_side(codes, len(names), sides, len(SIDES))[:-1]
    return {
        names[c]: dict(zip(SIDES, rows[c].tolist(), strict=True))
        for c in np.argsort(-rows.sum(axis=1), kind="stable")
        if rows[c].any()
    }
