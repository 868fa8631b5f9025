"""The cone and the columns that a fetch is narrowed to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import MissingColumnError, RequestError, listing, suggestion
from astrosplit.columns.angles import amount_text, parse_angle
from astrosplit.columns.positions import parse_position


class Cone(NamedTuple):
    """In ICRS."""

    ra_deg: float
    dec_deg: float
    radius_deg: float


def parse_cone(ra: Any, dec: Any, radius: Any) -> Cone | None:
    """The centre is read as a table's cells are, and never looked up as a name."""
    given = [value is not None for value in (ra, dec, radius)]
    if not any(given):
        return None
    example = ("Give degrees or sexagesimal", "--ra 150.1 --dec 2.2 --radius 5arcmin")
    if not all(given):
        raise RequestError("A cone needs all of --ra, --dec and --radius.", example)
    radius_deg = parse_angle(amount_text(radius), "radius")
    if not 0 < radius_deg <= 180:
        raise RequestError(f"The radius {radius} is not between 0 and 180 deg.", example)
    not_a_position = RequestError(f"RA {ra} and Dec {dec} are not a position.", example)
    try:
        centre = parse_position(_angle_text(ra), _angle_text(dec))
    except (ValueError, TypeError):
        raise not_a_position from None
    if centre is None or np.isnan(centre.dec[0]):
        raise not_a_position
    return Cone(float(centre.ra[0] % 360), float(centre.dec[0]), radius_deg)


def _angle_text(angle: Any) -> str:
    return str(angle.to_value("deg") if hasattr(angle, "to_value") else angle)


def column_list(columns: str | Iterable[str] | None) -> list[str]:
    """Names, from a list or from text with commas."""
    entries = [columns] if isinstance(columns, str) else () if columns is None else columns
    names = (name.strip() for entry in entries for name in str(entry).split(","))
    return list(dict.fromkeys(filter(None, names)))


def require_columns(wanted: Iterable[str], known: Sequence[str], table: str) -> None:
    for name in wanted:
        if name not in known:
            raise MissingColumnError(
                f"There is no column {name!r} in {table}.{suggestion(name, known)}",
                f"Name one of its columns: {listing(known, 60)}",
            )
