"""Positions in degrees."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, ColumnError
from astrosplit.columns.angles import degrees_in
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.frames import is_icrs, to_icrs
from astrosplit.columns.names import find_composite, no_such_column
from astrosplit.columns.numbers import as_numbers, is_placeholder
from astrosplit.columns.observations import Observations
from astrosplit.columns.position_names import (
    GALACTIC,
    Pair,
    position_candidates,
    stated_frame,
    unit_in_name,
)
from astrosplit.columns.position_parts import first_of_several, read_in_parts, split_axes
from astrosplit.io.table import Field, Table
from astrosplit.kernels import sexagesimal
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import bands, in_parallel

_SAME_POSITION_DEG = 0.1 / 3600  # the rounding of a sexagesimal copy


class Positions(NamedTuple):
    """Both are NaN in a row that has no position."""

    ra: Array
    dec: Array

    def completed_by(self, other: Positions | None) -> Positions:
        return self if other is None else Positions(*np.where(np.isnan(self.dec), other, self))


@dataclass(frozen=True)
class PositionColumns:
    """What the user said about the position, if anything."""

    ra: str | None = None
    dec: str | None = None
    unit: str | None = None
    frame: str | None = None

    def candidates(self, table: Table) -> list[Pair]:
        return position_candidates(table, self.ra, self.dec)

    def unit_in(self, table: Table) -> str | None:
        """`unit` is one for all inputs, or some such as `a.csv=hours,b*=rad` for single files."""
        if "=" not in (self.unit or ""):
            return self.unit
        path = PurePath(table.name)
        stated = (own.rpartition("=") for own in str(self.unit).split(","))
        return next(
            (u for name, _, u in stated if name in (table.name, path.name) or path.match(name)),
            None,
        )

    def assumes_degrees(self, part: Part) -> bool:
        """Whether a table's RA is a plain number, of which nothing states the unit."""
        ra = next((pair.ra for pair in self.candidates(part.table)), ())
        if len(ra) != 1 or self.unit_in(part.table) or ra[0].unit or unit_in_name(ra[0]):
            return False
        return as_numbers(part.column(ra[0])[:1000]).unreadable is None

    def fields(self, table: Table) -> list[Field]:
        return [field for pair in self.candidates(table) for field in pair.ra + pair.dec]


def read_positions(
    data: Dataset, columns: PositionColumns, role: str, *, any_pair: bool = False
) -> Positions | None:
    """None if no table has positions. With `any_pair`, the first of several pairs will do."""
    positions, used = data.once(
        (columns, any_pair), lambda: _read_positions(data, columns, any_pair)
    )
    for words in used:
        data.notes.used(role, words)
    return positions


def parse_position(ra: str, dec: str) -> Positions | None:
    """One position that was typed, read as a table's cells are."""
    columns = PositionColumns()
    return read_positions(Dataset([{"ra": [ra], "dec": [dec]}], columns.fields), columns, "")


def _read_positions(
    data: Dataset, columns: PositionColumns, any_pair: bool
) -> tuple[Positions | None, list[str]]:
    """The positions, and how they were read, in words."""
    for name in filter(None, (columns.ra, columns.dec)):
        if not any(find_composite(part.table, name) for part in data.parts):
            data.lacks(name, no_such_column(data.parts[0].table, name), unless_continuing=False)
    candidates = [(part, columns.candidates(part.table)) for part in data]
    if not columns.ra:
        candidates = [
            (part, [own for own in pairs if _is_on_sky(data, part, own, columns)])
            for part, pairs in candidates
        ]
    if any_pair and not columns.ra:  # l and b may be anything, and are often rounded
        candidates = [
            (part, [own for own in pairs if stated_frame(part.table, own) != GALACTIC])
            for part, pairs in candidates
        ]
    if not any(pairs for _, pairs in candidates):
        return None, []
    found, used = [], dict[str, None]()
    for part, pairs in candidates:
        part.load([field for pair in pairs for field in pair.ra + pair.dec])
        read = [_read_pair(data, part, p, columns) for p in (pairs[:1] if any_pair else pairs)]
        if not read:
            found.append(Positions(*np.full((2, len(part)), np.nan)))
            continue
        if not all(_agree(read[0][0], other) for other, _ in read[1:]):
            raise ColumnError(
                f"There are {len(pairs)} pairs of position columns in {part.table.name}, "
                "and they differ.",
                *(("Choose one", "--ra {} --dec {}".format(*pair.names)) for pair in pairs),
            )
        found.append(read[0][0])
        used[read[0][1]] = None
    return Positions(stacked([p.ra for p in found]), stacked([p.dec for p in found])), [*used]


def _is_on_sky(data: Dataset, part: Part, pair: Pair, columns: PositionColumns) -> bool:
    """A column that is just called `coords` may hold pixels."""
    if pair.ra == pair.dec and not re.search("(?i)dec|icrs|fk|2000", pair.ra[0].name):
        try:
            _read_pair(data, part, pair, columns)
        except AstrosplitError:
            return False
    return True


