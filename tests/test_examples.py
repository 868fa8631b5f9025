"""Runs each script in examples/ as a user would, and checks what it leaves."""

import json
import logging
import runpy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table, vstack

import astrosplit as asp
from tests.oracles import ARCSEC, components, separations

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    yield script
    logging.captureWarnings(False)


def sides_of_stars(rows):
    stars = components(separations(np.array(rows["ra"]), np.array(rows["dec"])) < ARCSEC)
    return pd.Series(list(rows["side"])).groupby(stars).nunique()


def test_the_survey_is_what_its_generator_writes(run, tmp_path):
    run("make_survey.py", tmp_path / "survey.csv")
    assert (tmp_path / "survey.csv").read_text() == (EXAMPLES / "survey.csv").read_text()


def test_the_fits_catalogue_has_each_star_on_one_side(run, tmp_path):
    assert "Plateau from" in run("fits_catalogue.py", tmp_path)
    sides = [Table.read(tmp_path / f"{side}.fits") for side in ("train", "validation", "test")]
    rows = vstack(sides)
    rows["side"] = np.repeat([0, 1, 2], [len(side) for side in sides])
    assert len(rows) == 2400
    assert sides_of_stars(rows).tolist() == [1] * 300


def test_a_catalogue_with_no_plateau_needs_its_radius(run, tmp_path):
    Table({"ra": np.arange(50.0), "dec": np.zeros(50)}).write(file := tmp_path / "distinct.fits")
    with pytest.raises(SystemExit, match="Name a radius"):
        run("fits_catalogue.py", tmp_path / "out", file)
    assert "50 groups" in run("fits_catalogue.py", tmp_path / "out", file, "1arcsec")


def test_no_star_changes_side_between_weeks(run, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    run("weekly_pipeline.py", tmp_path)
    run("weekly_pipeline.py", tmp_path)
    assert sum("Nothing was changed" in record.message for record in caplog.records) == 4
    rows = pd.concat(
        pd.read_parquet(tmp_path / side).assign(side=side) for side in ("train", "test")
    )
    assert not rows.duplicated().any()
    assert set(sides_of_stars(rows)) == {1}


def test_the_holdout_is_in_time_order_and_opened_once(run, tmp_path):
    run("time_holdout.py", tmp_path)
    sides = [pd.read_parquet(tmp_path / f"{s}.parquet") for s in ("train", "validation", "test")]
    assert all(later.mjd.min() - earlier.mjd.max() >= 5 for earlier, later in pairwise(sides))
    history = asp.load(tmp_path).ledger.show()
    *tuning, final = history.evaluations
    assert (history.test, final["role"], final["n"]) == ("opened", "final", len(sides[2]))
    assert final["model"] == min(tuning, key=lambda score: score["loss"])["model"] == "mean"


def test_the_cutouts_train_a_classifier_on_whole_galaxies(run, tmp_path):
    printed = run("cutout_classifier.py", tmp_path)
    assert "240 pictures show 60 galaxies" in printed
    assert float(printed.split()[-1]) > 0.7
    assert len(list(tmp_path.glob("split/test/round/*.png"))) == 24


def test_choosing_on_the_test_spends_it(run, tmp_path):
    run("model_selection.py", tmp_path)
    assert asp.load(tmp_path).ledger.show().test == "spent"


def test_rows_flatter_the_classifier(run, tmp_path):
    assert "matters" in run("flattered_classifier.py", tmp_path)
    rows, stars = json.loads((tmp_path / "optimism.json").read_text())["steps"]
    assert rows["score"] > 0.9 > 0.7 > stars["score"]


def test_rows_do_not_flatter_where_no_star_repeats():
    example = runpy.run_path(str(EXAMPLES / "flattered_classifier.py"))
    stars = example["measure"](example["simulate"](1500, 1)).steps[1]
    assert (stars.matters, abs(stars.drop) < 0.04) == (False, True)
