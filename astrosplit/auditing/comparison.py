"""Whether the sides are samples of one population, and how the excluded rows differ.

The unit of chance is the group, since the rows of one source are alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from astrosplit._core.errors import listing
from astrosplit.auditing.coverage import Covered
from astrosplit.columns.angles import show_angle
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import in_mixed_clumps
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import BUFFER, CONFLICT, EXCLUDED, SIDES, TEST, TWIN, rows_on_sides

_SIGMAS = 4
_FEWEST_GROUPS = 10
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Comparison:
    """A quantity's mean on each side, and whether a side differs from development beyond chance."""

    name: str
    means: dict[str, float]
    test_differs: bool
    excluded_differ: bool

    @property
    def shown(self) -> dict[str, str]:
        style = (
            "{:.1%}"
            if self.name.startswith("share")
            else "{:.6g}"
            if self.name.startswith("mean")
            else "{:.3g}"
        )
        return {side: style.format(mean) for side, mean in self.means.items()}


def compare_populations(
    covered: Covered,
    recipe: Recipe,
    counts: Array,
    groups_by_side: list[int] | None,
    linker: Linker | None,
    notes: Notes,
) -> list[Comparison]:
    sample, found = covered.sample, []
    if groups_by_side and linker and len(recipe.deciding) == 1:
        _, inverse, sizes = np.unique(sample.groups * 4 + sample.sides, False, True, True)
        own = _compare("rows per source", sizes[inverse], sample.sides, sample.groups)
        exact = zip(SIDES, rows_on_sides(counts), groups_by_side, strict=True)
        means = {side: rows / groups for side, rows, groups in exact if groups}
        found.append(
            Comparison(
                own.name, means, own.test_differs, own.excluded_differ and "excluded" in means
            )
        )
    for name, values in _quantities(covered, recipe):
        found.append(_compare(name, values, sample.sides, sample.groups))
    if linker and covered.band and counts[[BUFFER, CONFLICT, TWIN]].any():
        found.append(_crowding(covered, linker))
    for own in found:
        shown = listing(f"{side} {mean}" for side, mean in own.shown.items())
        if own.test_differs:
            notes.warn(
                f"The test differs from development by more than chance in its {own.name}: {shown}."
            )
        if own.excluded_differ:
            notes.findings.append(f"The excluded rows differ in their {own.name}: {shown}.")
    return found


def _quantities(covered: Covered, recipe: Recipe) -> Iterator[tuple[str, Array]]:
    """The commonest classes, and the ordered columns that no rule holds out on purpose."""
    sample = covered.sample
    if covered.classes and sample.classes is not None:
        names, rows = covered.classes
        for own in np.argsort(-rows.sum(axis=1), kind="stable")[:_MOST_CLASSES]:
            if rows[own].any():
                yield f"share of class {names[own]}", sample.classes == own
    on_purpose = {(cut.column or "").lower() for cut in recipe.cuts}
    for name, values, dated in sample.orders:
        if name.lower() not in on_purpose and not (recipe.cuts and (dated or "" in on_purpose)):
            yield f"mean {name}" + " (MJD)" * dated, values


def _crowding(covered: Covered, linker: Linker) -> Comparison:
    band, radius = (
        covered.band,
        min(180, max(2 * linker.margin_deg, 5 * (linker.radius_deg or 1 / 3600))),
    )
    clumps, count = sky_groups(band["ra"], band["dec"], radius)
    crowded = in_mixed_clumps(band["group"], clumps, count)
    name = f"share with another source within {show_angle(radius)}"
    return _compare(name, crowded, band["side"], band["group"])


def _compare(name: str, values: Array, sides: Array, groups: Array) -> Comparison:
    known = np.abs(values) < 1e150
    values, sides = values[known].astype(float), sides[known]
    _, firsts, units = np.unique(groups[known].astype(np.int64) * 4 + sides, True, True)
    of_units, unit_sides = np.bincount(units, values) / np.bincount(units), sides[firsts]
    distinct, ties = np.unique(of_units, return_inverse=True)
    ranks = (np.cumsum(sizes := np.bincount(ties, minlength=len(distinct))) - sizes / 2)[ties]

    def differs(side: int) -> bool:
        """By the rank-sum test, which no outlier sways."""
        own, other = ranks[unit_sides == side], ranks[unit_sides < TEST]
        if min(len(own), len(other)) < _FEWEST_GROUPS:
            return False
        error = np.append(own, other).std() * np.sqrt(1 / len(own) + 1 / len(other))
        rare = (
            np.sort(sizes)[:-1].sum() * min(len(own), len(other)) < 5 * len(ranks) and side == TEST
        )
        return bool(abs(own.mean() - other.mean()) > _SIGMAS * error and not rare)

    means = {SIDES[side]: float(values[sides == side].mean()) for side in np.unique(sides)}
    return Comparison(name, means, differs(TEST), differs(EXCLUDED))
