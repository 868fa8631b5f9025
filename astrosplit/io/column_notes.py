"""Carries the frame, epoch and time system of columns from one format into another.

In between they are notes in the `meta` of an astropy column, which ECSV, FITS, HDF5 and Parquet
store. VOTable and IPAC have their own ways, and CSV has none.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from astrosplit.io.table import Field

NOTES = {"ucd": "ucd", "frame": "coosys", "epoch": "coosys_epoch", "timesys": "timesys"}
_TIME_ORIGINS = {"MJD-origin": "MJD", "JD-origin": "JD"}
_YEAR = re.compile(r"[JB]?(\d{4}(\.\d*)?)")


def noted(field: Field, notes: Mapping[str, Any]) -> Field:
    """The field, with what these notes say of it."""
    said: dict[str, Any] = {part: str(notes[key]) for part, key in NOTES.items() if notes.get(key)}
    if "epoch" in said:
        year = _YEAR.fullmatch(said["epoch"])
        said["epoch"] = float(year[1]) if year else None
    origin, scale, *_ = f"{said.get('timesys', '')} ".split(" ")
    if origin and field.unit in ("", "d"):
        said["unit"] = f"{_TIME_ORIGINS.get(origin, f'JD - {origin}')} {scale}"
    return field._replace(**said)


def add_notes(table: Any, fields: Iterable[Field]) -> None:
    """Note what the fields say in the plain columns of an astropy Table."""
    from astropy.table import Column

    for field in fields:
        notes = {key: getattr(field, part) for part, key in NOTES.items() if getattr(field, part)}
        if notes and isinstance(column := table.columns.get(field.name), Column):
            column.meta = {**column.meta, **notes}


def notes_of(column: Any) -> dict[str, Any]:
    meta = column.info.meta or {}
    return {key: meta[key] for key in NOTES.values() if meta.get(key)}
