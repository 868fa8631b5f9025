"""Published training sets. The known answers are those of their README."""

import gzip
import io
import shlex

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from tests.pictures import files_in

NAMES = "--from-name", "{kind}/{ra}_{dec}_{}.png"
SIDES = ("train", "test")


@pytest.fixture
def sets(data):
    return data / "tables/datasets"


def test_the_published_split_of_the_radio_galaxies_leaks_and_is_mended(audit, split, sets):
    folder = sets / "first_radio_galaxies"
    sides = "--train", folder / "train", "--validation", folder / "valid", "--test", folder / "test"
    run = audit(*sides, *NAMES, "--radius", "100arcsec", html=True)
    leaks = pd.read_parquet(run.out / "leaks.parquet").query("kind == 'same-source'")
    assert (run.status, run.report["groups"]) == (1, 103)
    assert sorted(leaks.separation_arcsec) == pytest.approx([56, 78, 92, 94], abs=0.6)
    assert leaks.match_file.str.endswith("valid/Bent/189.121_16.542_3_Gendre.png").sum() == 1
    assert (run.out / "report.html").read_text().count("data:image/png") == 8
    out = split(*shlex.split(run.report["leaks"]["command"])[2:-2]).out
    assert {own.name for own in (out / "train").iterdir()} == {"Bent", "Compact", "FRI", "FRII"}
    mended = "--train", out / "train", "--validation", out / "validation", "--test", out / "test"
    assert audit(*mended, *NAMES, "--radius", "100arcsec").status == 0


def test_each_repeated_radio_galaxy_stays_with_its_copy(split, sets):
    run = split(
        sets / "first_radio_galaxies",
        "--from-name",
        "{folder}/{}/{name}.png",
        "--id",
        "folder+name",
    )
    assert (run.report["rows"], run.report["groups"]) == (139, 116)


def test_the_radio_galaxies_follow_their_labels(split, sets):
    table = sets / "first_radio_galaxies_labels.csv"
    run = split(table, "--files", "path", "--radius", "100arcsec")
    assert run.report["groups"] == 103
    for folder in (run.out / name for name in SIDES):
        assert files_in(folder) == sorted([table.name, *pd.read_csv(folder / table.name).path])


def test_the_radio_galaxies_in_groups(split, sets):
    flags = "--radius", "100arcsec", "--stratify", "Label_literature"
    run = split(sets / "first_radio_galaxies_groups.h5.gz", *flags)
    assert (run.report["rows"], run.report["groups"]) == (40, 40)
    with h5py.File(io.BytesIO(gzip.decompress((run.out / "test.h5.gz").read_bytes()))) as root:
        assert sorted(own["Label_literature"][()] for own in root.values()) == [*np.arange(8) // 2]
        assert {own["Img"].shape for own in root.values()} == {(300, 300)}


def test_ztf_alerts_keep_their_stamps(split, sets):
    table, stamps = sets / "btsbot/candidates.csv", sets / "btsbot/triplets.npy"
    flags = "--id", "objectId", "--balance", "--test", 0.5
    run = split(table, stamps, *flags)
    for name in SIDES:
        rows = run.assignments.split == name
        assert len(pd.read_csv(run.out / name / table.name)) == rows.sum() == 6
        np.testing.assert_array_equal(np.load(run.out / name / stamps.name), np.load(stamps)[rows])
    assert stamps.name in split(table.parent, *flags).report["warnings"][0]


def test_snana_objects_keep_their_light_curves(split, sets):
    def curves(folder):
        head, phot = (fits.getdata(own, 1) for own in sorted(folder.iterdir()))
        assert len(phot) == head["NOBS"].sum() + len(head)
        spans = zip(head["SNID"], head["PTROBS_MIN"], head["PTROBS_MAX"], strict=True)
        return {star: phot["FLUXCAL"][first - 1 : last].tolist() for star, first, last in spans}

    run = split(sets / "snana_des", "--id", "SNID", "--radius", "1arcsec")
    assert (run.report["rows"], run.report["groups"]) == (100, 81)
    assert curves(run.out / "train") | curves(run.out / "test") == curves(sets / "snana_des")
    assert split(sets / "snana_stale_pointers", "--id", "SNID").refused("pointers", "16 of 20")


def test_plasticc_has_its_classes_in_one_table_and_its_times_in_the_other(split, sets):
    curves, objects = sorted((sets / "plasticc").iterdir())
    run = split(curves, "--with", objects, "--id", "object_id", "--stratify", "target")
    rows = pd.read_csv(curves).merge(pd.read_csv(objects)).target.astype(str).value_counts()
    assert {k: sum(own.values()) for k, own in run.report["classes"].items()} == rows.to_dict()
    run = split(objects, curves, "--id", "object_id", "--balance", "--test-from", 60400)
    assert run.report["rules"][1]["rows"]["test"] == 1012
    sides = [
        [pd.read_csv(run.out / name / own.name) for own in (curves, objects)] for name in SIDES
    ]
    assert sides[0][0].mjd.max() < 60400 <= sides[1][0].mjd.min()
    assert all({*measured.object_id} == {*listed.object_id} for measured, listed in sides)
