import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Column, QTable, Table
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import PositionColumns, read_positions


def read(table, missing=(), **names):
    columns = PositionColumns(**names)
    return np.array(
        read_positions(
            Dataset(table if isinstance(table, list) else [table], columns.fields, missing),
            columns,
            "position",
        )
    )


@pytest.mark.parametrize(
    "names",
    [
        "RA DEC", "ra decl", "RAJ2000 DEJ2000", "_RAJ2000 _DEJ2000", "RA_ICRS DE_ICRS",
        "ALPHA_J2000 DELTA_J2000", "raMean decMean", "s_ra s_dec", "ra_deg dec_deg",
        "RAdeg DEdeg", "R.A. Dec.", "TARGET_RA TARGET_DEC", "right_ascension declination",
    ],
)  # fmt: skip
def test_usual_names_are_found_among_lookalikes(names):
    ra, dec = names.split()
    decoys = ["ra_error", "dec_error", "pmra", "pmdec", "ra_01", "dec_01", "radius", "rad", "delta"]
    assert read(dict.fromkeys(decoys, (1.0,)) | {ra: [10.0], dec: [20.0]}).tolist() == [[10], [20]]


def test_a_main_ucd_beats_a_name():
    table = Table({"ra": [1.0], "dec": [2.0]})
    table["x"] = Column([3.0], meta={"ucd": "POS_EQ_RA_MAIN"})
    table["y"] = Column([4.0], meta={"ucd": "pos.eq.dec;meta.main"})
    assert read(table).tolist() == [[3], [4]]


def test_two_pairs_are_ambiguous_only_if_they_differ():
    table = {"ra": [10.0], "dec": [20.0], "RAJ2000": ["00:40:00"], "DEJ2000": ["+20:00:00"]}
    assert read(table).tolist() == [[10], [20]]
    with pytest.raises(asp.ColumnError, match=r"(?s)--ra ra --dec dec.*--ra RAJ2000 --dec DEJ2000"):
        read(table | {"ra": [11.0]})
    assert read(table | {"ra": [11.0]}, ra="raj2000").tolist() == [[10], [20]]


def test_units_come_from_the_table_the_name_or_the_user():
    radians = np.radians([[150.0], [-30.0]])
    for table, names in [
        (QTable({"ra": [10] * u.hourangle, "dec": [-1800] * u.arcmin}), {}),
        ({"ra": radians[0] * u.rad, "dec": radians[1] * u.rad}, {}),
        ({"ra_rad": radians[0], "dec_rad": radians[1]}, {}),
        ({"ra": radians[0], "dec": radians[1]}, {"unit": "rad"}),
        ({"ra": [10.0], "dec": [-30.0]}, {"unit": "hours"}),
        ({"ra": [" 150,0 "], "dec": ["-3e1"]}, {}),
    ]:
        np.testing.assert_allclose(read(table, **names), [[150], [-30]])


@given(
    st.floats(0, 359.9),
    st.floats(-90, 90) | st.floats(-1, 0),
    st.sampled_from([":", " ", "fromunit"]),
)
def test_sexagesimal_equals_astropy(ra, dec, separator):
    place = SkyCoord(ra, dec, unit="deg")
    table = {
        "ra": [place.ra.to_string(u.hourangle, sep=separator, precision=5)],
        "dec": [place.dec.to_string(sep=separator, precision=4, pad=True, alwayssign=True)],
    }
    np.testing.assert_allclose(read(table), [[ra], [dec]], atol=1e-7, rtol=0)


def test_placeholders_are_missing_and_negative_ra_is_real():
    table = {"ra": [-999, 10, np.nan, -99, 0, 999], "dec": [5, -9999, 5, 5, 0, 5]}
    ra, dec = read(table, missing=["999"])
    assert np.isnan(dec).tolist() == np.isnan(ra).tolist() == [1, 1, 1, 0, 0, 1]
    assert ra[3] == -99


@pytest.mark.parametrize(
    ("ra", "dec"),
    [(10, 90.001), (361, 0), (np.inf, 0), ("25:00:00", 0), ("10:61:00", 0), ("x1", 0)],
)
def test_impossible_coordinates_name_their_row_through_all_inputs(ra, dec):
    good = {"ra": [1.0, 2.0], "dec": [0.0, 0.0]}
    with pytest.raises(asp.DataError, match="in row 1 ") as caught:
        read([good, {"ra": [1, ra], "dec": [0, dec]}])
    assert list(caught.value.rows) == [3]


@given(
    st.floats(0, 359.9),
    st.floats(-89, 89),
    st.sampled_from(["decimal", "hmsdms", ":", " "]),
    st.sampled_from([" ", ", ", "\t"]),
    st.booleans(),
)
def test_one_column_may_hold_both_angles(ra, dec, style, between, signed):
    sky = SkyCoord(ra, dec, unit="deg")
    options = {"precision": 7} | ({"sep": style} if len(style) == 1 else {})
    halves = [f"{ra:.9f}", f"{dec:+.9f}"]
    if style != "decimal":
        halves = [
            sky.ra.to_string("hour", **options),
            sky.dec.to_string(alwayssign=True, **options),
        ]
    cell = between.join(halves).replace("+", "+" * signed)
    found = read({"coordinates": [cell, "~", "No Coord."]})
    assert found[:, 0] == pytest.approx([ra, dec], abs=1e-7)
    assert np.isnan(found[:, 1:]).all()


def test_the_name_of_one_column_gives_its_frame():
    sky = SkyCoord(10, -20, unit="deg")
    for name, frame in (("Gal", "galactic"), ("FK4,B1950/1950", "fk4")):
        table = {f"coord2 ({name})": [sky.transform_to(frame).to_string(precision=8)]}
        assert read(table)[:, 0] == pytest.approx([10, -20], abs=1e-4)
        assert read(table | {"coord3 (ICRS,J2000/2000)": ["(1.5,2.5)"]}).tolist() == [[1.5], [2.5]]


def test_a_column_of_pixels_is_no_position_and_one_angle_is_not_two():
    table = {"id": range(30), "coords": ["(1023, 880)"] * 30}
    assert asp.split(table, asp.Sources("id")).report.rows == 30
    for cells in (["10.5"], [10.5]):
        with pytest.raises(asp.AstrosplitError, match="both RA and Dec"):
            read({"x": cells}, ra="x", dec="x")


def test_the_first_of_several_values_counts():
    table = {
        "ra": ["01:00:00,1:00:00.1", "15.5,15.6", "01:00:00,6"],
        "dec": ["-1:30:0,-1:30:1"] * 3,
    }
    assert read(table) == pytest.approx(np.array([[15, 15.5, 15.0025], [-1.5] * 3]))
