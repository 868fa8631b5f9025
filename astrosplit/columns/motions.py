"""Proper motions, the epochs of positions, and the years that the data span."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, ColumnError, RequestError
from astrosplit.columns.angles import degrees_in, split_amount
from astrosplit.columns.clock import CLOCKS, days_in, find_clock
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.names import find_field, leaf, no_such_column, plain
from astrosplit.columns.numbers import is_placeholder, known_numbers
from astrosplit.columns.position_names import ucd_of
from astrosplit.columns.positions import PositionColumns, Positions
from astrosplit.columns.time_names import time_candidates
from astrosplit.columns.times import TimeOptions, Times, read_times
from astrosplit.io.arrow import swapped
from astrosplit.io.table import Column, Field, Table, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import extremes
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, Tracks, joined_spans
from astrosplit.kernels.text import Text

FIRST_YEAR, LAST_YEAR = 1700, 2200
FASTEST_ARCSEC = 20  # a year; Barnard's star moves half as fast

_NAMES = r"((pm|mu)(ra|alpha)(cosd(ec?)?|star)?|rapm)", r"((pm|mu)(dec?|delta)|decpm)"
_GALACTIC_NAMES = r"pm(l|glon)(cosb)?", r"pm(b|glat)"
_UNIT_ENDING = r"((mas|arcsec)(per)?(yr|year)?)?"
_UNCERTAINTY = re.compile(r"^e_|err|sig|ivar|corr|cov|unc|flag", re.I)
_GALACTIC_POLE = np.radians([192.85948, 27.12825])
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


def _given_year(epoch: str | None) -> float | None:
    """Of what `epoch_text` gave; None if that names a column."""
    return float(epoch) if epoch and _YEAR.fullmatch(epoch) else None


class Motions(NamedTuple):
    tracks: Tracks = Tracks()
    span: Span = NO_SPAN  # of all epochs and times of observation
    undated: Mapping[str, int] = {}  # each table's rows that have a position, and no time or epoch
    untracked: Mapping[str, float] = {}  # each table's fastest motion with no epoch, in deg/yr


def motion_fields(table: Table) -> list[Field]:
    """The two components, or none."""
    found = _motion_columns(tuple(table.fields))
    return list(found) if all(table.is_scalar(field.name) for field in found) else []


@lru_cache(maxsize=64)
def _motion_columns(columns: tuple[Field, ...]) -> tuple[Field, ...]:
    sound = [field for field in columns if not _UNCERTAINTY.search(field.name)]
    by_trust: list[list[Callable[..., object]]] = [
        [lambda f, name=name: re.fullmatch(name + _UNIT_ENDING, leaf(f.name)) for name in _NAMES],
        [lambda f, ucd=ucd: ucd_of(f).startswith(ucd) for ucd in _UCDS],
        [lambda f, name=name: re.search(name, plain(f.name)) for name in _NAMES],
        [lambda f, name=name: re.fullmatch(name, leaf(f.name)) for name in _GALACTIC_NAMES],
    ]
    for ways in by_trust:
        east, north = (next(filter(way, sound), None) for way in ways)
        if east and north:
            return east, north
    return ()


def epoch_fields(table: Table, epoch: str | None) -> list[Field]:
    """A mean epoch, such as VizieR's EpRA, is not that of the position, and is not taken."""
    named = find_field(table, epoch) if epoch and not _given_year(epoch) else None
    observed = (field for field in table.fields if field.name.endswith(".obstime"))
    field = named or find_field(table, "ref_epoch") or next(observed, None)
    return [field] if field else []


def read_motions(
    data: Dataset,
    columns: PositionColumns,
    positions: Positions,
    epoch: str | None,
    guess: bool,
    moves: bool,
) -> Motions:
    """A row that has a position, a motion and an epoch is a track, whose `groups` is its number.

    With `guess`, a row's time of observation stands in for an epoch that it lacks.
    Unless it `moves`, no row is a track.
    """
    year = _given_year(epoch)
    if epoch and not year and not any(find_field(part.table, epoch) for part in data.parts):
        data.lacks(epoch, no_such_column(data.parts[0].table, epoch))
    found, spans = [], [(year, year) if year else NO_SPAN]
    undated, untracked = dict[str, int](), dict[str, float]()
    for part in data:
        fields, name, epochs = motion_fields(part.table) if moves else [], part.table.name, None
        ra, dec = positions.ra[part.rows], positions.dec[part.rows]
        part.load([*fields, *epoch_fields(part.table, epoch)])
        with suppress(*[AstrosplitError] * (not fields)):  # without motions, no epoch is needed
            epochs = _read_epochs(data, part, columns, epoch)
        epochs, times = np.array(np.nan) if epochs is None else epochs, [*_dated_times(data, part)]
        spans += [extremes(np.ravel(epochs)), *(extremes(_years_of(t, t.span)) for t in times)]
        lacking = ~np.isnan(dec) & np.isnan(epochs)
        for own in times:
            lacking &= np.isnan(own.values)
        undated[name] = undated.get(name, 0) + int(np.count_nonzero(lacking))
        if not fields:
            continue
        if guess and times:
            epochs = np.where(np.isnan(epochs), _years_of(times[0], times[0].values), epochs)
        east, north = _read_motion(data, part, fields, ra, dec)
        moving = ((east != 0) | (north != 0)) & ~np.isnan(dec)
        if (lost := moving & np.isnan(epochs)).any():
            untracked[name] = float(np.hypot(east[lost], north[lost]).max())
        if (moving := moving & ~lost).any():
            numbers = np.arange(part.rows.start, part.rows.stop, dtype=np.int32)
            dates = np.ascontiguousarray(np.broadcast_to(epochs, len(part)))
            tracks = numbers, ra, dec, east, north, dates
            found.append(tracks if moving.all() else tuple(own[moving] for own in tracks))
            unit = _rate_unit(fields[0]) or "mas/yr, assumed"
            data.notes.used("proper motion", f"{fields[0].name}, {fields[1].name} ({unit})")
    together = Tracks(*map(stacked, zip(*found or [Tracks()], strict=True)))
    return Motions(together, joined_spans(*spans), undated, untracked)