def _agree(first: Positions, second: Positions) -> bool:
    across = ((first.ra - second.ra + 180) % 360 - 180) * np.cos(np.radians(first.dec))
    close = np.hypot(across, first.dec - second.dec) <= _SAME_POSITION_DEG
    return bool((close | np.isnan(first.dec) & np.isnan(second.dec)).all())


def _read_pair(
    data: Dataset, part: Part, pair: Pair, columns: PositionColumns
) -> tuple[Positions, str]:
    """The positions, and the columns, units and frame in words."""
    frame, unit = stated_frame(part.table, pair), columns.unit_in(part.table)
    named = columns.ra is not None and find_composite(part.table, columns.ra) is not None
    if columns.frame and (named or (columns.ra is None and frame != GALACTIC)):
        frame = columns.frame
    if isinstance(part.table, Observations) and pair.ra != pair.dec:
        # each file has a unit and a frame of its own
        said = frame if columns.frame or not is_icrs(frame) else None
        if found := part.table.positions(pair.names, unit, said, data.missing):
            return Positions(*found[:2]), found[2]
    axes = split_axes(data, part, pair.ra[0]) if pair.ra == pair.dec else pair
    hours = frame.startswith(("icrs", "fk"))
    (ra, ra_unit, ra_gaps), (dec, dec_unit, dec_gaps) = (
        _read_axis(data, part, fields[0], own, is_ra=is_ra, hours=hours and is_ra)
        if len(fields) == 1
        else (read_in_parts(data, part, fields, is_ra=is_ra), "sexagesimal", True)
        for fields, own, is_ra in (
            (axes[0], unit, True),
            (axes[1], "deg" if unit and degrees_in(unit) == 15 else unit, False),
        )
    )
    if ra_gaps or dec_gaps:
        unknown = np.isnan(ra) | np.isnan(dec)
        ra, dec = np.where(unknown, np.nan, ra), np.where(unknown, np.nan, dec)
    words = dict.fromkeys([ra_unit, dec_unit, *([] if is_icrs(frame) else [frame])])
    names = ", ".join(dict.fromkeys(pair.names))
    return Positions(*to_icrs(ra, dec, frame)), f"{names} ({'; '.join(words)})"


def _read_axis(
    data: Dataset, part: Part, field: Field, unit: str | None, *, is_ra: bool, hours: bool
) -> tuple[Array, str, bool]:
    """Degrees, the stored unit in words, and whether any is missing.

    With `hours`, sexagesimal text that names no unit is in hours.
    """
    column = first_of_several(part.column(field))
    if not isinstance(column.values, Text) and column.values.dtype.kind not in "fiu":
        raise part.table.not_scalar(field.name, f"it holds {column.values.dtype}, not angles")
    unit = unit or field.unit or unit_in_name(field)
    scale = degrees_in(unit) if unit else 1.0
    if scale is None:
        raise ColumnError(
            f"The unit {unit!r} of {field.name!r} in {part.table.name} is not an angle.",
            ("Name the right columns", "--ra COLUMN --dec COLUMN"),
            ("or state their unit", "--angle-unit deg"),
        )
    stored, unreadable = as_numbers(column, data.missing)
    degrees = stored if scale == 1 else stored * scale
    words = unit or "deg, assumed"
    if unreadable is not None:
        degrees[unreadable] = _read_sexagesimal(part, field, column.values, unreadable, hours)
        words = "sexagesimal"

    limit = 360 if is_ra else 90
    extremes = in_parallel(lambda b: (degrees[b].min(), degrees[b].max()), bands(len(degrees)))
    if np.abs(extremes).max() <= limit:  # false if any is NaN
        return degrees, words, False
    # Radians, above all in float32, can land a hair past the pole.
    beyond = np.abs(degrees) > limit * (1 + 1e-7 * (scale != 1))
    if (impossible := beyond & ~is_placeholder(stored, beyond, data.missing)).any():
        raise part.refuse(
            field,
            impossible,
            f"an impossible {'RA' if is_ra else 'Dec'} (beyond {limit} deg, read as {words})",
            "Check that RA and Dec are not swapped, and that the unit is right.",
            ("If the value means 'unknown'", f"--missing {column.cell(impossible.argmax())}"),
        )
    return np.where(beyond, np.nan, degrees.clip(-limit, limit)), words, True


def _read_sexagesimal(part: Part, field: Field, text: Any, rows: Array, hours: bool) -> Array:
    values, styles = sexagesimal.parse_sexagesimal(text if rows.all() else text[rows])
    unreadable = (styles <= sexagesimal.DECIMAL) | ((styles == sexagesimal.HOURS) & (not hours))
    if unreadable.any():
        bad = np.zeros(len(rows), bool)
        bad[rows] = unreadable
        raise part.refuse(
            field,
            bad,
            "text that is no angle",
            "Write angles as 187.70593 or 12:30:49.4, and leave unknown ones empty.",
        )
    return np.where((styles != sexagesimal.DEGREES) & hours, values * 15, values)
