"""Tables and arrays that follow the main input, and columns that only one table has."""

import gzip
import io

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table

import astrosplit as asp
from tests.oracles import ids_on_sides, side
from tests.pictures import files_in, noise, save

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
TRAIN, _, TEST = ids_on_sides(6)
IDS = np.array(TRAIN + TEST)
OBJECTS = pd.DataFrame({"id": IDS, "kind": list("ab" * 6), "z": np.arange(12) % 3})
CURVES = pd.DataFrame({"id": np.tile([*IDS, 999], 2), "mjd": np.repeat([60000, 60100], 13)})


def test_a_companion_follows_by_id_and_does_not_decide(split, csv, partition_rows):
    objects = csv(OBJECTS.to_csv(index=False), "objects.csv")
    spelt = CURVES.assign(id="ID" + CURVES.id.astype(str))
    curves = csv(gzip.compress(spelt.to_csv(index=False).encode()), "curves.csv.gz")
    run = split(objects, "--with", curves, "--id", "id", "--balance")
    assert run.assignments.equals(split(objects, "--id", "id", "--balance").assignments)
    assert run.report["excluded"] == {"unmatched": 2}
    assert files_in(run.out / "excluded") == ["curves.csv.gz"]
    stored = asp.load(run.out)
    for name in ("train", "test"):
        wanted = spelt[CURVES.id.isin(getattr(stored, name).id)].values.tolist()
        assert pd.read_csv(run.out / name / curves.name).values.tolist() == wanted
        assert stored.companions(name)[0].values.tolist() == wanted
    assert stored.ledger.show().test == "opened"
    (run.out / "train" / curves.name).write_bytes(gzip.compress(b"id,mjd\n"))
    with pytest.raises(asp.FileError, match="was changed"):
        stored.companions("train")


@pytest.mark.parametrize("flag", [[], ["--with"]], ids=["an input", "a companion"])
def test_a_class_holds_for_the_measurements(split, csv, flag, partition_rows):
    curves, objects = csv(CURVES.to_csv(index=False), "c.csv"), csv(OBJECTS.to_csv(index=False))
    flags = "--id", "id", "--stratify", "kind", "--test", 0.5
    classes = split(curves, *flag, objects, *flags).report["classes"]
    rows = 6 if flag else 9
    assert [(classes[kind]["train"], classes[kind]["test"]) for kind in "ab"] == [(rows, rows)] * 2


@pytest.mark.parametrize("flag", [[], ["--with"]], ids=["an input", "a companion"])
def test_a_cut_parts_the_light_curves_and_each_object_goes_with_its_own(
    split, audit, csv, flag, partition_rows
):
    rows = CURVES[(CURVES.id != TEST[0]) | (CURVES.mjd == 60000)]
    curves, objects = csv(rows.to_csv(index=False), "c.csv"), csv(OBJECTS.to_csv(index=False))
    run = split(objects, *flag, curves, "--id", "id", "--test-from", 60050)
    assert len(run.assignments) == 12 + (0 if flag else len(rows))
    assert run.assignments.split[:12].tolist() == ["train"] * 6 + ["excluded"] + ["test"] * 5
    assert run.report["excluded"].get("unmatched") == (2 if flag else None)
    test = pd.read_csv(run.out / "test/c.csv")
    assert test[test.id != 999].values.tolist() == [[star, 60100] for star in TEST[1:]]
    assert set(pd.read_csv(run.out / "train/c.csv").mjd) == {60000}
    assert len(asp.load(run.out).test) == (5 if flag else 2)
    sides = "--train", run.out / "train", "--test", run.out / "test"
    assert audit(*sides, "--id", "id", "--future").status == 0


def test_an_object_on_two_sides_takes_its_labels_to_both(split, csv):
    curves, objects = csv(CURVES.to_csv(index=False), "c.csv"), csv(OBJECTS.to_csv(index=False))
    out = split(curves, "--with", objects, "--id", "id", "--report-only", "--future").out
    for name in ("train", "test"):
        assert (out / name / objects.name).read_text() == objects.read_text()


