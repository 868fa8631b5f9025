"""Refuses a split in which a wanted side is empty, and finds the likely cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from astrosplit._core.errors import DataError, Remedy, counted
from astrosplit.kernels.arrays import Array
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, NO_KEY, TEST, TRAIN, VALIDATION
from astrosplit.rules.verdict import RuleCount

# Under a memory the recipe is fixed, so no option can fill a side.
_FOR_A_FEW_NEW_ROWS: list[Remedy] = [
    "Split these rows together with earlier or later ones,",
    "or only ask for their sides, with astrosplit.load(DIR).assign(rows).",
]


def check_sides(
    has_rows: Callable[[int], bool],
    count: Callable[[], tuple[Array, Sequence[RuleCount]]],
    recipe: Recipe,
    continues: bool,
) -> None:
    """`count` gives the rows of each outcome and of each rule, and is called only on failure."""
    wanted = set(recipe.shares.wanted)
    if any(getattr(rule, "has_validation", False) for rule in recipe.rules):
        wanted.add(VALIDATION)
    for side in (TEST, VALIDATION, TRAIN):
        if side in wanted and not has_rows(side):
            cause, remedies = _why_empty(side, *count(), recipe, len(wanted), continues)
            raise DataError(f"The {CODES[side]} side came out empty: {cause}.", *remedies)


def _why_empty(
    side: int,
    counts: Array,
    verdicts: Sequence[RuleCount],
    recipe: Recipe,
    sides: int,
    continues: bool,
) -> tuple[str, list[Remedy]]:
    if side == VALIDATION and not any(verdict.has_validation for verdict in verdicts):
        return "no rule has a validation part", [
            ("For a cut, say where it starts", "--validation-from VALUE"),
            ("For a holdout, name its values", "--validate-on COLUMN=VALUE"),
        ]
    for verdict in verdicts:
        grouping = verdict.groups
        if (
            not grouping
            or verdict.rows[side]
            or (side == VALIDATION and not verdict.has_validation)
        ):
            continue
        keys, groups = grouping.keys or 0, counted(grouping.groups, grouping.noun)
        if keys == 0:
            return f"no row has a key for {verdict.description}", [
                "Check the columns and --missing. For files that span periods, give --per-row."
            ]
        if continues:
            return f"the data hold {groups}", _FOR_A_FEW_NEW_ROWS
        if keys < min(grouping.groups, 20):
            finer = ("Key them by finer cells", "--cell-order 18")
            return f"the {groups} lie in only {counted(keys, 'sky cell')}", [finer]
        cause = f"the data hold {groups}"
        if grouping.dominance and np.sum(counts) > 1:
            cause += f", and one {grouping.dominance}"
        if keys < sides:
            return cause, [f"{sides} sides need {sides} groups: add data, or link less."]
        if recipe.stratify or recipe.balance or grouping.noun.endswith("value"):
            return cause, [
                "Hold out fewer values, or stratify by classes that have several groups."
            ]
        remedies: list[Remedy] = [("Fill the sides in hash order", "--balance")]
        if (1 - recipe.shares.wanted.get(side, 0)) ** min(keys, 1000) < 0.001:
            remedies.insert(0, ("If these rows are one side of an earlier split", "--salt second"))
        return f"{cause}, and the hash put none there", remedies
    lost = ", ".join(f"{counts[c]:,} {CODES[c]}" for c in range(NO_KEY, len(CODES)) if counts[c])
    return f"all of its rows were excluded ({lost})", [
        "Cross, buffer or purge less. Rules can be crossed only if groups recur: "
        "the same sources seen at both times, or by both instruments."
    ]
