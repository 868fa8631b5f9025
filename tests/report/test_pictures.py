"""The pictures are read back from their SVG, and compared with astropy."""

import re
from xml.etree import ElementTree

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.time import Time
from astropy.wcs import WCS
from hypothesis import example, given
from hypothesis import strategies as st

from astrosplit.auditing.coverage import Sample
from astrosplit.columns.positions import Positions
from astrosplit.report.sky_map import sky_map
from astrosplit.report.svg import COLOURS
from astrosplit.report.timeline import timeline


def sample(ra=None, dec=None, mjd=None):
    sides = np.zeros(len(mjd if ra is None else ra), np.uint8)
    positions = None if ra is None else Positions(np.asarray(ra, float), np.asarray(dec, float))
    return Sample(sides, sides, positions, [] if mjd is None else [("t", mjd, True)], None)


def read(picture):
    """The numbers of the train rows' path, the place of each label, and the size."""
    root = ElementTree.fromstring(picture)
    (path,) = (own.get("d") for own in root if own.get("stroke") == COLOURS["train"])
    numbers = np.array(re.findall(r"[mM](-?[\d.]+) (-?[\d.]+)", path), float)
    labels = {own.text: float(own.get("x")) for own in root if own.text}
    return numbers, labels, np.array(root.get("viewBox").split()[2:], float)


@given(st.floats(-360, 360), st.floats(-90, 90), st.sampled_from([0.005, 0.3, 8]))
@example(0, 0, 0.3)
@example(10, 90, 8)
@example(359, -89.9, 0.3)
def test_a_field_keeps_its_shape_anywhere(ra, dec, size):
    centre = SkyCoord(ra, dec, unit="deg")
    stars = centre.directional_offset_by([0, 100, 230, 0] * u.deg, [size, size, size, 0] * u.deg)
    picture, name = sky_map(sample(stars.ra.deg, stars.dec.deg))
    moves, labels, frame = read(picture)
    dots = moves.cumsum(axis=0)
    assert "field" in name
    assert ((dots > 0) & (dots < frame)).all()
    drawn = np.sort(np.linalg.norm(dots[:, None] - dots, axis=2).ravel())
    true = np.sort(stars[:, None].separation(stars).deg.ravel())
    assert drawn.max() > 250
    assert drawn == pytest.approx(true * drawn.max() / true.max(), abs=5)
    assert {label[0] in "+-" for label in labels} == {True, False}


def test_north_is_up_and_east_is_left_across_ra_zero():
    moves, labels, _ = read(sky_map(sample([359, 1], [-0.5, 0.5]))[0])
    left, right = moves.cumsum(axis=0)
    assert left[1] < right[1]
    assert (labels["1°"], labels["359°"]) == pytest.approx((left[0], right[0]), abs=1)


@pytest.mark.parametrize("centre", [0, 180])
def test_the_whole_sky_is_hammers_projection(centre):
    ra, dec = centre + np.array([100, 45, 0, 0, -20, -170]), [30, -10, 90, -50, 0, 60]
    wcs = WCS({"CTYPE1": "RA---AIT", "CTYPE2": "DEC--AIT", "CRVAL1": centre, "CDELT1": -1})
    x, y = wcs.wcs_world2pix(ra, dec, 1)
    picture, name = sky_map(sample(ra, dec))
    moves, _, frame = read(picture)
    expected = frame / 2 + np.column_stack([x, -y]) * (frame[1] / 2 - 3) / y.max()
    assert "whole sky" in name
    assert np.abs(moves.cumsum(axis=0) - expected[np.lexsort((-y, x.round(6)))]).max() <= 0.5


@pytest.mark.parametrize("days", [0.001, 0.4, 20, 400, 9000])
def test_dates_are_labelled_where_they_fall(days):
    first = 60_000.25
    bars, labels, _ = read(timeline(sample(mjd=first + np.array([0, days]))))
    del labels["train"]
    assert len(labels) >= 3
    for label, x in labels.items():
        iso = f"2023-02-25T{label}" if ":" in label else f"{label}-01-01"[:10]
        share = (Time(iso, scale="tai").mjd - first) / days
        assert x == pytest.approx(bars[0, 0] + share * np.ptp(bars[:, 0]), abs=4)
