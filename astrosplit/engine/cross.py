"""Stage 4: gives each row the side that all rules allow, and checks that the sides are of use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import DataError, Remedy, counted
from astrosplit.columns.dataset import Notes
from astrosplit.columns.keys import Keys
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import RuleResult
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.parallel.executor import Parts
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import RuleOutcome
from astrosplit.rules.sides import CODES, NO_KEY, TEST, TRAIN, VALIDATION, Grid, cross

# Under a memory the recipe is fixed, so no option can fill a side.
_FOR_A_FEW_NEW_ROWS: list[Remedy] = [
    ("Add these rows to that split", "--append"),
    "or only ask for their sides, with astrosplit.load(DIR).assign(rows).",
]
_BADLY = 1.5  # the factor by which a share must be missed to be warned of
_FEWEST_ROWS = 20


class Crossed(NamedTuple):
    results: Sequence[RuleResult]  # of the rules that decide
    outcomes: Parts[Array]
    grid: Grid

    def rows_of(self, rule: int) -> Array:
        """The rows of each code, under one rule alone."""
        rows = np.bincount([cell[rule] for cell in self.grid], [*self.grid.values()], len(CODES))
        return rows.astype(np.int64)


def cross_rules(rows: Partitions, results: Sequence[RuleResult]) -> Crossed:
    deciding, grid = (
        [own for own in results if not own.rule.report_only],
        Counter[tuple[int, ...]](),
    )
    validates = [own.validates for own in deciding]
    found = rows.executor.map("Crossing", _cross, validates, *(own.codes for own in deciding))
    for _, own in found:
        grid.update(own)
    return Crossed(deciding, found.then(itemgetter(0)), dict(grid))


def _cross(validates: Sequence[bool], *codes: Array) -> tuple[Array, Grid]:
    shape, combined = (len(CODES),) * len(codes), codes[0]
    for own in codes[1:]:
        combined = combined * np.int32(len(CODES)) + own
    counts = histogram(combined, int(np.prod(shape)))
    cells = np.flatnonzero(counts)
    corners = map(tuple, np.transpose(np.unravel_index(cells, shape)).tolist())
    return cross(codes, validates), dict(zip(corners, counts[cells].tolist(), strict=True))


def check_rules(
    rows: Partitions,
    recipe: Recipe,
    results: Sequence[RuleResult],
    crossed: Crossed,
    continues: bool,
) -> None:
    for own in (
        own.placement for own in results if own.rule.hashed and not own.rule.always_balanced
    ):
        if own and own.dominance:
            rows.notes.warn(f"One {own.groups.linker.noun} {own.dominance}.")
    for i, result in enumerate(crossed.results):
        result.rule.check(rows, recipe, RuleOutcome(crossed.rows_of(i), partial(_groups, result)))
        is_drawn = result.rule.hashed and recipe.takes_shares(result.rule)
        if is_drawn and not (continues or recipe.balances(result.rule)):
            _check_not_one_side(result)


def _groups(result: RuleResult) -> Array:
    return result.placement.counts.by_code if result.placement else np.zeros(len(CODES))


def check_sides(
    notes: Notes, recipe: Recipe, crossed: Crossed, counts: Array, continues: bool
) -> None:
    """`counts` has the rows of each final code. A side that was asked for must have some."""
    wanted = {*recipe.shares.wanted, *[VALIDATION] * any(r.names_validation for r in recipe.rules)}
    for side in (side for side in (TEST, VALIDATION, TRAIN) if side in wanted and not counts[side]):
        cause, remedies = _why_empty(side, counts, crossed, recipe, len(wanted), continues)
        raise DataError(f"The {CODES[side]} side came out empty: {cause}.", *remedies)
    lacking = [own.rule.description for own in crossed.results if not own.validates]
    if 0 < len(lacking) < len(crossed.results):
        notes.warn(
            f"Only the test set is held out by {' and by '.join(lacking)}. Validation is not, "
            "so the model may score better there than on the test."
        )
    if not continues and counts.sum() >= _FEWEST_ROWS:
        _warn_of_missed_shares(notes, recipe, crossed, counts)


def _check_not_one_side(result: RuleResult) -> None:
    """The hashes of one side of an earlier split cover only a part of their range."""
    placement = result.placement
    assert placement is not None
    alone = placement.groups.alone
    if alone and isinstance(keys := alone.known, Keys):  # first a quick look, which seldom fails
        some = keys.hashes[:10_000][~keys.missing[:10_000]]
        if len(some) and int(some.max()) - int(some.min()) > 0.995 * 2**64:
            return
    low, high = (own / 2**64 for own in placement.counts.hashes)
    if (
        high - low < 0.995
        and (keys_ := placement.keys) * (high - low) ** max(0, keys_ - 1) < 1e-7 < keys_ - 1
    ):
        raise DataError(
            f"These rows are one side of an earlier split: the hashes of their {keys_:,} keys all "
            f"lie between {low:.3f} and {high:.3f}, so the shares would be missed.",
            ("For a validation set, split all rows again with", "--validation 0.1"),
            ("or draw anew from these rows", "--salt second"),
        )


def _warn_of_missed_shares(notes: Notes, recipe: Recipe, crossed: Crossed, counts: Array) -> None:
    def missed(rows: Array, side: int, share: Fraction) -> float | None:
        reached = float(rows[side] / max(1, rows.sum() - rows[NO_KEY]))
        return None if 1 / _BADLY <= reached / share <= _BADLY else reached

    shares = {side: own for side, own in recipe.shares.wanted.items() if side != TRAIN}
    sharing = [i for i, own in enumerate(crossed.results) if recipe.takes_shares(own.rule)]
    for i, side in ((i, side) for i in sharing for side in shares):
        result = crossed.results[i]
        named = side == VALIDATION and not (result.rule.hashed or result.validates)
        if not named and (reached := missed(crossed.rows_of(i), side, shares[side])) is not None:
            plain = result.rule.hashed and not recipe.balances(result.rule)
            notes.warn(
                f"Under the rule for {result.rule.description}, {CODES[side]} has {reached:.0%} "
                f"of the rows, not {float(shares[side]):.0%}, because groups stay whole."
                + " --balance comes closer."
                * plain
            )
    reached = missed(counts, TEST, shares[TEST]) if TEST in shares else None
    if len(sharing) > 1 and reached is not None:
        fixed = [crossed.rows_of(i)[TEST] for i in range(len(crossed.results)) if i not in sharing]
        asked = float(shares[TEST])
        needed = (asked / np.prod(np.divide(fixed, counts.sum()))) ** (1 / len(sharing))
        notes.warn(
            f"Each rule holds out its own share, so after crossing the test has {reached:.0%} of "
            f"the rows, not {asked:.0%}."
            + (f" --test {needed:.2f} would give about {asked:.0%}." if needed < 0.9 else "")
        )


def _why_empty(
    side: int, counts: Array, crossed: Crossed, recipe: Recipe, sides: int, continues: bool
) -> tuple[str, list[Remedy]]:
    if side == VALIDATION and not any(own.validates for own in crossed.results):
        return "no rule has a validation part", [
            ("For a cut, say where it starts", "--validation-from VALUE"),
            ("For a holdout, name its values", "--validate-on COLUMN=VALUE"),
        ]
    for i, result in enumerate(crossed.results):
        placement = result.placement
        if (
            not placement
            or crossed.rows_of(i)[side]
            or (side == VALIDATION and not result.validates)
        ):
            continue
        keys, total = placement.keys, placement.counts.total
        groups = counted(total, placement.groups.linker.noun)
        if keys == 0:
            return f"no row has a key for {result.rule.description}", [
                "Check the columns and --missing. For files that span periods, give --per-row."
            ]
        if recipe.first_seen and result.rule is recipe.sources:
            return f"none of the {groups} was first seen then", ["Move the cut, or add rows."]
        if continues:
            return f"the data hold {groups}", _FOR_A_FEW_NEW_ROWS
        if keys < min(total, 20):
            finer = ("Key them by finer cells", "--cell-order 18")
            return f"the {groups} lie in only {counted(keys, 'sky cell')}", [finer]
        cause = f"the data hold {groups}"
        if placement.dominance and np.sum(counts) > 1:
            cause += f", and one {placement.dominance}"
        if keys < sides:
            return cause, [f"{sides} sides need {sides} groups: add data, or link less."]
        if recipe.balances(result.rule) or not result.rule.hashed:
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
