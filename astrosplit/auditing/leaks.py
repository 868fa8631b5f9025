"""Test rows that development has, in one way or another, already seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from astrosplit.auditing.coverage import MOST_EXAMPLES, Places, places
from astrosplit.auditing.identical import identical_pixels, identical_rows, torn_groups
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import read_keys
from astrosplit.io.headers import HeaderTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.groupwise import codes_per_group, look_up, range_per_side
from astrosplit.rules.cut import Cut
from astrosplit.rules.sides import SIDES, TEST, TRAIN, VALIDATION
from astrosplit.splitting import Assignment

SAME_SOURCE = "same-source"
KINDS = {
    "same-id": "the id of a development row",
    "same-position": "the position of a development row",
    SAME_SOURCE: "the source of a development row",
    "identical-row": "all values of a development row",
    "identical-pixels": "the data of a development file",
    "time-order": "a time no later than a development row's",
}
# The other two are parts of "same-source".
ALWAYS_TOLD = set(KINDS) - {"same-id", "same-position"}


@dataclass(frozen=True)
class Leaks:
    """`test_rows` have a source that also has a development row; None if nothing links sources."""

    test_rows: int | None
    test_sources: int | None
    validation_rows: int | None  # whose source has a train row
    kinds: dict[str, int] = field(default_factory=dict)  # test rows, for each check that was made
    examples: list[dict[str, object]] = field(default_factory=list)


def list_leaks(offending: Mapping[str, Array], places_of: Places) -> Leaks:
    """The kinds and examples, with as yet no count of sources."""
    examples = [
        {"kind": kind, **place}
        for kind, rows in offending.items()
        for place in places_of(rows[:MOST_EXAMPLES])
    ]
    return Leaks(None, None, None, {kind: len(rows) for kind, rows in offending.items()}, examples)


def count_leaks(assignment: Assignment, offending: Mapping[str, Array]) -> Leaks:
    leaks = list_leaks(offending, partial(places, assignment.data))
    if (sources := assignment.sources) is None:
        return leaks
    rows = offending[SAME_SOURCE] if SAME_SOURCE in offending else seen_sources(assignment)
    tuned = 0
    if (validation := assignment.sides == VALIDATION).any():
        trained = codes_per_group(assignment.sides, sources.labels, sources.count) & 1 << TRAIN
        tuned = int(np.count_nonzero(np.append(trained, 0)[sources.labels[validation]]))
    seen = int(np.count_nonzero(np.bincount(sources.labels[rows])))
    return replace(leaks, test_rows=len(rows), test_sources=seen, validation_rows=tuned)


def seen_sources(assignment: Assignment) -> Array:
    assert assignment.sources is not None
    return _test_rows_in(assignment.sides, (assignment.sources.labels, assignment.sources.count))


def find_leaks(assignment: Assignment, ignored: list[str]) -> dict[str, Array]:
    """The offending test rows of someone else's split, for each check that can be made."""
    data, sides, recipe = assignment.data, assignment.sides, assignment.recipe
    found, suspects = {}, sides <= TEST
    if (rule := recipe.sources) and assignment.sources:
        labels = assignment.sources.labels
        if not rule.report_only:
            ids = [read_keys(data, name, None, "id") for name in rule.ids]
            by_id = [_test_rows_in(sides, keys.labeling) for keys in ids]
            if by_id:
                found["same-id"] = by_id[0] if len(by_id) == 1 else np.unique(np.concatenate(by_id))
            if radius_deg := rule.radius_deg:
                found["same-position"] = _test_rows_in(sides, rule.sky_labeling(data, radius_deg))
            found[SAME_SOURCE] = seen_sources(assignment)
        # Rows that are equal in all columns are one source.
        suspects &= look_up(torn_groups(sides, labels, assignment.sources.count), labels) | (
            labels < 0
        )
    if isinstance(table := data.parts[0].table, HeaderTable):
        found["identical-pixels"] = identical_pixels(table, sides)
    else:
        found["identical-row"] = identical_rows(data, sides, np.flatnonzero(suspects), ignored)
    for cut in (rule for rule in recipe.rules if isinstance(rule, Cut)):
        found["time-order"] = _out_of_order(assignment, cut)
    return found


def _test_rows_in(sides: Array, labeling: Labeling) -> Array:
    torn = torn_groups(sides, *labeling)
    if not torn.any():
        return np.zeros(0, np.int64)
    return np.flatnonzero(look_up(torn, labeling[0]) & (sides == TEST))


def _out_of_order(assignment: Assignment, cut: Cut) -> Array:
    starts, ends = intervals(cut, assignment.data)
    note_untimed(assignment.data.notes, count_untimed(starts, assignment.sides))
    return too_early(starts, assignment.sides, development_ends(starts, ends, assignment.sides))


def intervals(cut: Cut, data: Dataset) -> tuple[Array, Array]:
    timeline = cut.timeline(data)
    starts = timeline.comparable()
    return starts, replace(timeline, starts=timeline.ends).comparable() if timeline.ends else starts


def development_ends(starts: Array, ends: Array, sides: Array) -> Array:
    """The last start and the last end of a development row."""
    return np.array([range_per_side(t, sides, len(SIDES))[:TEST, 1].max() for t in (starts, ends)])


def too_early(starts: Array, sides: Array, last: Array) -> Array:
    return np.flatnonzero(((starts <= last[0]) | (starts < last[1])) & (sides == TEST))


def count_untimed(starts: Array, sides: Array) -> int:
    return int(np.count_nonzero(np.isnan(starts) & (sides <= TEST)))


def note_untimed(notes: Notes, rows: int) -> None:
    if rows:
        notes.not_checked.append(f"Time order, for {rows:,} rows with no time.")