def test_each_table_lends_what_the_other_lacks():
    rules = asp.Sources("id"), asp.Cut("mjd", 60050), asp.Holdout("z", [2])
    result = asp.split(OBJECTS, *rules, companions=CURVES)
    assert (len(result.labels), result.test.id.tolist()) == (12, TEST[2::3])
    assert result.companions("test")[0].values.tolist() == [[star, 60100] for star in TEST[2::3]]


def test_measurements_with_an_unusual_time_borrow_none(split, csv):
    first = csv(CURVES.to_csv(index=False), "a.csv")
    second = csv(CURVES.rename(columns={"mjd": "when"}).to_csv(index=False), "b.csv")
    assert split(first, second, "--id", "id", "--future").refused("b.csv", "--time")
    others = csv({"id": IDS + 5000, "kind": "a"})
    assert split(first, others, "--id", "id", "--stratify", "kind").refused("no column 'kind'")


def test_equal_ids_in_equal_order_follow_row_for_row():
    features = CURVES[["id"]].assign(number=range(26))
    result = asp.split(CURVES, asp.Sources("id"), asp.Cut("mjd", 60050), companions=features)
    assert result.companions("test")[0].number.tolist() == result.test.index.tolist()


def test_the_evidence_in_a_companion_links_the_main_rows(split, csv, tmp_path):
    objects, stamps = csv(OBJECTS.to_csv(index=False)), noise(12)
    stamps[0] = stamps[11].T
    np.savez(tmp_path / "stamps.npz", id=IDS[::-1], stamps=stamps)
    groups = split(objects, "--with", tmp_path / "stamps.npz", "--id", "id").assignments.group
    assert (groups.nunique(), groups[0]) == (11, groups[11])
    seen = CURVES.assign(
        ra=np.where(CURVES.id == IDS[11], IDS[0], CURVES.id) % 99, dec=CURVES.mjd / 1e7
    )
    groups = asp.split(OBJECTS, asp.Sources("id", "1arcsec"), companions=seen).groups
    assert groups[0] == groups[11] != groups[1]


def test_arrays_of_every_kind_follow_row_for_row(split, csv, tmp_path, partition_rows):
    table, cube = csv({"id": IDS}), noise(12, (5, 6, 2)).astype(">f4")
    labels = np.arange(12) % 2
    np.save(tmp_path / "y.npy", labels)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(cube))
    np.savez_compressed(
        tmp_path / "all.npz", x=np.asfortranarray(cube), y=-labels, grid=np.arange(5)
    )
    with h5py.File(tmp_path / "cube.h5", "w") as root:
        root.update({"grid": np.arange(5), "a/cube": cube, "b/cube": cube + 1})
    more = [csv({"n": range(12)}, "more.csv"), *tmp_path.glob("*.np?"), tmp_path / "cube.h5"]
    flags = (word for path in more for word in ("--with", path))
    run = split(table, *flags, "--id", "id", "--stratify", "n", "--bins", 2)
    assert run.report["warnings"] == []
    for name in ("train", "test"):
        rows, folder = run.assignments.split == name, run.out / name
        assert pd.read_csv(folder / "more.csv").n.tolist() == np.flatnonzero(rows).tolist()
        assert np.load(folder / "y.npy").tolist() == labels[rows].tolist()
        with np.load(folder / "all.npz") as arrays, h5py.File(folder / "cube.h5") as root:
            for own in (np.load(folder / "fortran.npy"), arrays["x"], root["a/cube"][:]):
                assert (own.dtype, own.tolist()) == (cube.dtype, cube[rows].tolist())
            assert root["b/cube"][:].tolist() == (cube[rows] + 1).tolist()
            assert len(arrays["grid"]) == len(root["grid"]) == 5
    assert len(asp.load(run.out).companions("test")) == 5


