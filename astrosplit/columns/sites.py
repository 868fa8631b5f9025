"""An observatory's longitude. Headers write it east or west positive, so its sign is checked."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import DataError, Remedy
from astrosplit.columns.file_positions import Place
from astrosplit.columns.file_times import HOUR, Span
from astrosplit.columns.header_keywords import HeaderKeywords
from astrosplit.columns.header_values import as_angle, as_number, as_sexagesimal
from astrosplit.io.headers import Cards
from astrosplit.kernels.arrays import Array

MOST_WITNESSES = 40  # the files of one site that are asked for the sign

_SUFFIX = re.compile(r"\s*([EW])?\s*(.*?)\s*([EW])?\s*", re.IGNORECASE)
_WEST = re.compile(r"(?<![a-z])(w|west|westwards?)(?![a-z])", re.IGNORECASE)
_EAST = re.compile(r"(?<![a-z])(e|east|eastwards?)(?![a-z])", re.IGNORECASE)
_NEGATIVE = re.compile(
    r"neg|minus|< ?0|(?<!\w)-(ve\b| ?[ew])|[ew]\w* ?=? ?-(?![a-z\d])", re.IGNORECASE
)
_CALIBRATION = re.compile(r"\b(bias|zero|dark|\w*flat|arc|comp|lamp|thar)", re.IGNORECASE)
_AGREEMENT_DEG = 5.0


class Longitude(NamedTuple):
    """Degrees from -180 to 180, as written."""

    degrees: float
    keyword: str
    latitude: float | None
    sign: int  # 1 if the header says east positive, -1 if west, else 0
    certain: bool = False
    needs_proof: bool = False


class Witness(NamedTuple):
    """A header that may show the sign."""

    cards: Cards
    span: Span
    place: Place | None


class Sign(NamedTuple):
    """What to multiply a stated longitude by, or 0 if that is unknown; and what showed it."""

    factor: int
    shown_by: str = ""
    proven: bool = False

    def describe(self, keyword: str) -> str:
        return keyword + f" (west positive, by {self.shown_by})" * (self.factor < 0)


def stated_longitude(cards: Cards, keywords: HeaderKeywords) -> Longitude | None:
    lists = keywords.site
    for keyword, value in cards.stated(lists["east_longitude"]):
        if (degrees := as_angle(value)) and abs(degrees) <= 360:
            return Longitude(_wrapped(degrees), keyword, None, 1, certain=True)
    if "OBSGEO-X" in cards:
        x, y, z = (as_number(cards.get(f"OBSGEO-{axis}")) or 0.0 for axis in "XYZ")
        if 6.35e6 < math.hypot(x, y, z) < 6.39e6:  # JWST has these too
            return Longitude(math.degrees(math.atan2(y, x)), "OBSGEO-X, OBSGEO-Y", None, 1, True)
    for keyword, value in cards.stated(lists["longitude"] + lists["unsigned_longitude"]):
        letter = ""
        if isinstance(value, str) and (match := _SUFFIX.fullmatch(value)):
            value, letter = match[2], (match[1] or match[3] or "").upper()
        if (degrees := as_angle(value)) is None or abs(degrees) > 360:
            continue
        latitude = as_angle(cards.get(*lists["latitude"]))
        if degrees == 0 == latitude:  # a site that was never filled in
            continue
        if letter:
            degrees = _wrapped(-abs(degrees) if letter == "W" else degrees)
            return Longitude(degrees, keyword, latitude, 1, certain=True)
        latitude = latitude if latitude is not None and abs(latitude) <= 90 else None
        sign = _sign_in_comment(cards.comment(keyword), degrees)
        needs_proof = keyword in lists["unsigned_longitude"] and keyword not in lists["longitude"]
        return Longitude(_wrapped(degrees), keyword, latitude, sign, False, needs_proof)
    return None


def sign_in_headers(
    longitude: Longitude, witnesses: Sequence[Witness], keywords: HeaderKeywords
) -> Sign:
    """What was measured comes before a comment, which may be wrong."""
    if longitude.certain:
        return Sign(1, proven=True)
    votes = [vote for own in witnesses for vote in _votes(longitude, own, keywords)]
    if factor := _majority(*(sum(sign == own for sign, _ in votes) for own in (1, -1))):
        return Sign(factor, next(keyword for sign, keyword in votes if sign == factor), True)
    if longitude.sign:
        return Sign(longitude.sign, "its comment")
    return Sign(0 if longitude.needs_proof else 1)


def sign_by_sun(longitude: Longitude, mjd: Array) -> tuple[int, int]:
    """How many of these times are at night only if east is positive, and only if west is."""
    east, west = (_sun_altitude(mjd, s * longitude.degrees, longitude.latitude) for s in (1, -1))
    day = 20 if longitude.latitude is None else 5  # a day in winter is shorter than at the equator
    return int(((east < -5) & (west > day)).sum()), int(((west < -5) & (east > day)).sum())


def settle_sign(
    longitude: Longitude,
    witnesses: Sequence[Witness],
    starts: Array,
    where: str,
    keywords: HeaderKeywords,
) -> Sign:
    """For all files of a site, which began at `starts`. Raises if a doubt could tear a night."""
    sign = sign_in_headers(longitude, witnesses, keywords)
    if sign.proven:
        return sign
    types = keywords.site["frame_type"]
    on_sky = [own for own in witnesses if not _CALIBRATION.search(str(own.cards.get(*types)))]
    mjd = np.array([own.span.start for own in on_sky])
    east, west = sign_by_sun(longitude, mjd)
    by_sun = _majority(east, west)
    if by_sun and by_sun != sign.factor:
        if not (longitude.sign or min(east, west)):
            return Sign(by_sun, "the Sun")
        if _nights_differ(starts, longitude.degrees, -longitude.degrees):
            raise sign_in_doubt(longitude, by_sun, where)
    degrees = sign.factor * longitude.degrees
    if sign.factor and (_sun_altitude(mjd, degrees, longitude.latitude) > 20).any():
        _check_sidereal_time(longitude, degrees, on_sky, starts, where, keywords)
    return sign


def check_sun(longitude: Longitude, sign: Sign, mjd: Array, where: str) -> DataError | None:
    """A table's rows can put the sign in doubt. They cannot settle it: others may be read apart."""
    against = _majority(*sign_by_sun(longitude, mjd)) == -sign.factor
    return sign_in_doubt(longitude, -sign.factor, where) if against else None


