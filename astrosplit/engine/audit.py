"""An audit: the sides are given, and the same stages group the rows and compare them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.auditing.given_sides import DEFAULT_RADIUS, GivenSides
from astrosplit.auditing.identical import identical_pictures, identical_rows
from astrosplit.auditing.leaks import SAME_SOURCE, Overlap, compare_sides, too_early
from astrosplit.auditing.matches import Matches
from astrosplit.auditing.sharing import purged
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import Placement, RuleResult, group_only
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.scan import Scan, ScanOptions, closed_on_failure
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.parallel.executor import Parts
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, SIDES, TEST, TRAIN
from astrosplit.rules.source_linker import SourceLinker
from astrosplit.rules.sources import Sources


def run_audit(
    sources: list[Any], recipe: Recipe, given: GivenSides, options: ScanOptions
) -> Assignment:
    scanned = open_inputs(sources, recipe, options._replace(eager=True, also=given.column))
    with closed_on_failure(scanned):
        rows = scanned.partitions(recipe, False)
        outcomes, counts = read_given_sides(scanned, rows, given)
        asked = recipe.sources is not None
        if not asked and all(rows.map("Surveying", given.has_positions)):
            # A test of the future does not claim new sources.
            nearby = replace(given.by_default, report_only=bool(recipe.cuts))
            recipe = replace(recipe, rules=(nearby, *recipe.rules))
        for name in recipe.purge:
            outcomes = purged(rows, recipe, name, outcomes, None, checked=True)
            counts = outcomes.then(histogram, len(CODES)).total()

        found, results, suspects = {}, [], outcomes.then(lambda own: own <= TEST)
        overlaps, linker = dict[str, Overlap](), None
        if rule := recipe.sources:
            rows.notes.used("checked as", rule.description)
            linker = rule.linker(rows, recipe, None, guess=not asked)
            groups = group_only(rows, replace(linker, keyed=False))
            results.append(RuleResult(rule, outcomes, False, groups))
            overlaps = _overlaps(rows, recipe, rule, groups, outcomes)
            if keyless := overlaps[SAME_SOURCE].keyless_rows:
                rows.notes.not_checked.append(
                    f"The sources of {keyless:,} rows with no id or position."
                )
            if not rule.report_only:
                found = {kind: _listed(rows, own.leaking) for kind, own in overlaps.items()}
            suspects = overlaps[
                SAME_SOURCE
            ].suspects  # rows that are equal in all columns are one source
        equal = identical_pictures(rows, outcomes)
        if not rows.whole_files:
            equal = {
                "identical-row": identical_rows(rows, outcomes, suspects, given.column)
            } | equal
        for kind, own in equal.items():
            found[kind] = _listed(rows, own.leaking) if own else np.zeros(0, np.int64)
            overlaps |= {kind: own} if own else {}
        for cut in recipe.cuts:
            found["time-order"] = _listed(rows, too_early(rows, cut, outcomes))
        made = Assignment(scanned, rows, recipe, outcomes, counts, results, offending=found)
        matches = Matches(rows, overlaps, linker if linker and linker.reads_places else None)
        return replace(made, overlap=overlaps.get(SAME_SOURCE), matches=matches)


def read_given_sides(
    scanned: Scan, rows: Partitions, given: GivenSides
) -> tuple[Parts[Array], Array]:
    """Each row's code, and the rows of each code. Train and test must have some."""
    outcomes = rows.map("Reading", given.read, rows.file_starts, scanned.origins)
    counts = outcomes.then(histogram, len(CODES)).total()
    for side in (side for side in (TRAIN, TEST) if not counts[side]):
        raise DataError(f"The {SIDES[side]} side has no rows.", "Check which input is which.")
    return outcomes, counts


def _overlaps(
    rows: Partitions, recipe: Recipe, rule: Sources, sources: Placement, outcomes: Parts[Array]
) -> dict[str, Overlap]:
    """By each kind of link alone, and by all together. Twins count as linked."""

    def by(links: Sources) -> Overlap:
        linker = replace(
            own, rule=links, radius_deg=links.radius_deg, checks_twins=False, has_one_name=False
        )
        if not links.ids:
            linker = replace(linker, aliases=None, checks_spellings=False)
        return group_only(rows.aside(), linker).overlap(outcomes)

    own, found = cast(SourceLinker, sources.groups.linker), dict[str, Overlap]()
    for number in range(len(rule.ids)):
        overlap = compare_sides(rows.executor, rows.data.then(_by_id, own, number), outcomes)
        found["same-id"] = overlap.with_leaks_of(found.get("same-id"))
    linked = replace(rule, radius=DEFAULT_RADIUS, by_digits=False) if own.checks_twins else rule
    whole = by(linked) if own.checks_twins else sources.overlap(outcomes)
    if linked.radius or linked.extent:
        alone = replace(linked, id=None, aliases=(), overlap=False)
        found["same-position"] = whole if alone == linked else by(alone)
    return found | {SAME_SOURCE: whole}


def _by_id(data: Dataset, linker: SourceLinker, number: int) -> tuple[Array, Array, None]:
    return *linker.ids(data.aside())[number].numbered, None


def _listed(rows: Partitions, masks: Parts[Array]) -> Array:
    """The rows under the masks, counted through all inputs."""
    firsts: Parts[int] = Parts.of(rows.starts[:-1])
    return rows.executor.joined(
        rows.executor.map("Listing leaks", lambda own, at: np.flatnonzero(own) + at, masks, firsts)
    )()
