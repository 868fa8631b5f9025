"""FITS files as rows, with the position, time, night, site and instrument of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError, counted
from astrosplit._core.progress import Advance
from astrosplit.columns.angles import degrees_in
from astrosplit.columns.clock import show_date
from astrosplit.columns.dates import header_date
from astrosplit.columns.file_positions import Place, PositionReader
from astrosplit.columns.file_times import Span, TimeContradictionError, read_span
from astrosplit.columns.frames import is_icrs, to_icrs
from astrosplit.columns.header_keywords import load_header_keywords
from astrosplit.columns.names import plain
from astrosplit.columns.numbers import is_placeholder
from astrosplit.columns.sites import (
    MOST_WITNESSES,
    Longitude,
    Witness,
    evening_of,
    settle_sign,
    stated_longitude,
)
from astrosplit.io.fits_header import keyword_name
from astrosplit.io.headers import Cards, FitsFile, HeaderTable, text_column
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array

START, END, NIGHT = "start_mjd", "end_mjd", "night"
POINTING = ("pointing_ra", "pointing_dec")


class HeaderOptions(NamedTuple):
    """What the user said about headers: more keywords, the longitude, and names of columns."""

    keyword_files: Sequence[str] = ()
    longitude: float | None = None
    names: Sequence[str] = ()


class Observations(HeaderTable):
    """A column about which some header contradicts itself is refused only when it is read."""

    def __init__(self, files: list[FitsFile], options: HeaderOptions) -> None:
        super().__init__(files)
        self.known_keywords = load_header_keywords(options.keyword_files)
        self._reader = PositionReader(self.known_keywords)
        self._doubts: dict[str, AstrosplitError] = {}
        self.origins: dict[str, str] = {}  # the keywords that each column came from
        self.longitude: float | None = None  # if all files have the same
        self.longitude_origin = ""
        self.longitude_doubt: DataError | None = None  # if that is in doubt
        if any(map(self._reader.of_file, files)):
            self.add(Field(POINTING[0], "deg", "pos.eq.ra;meta.main"))
            self.add(Field(POINTING[1], "deg", "pos.eq.dec;meta.main"))
        spans = self._add_times()
        self._add_nights(spans, options.longitude)
        for name, listed in self.known_keywords.names.items():
            values = [file.get(*listed) for file in files]
            if any(values):
                self.add(Field(name), text_column([None if v == "ANY" else v for v in values]))

    def add(self, field: Field, column: Column | None = None) -> None:
        """A position from the files' names or from a table goes before that of the headers."""
        super().add(field, column)
        if column is not None and plain(field.name) == "ra":
            self.fields = [own for own in self.fields if own.name not in POINTING]

    def is_scalar(self, name: str) -> bool:
        return name not in self._doubts

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        for name in filter(self._doubts.__contains__, names):
            raise self._doubts[name]
        if set(names) & set(POINTING) and POINTING[0] not in self._columns:
            self._columns |= zip(POINTING, map(Column, _in_icrs(self._places)), strict=True)
        return super().read(names, advance)

    def positions(
        self, names: Sequence[str], unit: str | None, frame: str | None, missing: Sequence[str]
    ) -> tuple[Array, Array, str] | None:
        """RA and Dec in the ICRS, and their origin, from the pointing or from two keywords.

        None if the columns are others, or cannot be read as angles.
        """
        reader = PositionReader(self.known_keywords, unit, frame)
        if unit and degrees_in(unit) is None:
            return None
        if tuple(names) == POINTING:
            places = list(map(reader.of_file, self.files)) if unit or frame else self._places
        elif names[0] in self._columns:
            return None
        else:
            pair = list(map(keyword_name, names))
            places = [next(reader.stated(f.cards, [pair]), None) for f in self.files]
            if any(
                not own and pair[0] in f.cards for own, f in zip(places, self.files, strict=True)
            ):
                return None
            if not any(places):
                return None
        places = self._without_placeholders(places, missing)
        origins = _listed(
            own.origin + ("" if is_icrs(own.frame) else f" in {own.frame}") for own in places if own
        )
        named = f"{', '.join(names)} from " if tuple(names) == POINTING else ""
        return *_in_icrs(places), named + origins

    @cached_property
    def _places(self) -> list[Place | None]:
        return list(map(self._reader.of_file, self.files))

    def _without_placeholders(
        self, places: Sequence[Place | None], missing: Sequence[str]
    ) -> list[Place | None]:
        values = np.array([own[:2] if own else (np.nan, np.nan) for own in places])
        beyond = np.abs(values) > (360, 90)
        blank = (beyond & is_placeholder(values, beyond, missing)).any(axis=1)
        for row in np.flatnonzero(beyond.any(axis=1) & ~blank)[:1]:
            place = places[row]
            assert place is not None
            raise DataError(
                f"{place.origin} in {self.files[row].path} give an impossible position: "
                f"{place.lon:g}, {place.lat:g} deg.",
                ("Name other keywords", "--ra KEYWORD --dec KEYWORD"),
                ("If the value means 'unknown'", f"--missing {values[row][beyond[row]][0]:g}"),
                rows=[row],
            )
        return [None if drop else own for own, drop in zip(places, blank, strict=True)]

    def _add_times(self) -> list[Span | None]:
        spans: list[Span | None] = []
        doubts: dict[int, TimeContradictionError] = {}
        for row, file in enumerate(self.files):
            hdus = [Cards([hdu.header]) for hdu in file.hdus] if file.hdus[1:] else [file.cards]
            try:
                spans.append(read_span(hdus, file.cards, self.known_keywords))
            except TimeContradictionError as error:
                spans.append(None)
                doubts[row] = error
        known = list(filter(None, spans))
        if known or doubts:
            starts, ends = np.array([own[:2] if own else (np.nan, np.nan) for own in spans]).T
            self.add(Field(START, "MJD utc", "time.start;meta.main"), Column(starts.copy()))
            self.add(Field(END, "MJD utc", "time.end"), Column(ends.copy()))
            self.origins[START] = _listed(
                own.start_origin + " (a date only)" * own.date_only for own in known
            )
            if until := _listed(own.end_origin for own in known):
                self.origins[START] += f", to {END} from {until}"
        for row in list(doubts)[:1]:
            others = f" and {counted(len(doubts) - 1, 'other file')}" * (len(doubts) > 1)
            refusal = doubts[row].refusal(f"{self.files[row].path}{others}", list(doubts))
            self._doubts = {START: refusal, END: refusal}
        return spans

    def _add_nights(self, spans: Sequence[Span | None], given: float | None) -> None:
        """The date of each evening: as the header states it, else from the site's longitude."""
        nights, origins = np.full(self.rows, np.nan), [""] * self.rows
        longitudes, shown, doubt = self._longitudes(spans, given)
        starts = np.array([own.start if own else np.nan for own in spans])
        for row, file in enumerate(self.files):
            for keyword, value in file.cards.stated(self.known_keywords.time["night"]):
                if (date := header_date(str(value))) and date.mjd % 1 == 0:
                    nights[row], origins[row] = date.mjd, keyword
                    break
        stated = ~np.isnan(nights)
        nights = np.where(stated, nights, evening_of(starts, longitudes))
        lacking = np.isnan(nights) & (~np.isnan(starts) | (START in self._doubts))
        if doubt and lacking.any():
            self._doubts[NIGHT] = doubt
        elif lacking.any() or START not in self._columns:
            return
        self.add(Field(NIGHT), text_column([None if n != n else show_date(n) for n in nights]))
        self.origins[NIGHT] = _listed(own or site for own, site in zip(origins, shown, strict=True))

    def _longitudes(
        self, spans: Sequence[Span | None], given: float | None
    ) -> tuple[Array, list[str], DataError | None]:
        """Degrees east or NaN, and their origins. The files of a site settle its sign together."""
        degrees, origins = np.full(self.rows, np.nan), [""] * self.rows
        sites: defaultdict[object, dict[int, Longitude]] = defaultdict(dict)
        for row, file in enumerate(self.files):
            if own := stated_longitude(file.cards, self.known_keywords):
                sites[round(own.degrees), own.certain][row] = own
        doubt = None
        for site in sites.values():
            if given is not None:
                degrees[list(site)] = given
                continue
            timed = {row: span for row in site if (span := spans[row]) and not span.date_only}
            rows = sorted(timed, key=lambda row: timed[row].start)
            witnesses = [
                Witness(self.files[row].cards, timed[row], self._equatorial(row))
                for row in rows[:: len(rows) // MOST_WITNESSES + 1]
            ]
            # The header that says most speaks for the site.
            row = min(site, key=lambda row: (not site[row].sign, site[row].needs_proof))
            starts, where = np.array([timed[r].start for r in rows]), str(self.files[row].path)
            try:
                sign = settle_sign(site[row], witnesses, starts, where, self.known_keywords)
            except DataError as error:
                doubt, self.longitude_doubt = error, error if len(site) == self.rows else None
                continue
            for row, own in site.items() if sign.factor else ():
                degrees[row], origins[row] = sign.factor * own.degrees, sign.describe(own.keyword)
        if (degrees == degrees[0]).all():
            self.longitude, self.longitude_origin = float(degrees[0]), _listed(origins)
        return degrees, origins, doubt

    def _equatorial(self, row: int) -> Place | None:
        place = self._reader.of_file(self.files[row])
        return place.in_icrs() if place and place.is_possible else None


def has_pointing(file: FitsFile, options: HeaderOptions) -> bool:
    keywords = load_header_keywords(options.keyword_files)
    return any(PositionReader(keywords).stated(file.cards, keywords.position["target"]))


def _in_icrs(places: Sequence[Place | None]) -> tuple[Array, Array]:
    ra, dec = np.full((2, len(places)), np.nan)
    by_frame = defaultdict(list)
    for row, place in enumerate(places):
        if place and place.is_possible:
            by_frame[place.frame].append(row)
            ra[row], dec[row] = place[:2]
    for frame, rows in by_frame.items():
        ra[rows], dec[rows] = to_icrs(ra[rows], dec[rows], frame)
    return ra, dec


def _listed(origins: Iterable[str]) -> str:
    distinct = list(filter(None, dict.fromkeys(origins)))
    return " or ".join(distinct[:6]) + " or others" * (len(distinct) > 6)
