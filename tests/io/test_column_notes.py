"""A converted file gives the positions, epochs and times of its source. astropy is the oracle."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK5, SkyCoord
from astropy.io import fits, votable
from astropy.table import Table
from astropy.time import Time

import astrosplit as asp
from astrosplit.io.saving import FORMATS
from tests.archives.simulated import document, table_xml

STARS = 40
SKY = SkyCoord(np.linspace(10, 300, STARS), np.linspace(-60, 60, STARS), unit="deg")
CUT = Time("2020-03-01T00:00:00", scale="utc")
TIMES = CUT + np.resize([-9, 9], STARS) * u.s  # nearer than any two time scales are
WITH_HEADERS = [name for name in FORMATS if name != "csv"]


def vo(system, **columns):
    fields = {name: f'datatype="double" {about}' for name, (about, _) in columns.items()}
    rows = zip(*(np.broadcast_to(values, STARS) for _, values in columns.values()), strict=True)
    numbered = [(n, *row) for n, row in enumerate(rows)]
    body = table_xml(numbered, {"star": 'datatype="int"'} | fields)
    return document(system, body).replace(b'version="1.3"', b'version="1.4"')


def in_frame(system, lon, lat, **more):
    ra, dec = (f'ref="s" unit="deg" ucd="pos.eq.{axis};meta.main"' for axis in ("ra", "dec"))
    return vo(f'<COOSYS ID="s" {system}/>', x=(ra, lon), y=(dec, lat), **more)


def on_clock(origin, scale, values):
    system = f'<TIMESYS ID="s" timeorigin="{origin}" timescale="{scale}" refposition="GEOCENTER"/>'
    return vo(system, time=('ref="s" unit="d"', values))


OLD, PRECESSED = SKY.fk4, SKY.transform_to(FK5(equinox="J1975"))
VOTABLES = {
    "fk4": in_frame('system="eq_FK4" equinox="B1950"', OLD.ra.deg, OLD.dec.deg),
    "fk5": in_frame('system="eq_FK5" equinox="J1975"', PRECESSED.ra.deg, PRECESSED.dec.deg),
    "galactic": in_frame('system="galactic"', SKY.galactic.l.deg, SKY.galactic.b.deg),
    "epoch": in_frame(
        'system="ICRS" epoch="J1991.25"',
        SKY.ra.deg,
        SKY.dec.deg - (2016 - 1991.25) / 3600,
        pmra=('unit="mas/yr"', 0),
        pmdec=('unit="mas/yr"', 1000),
    ),
    "time in TCB": on_clock("2455197.5", "TCB", TIMES.tcb.jd - 2455197.5),
    "time in TAI": on_clock("MJD-origin", "TAI", TIMES.tai.mjd),
}


def in_fits(path, primary, header, unit="", **columns):
    hdu = fits.table_to_hdu(Table({"star": range(STARS), **columns}))
    hdu.header.update(header | {"TUNIT2": unit})
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(primary)), hdu]).writeto(path)


def by_astropy(path, **columns):
    Table({"star": range(STARS), **columns}).write(path, format="ascii.ecsv")


OTHERS = {
    "EQUINOX": lambda path: in_fits(path, {"EQUINOX": 1950.0}, {}, ra=OLD.ra.deg, dec=OLD.dec.deg),
    "time since MJDREF": lambda path: in_fits(
        path,
        {"MJDREFI": 51910, "MJDREFF": 7.4e-4},
        {"TIMESYS": "TT"},
        time=(TIMES.tt.mjd - 51910 - 7.4e-4) * 86_400,
    ),
    "time in a unit": lambda path: in_fits(
        path, {}, {}, "BJD - 2457000, days", time=TIMES.tdb.jd - 2457000
    ),
    "SkyCoord": lambda path: by_astropy(path, sky=PRECESSED),
    "time as a Time": lambda path: by_astropy(path, time=Time(TIMES.tai, format="mjd")),
}


def source_file(folder, kind):
    path = folder / "source.dat"
    path.write_bytes(VOTABLES[kind]) if kind in VOTABLES else OTHERS[kind](path)
    return path


def means_the_same(tables, kind):
    if kind.startswith("time"):
        labels = asp.split(tables, asp.Cut("time", test_from=CUT)).labels
        return list(labels == "test") == list(TIMES > CUT)
    truth = Table({"ra": SKY.ra.deg, "dec": SKY.dec.deg, "ref_epoch": [2016.0] * STARS})
    sides = asp.split([*tables, truth], asp.Sources(radius="0.3arcsec")).report.to_dict()["sides"]
    return sum(side["groups"] for side in sides.values()) == STARS


def converted(source, format, folder, cut=STARS // 2):
    """Two files, which hold all rows in their first order."""
    asp.split(source, asp.Cut("star", test_from=cut)).write(folder, format=format, html=False)
    return [next(folder.glob(f"{side}.*")) for side in ("train", "test")]


@pytest.mark.parametrize("format", WITH_HEADERS)
@pytest.mark.parametrize("kind", [*VOTABLES, *OTHERS])
def test_a_converted_file_and_its_own_conversion_mean_the_same(tmp_path, caplog, kind, format):
    source = source_file(tmp_path, kind)
    assert means_the_same([source], kind)
    sides = converted(source, format, tmp_path / "once")
    assert means_the_same(sides, kind)
    other = "parquet" if format == "votable" else "votable"
    again = [
        path
        for n, side in enumerate(sides)
        for path in converted(side, other, tmp_path / f"twice{n}", STARS // 4 * (1 + 2 * n))
    ]
    assert means_the_same(again, kind)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("kind", "fact"),
    [
        ("fk4", "x is in the frame fk4 B1950"),
        ("epoch", "x is at the epoch 1991.25"),
        ("time in TCB", "time is in JD - 2455197.5 TCB"),
        ("time since MJDREF", "MJDREFI is 51910"),
        ("EQUINOX", "EQUINOX is 1950.0"),
        ("SkyCoord", "sky.ra is in the frame fk5 J1975"),
    ],
)
def test_csv_says_what_it_cannot_record(tmp_path, caplog, kind, fact):
    converted(source_file(tmp_path, kind), "csv", tmp_path / "out")
    assert fact in caplog.text


def test_csv_of_plain_icrs_gives_no_warning(tmp_path, caplog):
    (source := tmp_path / "a.vot").write_bytes(in_frame('system="ICRS"', SKY.ra.deg, SKY.dec.deg))
    converted(source, "csv", tmp_path / "out")
    assert not caplog.messages


def test_other_readers_find_coosys_and_timesys_in_a_votable(tmp_path):
    found = {}
    for kind in ("fk4", "epoch", "time in TCB"):
        sides = converted(source_file(tmp_path, kind), "fits", tmp_path / kind)
        path = converted(sides[0], "votable", tmp_path / f"{kind} again", 5)[0]
        parsed = votable.parse(path, verify="exception")
        systems = {own.ID: own for own in (*parsed.iter_coosys(), *parsed.iter_timesys())}
        found[kind] = systems[parsed.get_first_table().fields[1].ref]
    assert (found["fk4"].system, found["fk4"].equinox) == ("eq_FK4", "B1950")
    assert (found["epoch"].system, found["epoch"].epoch) == ("ICRS", "J1991.25")
    clock = found["time in TCB"]
    assert (clock.timeorigin, clock.timescale, clock.refposition) == (2455197.5, "TCB", "GEOCENTER")


def test_the_frame_of_an_old_position_does_not_spread_to_one_that_states_none(tmp_path):
    table = Table({"star": range(STARS), "ra": SKY.ra.deg, "dec": SKY.dec.deg, "old": OLD.ra.deg})
    table["old"].meta["coosys"] = "fk4 B1950"
    assert means_the_same(converted(table, "votable", tmp_path / "out"), "fk4")


def test_ipac_gets_names_that_it_can_hold(tmp_path):
    names = ["star", "B-V", "B_V", "B+V", "[3.6]", "x" * 41, "x" * 40]
    table = Table(np.arange(STARS)[:, None] + np.arange(len(names)), names=names)
    path = converted(table, "ipac", tmp_path / "out")[0]
    saved = Table.read(path, format="ascii.ipac")
    assert saved.colnames == ["star", "B_V_2", "B_V", "B_V_3", "_3_6_", "x" * 34 + "_2", "x" * 40]
    assert list(saved[0]) == list(range(len(names)))
    for spelling in ("B+V", "_3_6_"):
        assert asp.split(path, asp.Cut(spelling, test_from=9)).test.colnames == names
    assert (table.colnames, table.meta) == (names, {})


def test_the_sign_of_a_position_in_seven_columns_survives_its_new_name(tmp_path):
    hours, degrees = SKY.ra.hms, SKY.dec.signed_dms
    parts = [*hours, np.where(degrees.sign < 0, "-", "+"), *degrees[1:]]
    names = ["star", "RAh", "RAm", "RAs", "DE-", "DEd", "DEm", "DEs"]
    table = Table([range(STARS), *parts], names=names)
    assert means_the_same(converted(table, "ipac", tmp_path / "out"), "parts")
