"""Positions that are not one angle a cell: spread over columns, or several in one cell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit._core.errors import ColumnError
from astrosplit.columns.dataset import Dataset, Part
from astrosplit.columns.numbers import known_numbers
from astrosplit.io.arrow import is_blank, matching, replaced, trimmed
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

# Where RA ends: at the sign of Dec, else after one part of two, else after three of six.
_CUTS = [
    r"^([^|]*?[\d.sd])[\s,;]*((?:[+-]|\xe2\x88\x92)[^|]*)$",
    r"^([^\s|]+?)(?:[,;]\s+|\s+)([^\s|]+)$",
    r"^([^\s|]*[.:][^\s|]*)[,;]([^\s|]*[.:][^\s|]*)$",
    r"^((?:[^\s|]+\s+){2}[^\s|]+?)[,;]?\s+((?:[^\s|]+\s+){2}[^\s|]+)$",
]


def split_axes(data: Dataset, part: Part, field: Field) -> list[tuple[Field]]:
    """Gives `part` a column for each half of cells such as `12 30 49.4 +12 23 28`."""
    column = part.column(field)
    if not isinstance(column.values, Text):
        raise ColumnError(f"{field.name!r} cannot be both RA and Dec.", "Name two columns.")
    text = trimmed(column.values if column.null is None else column.values.blanked(column.null))
    text = text.blanked(is_blank(text, [*data.missing, "No Coord."]))
    text = replaced(text, (r"^[(\[](.*)[)\]]$", r"\1"), *((cut, r"\1|\2") for cut in _CUTS))
    if (whole := ~(matching(text, r"\|") | text.empty)).any():
        fault = "one angle or none, so it cannot be both RA and Dec,"
        raise part.refuse(field, whole, fault, "Name two columns, or mend that cell.")
    axes = [field._replace(name=f"{field.name} [{axis}]") for axis in ("RA", "Dec")]
    for axis, other in zip(axes, (r"\|.*", r".*\|"), strict=True):
        part.columns[axis.name] = Column(replaced(text, (other, "")))
    return [(axis,) for axis in axes]


def first_of_several(column: Column) -> Column:
    """Catalogues that gather values from papers list them all, as `15:44:28.13,15:44:28.1`."""
    text = column.values
    if not (isinstance(text, Text) and text.holds(b",")):
        return column
    return Column(replaced(text, (r"^([^,]*[.:][^,]*),[^,]*[.:].*$", r"\1")), column.null)


def read_in_parts(data: Dataset, part: Part, fields: Sequence[Field], *, is_ra: bool) -> Array:
    """Degrees, NaN where the first part is missing. A later part that is missing counts as 0."""
    signed = not is_ra and (len(fields) == 4 or _is_sign(part, fields[0]))
    if not 2 <= len(fields) - signed <= 3:
        raise ColumnError(
            f"{'+'.join(field.name for field in fields)} are not the parts of one angle.",
            ("Give them in order", "--ra RAh+RAm+RAs --dec DE-+DEd+DEm+DEs"),
        )
    total, negative = np.zeros(len(part)), np.zeros(len(part), bool)
    for i, field in enumerate(fields[signed:]):
        values, unreadable = known_numbers(part.column(field), data.missing)
        most = 60 if i else 24 if is_ra else 90
        bad = (np.abs(values) > most) | ((values < 0) & is_ra)
        if (bad := bad if unreadable is None else bad | unreadable).any():
            raise part.refuse(
                field, bad, f"no number from 0 to {most}", "Mend it, or leave it empty."
            )
        total += np.abs(np.nan_to_num(values) if i else values) / 60**i
        negative |= np.signbit(values) & ~np.isnan(values)
    if signed:
        signs = part.column(fields[0]).values
        negative |= (
            matching(signs, r"^\s*(-|s|\xe2\x88\x92)") if isinstance(signs, Text) else signs < 0
        )
    elif not is_ra:
        _check_sign_survived(part, fields[0], total, negative)
    if (beyond := total > (24 if is_ra else 90)).any():
        raise part.refuse(fields[signed], beyond, "an impossible angle", "Check its other parts.")
    return total * 15 if is_ra else np.where(negative, -total, total)


def _is_sign(part: Part, field: Field) -> bool:
    values = part.column(field).values
    return field.name.lower().endswith(("-", "+", "_", ".", "sign", "sgn")) or (
        isinstance(values, Text) and bool(matching(values, r"^\s*[-+]\s*$").any())
    )


def _check_sign_survived(part: Part, degrees: Field, total: Array, negative: Array) -> None:
    """An integer cannot hold the sign of -00 degrees."""
    stored = part.column(degrees).values
    if not isinstance(stored, Text) and stored.dtype.kind in "iu" and negative.any():
        near_equator = total < 1
        if near_equator.any() and not (near_equator & negative).any():
            raise part.refuse(
                degrees,
                near_equator,
                "an integer 0, which may have been -00,",
                "Save the degrees as text, or add a column of signs.",
            )