def sign_in_doubt(longitude: Longitude, by_sun: int, where: str) -> DataError:
    dark = by_sun * longitude.degrees
    return DataError(
        f"{longitude.keyword} in {where} puts the site at {-dark:g} deg east, where the Sun was "
        "up. The sign of a longitude decides which observations share a night.",
        *_choices(dark, -dark),
    )


def evening_of(mjd: Array, longitude: Array | float) -> Array:
    """The MJD of the date on which each night began."""
    return np.floor(mjd + longitude / 360 - 0.5)


def _choices(likely: float, stated: float) -> tuple[Remedy, Remedy]:
    return (
        ("If they were made at night", f"--longitude {likely:g}"),
        ("If the header is right", f"--longitude {stated:g}"),
    )


def _check_sidereal_time(
    longitude: Longitude,
    degrees: float,
    witnesses: Sequence[Witness],
    starts: Array,
    where: str,
    keywords: HeaderKeywords,
) -> None:
    """Raises if the sidereal times agree on another site, which has other nights."""
    implied = [
        (keyword, _wrapped(15 * hours - _greenwich_sidereal_deg(own.span.start)))
        for own in witnesses
        for keyword, value in own.cards.stated(keywords.site["sidereal_time"])
        if (hours := as_sexagesimal(value)) is not None
    ]
    for keyword, site in implied[:1]:
        steady = all(abs(_wrapped(other - site)) < _AGREEMENT_DEG for _, other in implied)
        if steady and abs(_wrapped(site - degrees)) > 15 and _nights_differ(starts, site, degrees):
            raise DataError(
                f"{longitude.keyword} in {where} puts the site at {degrees:g} deg east, where the "
                f"Sun was up, but {keyword} puts it at {site:.0f} deg.",
                *_choices(round(site), degrees),
            )


