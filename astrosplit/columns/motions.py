"""Proper motions, the epochs of positions, and the years that the data span."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from astrosplit.columns.angles import degrees_in
from astrosplit.columns.clock import CLOCKS, days_in, find_clock
from astrosplit.columns.dataset import Dataset, Part
from astrosplit.columns.names import find_field, leaf, no_such_column
from astrosplit.columns.numbers import as_numbers, declared_missing, is_placeholder
from astrosplit.columns.position_names import ucd_of
from astrosplit.columns.positions import PositionColumns, Positions
from astrosplit.columns.time_names import time_candidates
from astrosplit.columns.times import read_times
from astrosplit.errors import AstrosplitError, ColumnError, RequestError, listing
from astrosplit.formats.table import Column, Field, Table, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import extremes
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, Tracks, joined_spans
from astrosplit.kernels.text import Text

FIRST_YEAR, LAST_YEAR = 1700, 2200
FASTEST_ARCSEC = 20  # a year; Barnard's star moves half as fast

_NAMES = (
    re.compile(r"(pm|mu)(ra|alpha)(cosd(ec?)?|star)?|rapm"),
    re.compile(r"(pm|mu)(dec?|delta)|decpm"),
)
_UCDS = ("pos.pm;pos.eq.ra", "pos.pm;pos.eq.dec")
_RATE = re.compile(r"([a-z\"']+) *(?:/ *([a-z]+)|[. *]([a-z]+)(?:\*\*|\^)?[({]?-1[)}]?)", re.I)
_YEAR = re.compile(r"[JB]?(\d+(\.\d*)?)", re.I)
_IGNORE = ("or ignore proper motions", "--no-motion")


def epoch_text(given: Any) -> str:
    """A Julian year, from a number, `J2016.0` or a Time; or else a column's name."""
    text = str(given.jyear if is_instance(given, "astropy.time", "Time") else given).strip()
    if (year := _YEAR.fullmatch(text)) and not FIRST_YEAR <= float(year[1]) <= LAST_YEAR:
        raise RequestError(
            f"The epoch {text} is not a year from {FIRST_YEAR} to {LAST_YEAR}.",
            ("Give a year, or a column of years", "--epoch 2016.0"),
        )
    return repr(float(year[1])) if year else text


def motion_fields(table: Table) -> list[Field]:
    """The two components, or none."""
    found = []
    for name, ucd in zip(_NAMES, _UCDS, strict=True):
        named = [field for field in table.fields if name.fullmatch(leaf(field.name))]
        found += (named or [field for field in table.fields if ucd_of(field).startswith(ucd)])[:1]
    return found if len(found) == 2 and all(table.is_scalar(f.name) for f in found) else []


def epoch_fields(table: Table, epoch: str | None) -> list[Field]:
    """A mean epoch, such as VizieR's EpRA, is not that of the position, and is not taken."""
    named = find_field(table, epoch) if epoch and not _YEAR.fullmatch(epoch) else None
    observed = (field for field in table.fields if field.name.endswith(".obstime"))
    field = named or find_field(table, "ref_epoch") or next(observed, None)
    return [field] if field else []


def read_tracks(
    data: Dataset, columns: PositionColumns, positions: Positions, epoch: str | None
) -> Tracks:
    """Of the rows that have a position, a motion and an epoch. Their `groups` are row numbers."""
    named = epoch and not (_YEAR.fullmatch(epoch) or data.continues)
    if epoch and named and not any(find_field(part.table, epoch) for part in data.parts):
        raise no_such_column(data.parts[0].table, epoch)
    found, undated = [], []
    for part in data:
        if not (fields := motion_fields(part.table)):
            continue
        if (epochs := _read_epochs(data, part, columns, epoch)) is None:
            undated.append(part.table.name)
            continue
        ra, dec = positions.ra[part.rows], positions.dec[part.rows]
        east, north = (_read_rate(data, part, field, dec) for field in fields)
        rows = np.flatnonzero(((east != 0) | (north != 0)) & ~np.isnan(epochs + dec))
        own = (
            np.broadcast_to(values, len(part))[rows] for values in (ra, dec, east, north, epochs)
        )
        found.append(Tracks((rows + part.rows.start).astype(np.int32), *own))
        unit = _rate_unit(fields[0]) or "mas/yr, assumed"
        data.notes.used("proper motion", f"{fields[0].name}, {fields[1].name} ({unit})")
    if undated:
        data.notes.not_checked.append(
            f"Proper motions in {listing(undated, 3)}: they have no epoch. Give --epoch YEAR."
        )
    return Tracks(*map(np.concatenate, zip(Tracks(), *found, strict=True)))


