"""The radius on the sky of each row: an error circle, a galaxy, a cutout."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from astrosplit._core.errors import ColumnError, RequestError
from astrosplit.columns.angles import degrees_in, parse_angle, split_amount
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.names import find_field, no_such_column
from astrosplit.columns.numbers import as_numbers, declared_missing, is_placeholder
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array

_UNIT_ENDING = re.compile(r"[\W_](mas|arcsec|arcmin|deg)\W*$", re.IGNORECASE)


@dataclass(frozen=True)
class Extents:
    """`extent` is a column or an angle. Half of `radius_deg` is added to every disc."""

    extent: str
    unit: str | None
    radius_deg: float

    def __post_init__(self) -> None:
        if not (0 < (self._unit_deg or 1) <= 180 and 0 <= (self._constant_deg or 0) <= 180):
            raise RequestError(
                "An extent and its unit must lie between 0 and 180deg.",
                ("Give one in that range", "--extent 30arcsec"),
            )

    @property
    def _unit_deg(self) -> float | None:
        if self.unit is None:
            return None
        text = self.unit if split_amount(self.unit) else f"1{self.unit}"
        return parse_angle(text, "extent-unit") or -1.0

    @property
    def _constant_deg(self) -> float | None:
        amount = split_amount(self.extent)
        if amount is None or (amount[1] and degrees_in(amount[1]) is None):
            return None  # a column, such as `2MASS_r`
        if amount[1] or self._unit_deg is None:
            return parse_angle(self.extent, "extent")
        return float(amount[0]) * self._unit_deg

    def fields(self, table: Table) -> list[Field]:
        found = find_field(table, self.extent) if self._constant_deg is None else None
        return [found] if found else []

    def read(self, data: Dataset) -> Array:
        """In degrees. A blank is 0."""
        if self._constant_deg is not None:
            return np.full(data.rows, self._constant_deg + self.radius_deg / 2)
        if not any(self.fields(part.table) for part in data):
            data.lacks(self.extent, no_such_column(data.parts[0].table, self.extent))
        return stacked([self._of_part(data, part) for part in data]) + self.radius_deg / 2

    def _of_part(self, data: Dataset, part: Part) -> Array:
        if not (fields := self.fields(part.table)):
            data.notes.warn(
                f"{part.table.name} has no {self.extent}, so its rows are points. "
                f"If the column has another name there, give --extent '{self.extent}|COLUMN'."
            )
            return np.zeros(len(part))
        field = fields[0]
        ending = _UNIT_ENDING.search(field.name)
        unit = self.unit or field.unit or (ending and ending[1])
        scale = self._unit_deg or (degrees_in(unit) if unit else None)
        if scale is None:
            raise ColumnError(
                f"{field.name!r} in {part.table.name} has no unit of angle.",
                ("Give the unit of the extents", "--extent-unit arcsec"),
            )
        values, unreadable = as_numbers(part.column(field), data.missing)
        impossible = (values < 0) | (values * scale > 180)
        blank = np.isnan(values) | np.isin(values, declared_missing(data.missing))
        blank |= impossible.any() and is_placeholder(values, impossible, ())
        if (bad := (impossible & ~blank) | (unreadable is not None and unreadable)).any():
            raise part.refuse(
                field,
                bad,
                f"an extent that is no angle from 0 to 180 deg (read as {unit})",
                ("Check the unit", "--extent-unit arcsec"),
                (
                    "If the value means 'unknown'",
                    f"--missing {part.column(field).cell(bad.argmax())}",
                ),
            )
        data.notes.used("extent", f"{field.name} ({unit})")
        return np.where(blank, 0, values * scale)
