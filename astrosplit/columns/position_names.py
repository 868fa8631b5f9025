"""Recognises the columns that hold a position, and their frame."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from astrosplit._core.errors import MissingColumnError, listing
from astrosplit.columns.names import find_composite, leaf, plain
from astrosplit.io.file_rows import FROM_NAME
from astrosplit.io.table import Field, Table

GALACTIC = "galactic"

_AXES = (
    re.compile(r"(.*?)(?:rightascension|alpha(?=.)|ra)(.*)"),
    re.compile(r"(.*?)(?:declination|delta(?=.)|decl|dec|de(?!g))(.*)"),
)
_UCDS = ("pos.eq.ra", "pos.eq.dec")
_IMAGE_CENTRE = ("crval1", "crval2")
_UNIT_ENDING = re.compile(r"(deg(rees?)?|rad(ians?)?|hours?|hms|dms)$")
_GALACTIC_NAMES = (
    re.compile(r"g(al(actic)?)?(l|lon|long|longitude)|lii"),
    re.compile(r"g(al(actic)?)?(b|lat|latitude)|bii"),
)
_GALACTIC_UCDS = ("pos.galactic.lon", "pos.galactic.lat")
_PARTS = (
    ("rah(our|r)?s?", "ram(in)?", "ras(ec)?"),
    ("dec?d(eg)?", "dec?m(in)?", "dec?s(ec)?"),
)
_SIGN = re.compile(r"dec?[-+]|(dec?_?)?si?gn", re.I)
_RESPELT_SIGN = re.compile(r"dec?[_.]", re.I)  # what other tools make of `DE-`
_BOTH_AXES = re.compile(r"(radecl?|(sky)?coord(inate)?s?\d?)(icrs|j2000)?(deg)?")
_FRAMES_IN_BRACKETS = {"gal": GALACTIC, "sgal": "supergalactic", "ecl": "barycentricmeanecliptic"}
_NO_POSITION = re.compile(r"^(e|pm|mu|sig|err)|err|sig|pm|corr")
_OLD_EQUINOX = re.compile(r"b?(?<!\d)(1855|1875|1900|1950)(?!\d)")

# What stands before and after the axis in a name: `ALPHAWIN_J2000` is ("", "winj2000").
_USUAL = {("", end) for end in ("", "j2000", "2000", "icrs", "winj2000", "mean", "obj", "sky")}
_USUAL |= {("coord", ""), ("s", "")}
_SECOND_BEST = {("target", ""), ("targ", ""), ("", "targ"), ("", "stack"), ("", "psfj2000")}


class Pair(NamedTuple):
    """Each axis is one column, or its sexagesimal parts. A Dec in four parts starts with a sign.

    Both are the same column if its text holds the two angles.
    """

    ra: tuple[Field, ...]
    dec: tuple[Field, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple("+".join(field.name for field in axis) for axis in self)


def position_candidates(table: Table, ra: str | None, dec: str | None) -> list[Pair]:
    """The pairs that are equally likely to be the position: those named, else by UCD or name."""
    named = [tuple(find_composite(table, name) or ()) if name else () for name in (ra, dec)]
    if all(named):
        return [Pair(*named)]
    columns = tuple(table.fields)
    if not any(named):
        return list(_likeliest(columns)) or _in_one_column(table)
    pairs, axis = _pairs(columns), 0 if named[0] else 1
    partners = [p[1 - axis] for p in [*pairs, *_galactic(columns)] if p[axis] == named[axis]]
    partners = partners or [p[1 - axis] for p in _best(pairs)]
    return [Pair(named[0] or other, named[1] or other) for other in partners]


@lru_cache(maxsize=64)  # the many files of a survey have the same columns
def _likeliest(columns: tuple[Field, ...]) -> list[Pair]:
    pairs = _pairs(columns)
    # Beside an RA and Dec of any name, Galactic coordinates are often a coarse copy.
    equatorial = any(not _NO_POSITION.search(plain(pair.ra[0].name)) for pair in pairs)
    return _best(pairs) or _in_parts(columns) or ([] if equatorial else _galactic(columns))


def _in_one_column(table: Table) -> list[Pair]:
    """As SIMBAD's `coord1 (ICRS,J2000/2000)`. Further such columns repeat it in other frames."""
    fields = (f for f in table.fields if _BOTH_AXES.fullmatch(plain(f.name)))
    pairs = [Pair((field,), (field,)) for field in fields if table.is_scalar(field.name)]
    return sorted(pairs, key=lambda pair: stated_frame(table, pair) != "icrs")[:1]


def stated_frame(table: Table, pair: Pair) -> str:
    """As `Field.frame`: from the column's description, else its name, else the header."""
    field = pair.ra[0]
    if field.frame:
        return field.frame
    if _is_galactic(field, 0):
        return GALACTIC
    if named := re.search(rf"\(({'|'.join(_FRAMES_IN_BRACKETS)})\b", field.name.lower()):
        return _FRAMES_IN_BRACKETS[named[1]]
    if old := _OLD_EQUINOX.search(field.name.lower()):
        return f"fk4 B{old[1]}"
    if not (table.whole_files or re.search("2000|icrs", field.name.lower())):
        equinox = str(table.keyword("EQUINOX")).lower().removesuffix(".0")
        if old := _OLD_EQUINOX.fullmatch(equinox):
            return f"fk4 B{old[1]}"
    return "icrs"


