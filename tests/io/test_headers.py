import bz2
import gzip
import shutil

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

import astrosplit as asp
from astrosplit.columns.observations import HeaderOptions, Observations
from astrosplit.io.headers import FitsFile
from tests.oracles import components, image, labels, same_partition, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


def derived(path):
    table = Observations([FitsFile(path)], HeaderOptions())
    columns = table.read([field.name for field in table.fields], None)
    return {name: column.cell(0) for name, column in columns.items()}


@pytest.fixture
def frames(tmp_path):
    folder = tmp_path / "frames"
    for i in range(24):
        keywords = {"OBJECT": f"field {i % 8}", "RA": f"{i % 8}:00:00", "DEC": "-00:30:00"}
        keywords |= {"MJD-OBS": 60000.2 + i // 2, "EXPTIME": 60, "LONGITUD": -70.7}
        image(folder / f"{i:02}.fits", INSTRUME="AB"[i % 2], **keywords)
    return folder


@pytest.mark.parametrize(
    ("flags", "groups"),
    [
        ("--id object", np.arange(24) % 8),
        ("--radius 1deg --balance", np.arange(24) % 8),
        ("--period night --balance", np.arange(24) // 2),
        ("--instrument instrument", np.arange(24) % 2),
        ("--hold-out INSTRUME=b", np.arange(24) % 2),
        ("--future", np.arange(24)),
    ],
)
def test_every_rule_works_on_images_and_sides_are_links(frames, split, flags, groups):
    run = split(frames, *flags.split())
    assert same_partition(run.assignments.group, groups)
    assert "symbolic links" in run.stdout
    for path, name in zip(sorted(frames.iterdir()), run.assignments.split, strict=True):
        assert (run.out / name / path.name).readlink() == path


def test_copies_replace_links_and_the_inputs_stay_untouched(frames, split):
    before = {path: path.read_bytes() for path in frames.iterdir()}
    out = split(frames, "--id", "OBJECT").out
    for flags in (["--copy"], [], ["--copy", "--salt", "x", "--replace"]):
        assert split(frames, "--id", "OBJECT", *flags, out=out).status == 0
        placed = list(out.glob("t*/*.fits"))
        assert [path.is_symlink() for path in placed] == [not flags] * 24
        assert {frames / path.name: path.read_bytes() for path in placed} == before
    assert {path: path.read_bytes() for path in frames.iterdir()} == before
    split(out / "train", "--id", "OBJECT", "--replace", out=out).refused("would replace the input")
    result = asp.split(frames, asp.Sources("target"))
    assert result.test == [
        p for i, p in enumerate(sorted(before)) if side(f"field{i % 8}") == "test"
    ]


def test_compressed_files_and_extensions(tmp_path):
    plain = image(
        tmp_path / "a.fits",
        extensions=[fits.ImageHDU(np.ones((50, 50)), fits.Header({"OBJECT": "M31"}))],
    )
    (tmp_path / "b.fits.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "c.fits.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    tiles = fits.CompImageHDU(np.ones((50, 50), "i4"), fits.Header({"OBJECT": "m 31"}))
    fits.HDUList([fits.PrimaryHDU(), tiles]).writeto(tmp_path / "d.fits.fz")
    image(tmp_path / "e.fits", OBJECT="M33")
    assert same_partition(
        asp.split(tmp_path, asp.Sources("OBJECT"), balance=True).groups, list("aaaab")
    )


def test_a_bad_card_keeps_its_file_and_a_bad_file_is_named(frames, split):
    victim = frames / "07.fits"
    raw = victim.read_bytes()
    victim.write_bytes(raw.replace(b"EXPTIME =  ", b"EXPTIME ='\xff"))
    assert split(frames, "--future").report["rows"] == 24
    for content in (raw[:3000], raw[:100], b"", b"not FITS at all", gzip.compress(raw)[:-30]):
        victim.write_bytes(content)
        assert split(frames, "--id", "OBJECT").refused("07.fits")


def test_a_file_that_spans_periods_or_a_cut_is_on_no_side(frames):
    for name, start in (("long", 60003.2), ("brief", 60003.21)):
        days = 5 if name == "long" else 0
        image(
            frames / f"{name}.fits",
            **{"MJD-OBS": start, "EXPTIME": days * 86400, "LONGITUD": -70.7},
        )
    for rule in (asp.Periods("night"), asp.Periods("3d", longitude=0), asp.Cut(test_from=60006)):
        options = {} if isinstance(rule, asp.Cut) else {"balance": True}
        assert asp.split(frames, rule, **options).excluded == [frames / "long.fits"]


def test_a_column_beats_a_keyword_of_its_name(tmp_path):
    for i in range(3):
        Table({"object": np.arange(30)}, meta={"OBJECT": f"f{i}", "RA": 1.0, "DEC": 2.0}).write(
            tmp_path / f"{i}.fits"
        )
    assert (
        labels(asp.split(tmp_path, asp.Sources("object"))) == [side(str(i)) for i in range(30)] * 3
    )
    assert len(asp.split(tmp_path, asp.Categories("object"), per_file=True).labels) == 3


@pytest.mark.parametrize(
    ("keywords", "instant"),
    [
        ({"DATE-OBS": "19/05/94", "TIME-OBS": "15:41:16"}, Time("1994-05-19T15:41:16")),
        ({"DATE-OBS": "2020-01-02T03:04:05", "TIME-OBS": "03:04:05"}, Time("2020-01-02T03:04:05")),
        ({"MJD-BEG": 60000.5, "TIMESYS": "TAI"}, Time(60000.5, format="mjd", scale="tai")),
        (
            {"TSTART": 86400.0, "MJDREF": 50814.0, "TIMESYS": "TT"},
            Time(50815, format="mjd", scale="tt"),
        ),
        ({"OBSJD": 2459000.75}, Time(2459000.75, format="jd")),
    ],
)
def test_start_times(tmp_path, keywords, instant):
    start = float(derived(image(tmp_path / "a.fits", **keywords))["start_mjd"])
    assert start == pytest.approx(instant.utc.mjd, abs=1e-8)


def test_a_spacecraft_has_no_night(tmp_path):
    place = {"MJD-OBS": 60000.2, "OBSGEO-X": 1.8e6, "OBSGEO-Y": -5.2e6, "OBSGEO-Z": -3.2e6}
    assert derived(image(tmp_path / "a.fits", **place))["night"] == "2023-02-24"
    assert "night" not in derived(image(tmp_path / "b.fits", **place | {"OBSGEO-Z": 1.5e9}))


@settings(max_examples=settings.default.max_examples // 6)
@given(st.integers(0, 2**32), st.sampled_from([(0, 0), (359.99, -40), (123, 89.99)]))
def test_overlap_equals_polygons_on_the_tangent_plane(tmp_path_factory, seed, centre):
    rng, folder, outlines = np.random.default_rng(seed), tmp_path_factory.mktemp("wcs"), []
    plane = WCS(
        {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": centre[0], "CRVAL2": centre[1]}
    )
    for i in range(25):
        ra, dec = map(float, plane.all_pix2world(*rng.uniform(-0.15, 0.15, 2), 1))
        keywords = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
        keywords |= {
            "CDELT1": rng.choice([-1, 1]) * 0.002,
            "CDELT2": 0.002,
            "CROTA2": rng.uniform(0, 360),
        }
        path = image(
            folder / f"{i:02}.fits",
            np.ones(rng.integers(2, 40, 2), "u1"),
            CRPIX1=3,
            CRPIX2=3,
            **keywords,
        )
        corners = plane.all_world2pix(WCS(fits.getheader(path)).calc_footprint(center=False), 1)
        outlines.append(Polygon([*corners, corners[0]], closed=True))
    linked = np.array([[a.intersects_path(b) for b in outlines] for a in outlines])
    result = asp.split(folder, asp.Sources(overlap=True, cell_order=20), balance=True)
    assert same_partition(result.groups, components(linked))


def test_overlap_spans_extensions_and_frames_but_not_shared_edges(tmp_path):
    def wcs(x, kinds=("RA---TAN", "DEC--TAN"), at=(10.0, 20.0)):
        keys = ("CTYPE1", "CTYPE2", "CRVAL1", "CRVAL2", "CDELT1", "CDELT2", "CRPIX1", "CRPIX2")
        return dict(zip(keys, (*kinds, *at, 0.01, 0.01, x, 5), strict=True))

    galactic = WCS(wcs(5)).pixel_to_world(4, 4).galactic
    image(tmp_path / "a.fits", **wcs(5))
    image(tmp_path / "b.fits", **wcs(15))
    image(
        tmp_path / "c.fits",
        extensions=[fits.CompImageHDU(np.ones((10, 10)), fits.Header(wcs(20)))],
        **wcs(90),
    )
    image(
        tmp_path / "d.fits",
        np.ones((2, 2)),
        **wcs(1, ("GLON-TAN", "GLAT-TAN"), (galactic.l.deg, galactic.b.deg)),
    )
    image(tmp_path / "e.fits")
    result = asp.split(tmp_path, asp.Sources(overlap=True), balance=True)
    assert same_partition(result.groups, list("abbax"))
    assert labels(result)[-1] == "excluded"
    with pytest.raises(asp.ColumnError, match="Only images"):
        asp.split({"ra": [1] * u.deg}, asp.Sources(overlap=True))


@pytest.mark.filterwarnings("ignore")
def test_keywords_of_real_files_equal_astropys(data):
    for path in sorted((data / "images").glob("*/*")):
        with fits.open(path) as hdus:
            for own, hdu in zip(FitsFile(path).hdus, hdus, strict=True):
                for card in hdu.header.cards:
                    try:
                        expected = hdu.header[card.keyword]
                    except fits.VerifyError:
                        continue
                    if isinstance(expected, str | int | float):
                        assert own.header.get(card.keyword.upper(), expected) == expected, card


def test_known_answers_for_real_images(data, split, tmp_path):
    images = data / "images"
    cos = split(images / "hst_cos", "--radius", "1arcsec")
    assert (
        cos.report["rows"],
        cos.dependencies["FLATFILE"]["values"],
        cos.dependencies["DEADTAB"]["values"],
    ) == (20, 4, 2)
    assert not {"ASN_TAB", "BIASFILE"} & set(cos.dependencies)

    uves = split(images / "eso_uves", "--period", "night", "--balance")
    assert (uves.report["rows"], uves.report["groups"]) == (25, 2)
    assert uves.dependencies["MASTER_BIAS_BLUE"]["kind"] == "bias"
    assert derived(min((images / "eso_uves").iterdir()))["target"] == "MN-Lup"

    jwst = split(images / "jwst_nirspec", "--future").dependencies
    assert jwst["R_DARK"]["status"] == jwst["CRDS_CTX"]["status"] == "universal"

    acs = [
        split(images / "hst_acs_header_only", "--hold-out", f"filename={path.name}").dependencies
        for path in (images / "hst_acs_header_only").iterdir()
    ]
    for name, shared in (("BIASFILE", 2), ("DARKFILE", 2), ("PFLTFILE", 0)):
        assert [own[name]["status"] for own in acs].count("shared") == shared

    assert split(images / "kepler", "--future").dependencies["QUARTER+CHANNEL"]["proxy"]
    assert (
        split(images / "lco", "--radius", "1arcsec").dependencies["L1IDFLAT"]["status"] == "shared"
    )
    assert split(images, "--radius", "1arcmin").report["rows"] == 62
    shutil.copytree(images / "odd_headers", tmp_path / "odd")
    image(tmp_path / "odd/other.fits", OBJECT="x")
    assert split(tmp_path / "odd", "--separate", "OBJECT").report["excluded"] == {}
