import gzip

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.engine.test_splitting import survey
from tests.oracles import ARCSEC, components, image, separations


@given(st.integers(0, 2**32))
def test_offending_rows_equal_brute_force(seed):
    rng, rows = np.random.default_rng(seed), 120
    table = pd.DataFrame(
        {"id": rng.integers(0, 300, rows), "ra": rng.uniform(0, 25 * ARCSEC, rows)}
    )
    table = table.assign(
        dec=rng.uniform(0, 25 * ARCSEC, rows), mjd=np.sort(rng.integers(60000, 60030, rows))
    )
    table = table.iloc[rng.integers(0, rows, rows)].reset_index(drop=True)
    test = (table.mjd + rng.normal(0, 3, rows) > 60018).to_numpy()
    report = asp.audit(
        table.assign(set=test),
        split_column="set",
        sides={"test": True, "train": False},
        id="id",
        radius="1arcsec",
        future=True,
    )

    near = separations(table.ra.to_numpy(), table.dec.to_numpy()) <= ARCSEC
    same_id = table.id.to_numpy()[:, None] == table.id.to_numpy()
    groups = {
        "same-id": table.id,
        "same-position": components(near),
        "same-source": components(near | same_id),
        "identical-row": table.ra,
    }
    expected = {kind: np.isin(own, np.asarray(own)[~test]) for kind, own in groups.items()}
    expected["time-order"] = table.mjd <= table.mjd[~test].max()
    assert {kind: list(found) for kind, found in report.offending.items()} == {
        kind: list(np.flatnonzero(mask & test)) for kind, mask in expected.items()
    }
    assert report.leaks.test_rows == (expected["same-source"] & test).sum()


@pytest.mark.parametrize("other", ["train", "validation"])
def test_each_development_side_can_leak_into_the_test(csv, partition_rows, other):
    def rows(*stars):
        return pd.DataFrame({"a": stars, "b": stars, "ra": stars, "dec": stars}).assign(
            mjd=lambda table: 60000 + table.a
        )

    test = rows(21, 22, 23, 24, 25)
    sides = {"train": rows(1, 2), "validation": rows(11, 12)}
    by_id, by_place = rows(3).assign(b=21), rows(4).assign(ra=24, dec=24)
    sides[other] = pd.concat([sides[other], by_id, rows(22), by_place])
    files = {s: csv(own.to_csv(index=False), f"{s}.csv") for s, own in sides.items()}
    files["test"] = csv(test.to_csv(index=False), "test.csv")
    report = asp.audit(**files, id=["a", "b"], radius="1arcsec", future=True)
    assert (report.leaked, report.leaks.test_rows, report.leaks.validation_rows) == (True, 3, 0)
    first = 7  # the rows of all sides are numbered as one
    assert {kind: [row - first for row in own] for kind, own in report.offending.items()} == {
        "same-id": [0, 1],
        "same-position": [1, 3],
        "same-source": [0, 1, 3],
        "identical-row": [1],
        "time-order": [0, 1],
    }


def test_validation_rows_of_trained_sources_are_counted(csv, partition_rows):
    sides = {"train": [1, 1, 1, 2], "validation": [1, 1, 3], "test": [4, 5]}
    files = {s: csv({"id": ids, "side": s}, f"{s}.csv") for s, ids in sides.items()}
    leaks = asp.audit(**files, id="id").leaks
    assert (leaks.test_rows, leaks.validation_rows) == (0, 2)


def test_our_own_split_passes_with_the_same_figures(csv, split, audit):
    made = split(
        csv(survey(0).dropna().to_csv()), "--id", "star", "--validation", 0.2, "--shared", "ccd"
    )
    sides = [
        word
        for name in ("train", "validation", "test")
        for word in (f"--{name}", made.out / f"{name}.csv")
    ]
    run = audit(*sides, "--id", "star", "--shared", "ccd")
    assert (run.status, run.report["leaks"]["test_rows"]) == (0, 0)
    for name, side in made.report["sides"].items():
        assert side | {"asked_share": None} == run.report["sides"][name]
    assert (
        run.dependencies["ccd"]["test_rows_exposed"]
        == made.dependencies["ccd"]["test_rows_exposed"]
    )
    assert "independent" not in run.stdout
    audit(*sides, "--id", "star", out=made.out).refused("would replace the input")
    assert split(made.out / "train.csv", "--id", "star").refused("--salt second")
    split(made.out / "train.csv", "--id", "star", "--salt", 2, out=run.out).refused(
        "another astrosplit command"
    )


