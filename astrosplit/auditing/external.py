"""Reads a split that something else made as an Assignment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import DataError, RequestError, listing
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import read_keys, typed_keys
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.rules.cut import Cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.shared import purged
from astrosplit.rules.sides import CODES, EXCLUDED, SIDES, TEST, TRAIN, UNASSIGNED, VALIDATION
from astrosplit.rules.source_checks import check_ids_name_stars
from astrosplit.rules.sources import Sources
from astrosplit.splitting import Assignment

DEFAULT_RADIUS = "1arcsec"
_SPELLINGS = {
    TRAIN: "train training trn",
    VALIDATION: "validation valid val validate dev",
    TEST: "test testing tst holdout hold-out heldout",
    UNASSIGNED: "excluded unused none",
}


@dataclass(frozen=True)
class Audited:
    """How an audit learns the sides, and links rows if nothing else is named."""

    of_inputs: Sequence[int]  # each input's side, unless a column has the sides
    column: str | None
    meanings: Mapping[str, Any]
    by_default: Sources


def read_sides(data: Dataset, audited: Audited) -> Array:
    if audited.column is not None:
        return _sides_in_column(data, audited.column, audited.meanings)
    return np.repeat(np.array(audited.of_inputs, np.uint8), np.diff(data.files()[1]))


def _sides_in_column(data: Dataset, name: str, meanings: Mapping[str, Any]) -> Array:
    """`meanings` gives the values of each side, where the usual words do not."""
    codes = {word: code for code, words in _SPELLINGS.items() for word in words.split()}
    for side, values in meanings.items():
        if side not in SIDES:
            raise RequestError(f"There is no side {side!r}.", f"Use {listing(SIDES)}.")
        code = UNASSIGNED if SIDES.index(side) == EXCLUDED else SIDES.index(side)
        texts = list(map(str, as_tuple(values)))
        codes |= dict.fromkeys(typed_keys(texts).tolist(), code)
    keys = read_keys(data, name, None, "sides")
    labels, distinct = keys.numbered
    firsts = np.sort(keys.first_rows)
    words = keys.text(firsts).tolist()
    if unknown := [word for word in words if word not in codes]:
        raise DataError(
            f"{name!r} holds values that name no side: {listing(unknown)}.",
            ("Say what they mean", f"--side train={unknown[0]} --side test={unknown[-1]}"),
            rows=firsts[[word not in codes for word in words]],
        )
    table = np.full(len(distinct) + 1, UNASSIGNED, np.uint8)
    table[labels[firsts]] = [codes[word] for word in words]
    return look_up(table, labels)


def with_default_links(recipe: Recipe, by_default: Sources, has_positions: bool) -> Recipe:
    """With no links named, positions link rows, if there are any."""
    if recipe.sources or not has_positions:
        return recipe
    # A test of the future does not claim new sources.
    claims_future = any(isinstance(rule, Cut) for rule in recipe.rules)
    return replace(recipe, rules=(replace(by_default, report_only=claims_future), *recipe.rules))


def check_audited_sides(rows: Array) -> None:
    for side in (side for side in (TRAIN, TEST) if not rows[side]):
        raise DataError(f"The {SIDES[side]} side has no rows.", "Check which input is which.")


def note_sources(notes: Notes, rule: Sources, keyless: int) -> None:
    notes.used("checked as", rule.description)
    if keyless:
        notes.not_checked.append(f"The sources of {keyless:,} rows with no id or position.")


def as_assignment(data: Dataset, recipe: Recipe, audited: Audited) -> Assignment:
    outcomes, by_default = read_sides(data, audited), audited.by_default
    check_audited_sides(histogram(outcomes, len(CODES)))
    recipe = with_default_links(
        recipe, by_default, all(by_default.position_columns.fields(part.table) for part in data)
    )
    dependencies = Dependencies(data, recipe.inspection)
    outcomes = purged(outcomes, map(dependencies.usage, recipe.purge))
    grouping = None
    if (rule := recipe.sources) is not None:
        grouping = rule.group(data, None)
        note_sources(data.notes, rule, int(((grouping.labels < 0) & (outcomes <= TEST)).sum()))
        if not (rule.on_sky or rule.trust_id):
            check_ids_name_stars(
                data, grouping, outcomes, rule.position_columns, ", ".join(rule.ids)
            )
    return Assignment(data, recipe, [], outcomes, grouping, None, dependencies)
