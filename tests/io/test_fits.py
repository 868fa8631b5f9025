import gzip
import warnings
from unittest import mock

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import labels, side

SIZES = ("NAXIS2", "PCOUNT", "THEAP", "CHECKSUM", "DATASUM")


def awkward_table(rng, rows):
    def ragged(dtype):
        return np.array(
            [rng.integers(0, 99, rng.integers(0, 6)).astype(dtype) for _ in range(rows)] + [None],
            object,
        )[:-1]

    hdu = fits.BinTableHDU.from_columns(
        [
            fits.Column("flags", "11X", array=rng.random((rows, 11)) < 0.5),
            fits.Column("id", "K", null=-1, array=np.r_[-1, np.arange(1, rows) // 2]),
            fits.Column("name", "6A", array=[f"s{i}" for i in range(rows)]),
            fits.Column("short", "PI()", array=ragged("i2")),
            fits.Column("unsigned", "I", bzero=32768, array=rng.integers(0, 65535, rows, "u2")),
            fits.Column("long", "QD()", array=ragged("f8")),
            fits.Column("bytes", "PB()", array=ragged("u1")),
            fits.Column("matrix", "6E", dim="(3,2)", unit="Jy", array=rng.random((rows, 2, 3))),
            fits.Column("ok", "L", array=rng.random(rows) < 0.5),
            fits.Column("scaled", "J", array=rng.integers(0, 999, rows)),
        ],
        name="CAT",
    )
    hdu.header["TSCAL10"], hdu.header["TZERO10"] = (0.25, "a scale"), 100.5
    hdu.header["HIERARCH ESO DET CHIP"], hdu.header["LONG"] = "A" * 30, ("A" * 100, "long")
    hdu.header["HISTORY"] = "made for a test"
    return hdu


def sums_to_minus_zero(hdus, index):
    """The standard's own test. astropy's fails on Kepler's files, which have no DATASUM."""
    place = hdus.fileinfo(index)
    with (gzip.open if hdus.filename().endswith(".gz") else open)(hdus.filename(), "rb") as stream:
        raw = stream.read()[place["hdrLoc"] : place["datLoc"] + place["datSpan"]]
    return int(np.frombuffer(raw, ">u4").sum(dtype="u8")) % (2**32 - 1) == 0


def assert_sides_hold_their_rows(source, out, sides, suffix, split_hdus):
    """Every card and cell, read back by astropy, with the checksums verified."""
    for name in set(sides):
        with fits.open(source) as before, fits.open(out / f"{name}{suffix}") as after:
            assert len(before) == len(after)
            for index, (old, new) in enumerate(zip(before, after, strict=True)):
                changing = SIZES if index in split_hdus else ()
                assert [c.image for c in old.header.cards if c.keyword not in changing] == [
                    c.image for c in new.header.cards if c.keyword not in changing
                ]
                assert [c.comment for c in old.header.cards] == [
                    c.comment for c in new.header.cards
                ]
                if "CHECKSUM" in old.header:
                    assert sums_to_minus_zero(after, index)
                if "DATASUM" in old.header:
                    assert new.verify_datasum() == new.verify_checksum() == 1
                own = np.array(sides) == name if index in split_hdus else slice(None)
                if old.is_image:
                    np.testing.assert_array_equal(
                        new.data, old.data if old.data is None else old.data[own]
                    )
                    continue
                for column in old.columns.names:
                    expected, found = (
                        np.asarray(old.data[column])[own],
                        np.asarray(new.data[column]),
                    )
                    if expected.dtype == object:
                        assert list(map(list, found)) == list(map(list, expected))
                    else:
                        np.testing.assert_array_equal(found, expected)


@settings(max_examples=settings.default.max_examples // 4)
@given(st.integers(0, 2**32), st.integers(8, 60), st.sampled_from([5, 333, 2**22]))
def test_everything_survives(tmp_path_factory, seed, rows, block):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("fits")
    primary = fits.PrimaryHDU(rng.random((3, 4)), fits.Header([("OBSERVER", "x", "a comment")]))
    hdus = [primary, awkward_table(rng, rows), fits.ImageHDU(rng.random((2, 5)), name="PSF")]
    fits.HDUList(hdus).writeto(folder / "in.fits", checksum=True)
    result = asp.split(folder / "in.fits", asp.Sources("id"), validation=0.2, balance=True)
    with mock.patch("astrosplit.io.fits_rows.BLOCK_BYTES", block):
        report = result.write(folder / "out", html=False)
    assert labels(result)[0] == "excluded"
    assert_sides_hold_their_rows(folder / "in.fits", folder / "out", labels(result), ".fits", [1])
    heaps = [fits.getval(path, "PCOUNT", 1) for path in (folder / "out").glob("*.fits")]
    assert sum(heaps) == fits.getval(folder / "in.fits", "PCOUNT", 1)
    assert any("HDU 0, HDU PSF" in line for line in report.not_checked)


def test_shared_heap_arrays_and_a_gap_before_the_heap(tmp_path):
    rows = np.zeros(20, [("id", ">i4"), ("count", ">i4"), ("offset", ">i4")])
    rows["id"], rows["count"], rows["offset"] = np.arange(20), 4, np.arange(20) % 3 * 2
    header = fits.BinTableHDU.from_columns(
        [fits.Column("id", "J"), fits.Column("v", "PB(4)")]
    ).header
    header.update(NAXIS2=20, PCOUNT=108, THEAP=340, TFORM2="PB(4)")
    body = (rows.tobytes() + bytes(100) + bytes(range(1, 9))).ljust(2880, b"\0")
    heads = (fits.PrimaryHDU().header.tostring() + header.tostring()).encode()
    (tmp_path / "in.fits").write_bytes(heads + body)
    result = asp.split(tmp_path / "in.fits", asp.Sources("id"))
    result.write(tmp_path / "out", html=False)
    assert_sides_hold_their_rows(
        tmp_path / "in.fits", tmp_path / "out", labels(result), ".fits", [1]
    )
    assert fits.getval(tmp_path / "out/train.fits", "PCOUNT", 1) == 8


def test_ids_are_read_as_fits_defines_them(tmp_path):
    big = np.arange(30, dtype="u8") + np.uint64(2**64 - 30)
    names = [b"M31   ", b"M31\0\0\0", b"m31\0zz", *(b"%6d" % i for i in range(27))]
    table = Table({"big": big, "name": np.array([b"abcdef"] * 30)})
    table.write(tmp_path / "in.fits")
    raw = (tmp_path / "in.fits").read_bytes()
    for name in names:
        raw = raw.replace(b"abcdef", name, 1)
    (tmp_path / "in.fits").write_bytes(raw)
    assert labels(asp.split(tmp_path / "in.fits", asp.Sources("big"))) == [
        side(str(i)) for i in big
    ]
    expected = [side("m31")] * 3 + [side(str(i)) for i in range(27)]
    assert labels(asp.split(tmp_path / "in.fits", asp.Sources("name"))) == expected


def test_an_hdu_as_long_as_the_table_needs_a_decision(tmp_path, split):
    rng, path = np.random.default_rng(0), tmp_path / "spectra.fits"
    flux = fits.ImageHDU(rng.random((40, 7), "f4"), name="FLUX")
    scores = fits.BinTableHDU(Table({"snr": rng.random(40)}), name="SCORES")
    fits.HDUList([fits.PrimaryHDU(), scores, awkward_table(rng, 40), flux]).writeto(
        path, checksum=True
    )
    assert split(path, "--id", "id").refused("--aligned SCORES,FLUX", "--aligned none")
    assert split(path, "--id", "id", "--aligned", "WAVE").refused("SCORES, FLUX")
    for aligned, split_hdus in (("flux,1", [1, 2, 3]), ("none", [2])):
        run = split(path, "--id", "id", "--aligned", aligned)
        assert_sides_hold_their_rows(
            path, run.out, list(run.assignments.split), ".fits", split_hdus
        )


def test_header_keywords_and_file_names_serve_as_columns(tmp_path):
    for i in range(12):
        Table({"flux": [1.0, 2.0]}, meta={"OBJECT": f"KIC {i // 2}"}).write(
            tmp_path / f"{i:02}.fits"
        )
    by_object = labels(asp.split(tmp_path, asp.Sources("object"), test=0.5))
    assert by_object == [side(f"kic{i // 4}", "0.5") for i in range(24)]
    by_file = labels(asp.split(tmp_path / "*.fits", asp.Sources("filename"), test=0.5))
    assert by_file == [side(f"{i // 2:02}.fits", "0.5") for i in range(24)]


@pytest.mark.parametrize(
    ("name", "flags", "hdu"),
    [
        ("detections/matchedCatalogTract_0_r.fits.gz", "--radius 1arcsec", 1),
        ("formats/hsc_src_multihdu_vla.fits.gz", "--radius 1arcsec --aligned none", 1),
        ("formats/hsc_src_multihdu_vla.fits.gz", "--id id --hdu 3 --aligned none", 3),
        ("formats/fermi_4lac_dr3_tnull.fits", "--radius 1arcsec", 1),
        ("formats/lco_sextractor_ldac.fits", "--id NUMBER", 2),
        ("formats/zall-pix-iron_10rows.fits", "--id TARGETID --balance", 1),
        ("formats/astropy_fits_samples/ascii.fits", "--id b --balance", 1),
        ("formats/astropy_fits_samples/tb.fits", "--id c2 --balance", 1),
        ("images/kepler/kplr011442793-2010009091648_llc.fits", "--id CADENCENO", 1),
    ],
)
def test_real_files_survive(data, split, name, flags, hdu):
    run = split(data / name, *flags.split())
    suffix = ".fits.gz" if name.endswith(".gz") else ".fits"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_sides_hold_their_rows(
            data / name, run.out, list(run.assignments.split), suffix, [hdu]
        )


@pytest.fixture(scope="module")
def sound_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "in.fits"
    awkward_table(np.random.default_rng(0), 100).writeto(path, checksum=True)
    return path.read_bytes()


@pytest.mark.parametrize("kept", [5, 1000, 3000, 9000, -2900])
def test_truncated_files_are_refused(split, csv, sound_file, kept):
    assert split(csv(sound_file[:kept], "a.fits"), "--id", "id").refused("truncated")
    packed = gzip.compress(sound_file)
    assert split(csv(packed[: kept % len(packed)], "a.fits.gz"), "--id", "id").refused("truncated")


@given(
    st.lists(
        st.tuples(st.integers(2880, 12000), st.sampled_from(list(b"09-.' PX\xff\0"))), max_size=40
    )
)
def test_damage_gives_a_split_or_a_refusal(tmp_path_factory, sound_file, changes):
    raw, folder = bytearray(sound_file), tmp_path_factory.mktemp("damage")
    for at, byte in changes:
        raw[at] = byte
    (folder / "in.fits").write_bytes(raw)
    try:
        asp.split(folder / "in.fits", asp.Sources("id")).write(folder / "out", html=False)
    except asp.AstrosplitError:
        assert not (folder / "out").exists()
    else:
        assert (folder / "out/train.fits").stat().st_size % 2880 == 0
