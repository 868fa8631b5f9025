"""Where an image's pixels lie on the sky. The usual projections need no astropy.wcs."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from astrosplit.columns.header_keywords import HeaderKeywords
from astrosplit.columns.header_values import equatorial_frame
from astrosplit.io.fits_header import Hdu, Header
from astrosplit.io.headers import Cards, FitsFile

Pixel = tuple[float, float]  # the first pixel's centre is (1, 1)
Vector = tuple[float, float, float]

WCS_ERRORS = (ValueError, KeyError, TypeError, MemoryError, ArithmeticError)  # and wcslib's kinds

# Lookup-table distortions are left out: they lie in other HDUs, and move a corner by under a pixel.
_WCS_KEYWORD = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d+_\d+|PC\d{6}|[AB]_(ORDER|\d+_\d+)"
    r"|LONPOLE|LATPOLE"
)
_FRAMES = {
    ("DEC", "RA"): None,
    ("GLAT", "GLON"): "galactic",
    ("ELAT", "ELON"): "barycentricmeanecliptic",
    ("SLAT", "SLON"): "supergalactic",
}
_MATRICES = [
    [style.format(i, j) for i in (1, 2) for j in (1, 2)]
    for style in ("PC{}_{}", "PC00{}00{}", "CD{}_{}")
]
# The powers of x, y and the radius in each term of a TPV polynomial.
_TPV_POWERS = [
    powers
    for degree in range(8)
    for powers in [(degree - n, n, 0) for n in range(degree + 1)] + [(0, 0, degree)] * (degree % 2)
]
_TPV_TERMS = [{f"PV{axis}_{n}": powers for n, powers in enumerate(_TPV_POWERS)} for axis in (1, 2)]
_FIRST_PV = [name for terms in _TPV_TERMS for name in list(terms)[:7]]
_SIP_TERMS = [{f"{a}_{p}_{q}": (p, q, 0) for p in range(10) for q in range(10 - p)} for a in "AB"]


@dataclass(frozen=True)
class SkyImage:
    """An HDU with a celestial WCS. Its size is 0 if it has no pixels."""

    hdu: Hdu
    width: int
    height: int
    frame: str

    @property
    def has_scale(self) -> bool:
        header = self.hdu.header
        scaled = any(header.get(keyword) for keyword in ("CD1_1", "CD1_2", "CDELT1", "PC1_1"))
        return bool(self.width and self.height) and scaled and "CRPIX1" in header

    @property
    def reference(self) -> tuple[float, float]:
        """The longitude and latitude of CRVAL."""
        header = self.hdu.header
        first, second = float(header.get("CRVAL1", 0)), float(header.get("CRVAL2", 0))
        return (second, first) if _has_latitude_first(header) else (first, second)

    @property
    def centre(self) -> Pixel:
        return (self.width + 1) / 2, (self.height + 1) / 2

    @property
    def corners(self) -> list[Pixel]:
        right, top = self.width + 0.5, self.height + 0.5
        return [(0.5, 0.5), (right, 0.5), (right, top), (0.5, top)]

    def on_sky(self, pixels: Sequence[Pixel], *, distorted: bool = True) -> list[Vector]:
        """Unit vectors in the image's frame. Raises one of WCS_ERRORS if the WCS is broken."""
        header = self.hdu.header
        projection = str(header.get("CTYPE1"))[5:]
        has_terms = any(map(header.keywords.__contains__, _FIRST_PV))
        usual = (
            (projection == "TPV" if has_terms else projection in ("TAN", "TAN-SIP", "SIN"))
            and ("A_ORDER" in header) == (projection == "TAN-SIP")
            and header.get("LONPOLE", 180) == 180
            and abs(header.get("CRVAL2", 0)) < 90
            and all(header.get(unit) in (None, "", "deg") for unit in ("CUNIT1", "CUNIT2"))
            and not _has_latitude_first(header)
        )
        if usual:
            return _from_tangent_plane(header, pixels, projection, distorted)
        return _by_astropy(header, pixels)


def sky_images(file: FitsFile, keywords: HeaderKeywords) -> Iterator[SkyImage]:
    for hdu in file.hdus:
        header = hdu.header
        if "CTYPE1" not in header or hdu.is_table:
            continue
        axes: Any = tuple(sorted(str(header.get(k))[:4].rstrip("-") for k in ("CTYPE1", "CTYPE2")))
        if axes in _FRAMES:
            size = "ZNAXIS" if header.get("ZIMAGE") else "NAXIS"
            frame = _FRAMES[axes] or equatorial_frame(_frame_cards(file, hdu, keywords), keywords)
            yield SkyImage(hdu, header.get(f"{size}1", 0), header.get(f"{size}2", 0), frame)


