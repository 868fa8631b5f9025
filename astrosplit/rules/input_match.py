"""Refuses inputs that hold the same stars, and yet would not be matched.

A sample of each input is looked up among all rows. The earlier releases count as one more input.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from astrosplit._core.errors import DataError, shell_word
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import minimum_per_group, rows_among
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Columns, Tables, only, stacked_columns, taken
from astrosplit.rules.source_linker import SourceLinker

EARLIER = "the earlier release"
_SAMPLE, _LEAST_SAMPLE = 4_000, 20  # rows in all, and of each input
_FEWEST_STARS = 3
_RADIUS_DEG = 2 / 3600
_RADIAN = 180 / np.pi
# Each unit's greatest RA and Dec, and its factors. Those that are slightly wrong measure chance.
_UNITS: dict[str, tuple[list[float], list[tuple[float, float, float]]]] = {
    "hours": ([24, 90], [(15, 1, 0), (14, 1, 0), (16, 1, 0), (15, 1, 0.01)]),
    "rad": ([6.2832, 1.5708], [(_RADIAN, _RADIAN, 0), (56, 56, 0), (_RADIAN, _RADIAN, 0.01)]),
}


def check_units(
    rows: Partitions,
    linker: SourceLinker,
    remembered: Parts[Tables] | None,
    highest: Mapping[str, Array],
) -> None:
    """`highest` has the greatest RA and Dec of each input that states no unit."""
    names = [*rows.files, *[EARLIER] * (EARLIER in highest)]
    ends = [highest.get(name) for name in names]
    doubts = [
        (number, unit)
        for number, own in enumerate(ends)
        for unit, (limits, _) in _UNITS.items()
        if own is not None and (own <= limits).all()
    ]
    if len(ends) < 2 or not doubts:
        return
    sample, probes = _sample(rows, linker, remembered), []
    for doubt, (number, unit) in enumerate(doubts):
        own = taken(sample, sample["input"] == number)
        for trial, moved in enumerate(_moved(own, unit)):
            probes.append(own | moved | {"trial": np.full(len(own["ra"]), 4 * doubt + trial)})
    tried = stacked_columns(probes)
    near, _ = _found_elsewhere(rows, linker, remembered, tried)
    stars, matched = (_stars(tried, "trial", own, 4 * len(doubts)) for own in (True, near))
    for doubt, (number, unit) in enumerate(doubts):
        hits, *chance = matched[4 * doubt : 4 * doubt + 4]
        if hits >= max(_FEWEST_STARS + 3 * max(chance), 0.02 * stars[4 * doubt]):
            name, words = names[number], "RA is in hours" if unit == "hours" else "they are radians"
            flag = f"--angle-unit {shell_word(f'{name}={unit}')}"
            raise DataError(
                f"The positions of {name} were read as degrees, but {words}: read so, {hits:,} of "
                f"{stars[4 * doubt]:,} sampled stars match a star of another input.",
                ("Split anew, with the right unit", "--replace")
                if name == EARLIER
                else ("Say so", flag),
                ("or confirm that they are degrees", "--angle-unit deg"),
            )


def in_other_units(places: Columns) -> Tables:
    """Where `check_units` may look for these places in a memory."""
    highest = [np.abs(places[axis]).max(initial=0) for axis in ("ra", "dec")]
    doubts = (unit for unit, (limits, _) in _UNITS.items() if np.less_equal(highest, limits).all())
    tried = stacked_columns([own for unit in doubts for own in _moved(places, unit)])
    return {"tried": tried | {"extent": np.full(len(tried["ra"]), _RADIUS_DEG)}} if tried else {}


def _moved(places: Columns, unit: str) -> list[Columns]:
    return [
        {"ra": places["ra"] * east % 360, "dec": (places["dec"] * north + shift).clip(-90, 90)}
        for east, north, shift in _UNITS[unit][1]
    ]


def check_ids_meet(
    rows: Partitions, linker: SourceLinker, remembered: Parts[Tables] | None
) -> None:
    """Refuse an input whose stars the others have, and none of them under its id."""
    if len(rows.files) + bool(remembered) < 2 or not linker.rule.ids:
        return
    sample, inputs = _sample(rows, linker, None), len(rows.files)
    near, named = _found_elsewhere(rows, linker, remembered, sample)
    stars, placed, known = (_stars(sample, "input", own, inputs) for own in (True, near, named))
    for number in np.flatnonzero((placed >= np.maximum(_FEWEST_STARS, stars / 2)) & (known == 0)):
        other = EARLIER if inputs == 1 else "another input"
        raise DataError(
            f"{linker.rule.ids[0]!r} does not name one star: {placed[number]:,} of "
            f"{stars[number]:,} sampled stars of {rows.files[number]} lie where {other} has a "
            "star, and it has none of their ids.",
            ("Link old and new ids", "--aliases FILE")
            if remembered
            else ("Link them by position", "--radius 1arcsec"),
            ("or use the ids as they are", "--trust-id"),
        )


def _stars(probes: Columns, by: str, mask: Array | bool, count: int) -> Array:
    """For each value of a column, the distinct Decs under the mask: repeats count only once."""
    pairs = np.column_stack([probes[by], probes["star"]])[np.broadcast_to(mask, len(probes[by]))]
    return np.bincount(np.unique(pairs, axis=0)[:, 0].astype(int), minlength=count)


def _sample(rows: Partitions, linker: SourceLinker, remembered: Parts[Tables] | None) -> Columns:
    starts, quota = rows.file_starts, max(_LEAST_SAMPLE, _SAMPLE // len(rows.files))
    strides = np.diff(starts) // quota + 1
    chosen = np.concatenate(list(map(np.arange, starts[:-1], starts[1:], strides)))

    def pick(data: Dataset) -> Columns:
        own = chosen[(chosen >= data.first_row) & (chosen < data.first_row + data.rows)]
        return taken(_of_rows(data, linker, starts), own - data.first_row)

    pieces = list(rows.map("Comparing inputs", pick))
    for part in remembered or ():
        places = _of_memory(part, linker, len(rows.files))[0]
        pieces.append(
            taken(places, slice(0, None, len(places["ra"]) * len(remembered or ()) // quota + 1))
        )
    sample = stacked_columns(pieces)
    return taken(sample | {"star": sample["dec"].round(4)}, ~np.isnan(sample["dec"]))


def _of_rows(data: Dataset, linker: SourceLinker, starts: Array) -> Columns:
    lengths = np.diff(starts.clip(data.first_row, data.first_row + data.rows))
    own = linker.positions(data)._asdict() | {
        "input": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    }
    ids = linker.ids(data, salted=False)
    return own | {"hash": ids[0].hashes} if ids else own


def _of_memory(part: Tables, linker: SourceLinker, number: int) -> Sequence[Columns]:
    """Its places, and its first ids."""
    places = only(part.get("places", dict.fromkeys(("ra", "dec"), np.zeros(0))), "ra", "dec")
    names = part.get(f"names {''.join(linker.rule.ids[:1]).lower()}", {"hash": np.zeros(0, "u8")})
    return [
        own | {"input": np.full(len(next(iter(own.values()))), number, np.int32)}
        for own in (places, only(names, "hash"))
    ]


def _found_elsewhere(
    rows: Partitions, linker: SourceLinker, remembered: Parts[Tables] | None, probes: Columns
) -> Array:
    """Which probes lie near a row of another input, and which have an id that another has."""
    starts, inputs = rows.file_starts, len(rows.files)
    radius = max(_RADIUS_DEG, linker.radius_deg or 0)

    def strips(dec: Array) -> Array:
        """Of Dec, each as high as the radius. The first is for NaN."""
        return np.fmax((dec + 90) / radius + 2, 0).astype(np.int32)

    def look(places: Columns, names: Columns) -> Array:
        reached = np.zeros(int(180 / radius) + 4, bool)
        reached[strips(probes["dec"])[:, None] + [-1, 0, 1]] = True
        places = taken(only(places, "ra", "dec", "input"), reached[strips(places["dec"])])
        ra, dec = [np.append(probes[axis], places[axis]) for axis in ("ra", "dec")]
        clumps, count = sky_groups(ra, dec, radius)
        found = [_in_another_input(probes, clumps, count, places["input"])] * 2
        if "hash" in names and "hash" in probes:
            names = taken(names, rows_among(names["hash"], probes["hash"]))
            distinct, codes = np.unique(
                np.append(probes["hash"], names["hash"]), return_inverse=True
            )
            found[1] = _in_another_input(probes, codes, len(distinct), names["input"])
        return np.array(found)

    found = rows.map("Comparing inputs", lambda data: look(*[_of_rows(data, linker, starts)] * 2))
    if remembered:
        found += rows.executor.map(
            "Comparing inputs", lambda part: look(*_of_memory(part, linker, inputs)), remembered
        )
    return np.any(list(found), axis=0)


def _in_another_input(probes: Columns, labels: Array, count: int, inputs: Array) -> Array:
    """`labels` are those of the probes, and then of rows from these inputs."""
    own, theirs = np.split(labels, [len(probes["input"])])
    first, last = (
        sign * minimum_per_group(sign * inputs, theirs, count, 2**40) for sign in (1, -1)
    )
    return (first[own] < probes["input"]) | (last[own] > probes["input"])
