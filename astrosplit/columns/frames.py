"""Carries coordinates of another frame into the ICRS."""

from __future__ import annotations

import re
import warnings

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.columns.position_names import GALACTIC
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel

# FK5 at J2000 is within 0.03 arcseconds of the ICRS, and archives use the two names alike.
_AS_ICRS = re.compile(r"icrs.*|fk5( J?2000(\.0*)?)?")
_B1950 = re.compile(r"fk4( B?1950(\.0*)?)?")
_SHORT_NAMES = {"j2000": "icrs", "b1950": "fk4 B1950", "ecliptic": "barycentricmeanecliptic"}


def frame_named(text: object) -> str:
    """In the spelling of `Field.frame`."""
    name, _, equinox = " ".join(str(text).split()).partition(" ")
    frame = f"{_SHORT_NAMES.get(name.lower(), name.lower())} {equinox.upper()}".strip()
    to_icrs(np.zeros(1), np.zeros(1), frame)
    return frame


def is_icrs(frame: str) -> bool:
    return _AS_ICRS.fullmatch(frame) is not None


def to_icrs(lon: Array, lat: Array, frame: str) -> tuple[Array, Array]:
    """Degrees in and out. NaN stays NaN."""
    if is_icrs(frame):
        return lon, lat
    ra, dec = np.full((2, len(lon)), np.nan)

    def convert(block: slice) -> None:
        known = ~np.isnan(lat[block])
        own = np.radians(lon[block][known]), np.radians(lat[block][known])
        found = _converted(*own, frame)
        ra[block][known], dec[block][known] = np.degrees(found)

    with warnings.catch_warnings(action="ignore"):  # of an equinox before leap seconds
        in_parallel(convert, blocks(len(lon)))
    return ra, dec


def _converted(lon: Array, lat: Array, frame: str) -> tuple[Array, Array]:
    """In radians. ERFA has the usual frames, and its Galactic is that of Hipparcos and Gaia."""
    import erfa

    if frame.startswith(GALACTIC):
        return erfa.g2icrs(lon, lat)
    if _B1950.fullmatch(frame):
        return erfa.fk5hz(*erfa.fk45z(lon, lat, 1950.0), erfa.DJ00, 0.0)
    return _by_astropy(lon, lat, frame)


def _by_astropy(lon: Array, lat: Array, frame: str) -> tuple[Array, Array]:
    from astropy.coordinates import SkyCoord

    name, _, equinox = frame.partition(" ")
    try:
        if not name.startswith(
            ("fk", "supergalactic", "barycentric")
        ):  # others need a time or site
            raise ValueError(name)
        equinox = re.sub(r"^(?=\d)", "B" if name.startswith("fk4") else "J", equinox)
        options = {"equinox": equinox} if equinox else {}
        sky = SkyCoord(lon, lat, unit="rad", frame=name, **options).icrs
    except (ValueError, TypeError) as error:
        raise RequestError(
            f"Positions in the frame {frame[:60]!r} cannot be converted to the ICRS.",
            ("Use icrs, galactic, ecliptic, fk4, or fk5 with an equinox", "--frame 'fk5 J1975'"),
        ) from error
    return sky.ra.rad, sky.dec.rad
