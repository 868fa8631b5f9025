"""The position of a FITS file: that of what it shows."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from astrosplit.columns.angles import degrees_in
from astrosplit.columns.frames import to_icrs
from astrosplit.columns.header_keywords import HeaderKeywords
from astrosplit.columns.header_values import as_number, as_sexagesimal, equatorial_frame
from astrosplit.columns.sky_images import (
    WCS_ERRORS,
    SkyImage,
    Vector,
    degrees_of,
    sky_images,
    vector_of,
)
from astrosplit.io.headers import Cards, FitsFile

_UNIT = re.compile(r"\b(?:(h|hrs?|hours?)|(rad|radians?)|(deg|degrees?))\b(?!:| ?m\b| angle)", re.I)
_EQUINOX = re.compile(r"\b(?:(J? ?2000|ICRS)|B? ?1950)\b", re.IGNORECASE)
_SAME_FIELD_DEG = 0.25


class Place(NamedTuple):
    """Degrees in `frame`, and the keywords that gave them."""

    lon: float
    lat: float
    frame: str
    origin: str

    @property
    def is_possible(self) -> bool:
        return abs(self.lon) <= 360 and abs(self.lat) <= 90

    def in_icrs(self) -> Place:
        ra, dec = to_icrs(np.array([self.lon]), np.array([self.lat]), self.frame)
        return Place(float(ra[0]), float(dec[0]), "icrs", self.origin)


@dataclass(frozen=True)
class PositionReader:
    """The user's `unit` and `frame` go before what a header says of its RA and Dec keywords."""

    keywords: HeaderKeywords
    unit: str | None = None
    frame: str | None = None

    def of_file(self, file: FitsFile) -> Place | None:
        """Its target if it is no image or shows that; else the centre of its pixels."""
        lists, images = self.keywords.position, list(sky_images(file, self.keywords))
        targets = filter(_is_usable, self.stated(file.cards, lists["target"]))
        target = next(targets, None)
        # An image after a table is the aperture of a light curve or a spectrum.
        if target and not (images and _is_main_image(file, images[0])):
            return target
        with suppress(*WCS_ERRORS):
            if scaled := [image for image in images if image.has_scale]:
                return _shown_by(scaled, [target, *targets] if target else [])
        others = list(filter(_is_usable, self.stated(file.cards, lists["field"])))
        for image in images:
            with suppress(*WCS_ERRORS):
                if "CRVAL2" in image.hdu.header:
                    others.append(Place(*image.reference, image.frame, "CRVAL1, CRVAL2"))
        return target or next(chain(others, self.stated(file.cards, lists["target"])), None)

    def stated(self, cards: Cards, pairs: Sequence[Sequence[str]]) -> Iterator[Place]:
        """What these keywords give, possible or not."""
        present = [pair for pair in pairs if pair[0] in cards]
        for pair in present:
            for place in self._read(cards, *pair):
                if 0.05 < place.lon <= 24 and not self.unit:
                    others = (own for other in present for own in self._read(cards, *other))
                    place = _in_hours_if_shown(place, others)
                yield place

    def _read(self, cards: Cards, ra: str, dec: str, *equinox: str) -> Iterator[Place]:
        cards = cards.beside(ra)
        comment, ra_value, dec_value = cards.comment(ra), cards.get(ra), cards.get(dec)
        frame = self.frame
        if frame is None and (said := _EQUINOX.search(f"{ra.removeprefix('RA')} {comment}")):
            frame = "icrs" if said[1] else "fk4 B1950"
        frame = frame or equatorial_frame(cards, self.keywords, *equinox)
        lon, lat = as_number(ra_value), as_number(dec_value)
        scale = self._scale(comment, lon or 0)
        if lon is not None:
            lon *= scale
        elif (lon := as_sexagesimal(ra_value)) is not None:
            in_hours = frame.startswith(("icrs", "fk")) and abs(lon) <= 24
            lon *= 15 if in_hours and not {"d", "°"} & set(ra_value.lower()) else 1
        lat = as_sexagesimal(dec_value) if lat is None else lat * (1 if scale == 15 else scale)
        if lon is not None and lat is not None:
            yield Place(lon, lat, frame, f"{ra}, {dec}")

    def _scale(self, comment: str, ra: float) -> float:
        if self.unit:
            return degrees_in(self.unit) or 1.0
        said = _UNIT.search(comment) if abs(ra) <= 24 else None
        if said and said[2] and abs(ra) <= math.tau:
            return 180 / math.pi
        return 15.0 if said and said[1] else 1.0


def _is_usable(place: Place) -> bool:
    """A telescope that is not connected reports (0, 0)."""
    return place.is_possible and any(place[:2])


def _in_hours_if_shown(place: Place, others: Iterable[Place]) -> Place:
    """A bare RA is in hours if that puts it where another pair of keywords points."""
    shown = any(
        max(abs(15 * place.lon - other.lon), abs(place.lat - other.lat)) < _SAME_FIELD_DEG
        for other in others
    )
    return place._replace(lon=15 * place.lon) if shown else place


def _is_main_image(file: FitsFile, image: SkyImage) -> bool:
    return not any(hdu.is_table for hdu in file.hdus[: image.hdu.index])


def _shown_by(images: Sequence[SkyImage], targets: Sequence[Place]) -> Place:
    """The images of the first one's size are the chips of one frame."""
    first = images[0]
    others = [own for own in images[1:] if (own.centre, own.frame) == (first.centre, first.frame)]
    if targets and first.frame == "icrs" and first.reference == (0, 0):
        return targets[0]  # a WCS that was never filled in
    centre, *corners = first.on_sky([first.centre, *(first.corners if targets else [])])
    if targets and _lies_among(targets[0], corners, first.frame):
        return targets[0]
    for chip in others if targets else ():
        corners += chip.on_sky(chip.corners, distorted=False)
    for target in targets[not others :]:
        if _lies_among(target, corners, first.frame):
            return target
    centres = [centre, *(chip.on_sky([chip.centre])[0] for chip in others)]
    lon, lat = degrees_of([sum(axis) for axis in zip(*centres, strict=True)])
    if math.isnan(lon + lat):
        raise ValueError("its centre is not on the sky")
    return Place(lon, lat, first.frame, "the WCS at the centre")


def _lies_among(target: Place, corners: Sequence[Vector], frame: str) -> bool:
    """Whether it is in the box round the corners, so also in a gap between chips.

    The box lies along the edges of the first four.
    """
    if target.frame != frame:
        target = target.in_icrs()
        corners = [vector_of(*Place(*degrees_of(c), frame, "").in_icrs()[:2]) for c in corners]
    x, y, z = vector_of(target.lon, target.lat)
    x0, y0, z0 = corners[0]
    for x1, y1, z1 in (corners[1], corners[3]):
        dx, dy, dz = x1 - x0, y1 - y0, z1 - z0
        along = [a * dx + b * dy + c * dz for a, b, c in corners]
        if not min(along) <= x * dx + y * dy + z * dz <= max(along):
            return False
    return x * x0 + y * y0 + z * z0 > 0
