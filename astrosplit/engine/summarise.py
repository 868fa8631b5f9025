"""Stage 6: counts an assignment and examines its columns, for the report."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.progress import log, task
from astrosplit.auditing.comparison import compare_populations
from astrosplit.auditing.coverage import measure_coverage
from astrosplit.auditing.leaks import Overlap, compare_sides, list_leaks
from astrosplit.auditing.remedies import Invocation, mending, price_remedies
from astrosplit.auditing.sharing import DERIVED, SHARED, examine_dependencies, purged
from astrosplit.columns.classes import read_classes
from astrosplit.columns.dataset import Notes
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import Placement
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.decide import decide
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sorting import factorize
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables
from astrosplit.releases.memory import USES
from astrosplit.report.build import Findings, GroupCount, RuleCount, build_report
from astrosplit.report.model import Report
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, TEST, rows_on_sides


class Summary(NamedTuple):
    report: Report
    uses: Parts[Tables] | None  # what each side has used of each dependency, for the memory


def summarise(made: Assignment, invocation: Invocation | None) -> Summary:
    """Without an `invocation`, no remedy is tried."""
    made.scan.check_unchanged()
    recipe, placement, rows = made.recipe, made.placement, made.rows.aside()
    with task("Examining"):
        remembered = made.earlier.of(USES) if made.earlier else None
        dependencies, uses = examine_dependencies(
            rows, recipe, made.outcomes, made.counts, remembered
        )
        for i, own in enumerate(dependencies):
            if invocation and own.status in (SHARED, DERIVED):
                trial = partial(_try_remedy, made, own.name)
                remedies = price_remedies(recipe, made.counts, own.name, invocation, trial)
                dependencies[i] = replace(own, remedies=remedies)
        named = recipe.report_options.classes
        classes = read_classes(rows, named, None) if named else made.classes
        linker = made.sources.groups.linker if made.sources else None
        covered = measure_coverage(rows, recipe, linker, made.outcomes, made.groups, classes)

    overlap = (
        made.overlap
        or (placement and not _rule_alone_decides(made) and placement.overlap(made.outcomes))
        or None
    )
    by_side = groups_by_side(made, placement, overlap) if placement else None
    leaks = list_leaks(
        made.offending, made.counts[TEST], overlap, by_source=made.sources is not None
    )
    pairs: list[Any] = []
    if made.matches and invocation:
        examples, pairs = made.matches.examples(made.offending)
        leaks = replace(
            leaks, examples=examples, command=mending(made.recipe, made.counts, leaks, invocation)
        )
    notes = Notes()
    notes.add(made.rows.notes)
    notes.not_checked += rows.notes.not_checked
    deciding = made.crossed.results if made.crossed else ()
    findings = Findings(
        recipe,
        notes,
        made.counts,
        [
            RuleCount(
                own.rule.description,
                made.crossed.rows_of(i),
                own.validates,
                _count(own.placement, True),
            )
            for i, own in enumerate(deciding)
            if made.crossed
        ],
        made.crossed.grid if made.crossed else {},
        _count(placement, made.crossed is not None),
        by_side,
        leaks,
        dependencies,
        covered,
        compare_populations(covered, recipe, made.counts, by_side, linker, notes),
    )
    report = build_report(rows, findings, made.digest, None if made.crossed else made.offending)
    if unmatched := sum(int(np.count_nonzero(own == 0)) for own in made.following):
        report.excluded["unmatched"] = report.excluded.get("unmatched", 0) + unmatched
    report.pairs.extend(pairs)
    log.info("%s", report.verdict)
    return Summary(report, uses)


def overlap_of(rows: Partitions, groups: Parts[Array], outcomes: Parts[Array]) -> Overlap:
    return compare_sides(
        rows.executor, groups.then(lambda own: (*factorize(own.astype("u8")), None)), outcomes
    )


def groups_by_side(
    made: Assignment, placement: Placement, known: Overlap | None = None
) -> list[int]:
    if _rule_alone_decides(made):
        return rows_on_sides(placement.counts.by_code)
    return (known or placement.overlap(made.outcomes)).groups_by_side


def _rule_alone_decides(made: Assignment) -> bool:
    """Whether every row has the side of its group, so that nothing need be counted anew."""
    crossed = made.crossed
    return bool(
        crossed
        and crossed.outcomes is made.outcomes
        and len(made.results) == 1
        and made.results[0].rule.hashed
    )


def _count(placement: Placement | None, keyed: bool) -> GroupCount | None:
    if placement is None:
        return None
    return GroupCount(
        placement.groups.linker.noun, placement.counts.total, placement.keys if keyed else None
    )


def _try_remedy(made: Assignment, name: str, kind: str, recipe: Recipe) -> tuple[list[int], str]:
    """The rows on each side and the status that a remedy gives. It starts without any memory."""
    rows = made.rows.aside()
    if kind == "purge" and made.earlier is None:
        outcomes = purged(rows, recipe, name, made.outcomes, None, checked=True)
        counts = outcomes.then(histogram, len(CODES)).total()
    else:
        tried = decide(made.scan, rows, replace(recipe, folds=None).completed())
        outcomes, counts = tried.outcomes, tried.counts
    (examined,), _ = examine_dependencies(rows, recipe, outcomes, counts, None, only=name)
    return rows_on_sides(np.asarray(counts)), examined.status
