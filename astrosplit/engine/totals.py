"""The report of a folder that is appended to: that of the latest batch, added to the one before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from astrosplit._core.errors import counted
from astrosplit.auditing.coverage import Coverage
from astrosplit.auditing.sharing import Dependency, after_both
from astrosplit.calibration.dependencies import dependency_key
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.extend import Extension, is_torn
from astrosplit.kernels.groupwise import histogram
from astrosplit.parallel.tables import Columns
from astrosplit.releases.identifiers import NAMES
from astrosplit.releases.memory import USES
from astrosplit.report.build import verdict_of
from astrosplit.report.model import GridCell, Report
from astrosplit.rules.sides import EXCLUDED, SIDES

Stored = Mapping[str, Any]  # report.json


def accumulated(report: Report, stored: Stored, made: Assignment, added: Extension) -> Report:
    lost = histogram(added.conflicts.get("side", np.zeros(0, np.uint8)), len(SIDES))
    lost[EXCLUDED] = -(conflicts := int(lost.sum()))
    total, groups, sides = stored["rows"] + report.rows, _groups(stored, added), {}
    for number, (name, own) in enumerate(report.sides.items()):
        rows, count = stored["sides"][name]["rows"] + own.rows - int(lost[number]), groups[number]
        share = None if count is None else count / max(1, groups[-1] or 0)
        sides[name] = replace(
            own, rows=rows, groups=count, row_share=rows / total, group_share=share
        )
    leaks = report.leaks
    if leaks.test_rows is not None and added.after:
        torn = int(is_torn(added.after).sum() - is_torn(added.before).sum())
        old = {name: count or 0 for name, count in stored["leaks"].items()}
        leaks = replace(
            leaks,
            test_rows=old["test_rows"] + leaks.test_rows + added.late_leaks,
            test_sources=old["test_sources"] + torn,
            validation_rows=old["validation_rows"] + (leaks.validation_rows or 0),
        )
    dependencies = [*_dependencies(report, stored, made, added)]
    report.not_checked.append("Neighbours, and how the sides compare: give them to audit.")
    if conflicts:
        report.warnings.append(
            f"This batch links sources across the sides, so {counted(conflicts, 'earlier row')} "
            "became conflicts. They are listed in conflicts.parquet, and load() leaves them out."
        )
    grid = Counter[tuple[str, ...]]()
    for cell in [*stored["grid"], *map(vars, report.grid)]:
        grid[cell["outcome"], *cell["allowed"]] += cell["rows"]
    verdict, leaked = verdict_of(leaks, dependencies)
    return replace(
        report,
        verdict=verdict,
        leaked=leaked,
        rows=total,
        groups=groups[-1],
        keys=None,
        rules=[
            replace(own, rows=dict(_sum(old["rows"], own.rows)), groups=None, keys=None)
            for own, old in zip(report.rules, stored["rules"], strict=True)
        ],
        grid=[GridCell([*cell[1:]], cell[0], rows) for cell, rows in grid.items()],
        neighbours=None,
        comparison=[],
        sides=sides,
        excluded=dict(_sum(stored["excluded"], report.excluded) + Counter(conflict=conflicts)),
        classes={
            name: dict(_sum(stored["classes"].get(name, {}), report.classes.get(name, {})))
            for name in {**stored["classes"], **report.classes}
        },
        leaks=leaks,
        dependencies=dependencies,
        coverage=[*_coverage(report, stored)],
    )


def _sum(first: Mapping[str, int], second: Mapping[str, int]) -> Counter[str]:
    total = Counter(first)
    total.update(second)
    return total


def _groups(stored: Stored, added: Extension) -> list[int | None]:
    """On each side, and last in all."""

    def count(groups: Columns, mask: int) -> int:
        return int(np.count_nonzero(groups["on"] & mask))

    before = [*(stored["sides"][name]["groups"] for name in SIDES), stored["groups"]]
    masks = [*(1 << side for side in range(len(SIDES))), 255]
    return [
        (own or 0) + count(added.after, mask) - count(added.before, mask) if added.after else None
        for own, mask in zip(before, masks, strict=True)
    ]


def _dependencies(
    report: Report, stored: Stored, made: Assignment, added: Extension
) -> Iterator[Dependency]:
    old = {dependency_key(own["name"]): own for own in stored["dependencies"]}
    new = {dependency_key(own.name): own for own in report.dependencies}
    uses = made.earlier.touched.get(USES, {}) if made.earlier else {}, added.segments.get(USES, {})
    for key in {**old, **new}:
        earlier = Dependency(**old[key] | {"remedies": []}) if key in old else None
        if earlier and key in new:
            yield after_both(
                earlier, new[key], made.recipe, *(own.get(NAMES + key) for own in uses)
            )
        else:
            yield earlier or new[key]


def _coverage(report: Report, stored: Stored) -> Iterator[Coverage]:
    """The ranges grow. A test row was counted against development as it was then."""
    old = {own["name"]: Coverage(**own) for own in stored["coverage"]}
    for own in report.coverage:
        both = [own, *filter(None, [old.pop(own.name, None)])]
        ranges, shown = {}, {}
        for side in (side for side in SIDES if any(side in one.ranges for one in both)):
            held = (one for one in both if side in one.ranges)
            ends = sorted(
                end
                for one in held
                for end in zip(one.ranges[side], one.shown[side].split(" to "), strict=True)
            )
            ranges[side], shown[side] = (ends[0][0], ends[-1][0]), f"{ends[0][1]} to {ends[-1][1]}"
        outside = sum(one.test_rows_outside for one in both)
        yield Coverage(own.name, ranges, shown, outside, own.examples)
    yield from old.values()