def test_identical_rows_are_found_across_formats(tmp_path, audit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"big": 2**62 + np.arange(50), "flux": rng.random(50, "f4"), "band": "g ", "ok": True}
    )
    table.loc[3, "flux"] = np.nan
    Table.from_pandas(table[:40]).write(tmp_path / "train.fits")
    near_copies = table[:2].assign(big=table.big[:2] + 100)
    pd.concat(
        [table[40:], table[[False] * 3 + [True] * 2 + [False] * 45], near_copies], ignore_index=True
    ).rename(columns=str.upper).to_csv(tmp_path / "test.csv")
    run = audit("--train", tmp_path / "train.fits", "--test", tmp_path / "test.csv")
    leaks = pd.read_parquet(run.out / "leaks.parquet")
    assert (run.status, list(leaks.row), set(leaks.kind)) == (1, [10, 11], {"identical-row"})
    assert f"row 10 of {tmp_path / 'test.csv'}" in run.stdout


def test_the_same_pixels_under_another_name_and_packing(tmp_path, audit):
    first, second = (image(tmp_path / f"train/{name}.fits") for name in "ab")
    image(tmp_path / "train/blank.fits", np.zeros((9, 9)))
    image(tmp_path / "test/also_blank.fits", np.zeros((9, 9)))
    image(tmp_path / "test/new.fits")
    sides = ("--train", tmp_path / "train", "--test", tmp_path / "test")
    assert audit(*sides).status == 0
    (tmp_path / "test/x.fits.gz").write_bytes(gzip.compress(first.read_bytes()))
    fits.CompImageHDU(fits.getdata(second)).writeto(tmp_path / "test/y.fits.fz")
    run = audit(*sides)
    assert run.status == 1
    assert [example["file"][-9:] for example in run.report["leaks"]["examples"]] == [
        "x.fits.gz",
        "y.fits.fz",
    ]


def test_positions_are_compared_unasked_unless_the_claim_is_the_future():
    table = survey(2)
    early, late = table[table.mjd < 60050.5], table[table.mjd >= 60050.5]
    assert asp.audit(train=early, test=late).leaks.kinds["same-position"] == len(late)
    report = asp.audit(train=early, test=late, future=True)
    assert (report.leaked, report.leaks.test_rows) == (False, len(late))
    assert asp.audit(train=late, test=early, future=True).leaks.kinds["time-order"] == len(early)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "either the sides"),
        ("--split-column nope", "no column 'nope'"),
        ("--split-column fold", "--side train=0 --side test=1"),
        ("--split-column fold --side train=0,1", "test side has no rows"),
        ("--split-column fold --side tarin=0", "no side 'tarin'"),
    ],
)
def test_bad_requests(csv, audit, flags, cause):
    assert audit(csv({"fold": [0, 1, 0], "x": [1, 2, 3]}), *flags.split()).refused(cause)


def test_a_random_row_split_of_tess_fails_with_the_exact_count(data, csv, audit):
    table = pd.read_csv(data / "labelled/tess_astronet_tces.csv")
    test = table.sample(frac=0.2, random_state=0)
    train = table.drop(test.index)
    sides = ("--train", csv(train.to_csv(), "a.csv"), "--test", csv(test.to_csv(), "b.csv"))
    run = audit(*sides, "--id", "tic_id")
    by_id = test.tic_id.isin(train.tic_id)
    skies = (SkyCoord(own.RA, own.Dec, unit="deg") for own in (test, train))
    twin = test.tic_id.isin(
        test.tic_id[next(skies).match_to_catalog_sky(next(skies))[1].arcsec <= 1]
    )
    leaks = run.report["leaks"]
    assert (run.status, leaks["kinds"]["same-id"]) == (1, by_id.sum())
    assert leaks["test_rows"] == (by_id | twin).sum() > by_id.sum() > 400
