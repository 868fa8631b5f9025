"""Recognises the columns that hold RA and Dec."""

from __future__ import annotations

import re
from collections.abc import Callable

from astrosplit.columns.names import find_field, plain
from astrosplit.errors import MissingColumnError, listing
from astrosplit.formats.table import Field, Table

Pair = tuple[Field, Field]

_AXES = (
    re.compile(r"(.*?)(?:rightascension|alpha(?=.)|ra)(.*)"),
    re.compile(r"(.*?)(?:declination|delta(?=.)|decl|dec|de(?!g))(.*)"),
)
_UCDS = ("pos.eq.ra", "pos.eq.dec")
_UNIT_ENDING = re.compile(r"(deg(rees?)?|rad(ians?)?|hours?|hms|dms)$")

# What stands before and after the axis in a name: `ALPHAWIN_J2000` is ("", "winj2000").
_USUAL = {("", end) for end in ("", "j2000", "2000", "icrs", "winj2000", "mean", "obj", "sky")}
_USUAL |= {("coord", ""), ("s", "")}
_SECOND_BEST = {("target", ""), ("targ", ""), ("", "targ"), ("", "stack"), ("", "psfj2000")}


def position_candidates(table: Table, ra: str | None, dec: str | None) -> list[Pair]:
    """The pairs that are equally likely to be the position: those named, else by UCD or name."""
    named = [find_field(table, name) if name else None for name in (ra, dec)]
    if named[0] and named[1]:
        return [(named[0], named[1])]
    pairs = _pairs(table)
    if named[0] or named[1]:
        axis = 0 if named[0] else 1
        partners = [p[1 - axis] for p in pairs if p[axis] == named[axis]]
        partners = partners or [p[1 - axis] for p in _best(pairs)]
        return [(named[0] or other, named[1] or other) for other in partners]
    return _best(pairs)


def no_position(table: Table) -> MissingColumnError:
    others = [f"{ra.name}, {dec.name}" for ra, dec in _pairs(table)]
    holds = f"It may be one of: {'; '.join(others)}." if others else ""
    return MissingColumnError(
        f"No columns in {table.name} have a usual name for RA and Dec. "
        + (holds or f"It has: {listing((field.name for field in table.fields), 40)}."),
        ("Name them", "--ra COLUMN --dec COLUMN"),
    )


def unit_in_name(field: Field) -> str:
    """The `rad` of `ra_rad`."""
    ending = _UNIT_ENDING.search(plain(field.name))
    return ending[0] if ending else ""


def _family(field: Field, axis: int) -> tuple[str, ...] | None:
    match = _AXES[axis].fullmatch(_UNIT_ENDING.sub("", plain(field.name)))
    return match.groups() if match else None


def _ucd(field: Field) -> str:
    return field.ucd.lower().replace("_main", ";meta.main").replace("_", ".")


def _pairs(table: Table) -> list[Pair]:
    """Columns whose names differ only in the axis, and any that are the only ones of their kind."""
    ras, decs = ([(f, _family(f, axis)) for f in table.fields] for axis in (0, 1))
    pairs = [
        (ra, dec)
        for ra, family in ras
        if family
        for dec, other in decs
        if family == other and ra != dec and _marks(ra) == _marks(dec)
    ]
    kinds: list[Callable[[Field, int], bool]] = [
        lambda field, axis: _ucd(field) == f"{_UCDS[axis]};meta.main",
        lambda field, axis: _ucd(field) == _UCDS[axis],
        lambda field, axis: _family(field, axis) in _USUAL,
    ]
    for is_of_kind in kinds:
        ra, dec = ([f for f in table.fields if is_of_kind(f, axis)] for axis in (0, 1))
        if len(ra) == len(dec) == 1:
            pairs.append((ra[0], dec[0]))
    return list(dict.fromkeys(pairs))


def _marks(field: Field) -> tuple[bool, bool]:
    return field.name.startswith("_"), unit_in_name(field).startswith("deg")


def _rank(pair: Pair) -> int | None:
    ucds, family = tuple(map(_ucd, pair)), _family(pair[0], 0)
    if ucds == tuple(f"{ucd};meta.main" for ucd in _UCDS):
        return 0
    if family in _USUAL:
        return 2 if pair[0].name.startswith("_") else 1  # VizieR derives _RAJ2000 from the others
    return 2 if family in _SECOND_BEST or ucds == _UCDS else None


def _best(pairs: list[Pair]) -> list[Pair]:
    ranks = list(map(_rank, pairs))
    best = min((rank for rank in ranks if rank is not None), default=-1)
    return [pair for pair, rank in zip(pairs, ranks, strict=True) if rank == best]