def _votes(
    longitude: Longitude, witness: Witness, keywords: HeaderKeywords
) -> Iterator[tuple[int, str]]:
    """The sign, and the keyword, wherever a value agrees with only one sign."""
    (cards, span, place), lists = witness, keywords.site
    if span.zone is not None and abs(span.zone) > 2.5 * HOUR:
        for sign in (1, -1):
            if abs(360 * span.zone - sign * longitude.degrees) < 40:
                yield sign, "the time zone"
    slack = _AGREEMENT_DEG + 360 * (span.end - span.start)
    if slack > 45:
        return
    sidereal = {s: _greenwich_sidereal_deg(span.start) + s * longitude.degrees for s in (1, -1)}
    expected = [(lists["sidereal_time"], sidereal, _readings_of_hours)]
    if place is not None:
        angles = {sign: degrees - place.lon for sign, degrees in sidereal.items()}
        expected.append((lists["hour_angle"], angles, _readings_of_hours))
        if (latitude := longitude.latitude) is not None:
            altitudes = {s: float(_altitude(own, place.lat, latitude)) for s, own in angles.items()}
            expected.append((lists["altitude"], altitudes, _readings_of_altitude))
            expected.append((lists["airmass"], altitudes, _readings_of_airmass))
    for names, by_sign, readings in expected:
        for keyword, value in cards.stated(names):
            misses = {
                sign: min((abs(_wrapped(own - degrees)) for own in readings(value)), default=180)
                for sign, degrees in by_sign.items()
            }
            for sign in (1, -1):
                if misses[sign] < slack and misses[-sign] > 2 * slack:
                    yield sign, keyword


def _readings_of_hours(value: object) -> list[float]:
    """Degrees. A plain number may be in hours, degrees or seconds."""
    if (hours := as_sexagesimal(value)) is not None:
        return [15 * hours]
    if not (number := as_number(value)):
        return []
    return [number / 240] if abs(number) > 360 else [number, *[15 * number] * (abs(number) <= 24)]


def _readings_of_altitude(value: object) -> list[float]:
    return [degrees] if 0 < (degrees := as_angle(value) or 0) < 90 else []


def _readings_of_airmass(value: object) -> list[float]:
    return [math.degrees(math.asin(1 / mass))] if (mass := as_number(value) or 0) > 1 else []


def _sign_in_comment(comment: str, degrees: float) -> int:
    """`degrees W` gives -1 and `+E` gives 1. One that names both, or a minus, is left to others."""
    west, east = bool(_WEST.search(comment)), bool(_EAST.search(comment))
    if west == east or _NEGATIVE.search(comment):
        return 0
    # Beside a negative number, `west` may say where the site is, and not how it counts.
    return 1 if east else -1 if degrees > 0 else 0


def _majority(east: int, west: int) -> int:
    return 1 if east > 2 * west else -1 if west > 2 * east else 0


def _nights_differ(starts: Array, one: float, other: float) -> bool:
    """Whether two longitudes group the times differently, whatever they call the nights."""
    ordered = np.sort(starts)
    first, second = (np.diff(evening_of(ordered, own)) > 0 for own in (one, other))
    return bool((first != second).any())


def _greenwich_sidereal_deg(mjd: float) -> float:
    return 280.4606 + 360.98564737 * (mjd - 51_544.5)


def _sun_altitude(mjd: Array, longitude: float, latitude: float | None) -> Array:
    """Degrees, to within five."""
    dec = 23.44 * np.sin(np.radians(280.46 + 0.9856474 * (mjd - 51_544.5)))
    return _altitude(360 * (mjd % 1) - 180 + longitude, dec, latitude or 0.0)


def _altitude(hour_angle: Array | float, dec: Array | float, latitude: float) -> Array:
    hour_angle, dec, site = np.radians(hour_angle), np.radians(dec), math.radians(latitude)
    sine = np.sin(dec) * math.sin(site) + np.cos(dec) * math.cos(site) * np.cos(hour_angle)
    return np.asarray(np.degrees(np.arcsin(np.clip(sine, -1, 1))))


def _wrapped(degrees: float) -> float:
    return degrees if abs(degrees) <= 180 else (degrees + 180) % 360 - 180