def vector_of(lon_deg: float, lat_deg: float) -> Vector:
    lon, lat = math.radians(lon_deg), math.radians(lat_deg)
    return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)


def degrees_of(vector: Sequence[float]) -> tuple[float, float]:
    x, y, z = vector
    return math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))


def _frame_cards(file: FitsFile, hdu: Hdu, keywords: HeaderKeywords) -> Cards:
    """An extension that says nothing of its frame has that of the primary header."""
    own = Cards([hdu.header])
    silent = own.get(*keywords.position["system"], *keywords.position["equinox"]) is None
    return Cards([file.hdus[0].header]) if silent else own


def _has_latitude_first(header: Header) -> bool:
    return str(header.get("CTYPE1"))[:4].endswith(("DEC-", "DEC", "LAT"))


def _from_tangent_plane(
    header: Header, pixels: Sequence[Pixel], projection: str, distorted: bool
) -> list[Vector]:
    get = header.get
    x0, y0 = get("CRPIX1", 0), get("CRPIX2", 0)
    points = [(x - x0, y - y0) for x, y in pixels]
    if distorted and projection == "TAN-SIP":
        f, g = (_polynomial(header, terms) for terms in _SIP_TERMS)
        points = [(x + f(x, y), y + g(x, y)) for x, y in points]
    a, b, c, d = _matrix(header)
    points = [(a * x + b * y, c * x + d * y) for x, y in points]
    if distorted and projection == "TPV":
        f, g = (_polynomial(header, terms) for terms in _TPV_TERMS)
        # The linear term is 1 where it is left out.
        k, m = ("PV1_1" not in header), ("PV2_1" not in header)
        points = [(k * x + f(x, y), m * y + g(y, x)) for x, y in points]
    lon, lat = math.radians(get("CRVAL1", 0)), math.radians(get("CRVAL2", 0))
    cos_lon, sin_lon, cos_lat, sin_lat = math.cos(lon), math.sin(lon), math.cos(lat), math.sin(lat)
    vectors = []
    for x, y in points:
        east, north = math.radians(x), math.radians(y)
        up = math.sqrt(1 - east**2 - north**2) if projection == "SIN" else 1.0
        size = math.hypot(east, north, up)
        outward, z = (
            (up * cos_lat - north * sin_lat) / size,
            (up * sin_lat + north * cos_lat) / size,
        )
        east /= size
        vectors.append((outward * cos_lon - east * sin_lon, outward * sin_lon + east * cos_lon, z))
    return vectors


def _matrix(header: Header) -> Sequence[float]:
    """Degrees a pixel, row by row. PC comes before CD, and CD before CROTA2, as in wcslib."""
    first, second = header.get("CDELT1", 1), header.get("CDELT2", 1)
    names = next((own for own in _MATRICES if not header.keywords.keys().isdisjoint(own)), None)
    if names is None:
        angle = math.radians(header.get("CROTA2", 0))
        cos, sin = math.cos(angle), math.sin(angle)
        return first * cos, -second * sin, first * sin, second * cos
    if names[0] == "CD1_1":
        return [header.get(name, 0) for name in names]
    a, b, c, d = map(header.get, names, (1, 0, 0, 1))
    return first * a, first * b, second * c, second * d


def _polynomial(
    header: Header, powers: dict[str, tuple[int, int, int]]
) -> Callable[[float, float], float]:
    terms = [(header.get(k, 0), *powers[k]) for k in filter(header.keywords.__contains__, powers)]

    def value(x: float, y: float) -> float:
        radius = math.hypot(x, y)
        return sum([factor * x**p * y**q * radius**r for factor, p, q, r in terms if factor])

    return value


def _by_astropy(header: Header, pixels: Sequence[Pixel]) -> list[Vector]:
    from astropy.wcs import WCS

    cards = {k: header.get(k) for k in header.keywords if _WCS_KEYWORD.fullmatch(k)}
    with warnings.catch_warnings(action="ignore"):
        wcs = WCS({k: value for k, value in cards.items() if value is not None}, naxis=2)
        world = wcs.all_pix2world(pixels, 1)
    return [vector_of(*row) for row in (world[:, ::-1] if _has_latitude_first(header) else world)]
