"""Where on the sky each image lies, from its WCS."""

from __future__ import annotations

import numpy as np

from astrosplit._core.errors import FileError, RequestError, counted
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.frames import to_icrs
from astrosplit.columns.observations import Observations
from astrosplit.columns.positions import Positions
from astrosplit.columns.sky_images import WCS_ERRORS, SkyImage, degrees_of, sky_images
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, connect
from astrosplit.kernels.footprint_links import overlap_groups
from astrosplit.kernels.sky_geometry import unit_vectors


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
    assert isinstance(table, Observations)
    return data.once("corners", lambda: _read_footprints(table))


def _read_footprints(table: Observations) -> tuple[Array, Array]:
    rows, corners = [], []
    for row, file in enumerate(table.files):
        for image in sky_images(file, table.known_keywords):
            try:
                found = _corners(image) if image.width and image.height else None
            except WCS_ERRORS as error:
                raise FileError(
                    f"The WCS in HDU {image.hdu.names[0]} of {file.path} gives no footprint: "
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


def _corners(image: SkyImage) -> Array:
    lon, lat = np.array(list(map(degrees_of, image.on_sky(image.corners)))).T
    corners = unit_vectors(*to_icrs(lon, lat, image.frame)).T
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    if not ((sides > 0) & (sides < 1)).all():
        raise ValueError("its sides are not between zero and 60 degrees long.")
    return corners