def test_an_array_in_memory_is_written_and_may_give_the_classes(tmp_path):
    labels = np.arange(12) // 6
    result = asp.split(
        {"id": IDS}, asp.Sources("id"), companions=labels, stratify="array", test=0.5
    )
    result.write(tmp_path / "out", html=False)
    assert asp.load(tmp_path / "out").companions("test")[0].tolist() == [0, 0, 0, 1, 1, 1]


def test_each_side_of_an_audit_has_its_own_array(audit, csv, tmp_path):
    stamps = noise(12)
    stamps[8] = stamps[2, ::-1]
    sides = "--train", csv({"id": TRAIN}, "train.csv"), "--test", csv({"id": TEST}, "test.csv")
    test, train = (
        save(tmp_path / "X_test.npy", stamps[6:]),
        save(tmp_path / "X_train.npy", stamps[:6]),
    )
    assert audit(*sides).status == 0
    (leak,) = audit(*sides, "--with", test, "--with", train).report["leaks"]["examples"]
    assert (leak["row"], leak["match_row"], leak["match_file"]) == (2, 2, str(sides[1]))
    assert audit(*sides, "--with", save(tmp_path / "X.npy", stamps[:6])).refused("any of 2 inputs")


def npy_bytes(array, **options):
    np.save(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npy", npy_bytes(np.zeros((11, 3))), "has 11 rows, and the main input has 12"),
        ("x.npy", npy_bytes(np.array([{}] * 12)), "needs pickle"),
        ("x.npy", npy_bytes(np.zeros((12, 3)))[:-8], "states 288 bytes"),
        ("x.npy", npy_bytes(np.zeros(12))[:40], "damaged"),
        ("x.npy", npy_bytes(np.float64(1)), "holds no rows"),
        ("x.npz", b"PK\3\4 and no more", "damaged"),
        ("x.csv", b"name\n1\n", "no id column"),
        ("x.csv", b"id\n-5\n", "is in the main input"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_bad_companion_is_named(split, csv, name, content, cause):
    assert split(csv({"id": IDS}), "--with", csv(content, name), "--id", "id").refused(name, cause)


def test_an_unused_array_is_mentioned(split, csv, tmp_path):
    table = csv({"id": IDS}, "in/table.csv")
    save(tmp_path / "in/stamps.npy", noise(12))
    save(tmp_path / "in/other.npy", noise(3))
    save(tmp_path / "in/a/1.png", noise(1)[0])
    report = split(table.parent, "--id", "id").report
    assert f"--with {table.parent}/stamps.npy" in report["warnings"][0]
    assert "other.npy" in report["not_checked"][0]
    assert "1 picture" in report["not_checked"][1]


def snana(folder, name, ids, kept=slice(None), shift=0):
    """Object `n` has `n % 4` measurements, whose flux is its id."""
    counts, flux = ids % 4, np.concatenate([[star] * (star % 4) + [-777] for star in ids])
    first = np.cumsum(counts + 1) - counts + shift
    head = Table(
        {"SNID": ids, "NOBS": counts, "PTROBS_MIN": first, "PTROBS_MAX": first + counts - 1}
    )
    phot = Table({"MJD": np.where(flux < 0, -777.0, 60000), "FLUXCAL": flux})
    for kind, table in (("HEAD", head[kept]), ("PHOT", phot)):
        primary = fits.PrimaryHDU(header=fits.Header({"SURVEY": "SIM"}))
        hdus = fits.HDUList([primary, fits.table_to_hdu(table)])
        hdus.writeto(folder / f"{name}_{kind}.FITS.gz", checksum=True)


def check_pointers(head, phot):
    for star, first, last in zip(head["SNID"], head["PTROBS_MIN"], head["PTROBS_MAX"], strict=True):
        assert list(phot["FLUXCAL"][first - 1 : last + 1]) == [star] * (star % 4) + [-777]
    assert len(phot) == sum(head["NOBS"]) + len(head)


@pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyUserWarning")
def test_snana_pointers_are_counted_anew(split, tmp_path, partition_rows):
    snana(tmp_path, "SIM-1", np.arange(12))
    snana(tmp_path, "SIM-2", np.arange(20, 34), kept=slice(12, None, -1))
    run = split(tmp_path / "*.gz", "--id", "SNID")
    assert run.report["excluded"] == {"unmatched": 2}
    for path in run.out.glob("t*/*HEAD*"):
        with fits.open(path, checksum=True) as head:
            assert head[0].header["SURVEY"] == "SIM"
            assert {side(str(star)) for star in head[1].data["SNID"]} == {path.parent.name}
            check_pointers(head[1].data, fits.getdata(str(path).replace("HEAD", "PHOT")))
    assert len(files_in(run.out / "train") + files_in(run.out / "test")) == 8
    head, phot = sorted(tmp_path.glob("SIM-1*"))
    result = asp.split(head, asp.Sources("SNID"), companions=phot)
    check_pointers(result.test, *result.companions("test"))
    assert phot.name in split(head, "--id", "SNID").report["warnings"][0]


@pytest.mark.parametrize("shift", [-1, 1, 500])
def test_stale_pointers_are_refused(split, tmp_path, shift):
    snana(tmp_path, "SIM", np.arange(12), shift=shift)
    assert split(tmp_path / "*.gz", "--id", "SNID").refused("PTROBS_MIN", "SIM_PHOT")


@pytest.mark.parametrize("parent", ["", "objects/"])
def test_each_hdf5_group_goes_whole_to_its_side(split, tmp_path, parent, partition_rows):
    images = noise(12)
    images[5] = images[4].T
    with h5py.File(tmp_path / "objects.h5", "w") as root:
        root.attrs["survey"], root[f"{parent}grid"] = "simulated", np.arange(3)
        for star, image in zip(IDS, images, strict=True):
            group = root.create_group(f"{parent}{star}")
            group.update({"image": image, "kind": star % 2, "flux": np.arange(star + 2)})
            group["image"].attrs.update({"RA": star, "DEC": 5.0})
    run = split(tmp_path / "objects.h5", "--id", "group", "--classes", "kind")
    assert (run.report["rows"], run.report["groups"]) == (12, 11)
    with h5py.File(run.out / "test.h5") as root:
        assert (root.attrs["survey"], {*root[f"/{parent}"]}) == (
            "simulated",
            {"grid", *map(str, TEST)},
        )
        assert root[f"{parent}{TEST[0]}/image"][:].tolist() == images[6].tolist()
    assert asp.load(run.out).test[str(TEST[1])]["RA"] == TEST[1]


def test_one_table_an_object_takes_its_id_from_its_name(split, csv, partition_rows):
    for star in IDS:
        folder = csv({"mjd": [60000, 60100]}, f"curves/lc_{star}.csv").parent
    out = split(folder, "--from-name", "lc_{id}.csv", "--id", "id", "--test-from", 60050).out
    assert files_in(out / "test") == sorted(f"lc_{star}.csv" for star in TEST)
    assert [own.values.tolist() for own in asp.load(out).test] == [[[60100]]] * 6


def test_hdf5_groups_follow_by_their_names_and_never_by_their_order(split, csv, tmp_path):
    with h5py.File(tmp_path / "stamps.h5", "w") as root:
        for name, pixels in zip(IDS, noise(12), strict=True):
            root[f"{name}/image"] = pixels
    given = csv(OBJECTS.to_csv(index=False)), "--with", tmp_path / "stamps.h5"
    assert split(*given, "--id", "id").refused("no order", "|group")
    with h5py.File(split(*given, "--id", "id|group").out / "test/stamps.h5") as root:
        assert sorted(map(int, root)) == sorted(TEST)
