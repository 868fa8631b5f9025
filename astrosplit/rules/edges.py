"""Turns the places and spans that users give for a cut into a column's own terms."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.columns.angles import split_amount
from astrosplit.columns.clock import CLOCKS, days_in, parse_duration, scale_in
from astrosplit.columns.dates import parse_dates
from astrosplit.columns.times import Times
from astrosplit.kernels.text import Text

_NAMED_NUMBER = re.compile(rf"({'|'.join(CLOCKS)}) ?([+-]?[\d.]+(?:e[+-]?\d+)?)( [a-z]+)?", re.I)


def is_plain_number(text: str) -> bool:
    amount = split_amount(text)
    return amount is not None and not amount[1]


def edge_value(times: Times, text: str) -> float:
    """From a number, a date, or a number with its clock such as `MJD 60200`."""
    if is_plain_number(text):
        return _as_stored(times, float(text))
    if (named := _NAMED_NUMBER.fullmatch(text)) and is_plain_number(named[2]):
        times.require_origin(f"A cut at {text}")
        clock = CLOCKS[named[1].lower()]
        clock = replace(clock, scale=scale_in(named[3] or "") or clock.scale)
        if replace(clock, name=times.clock.name) == times.clock:
            return float(named[2])
        return times.clock.from_mjd(float(clock.to_mjd(np.array([float(named[2])]))[0]))
    mjd = float(parse_dates(Text.of([text]))[0][0])
    if not np.isnan(mjd):
        times.require_origin(f"A cut at {text}")
        return times.clock.from_mjd(mjd if ":" in text else mjd + times.noon)
    if (value := _in_unit_of(times, text)) is None:
        raise RequestError(
            f"{text!r} is neither a value of {times.field.name!r} nor a date. "
            f"The column runs from {times.show_span()}.",
            "Give a number, or a date as 2023-09-13 or 2023-09-13T12:00:00.",
        )
    return _as_stored(times, value)


def span_value(times: Times, text: str | None) -> float:
    """From a duration such as `30d`, or a number."""
    if text is None or is_plain_number(text):
        return float(text or 0)
    if times.clock.origin is None and (value := _in_unit_of(times, text)) is not None:
        return value
    days = parse_duration(text, "gap")
    if days and times.clock.step is None:
        times.require_origin(f"A span of {text}")
    return days / (times.clock.step or 1)


def _in_unit_of(times: Times, text: str) -> float | None:
    """A quantity such as `5000K` in the column's unit, if it has one that fits."""
    amount = split_amount(text)
    if amount is None or not times.field.unit or (times.clock.step and days_in(amount[1])):
        return None
    from astropy.units import Unit

    try:
        return float(Unit(amount[1]).to(times.field.unit, float(amount[0])))
    except (ValueError, TypeError):
        return None


def _as_stored(times: Times, value: float) -> float:
    """Rounded as the column was, so that a float32 0.7 is not below 0.7."""
    stored = times.part.column(times.field).values
    if isinstance(stored, Text) or stored.dtype != np.float32 or abs(value) > 1e38:
        return value
    return float(np.float32(value))
