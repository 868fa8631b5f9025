"""The range that each side covers, and how far test rows lie from development rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, MissingColumnError
from astrosplit.auditing.leaks import MOST_EXAMPLES
from astrosplit.calibration.dependencies import report_fields
from astrosplit.columns.classes import Classes
from astrosplit.columns.clock import show_date
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.positions import PositionColumns, Positions, read_positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import range_per_side, rows_by_side
from astrosplit.kernels.sky_geometry import nearest_separations, unit_vectors
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Columns, length, only, stacked_columns, taken
from astrosplit.rules.cut import Cut, time_cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import SIDES, TEST, sides_of

MOST_DRAWN = 20_000
_MOST_IN_BAND = 1_000_000
_MOST_NEIGHBOURS = 100_000
_MOST_PAIRS = 10**8

Band = tuple[float, float]


@dataclass(frozen=True)
class Coverage:
    """Test rows outside the development range are predicted by extrapolation."""

    name: str
    ranges: dict[str, tuple[float, float]]
    shown: dict[str, str]
    test_rows_outside: int
    examples: list[dict[str, object]]


@dataclass(frozen=True)
class Neighbours:
    """The separation from a test row to its nearest development row."""

    least_arcsec: float
    median_arcsec: float
    test_rows_measured: int
    sample: bool


@dataclass(frozen=True)
class Sample:
    """The rows to draw and compare: all of a small table, or a seeded sample."""

    sides: Array
    groups: Array
    positions: Positions | None
    orders: list[tuple[str, Array, bool]]  # each column's name, its values, and if they are MJD
    classes: Array | None


class Covered(NamedTuple):
    coverage: list[Coverage]
    neighbours: Neighbours | None
    classes: tuple[list[str], Array] | None  # their names, and their rows on each side
    sample: Sample
    band: Columns  # all rows of a band of Dec, with their `ra`, `dec`, `side` and `group`


class _Look(NamedTuple):
    """At one partition."""

    columns: Columns
    ranges: dict[str, tuple[bool, Array]]  # whether each ordered column is dated, and its ranges
    classes: Any


def measure_coverage(
    rows: Partitions,
    recipe: Recipe,
    linker: Linker | None,
    outcomes: Parts[Array],
    groups: Parts[Array],
    classes: Classes | None,
) -> Covered:
    looks = rows.map("Examining", _look, recipe, linker, outcomes, groups, classes)
    chosen = np.sort(
        np.random.default_rng(0).choice(rows.count, min(rows.count, MOST_DRAWN), False)
    )
    pieces, ranges = [], dict[str, tuple[bool, Array]]()
    for look, start, stop in zip(looks, rows.starts, rows.starts[1:], strict=False):
        pieces.append(taken(look.columns, chosen[(chosen >= start) & (chosen < stop)] - start))
        for name, (dated, own) in look.ranges.items():
            ends = np.array([own, ranges.get(name, (dated, own))[1]])
            dated |= ranges.get(name, (False,))[0]
            ranges[name] = dated, np.column_stack([ends[..., 0].min(0), ends[..., 1].max(0)])
    drawn = _stacked_with_gaps(pieces)
    band = _neighbour_band(drawn["dec"], rows.count) if "dec" in drawn else None
    again = rows.executor.map("Examining", _look_again, looks, ranges, band, Parts.of(rows.starts))

    coverage, in_band = [], dict[str, Any]()
    for name, (dated, own) in ranges.items():
        counts, firsts = zip(*(found[name] for found, _ in again if name in found), strict=True)
        by_side = zip(SIDES, own[: TEST + 1].tolist(), strict=False)
        held = {side: tuple(ends) for side, ends in by_side if np.isfinite(ends).all()}
        show = show_date if dated else "{:.6g}".format
        shown = {side: " to ".join(map(show, ends)) for side, ends in held.items()}
        examples = rows.places(np.concatenate(firsts)[:MOST_EXAMPLES])
        coverage.append(Coverage(name, held, shown, sum(counts), examples))
    for _, near in again:
        if length(in_band) < _MOST_IN_BAND and near:
            in_band = taken(
                stacked_columns([own for own in (in_band, near) if own]), slice(_MOST_IN_BAND)
            )
    sample = Sample(
        drawn["side"],
        drawn["group"],
        Positions(drawn["ra"], drawn["dec"]) if "dec" in drawn else None,
        [(name, drawn[f"order {name}"], dated) for name, (dated, _) in ranges.items()],
        drawn.get("class"),
    )
    counted = classes and (classes.names, looks.then(lambda own: own.classes).total())
    return Covered(
        coverage, _neighbours(in_band, band) if in_band else None, counted, sample, in_band
    )


def _look(
    data: Dataset,
    recipe: Recipe,
    linker: Linker | None,
    outcomes: Array,
    groups: Array,
    classes: Classes | None,
) -> _Look:
    data.load(lambda table: report_fields(table, recipe.report_options))
    sides, ranges, counts = sides_of(outcomes), {}, None
    columns = {"side": sides, "group": groups} | _positions(data, recipe, linker)
    for name, values, dated in _ordered_columns(recipe, data):
        columns[f"order {name}"] = values
        ranges[name] = dated, range_per_side(values, sides, len(SIDES))
    if classes:
        columns["class"] = classes.codes(data)
        counts = rows_by_side(columns["class"], len(classes.names), sides, len(SIDES))[:-1].astype(
            int
        )
    return _Look(columns, ranges, counts)


def _look_again(
    look: _Look, ranges: dict[str, tuple[bool, Array]], band: Band | None, first_row: int
) -> tuple[dict[str, tuple[int, Array]], Columns]:
    """The test rows outside each range, as their number and the first; and the rows in the band."""
    columns, outside = look.columns, {}
    for name in look.ranges:
        values, own = columns[f"order {name}"], ranges[name][1][:TEST]
        beyond = (values < own[:, 0].min()) | (values > own[:, 1].max())
        found = np.flatnonzero(beyond & (columns["side"] == TEST))
        outside[name] = len(found), found[:MOST_EXAMPLES] + first_row
    if "dec" not in columns:
        return outside, {}
    low, high = band or (-90, 90)
    inside = np.flatnonzero((columns["dec"] >= low) & (columns["dec"] <= high))[:_MOST_IN_BAND]
    return outside, taken(only(columns, "ra", "dec", "side", "group"), inside)


def _stacked_with_gaps(pieces: list[Columns]) -> Columns:
    """A partition that lacks a position or a time has NaN there."""
    names = {name for own in pieces for name in own}
    return stacked_columns(
        [{n: np.full(length(own), np.nan) for n in names} | own for own in pieces]
    )


def _positions(data: Dataset, recipe: Recipe, linker: Linker | None) -> Columns:
    try:
        if linker and (linker.links_places or linker.checks_twins):
            return linker.positions(data)._asdict()
        columns = recipe.sources.position_columns if recipe.sources else PositionColumns()
        found = read_positions(data, columns, "position", any_pair=True)
    except AstrosplitError as error:
        data.notes.not_checked.append(f"Neighbours on the sky: {error.cause}")
        return {}
    return found._asdict() if found else {}


def _ordered_columns(recipe: Recipe, data: Dataset) -> Iterator[tuple[str, Array, bool]]:
    """The columns of the cuts, the time, and those that the user named."""
    options = recipe.report_options
    time, seen, dated = time_cut(options), set(), False
    for cut in [*recipe.cuts, time, *map(Cut, options.cover)]:
        try:
            name = cut.needs(data.parts[0].table)[0].name
            if name not in seen:
                timeline = cut.timeline(data)
                seen.add(name)
                dated = dated or timeline.dated
                yield name, timeline.comparable(), timeline.dated
        except AstrosplitError as error:
            if cut is not time or options.time is not None:
                raise
            if not (dated or isinstance(error, MissingColumnError)):
                data.notes.not_checked.append(f"The times that each side covers: {error.cause}")


def _neighbour_band(some_decs: Array, rows: int) -> Band | None:
    """The middle band of Dec that holds enough of so many rows; None if it takes all."""
    stride, placed = -(-rows // _MOST_NEIGHBOURS), some_decs[~np.isnan(some_decs)]
    if stride == 1 or not len(placed):
        return None
    low, high = np.quantile(placed, [0.5 - 0.5 / stride, 0.5 + 0.5 / stride])
    return low, high


def _neighbours(rows: Columns, band: Band | None) -> Neighbours | None:
    """Exact for a small table. A large one gives a sample: test rows amid a band of Dec."""
    ra, dec, sides = rows["ra"], rows["dec"], rows["side"]
    development, test = np.flatnonzero(sides < TEST), np.flatnonzero(sides == TEST)
    if not (len(development) and len(test)):
        return None
    most = _MOST_PAIRS // len(development)
    if band:  # far from the band's edges, beyond which neighbours are not seen
        central = np.abs(dec[test] - sum(band) / 2).argsort()
        chosen = test[central[: min(most, len(test) // 2 + 1)]]
    else:
        chosen = test[:: -(-len(test) // most)]
    arcsec = 3600 * nearest_separations(
        unit_vectors(ra[chosen], dec[chosen]), unit_vectors(ra[development], dec[development])
    )
    sample = band is not None or len(chosen) < len(test)
    return Neighbours(float(arcsec.min()), float(np.median(arcsec)), len(chosen), sample)