def no_position(table: Table) -> MissingColumnError:
    others = [", ".join(pair.names) for pair in [*_pairs(table.fields), *_galactic(table.fields)]]
    holds = f"It may be one of: {'; '.join(others)}." if others else ""
    return MissingColumnError(
        f"No columns in {table.name} have a usual name for RA and Dec. "
        + (holds or f"It has: {listing((field.name for field in table.fields), 40)}."),
        ("Name them, or twice a column that holds both", "--ra COLUMN --dec COLUMN"),
        *[FROM_NAME] * table.whole_files,
    )


def unit_in_name(field: Field) -> str:
    """The `rad` of `ra_rad`."""
    ending = _UNIT_ENDING.search(plain(field.name))
    return ending[0] if ending else ""


def ucd_of(field: Field) -> str:
    return field.ucd.lower().replace("_main", ";meta.main").replace("_", ".")


def _family(field: Field, axis: int, spelling: Callable[[str], str] = plain) -> tuple[str, ...]:
    match = _AXES[axis].fullmatch(_UNIT_ENDING.sub("", spelling(field.name)))
    return match.groups() if match and not _SIGN.fullmatch(field.name) else ()


def _pairs(columns: Sequence[Field]) -> list[Pair]:
    """Columns whose names differ only in the axis, and any that are the only ones of their kind."""
    parts = {field for pair in _in_parts(columns) for axis in pair for field in axis}
    fields = [field for field in columns if field not in parts]
    decs: dict[object, list[Field]] = {}
    for field in fields:
        decs.setdefault((_family(field, 1), _marks(field)), []).append(field)
    pairs = [
        (ra, dec)
        for ra in fields
        if (family := _family(ra, 0))
        for dec in decs.get((family, _marks(ra)), [])
        if ra != dec
    ]
    kinds: list[Callable[[Field, int], bool]] = [
        lambda field, axis: ucd_of(field) == f"{_UCDS[axis]};meta.main",
        lambda field, axis: ucd_of(field) == _UCDS[axis],
        lambda field, axis: _family(field, axis) in _USUAL,
        lambda field, axis: plain(field.name) == _IMAGE_CENTRE[axis],
    ]
    for is_of_kind in kinds:
        ra, dec = ([f for f in fields if is_of_kind(f, axis)] for axis in (0, 1))
        if len(ra) == len(dec) == 1:
            pairs.append((ra[0], dec[0]))
    return [Pair((ra,), (dec,)) for ra, dec in dict.fromkeys(pairs)]


def _in_parts(columns: Sequence[Field]) -> list[Pair]:
    """As CDS has them: RAh, RAm, RAs, DE-, DEd, DEm, DEs. The seconds may be absent."""
    fields = [field for field in columns if field.name[:2].lower() in ("ra", "de")]
    axes = []
    for patterns in _PARTS:
        parts = [[f for f in fields if re.fullmatch(p, plain(f.name))] for p in patterns]
        if not (parts[0] and parts[1]):
            return []
        axes.append([own[0] for own in parts if own])
    sign = [f for f in columns if _SIGN.fullmatch(f.name) or _RESPELT_SIGN.fullmatch(f.name)]
    sign = sign or [f for f in fields if f.name == "DE"]
    return [Pair(tuple(axes[0]), (*sign[:1], *axes[1]))]


def _is_galactic(field: Field, axis: int) -> bool:
    name = _UNIT_ENDING.sub("", leaf(field.name))
    if name == "lb"[axis]:  # L and B are more often a luminosity and a magnitude
        return field.name.islower() or field.unit.lower().startswith(("deg", "rad"))
    return bool(_GALACTIC_NAMES[axis].fullmatch(name)) or _GALACTIC_UCDS[axis] in ucd_of(field)


def _galactic(columns: Sequence[Field]) -> list[Pair]:
    lons, lats = ([f for f in columns if _is_galactic(f, axis)] for axis in (0, 1))
    pairs = [Pair((lon,), (lat,)) for lon, lat in zip(lons, lats, strict=False)]
    return [pair for pair in pairs if not pair.ra[0].name.startswith("_")] or pairs


def _marks(field: Field) -> tuple[bool, bool]:
    return field.name.startswith("_"), unit_in_name(field).startswith("deg")


def _rank(pair: Pair) -> int | None:
    ra, dec = pair.ra[0], pair.dec[0]
    ucds, family = (ucd_of(ra), ucd_of(dec)), _family(ra, 0)
    if ucds == tuple(f"{ucd};meta.main" for ucd in _UCDS):
        return 0
    if family in _USUAL and _OLD_EQUINOX.search(ra.name.lower()):  # in brackets
        return 4
    if family in _USUAL:
        return 2 if ra.name.startswith("_") else 1  # VizieR derives _RAJ2000 from the others
    if family and not family[0] and _OLD_EQUINOX.fullmatch(family[1]):
        return 4
    if family in _SECOND_BEST or ucds == _UCDS:
        return 2
    return 3 if _family(ra, 0, leaf) in _USUAL or plain(ra.name) == _IMAGE_CENTRE[0] else None


def _best(pairs: list[Pair]) -> list[Pair]:
    ranks = list(map(_rank, pairs))
    best = min((rank for rank in ranks if rank is not None), default=-1)
    return [pair for pair, rank in zip(pairs, ranks, strict=True) if rank == best]