def read_spans(data: Dataset, columns: PositionColumns, epoch: str | None) -> list[Span]:
    """For each part, the first and last year of its epochs and its times of observation."""
    spans = []
    for part in data:
        years: list[Any] = [(float(epoch),) * 2 if epoch and _YEAR.fullmatch(epoch) else NO_SPAN]
        with suppress(AstrosplitError):  # `read_tracks` refuses the epochs that it needs
            if (epochs := _read_epochs(data, part, columns, epoch)) is not None:
                years.append(extremes(np.ravel(epochs)))
        for name, options in data.time_columns:
            for field in time_candidates(part.table, name):
                with suppress(AstrosplitError):
                    times = read_times(data, part, field, options)
                    times.require_origin("A track")
                    ends = np.array(times.span) * times.clock.step + times.clock.origin
                    years.append(extremes(_years(ends).clip(FIRST_YEAR, LAST_YEAR)))
        spans.append(joined_spans(*years))
    return spans


def _years(mjd: Array) -> Array:
    return replace(CLOCKS["jyear"], scale="utc").from_mjd(mjd)  # a minute moves no star


def _read_epochs(
    data: Dataset, part: Part, columns: PositionColumns, epoch: str | None
) -> Array | None:
    """Julian years, or one for all rows. What the file states comes before a year that is given."""
    stated = next((pair.ra[0].epoch for pair in columns.candidates(part.table)), None)
    default = stated or (float(epoch) if epoch and _YEAR.fullmatch(epoch) else None)
    for field in epoch_fields(part.table, epoch):
        column = part.column(field)
        if isinstance(text := column.values, Text):
            column = Column(
                Text(np.where(text.data == ord("J"), 32, text.data), text.offsets), column.null
            )
        values, unreadable = as_numbers(column, data.missing)
        years = np.where(
            (values <= 0) | np.isin(values, declared_missing(data.missing)), np.nan, values
        )
        if (latest := extremes(years)[1]) > LAST_YEAR:
            clock = find_clock(part.table, field, latest, "tt")
            years = years if clock.origin is None else _years(years * clock.step + clock.origin)
        bad = (
            (years < FIRST_YEAR)
            | (years > LAST_YEAR)
            | (False if unreadable is None else unreadable)
        )
        if bad.any():
            fault = f"an epoch that is no year from {FIRST_YEAR} to {LAST_YEAR}"
            raise part.refuse(field, bad, fault, "Give Julian years, such as 2016.0,", _IGNORE)
        return np.where(np.isnan(years), default or np.nan, years)
    return None if default is None else np.array(default)


def _rate_unit(field: Field) -> str:
    bracketed = re.search(r"[\[(](.+)[\])]\s*$", field.unit or field.name)
    return bracketed[1] if bracketed else field.unit


def _read_rate(data: Dataset, part: Part, field: Field, dec: Array) -> Array:
    """Degrees a year along a great circle; 0 where unknown."""
    unit = _rate_unit(field) or "mas/yr"
    values, unreadable = as_numbers(part.column(field), data.missing)
    if unreadable is not None:
        raise part.refuse(field, unreadable, "text that is no number", "Mend it,", _IGNORE)
    rate = _RATE.fullmatch(unit.strip())
    if rate and rate[1] in ("s", "ms"):  # of time, along RA
        scale: Any = (days_in(rate[1]) or 0) * 360 * np.cos(np.radians(np.nan_to_num(dec)))
    else:
        scale = degrees_in(rate[1]) if rate else None
    if rate and scale is not None and (days := days_in(rate[2] or rate[3])):
        scale = scale * 365.25 / days
    else:
        scale = _by_astropy(part.table, field, unit)
    rates = np.where(
        np.isnan(values) | np.isin(values, declared_missing(data.missing)), 0, values * scale
    )
    if (beyond := np.abs(rates) > FASTEST_ARCSEC / 3600).any():
        if (impossible := beyond & ~is_placeholder(values, beyond, ())).any():
            raise part.refuse(
                field,
                impossible,
                f"a motion of over {FASTEST_ARCSEC} arcsec a year (read as {unit})",
                ("If the value means 'unknown'", f"--missing {values[impossible.argmax()]:g}"),
                _IGNORE,
            )
        rates[beyond] = 0
    return rates


def _by_astropy(table: Table, field: Field, unit: str) -> float:
    from astropy.units import Unit

    for format in ("generic", "cds", "vounit"):
        with suppress(ValueError, TypeError):
            return float(Unit(unit, format=format).to("deg/yr"))
    raise ColumnError(
        f"The unit {unit!r} of {field.name!r} in {table.name} is not an angle a year.",
        "Give it a unit such as mas/yr,",
        _IGNORE,
    )
