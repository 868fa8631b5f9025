"""Recognises the column that holds the time, and where the observatory is."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from astrosplit._core.errors import ColumnError, MissingColumnError, RequestError, listing
from astrosplit.columns.angles import amount_text, degrees_in, split_amount
from astrosplit.columns.file_times import TimeContradictionError, read_span
from astrosplit.columns.header_keywords import built_in_keywords
from astrosplit.columns.names import find_field, leaf, plain, require_field
from astrosplit.columns.sites import stated_longitude
from astrosplit.io.headers import LookedUpCards, cards_of
from astrosplit.io.table import Field, Table

# The first group that has a match decides: `mjd` beside `hjd` is the same instant.
_USUAL_TIMES = (
    "mjd mjdobs obsmjd midpointmjdtai expmidptmjd mjdutc mjdtai",
    "jd obsjd",
    "time obstime tmin expstart btjd bkjd bjd bjdtdb hjd hmjd bmjd",
    "dateobs datetime timestamp obsdate date utc t",
)
_TIME_KEYWORDS = ("MJD-OBS", "MJD_OBS", "OBSMJD", "EXPSTART", "MJD-BEG")
_TIME_HINTS = ("jd", "time", "date", "epoc", "night", "year")
_DATES_BEFORE_HOURS = ("utdate", "dateut", "utcdate", "dateutc", "datebeg")
_OF_HEADER = "time.start;meta.code"  # marks a keyword that stands for all that a header says


def time_candidates(table: Table, name: str | None) -> list[Field]:
    """The columns that are equally likely to be the time: the one named, else by UCD or name."""
    if name is not None:
        return list(filter(None, [find_field(table, name)]))
    main = [f for f in table.fields if f.ucd.startswith("time") and f.ucd.endswith("meta.main")]
    named = (
        [f for name in names for f in table.fields_by(spelling).get(name, ())]
        for spelling in (plain, leaf)
        for names in map(str.split, _USUAL_TIMES)
    )
    if usual := main or next((own for own in named if own), []):
        # Beside a date, `utc` is its hour.
        return [field for field in usual if plain(field.name) != "utc"] or usual
    # Gaia's ref_epoch carries a time's UCD, but is no time of observation.
    others = [f for f in table.fields if "epoch" not in plain(f.name)]
    tagged = [f for f in others if f.ucd.startswith(("time.epoch", "time.start"))]
    mjds = [f for f in others if "mjd" in f.name.lower()]
    if found := tagged or mjds:
        return found
    keywords = [] if table.whole_files else _header_time(table)
    if keywords and not is_only_dated_by_header(keywords[0]):
        return keywords
    dates = [f for name in _DATES_BEFORE_HOURS for f in table.fields_by(plain).get(name, ())]
    return list(filter(None, [night_field(table)])) or dates or keywords


def is_header_time(field: Field) -> bool:
    return field.ucd == _OF_HEADER


def is_only_dated_by_header(field: Field) -> bool:
    """An MJD keyword makes the rows of a catalogue an exposure's. Any other dates just the file."""
    return is_header_time(field) and field.name not in _TIME_KEYWORDS


def _header_time(table: Table) -> list[Field]:
    cards, keywords = cards_of(table), built_in_keywords()
    found = [Field(name, ucd=_OF_HEADER) for name, _ in cards.stated(keywords.time["start"])][:1]
    with suppress(TimeContradictionError):  # refused when it is read
        span = read_span([cards], cards, keywords)
        # The start of a long survey is not the time of its rows.
        if span is None or (is_only_dated_by_header(found[0]) and span.end - span.start > 0.5):
            return []
    return found


def time_field(table: Table, name: str | None) -> Field:
    if name is not None:
        return require_field(table, name)
    found = time_candidates(table, None)
    if len(found) > 1:
        raise ColumnError(
            f"The time in {table.name} could be any of {listing(f.name for f in found)}.",
            ("Choose one", f"--time {found[0].name}"),
        )
    if found:
        return found[0]
    likely = [f.name for f in table.fields if any(hint in f.name.lower() for hint in _TIME_HINTS)]
    raise MissingColumnError(
        f"No column in {table.name} has a usual name for a time. "
        f"It has: {listing(likely or [f.name for f in table.fields], 40)}.",
        ("Name one", f"--time {likely[0] if likely else 'COLUMN'}"),
    )


def night_field(table: Table) -> Field | None:
    """A column or keyword that gives the date of each night's evening."""
    names = built_in_keywords().time["night"]
    return next(filter(None, (find_field(table, name) for name in names)), None)


def header_longitude(lookup: Callable[[str], Any]) -> float | None:
    """As it is written. `read_times` also checks its sign."""
    stated = stated_longitude(LookedUpCards(lookup), built_in_keywords())
    return None if stated is None or stated.needs_proof else stated.degrees


def parse_longitude(value: Any) -> float:
    """Degrees east, from -180 to 180: from a number, an angle, `105.82W` or an EarthLocation."""
    text = amount_text(getattr(value, "lon", value))
    amount = split_amount(text)
    scale = None
    if amount:
        unit = amount[1].lower()
        scale = {"": 1.0, "e": 1.0, "w": -1.0}.get(unit) or degrees_in(unit)
    if amount is None or scale is None or not abs(degrees := float(amount[0]) * scale) <= 360:
        raise RequestError(
            f"{text!r} is not a longitude.",
            ("Give degrees, east positive", "--longitude -105.82"),
        )
    return degrees if abs(degrees) <= 180 else degrees - math.copysign(360, degrees)