def _dated_times(data: Dataset, part: Part) -> Iterator[Times]:
    for name, options in data.time_columns:
        for field in time_candidates(part.table, name):
            with suppress(AstrosplitError):
                if (times := read_times(data, part, field, options)).clock.origin is not None:
                    yield times


def _years_of(times: Times, values: Any) -> Array:
    mjd = np.multiply(values, times.clock.step or 0) + times.clock.origin
    return _years(mjd).clip(FIRST_YEAR, LAST_YEAR)


def _years(mjd: Array) -> Array:
    return replace(CLOCKS["jyear"], scale="utc").from_mjd(mjd)  # a minute moves no star


def _read_epochs(
    data: Dataset, part: Part, columns: PositionColumns, epoch: str | None
) -> Array | None:
    """Julian years, or one for all rows. What the file states comes before a year that is given."""
    stated = next((pair.ra[0].epoch for pair in columns.candidates(part.table)), None)
    default = stated or _given_year(epoch)
    for field in epoch_fields(part.table, epoch):
        if field.name.endswith(".obstime") and "jyear" not in field.unit:
            return _years(read_times(data, part, field, TimeOptions()).mjd("An epoch"))
        column = part.column(field)
        if isinstance(text := column.values, Text):
            column = Column(swapped(text, "J", " "), column.null)
        values, unreadable = known_numbers(column, data.missing)
        years = np.where(values <= 0, np.nan, values)
        if (latest := extremes(years)[1]) > LAST_YEAR:
            clock = find_clock(part.table, field, latest, "tt")
            # A wrong guess could only add links, and anything but an MJD is refused below.
            years = _years(years if clock.origin is None else years * clock.step + clock.origin)
        bad = (years < FIRST_YEAR) | (years > LAST_YEAR)
        if (bad := bad if unreadable is None else bad | unreadable).any():
            fault = f"an epoch that is no year from {FIRST_YEAR} to {LAST_YEAR}"
            raise part.refuse(field, bad, fault, "Give Julian years, such as 2016.0,", _IGNORE)
        return np.where(np.isnan(years), default or np.nan, years)
    return None if default is None else np.array(default)


def _rate_unit(field: Field) -> str:
    bracketed = re.search(r"[\[(](.+)[\])]\s*$", field.unit or field.name)
    in_name = "arcsec/yr" if "arcsec" in field.name.lower() else ""
    return bracketed[1] if bracketed else field.unit or in_name


def _read_motion(
    data: Dataset, part: Part, fields: list[Field], ra: Array, dec: Array
) -> tuple[Array, Array]:
    """To the east and the north of the ICRS."""
    stored = [_read_numbers(data, part, field) for field in fields]
    unknown = is_placeholder(stored[0], (stored[0] == stored[1]) & (stored[0] <= -99), ())
    east, north = (
        _as_rate(part, field, np.where(unknown, 0, own) if unknown.any() else own, dec)
        for field, own in zip(fields, stored, strict=True)
    )
    if not re.fullmatch(_GALACTIC_NAMES[1], leaf(fields[1].name)):
        return east, north
    across, dec, pole = _GALACTIC_POLE[0] - np.radians(ra), np.radians(dec), _GALACTIC_POLE[1]
    turn = np.arctan2(np.sin(across), np.cos(dec) * np.tan(pole) - np.sin(dec) * np.cos(across))
    return east * np.cos(turn) + north * np.sin(turn), north * np.cos(turn) - east * np.sin(turn)


def _read_numbers(data: Dataset, part: Part, field: Field) -> Array:
    values, unreadable = known_numbers(part.column(field), data.missing)
    if unreadable is not None:
        raise part.refuse(field, unreadable, "text that is no number", "Mend it,", _IGNORE)
    return np.where(unknown, 0, values) if (unknown := np.isnan(values)).any() else values


def _as_rate(part: Part, field: Field, values: Array, dec: Array) -> Array:
    """Degrees a year along a great circle. A bare angle is taken to be a year's."""
    unit = _rate_unit(field) or "mas/yr"
    factor, bare = split_amount(unit) or ("1", unit.strip())
    rate = _RATE.fullmatch(bare) or _RATE.fullmatch(f"{bare}/yr")
    if rate and rate[1] in ("s", "ms"):  # of time, along RA
        scale: Any = (days_in(rate[1]) or 0) * 360 * np.cos(np.radians(np.nan_to_num(dec)))
    else:
        scale = degrees_in(rate[1]) if rate else None
    if rate and scale is not None and (days := days_in(rate[2] or rate[3])):
        rates = values * (scale * float(factor) * 365.25 / days)
    else:
        rates = values * _by_astropy(part.table, field, unit)
    if (beyond := ~(np.abs(rates) <= FASTEST_ARCSEC / 3600)).any():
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
