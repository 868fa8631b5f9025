"""Ways in which the sides could share a night, a calibration or a star without anyone seeing it."""

import shutil

import numpy as np
import pandas as pd
import pytest

import astrosplit as asp
from tests.oracles import ARCSEC, ids_on_sides, outcomes, scatter, separations

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
TRAIN_IDS, _, TEST_IDS = ids_on_sides(4)


def test_days_are_cut_in_the_daily_pause(split, csv):
    nights = np.repeat(np.arange(100), 6)
    mjd = 60000 + nights + np.tile(np.linspace(-0.2, 0.2, 6), 100)
    run = split(csv({"mjd": mjd}), "--period", "1d")
    assert run.assignments.groupby(nights).split.nunique().max() == 1


def test_a_night_counts_for_the_month_that_most_of_it_is_in(split, csv):
    days = np.arange(60004, 60065)  # March and April 2023
    mjd = np.add.outer(days, np.linspace(-0.05, 0.4, 6)).ravel()
    run = split(csv({"mjd": mjd}), "--period", "month", "--balance")
    assert sorted(run.assignments.group.value_counts()) == [30 * 6, 31 * 6]


def test_a_value_that_is_revised_across_the_cut_was_seen(split, csv, partition_rows):
    table = pd.DataFrame({"id": range(20), "z": np.linspace(0, 2, 20)})
    rule = ["--regime", "z>=1.5", "--id", "id", "--report-only"]
    first = split(csv(table.to_dict("list")), *rule)
    assert first.report["leaks"]["test_rows"] == 0
    table.loc[3, "z"] = 1.9
    later = split(csv(table.to_dict("list"), "next.csv"), out=first.out)
    assert later.report["leaks"]["test_rows"] == 1


def test_crossed_shares_are_warned_of_with_those_that_would_do(split, csv):
    rng = np.random.default_rng(1)
    file = csv({"id": rng.integers(0, 2000, 8000), "mjd": rng.integers(60000, 60400, 8000)})
    run = split(file, "--id", "id", "--future")
    (warning,) = (own for own in run.report["warnings"] if "--test" in own)
    share = warning.partition("--test ")[2].split()[0].rstrip(".,")
    rows = split(file, "--id", "id", "--future", "--test", share).assignments
    assert (rows.split == "test").mean() == pytest.approx(0.2, abs=0.03)


def test_ancestry_runs_across_columns(split, csv, partition_rows):
    file = csv(
        {
            "id": TRAIN_IDS + TEST_IDS,
            "FLATFILE": ["flat_a"] * 4 + ["flat_b"] * 4,
            "DARKFILE": ["dark_a"] * 4 + ["dark_b"] * 4,
        }
    )
    lineage = csv({"product": ["flat_a"], "input": ["dark_b"]}, "lineage.csv")
    found = split(file, "--id", "id", "--lineage", lineage).dependencies
    assert found["DARKFILE"]["status"] == "shared"
    assert split(file, "--id", "id").dependencies["DARKFILE"]["status"] == "separate"


@pytest.mark.parametrize(
    ("column", "values"),
    [("night", ["20230913", "2023-09-13"]), ("calib", ["flat1.fits", "flat1"])],
)
def test_one_dependency_in_two_spellings(split, csv, partition_rows, column, values):
    cells = [values[0]] * 4 + [values[1]] * 3 + ["20230914"]
    run = split(csv({"id": TRAIN_IDS + TEST_IDS, column: cells}), "--id", "id", "--shared", column)
    found = run.dependencies[column]
    assert (found["status"], found["test_rows_exposed"]) == ("shared", 3)


def test_a_flat_that_an_earlier_release_trained_on(split, csv, partition_rows):
    old = {"id": TRAIN_IDS[:2] + TEST_IDS[:2], "FLATFILE": [*"aabb"]}
    new = {"id": TRAIN_IDS[2:] + TEST_IDS[2:], "FLATFILE": [*"ccad"]}
    first = split(csv(old), "--id", "id")
    found = split(csv(new, "new.csv"), "--all-new", out=first.out).dependencies["FLATFILE"]
    assert (found["status"], found["test_rows_exposed"]) == ("shared", 1)


def test_folds_and_held_out_periods_keep_their_gap():
    mjd = 60000 + np.random.default_rng(2).uniform(0, 300, 3000)
    rule = asp.Periods("10d", gap="2d")
    sides = np.array(outcomes(asp.split({"mjd": mjd}, rule)))
    pairs = [*asp.folds({"mjd": mjd}, rule, k=3), (sides == "train", sides == "test")]
    for train, test in pairs:
        assert 2 <= np.abs(mjd[train][:, None] - mjd[test]).min() < 2.5


def test_folds_honour_a_purge():
    ids = np.arange(300)
    table = {"id": ids, "flat": ids // 2}
    for train, test in asp.folds(table, asp.Sources("id"), k=3, purge="flat"):
        assert min(len(train), len(test)) > 40
        assert not set(train // 2) & set(test // 2)


def test_the_report_shows_that_a_buffer_takes_the_crowded_stars(split, csv):
    rng = np.random.default_rng(3)
    ra, dec = np.hstack([scatter(rng, 10, 0, width, 600) for width in (40 * ARCSEC, 0.5)])
    file = csv({"id": range(1200), "ra": ra, "dec": dec})
    run = split(file, "--id", "id", "--trust-id", "--buffer", "10arcsec")
    neighbours = pd.Series((separations(ra, dec) < 20 * ARCSEC).sum(axis=1))
    by_side = neighbours.groupby(run.assignments.split, observed=True).mean()
    assert by_side["excluded"] > 3 * by_side["train"]
    (crowding,) = (own for own in run.report["comparison"] if "another source" in own["name"])
    assert crowding["excluded_differ"]
    assert crowding["means"]["excluded"] > 3 * crowding["means"]["train"]


@pytest.fixture
def folder(split, csv):
    return split(csv({"id": range(300), "ra": range(300), "dec": 0}), "--radius", "1arcsec").out


def test_a_folder_that_was_rewritten_must_be_loaded_again(folder, split, tmp_path):
    stored = asp.load(folder)
    assert len(stored.train)
    split(tmp_path / "table.csv", "--radius", "1arcsec", "--salt", "2", "--replace", out=folder)
    with pytest.raises(asp.AstrosplitError, match=r"[Ll]oad it again"):
        _ = stored.test


def test_a_side_that_lost_rows_is_refused(folder):
    lines = (folder / "train.csv").read_text().splitlines(keepends=True)
    (folder / "train.csv").write_text("".join(lines[:-3]))
    with pytest.raises(asp.AstrosplitError, match=str(len(lines) - 4)):
        _ = asp.load(folder).train


def test_the_memory_of_another_split_is_refused(folder, split, tmp_path):
    other = split(tmp_path / "table.csv", "--radius", "1arcsec", "--salt", "2")
    shutil.copyfile(other.out / "memory.npz", folder / "memory.npz")
    assert split(tmp_path / "table.csv", "--previous", folder).refused("memory")


def test_an_edited_recipe_is_refused(folder, split, tmp_path):
    recipe = folder / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("1arcsec", "2arcsec"))
    assert split(tmp_path / "table.csv", "--previous", folder).refused("recipe")
