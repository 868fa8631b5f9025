"""Where on the sky each image lies, from its WCS."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from astrosplit._core.errors import FileError, RequestError, counted
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import Positions
from astrosplit.io.fits_header import Hdu
from astrosplit.io.headers import HeaderTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, connect
from astrosplit.kernels.footprint_links import overlap_groups
from astrosplit.kernels.sky_geometry import unit_vectors

# Lookup-table distortions are left out: they lie in other HDUs, and move a corner by under a pixel.
_WCS_KEYWORD = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d+_\d+|PC\d{6}|[AB]_(ORDER|\d+_\d+)"
    r"|LONPOLE|LATPOLE|RADESYS|RADECSYS|EQUINOX"
)
_SKY_AXES = ("RA--", "DEC-", "GLON", "GLAT")


def footprint_groups(data: Dataset) -> tuple[Labeling, Positions]:
    """The files that overlaps chain together, and the centre of each file's first image."""
    rows, corners = read_footprints(data)
    groups, count = overlap_groups(corners)
    components, _ = connect(data.rows + count, rows, data.rows + groups)
    labels, centres = np.full(data.rows, -1, np.int32), np.full((2, data.rows), np.nan)
    files, firsts = np.unique(rows, return_index=True)
    distinct, labels[files] = np.unique(components[files], return_inverse=True)
    x, y, z = corners[firsts].sum(axis=1).T
    centres[:, files] = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    data.notes.used("footprints", f"the WCS of {counted(len(rows), 'image')}")
    if len(files) < data.rows:
        data.notes.not_checked.append(
            f"Overlap, for {counted(data.rows - len(files), 'file')} with no celestial WCS."
        )
    return (labels, len(distinct)), Positions(*centres)


def read_footprints(data: Dataset) -> tuple[Array, Array]:
    """The row, and the corners in ICRS, of each image that has a celestial WCS."""
    table = data.parts[0].table
    assert isinstance(table, HeaderTable)
    return data.once("corners", lambda: _read_footprints(table), lasting=True)


def _read_footprints(table: HeaderTable) -> tuple[Array, Array]:
    rows, corners = [], []
    for row, file in enumerate(table.files):
        for hdu in file.hdus:
            try:
                found = _corners(hdu)
            except (ValueError, KeyError, TypeError, MemoryError) as error:  # wcslib's own kinds
                raise FileError(
                    f"The WCS in HDU {hdu.names[0]} of {file.path} gives no footprint: "
                    f"{str(error).strip().splitlines()[-1]}",
                    "Mend it or leave the file out,",
                    ("or link by pointing", "--radius 10arcmin"),
                    rows=[row],
                ) from error
            if found is not None:
                rows.append(row)
                corners.append(found)
    if not rows:
        raise RequestError(
            f"No image in {table.name} has a celestial WCS.",
            ("Link by pointing instead", "--radius 10arcmin"),
        )
    return np.array(rows), np.array(corners)


def _corners(hdu: Hdu) -> Array | None:
    header = hdu.header
    axis = "ZNAXIS" if header.get("ZIMAGE") else "NAXIS"
    width, height = header.get(f"{axis}1"), header.get(f"{axis}2")
    on_sky = all(str(header.get(f"CTYPE{i}")).startswith(_SKY_AXES) for i in (1, 2))
    if hdu.is_table or not (on_sky and width and height):
        return None
    from astropy.wcs import WCS

    cards: dict[str, Any] = {k: header.get(k) for k in header.keywords if _WCS_KEYWORD.fullmatch(k)}
    x = np.array([0, width, width, 0]) - 0.5
    y = np.array([0, 0, height, height]) - 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wcs = WCS({k: value for k, value in cards.items() if value is not None}, naxis=2)
        if wcs.wcs.radesys in ("ICRS", "FK5") and not abs(wcs.wcs.equinox - 2000) > 0:
            world = wcs.all_pix2world(x, y, 0)
            ra, dec = world[wcs.wcs.lng], world[wcs.wcs.lat]
        else:
            place = wcs.pixel_to_world(x, y).icrs
            ra, dec = place.ra.deg, place.dec.deg
    corners = unit_vectors(ra, dec).T
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    if not ((sides > 0) & (sides < 1)).all():
        raise ValueError("its sides are not between zero and 60 degrees long.")
    return corners
