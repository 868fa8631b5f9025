"""`optimism` on simulations whose answer is known, and the rows that its fits get to see."""

import json
import sys
import threading
import warnings
from contextlib import contextmanager
from typing import ClassVar
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import astrosplit as asp
from astrosplit._core import progress
from tests.releases.test_releases import command

STARS, ASKED = asp.Sources("star"), {"features": ["colour", "sky"], "target": "z"}


def survey(seed=0, flats=30, stars=120):
    """Each flat leaves a trace in `sky`, and an offset in `z`. The darks do nothing."""
    rng, star = np.random.default_rng(seed), np.repeat(np.arange(stars), 5)
    flat, colour = rng.integers(0, flats, len(star)), rng.normal(size=stars)[star]
    noise = rng.normal(0, 0.2, (3, len(star)))
    return pd.DataFrame(
        {
            "row": np.arange(len(star)),
            "star": star,
            "flat": flat,
            "dark": rng.integers(0, 30, len(star)),
            "mjd": 60_000.3 + rng.integers(0, 100, len(star)),
            "colour": colour + noise[0],
            "sky": 5 * rng.normal(size=flats)[flat] + 0.01 * noise[1],
            "z": colour + rng.normal(size=flats)[flat] + noise[2],
            "kind": np.where(colour > 0, "red", "blue"),
        }
    )


class Nearest(RegressorMixin, BaseEstimator):
    """One nearest neighbour, quick on a few rows. It notes the first column of what it sees."""

    seen: ClassVar[list] = []

    def fit(self, features, target):
        self.features_, self.target_ = np.asarray(features), target
        return self

    def predict(self, features):
        self.seen.append((self.features_[:, 0], np.asarray(features)[:, 0]))
        gaps = np.asarray(features).T[:, :, None] - self.features_.T[:, None]
        return self.target_[(gaps**2).sum(axis=0).argmin(axis=1)]


def fits(table, *rules, **options):
    """The result, and the train and test rows of each fit, in the order of the steps."""
    Nearest.seen.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASTROSPLIT_THREADS", "1")
        found = asp.optimism(table, *rules, model=Nearest(), features="row", target="z", **options)
    return found, [[survey().iloc[rows.astype(int)] for rows in own] for own in Nearest.seen]


def test_a_flat_matters_and_an_unrelated_dark_rarely_seems_to():
    calls = [
        asp.optimism(survey(seed), STARS, model=Nearest(), shared=["flat", "dark"], k=3, **ASKED)
        for seed in range(20)
    ]
    assert [step.name for step in calls[0].steps[2:]] == ["flat", "dark"]
    assert sum(own.steps[2].matters for own in calls) >= 19
    assert sum(own.steps[3].matters for own in calls) <= 2


def test_each_step_holds_out_what_it_says_at_equal_training_sizes():
    found, seen = fits(survey(), STARS, shared=["flat", "dark"], k=3)
    assert {len(train) for train, _ in seen} == {found.training_rows}
    assert len(seen) == 3 + 3 + 9 + 9
    for step, held in (
        (seen[:3], {"row"}),
        (seen[3:6], {"row", "star"}),
        (seen[6:15], {"row", "star", "flat"}),
        (seen[15:], {"row", "star", "dark"}),
    ):
        assert sorted(pd.concat(test for _, test in step).row) == list(range(600))
        for train, test in step:
            names = ("row", "star", "flat", "dark")
            assert {name for name in names if not set(train[name]) & set(test[name])} == held


def test_a_cut_trains_on_the_past_and_keeps_its_gap_and_its_test_out():
    found, seen = fits(survey(), asp.Cut("mjd", 60_080, gap="3d"))
    assert max(own.mjd.max() for pair in seen for own in pair) < 60_080
    assert len(seen) > 6
    assert all(test.mjd.min() - train.mjd.max() >= 3 for train, test in seen[5:])
    assert (found.steps[1].name, found.steps[1].too_few) == ("mjd ranges", None)


def test_a_stored_split_gives_its_rules_and_development_rows_and_gets_the_result(tmp_path):
    made = asp.split(survey(), STARS, validation=0.1, shared="flat")
    made.write(tmp_path)
    found, seen = fits(asp.load(tmp_path), k=2)
    assert {row for pair in seen for own in pair for row in own.row} == {
        *made.train.row,
        *made.validation.row,
    }
    assert [step.name for step in found.steps] == ["random rows", STARS.description, "flat"]
    history = asp.load(tmp_path).ledger.show()
    assert (history.test, history.optimism) == ("sealed", found.to_dict())
    assert "The score as more is held out" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("flats", [1, 3])
def test_too_few_units_cannot_tell(flats):
    found = asp.optimism(survey(flats=flats), STARS, model=Nearest(), shared="flat", **ASKED)
    assert (found.steps[2].matters, found.steps[2].interval) == (None, None)
    assert f"too few units to tell: {flats} flat value" in repr(found)


def test_any_score_has_its_direction_and_fits_report_their_progress():
    done = {}

    @contextmanager
    def listen(description, total):
        yield done.setdefault((description, total), []).append

    token = progress.listener.set(listen)
    found = [
        asp.optimism(survey(), model=Nearest(), shared="flat", metric=metric, **ASKED).steps[1]
        for metric in ("mae", "r2")
    ]
    progress.listener.reset(token)
    assert [step.matters for step in found] == [True, True]
    assert sum(done["Fitting", 10]) == 20

    def error(target, prediction):
        return mean_absolute_error(target, prediction)

    theirs = asp.optimism(survey(), model=Nearest(), shared="flat", metric=error, **ASKED)
    assert theirs.steps[1].drop_interval == pytest.approx(found[0].drop_interval)


def test_the_command_writes_a_table_a_plot_and_a_page(csv, tmp_path):
    hostile = "<script>\x1b"
    table = survey(stars=40).rename(columns={"flat": hostile})
    table.loc[0, "kind"] = None
    flags = ["--features", "colour,sky", "--target", "kind", "--id", "star", "--shared", hostile]
    flags += ["--metric", "auc", "--folds", 2, "--out", tmp_path / "out"]
    done = command("optimism", csv(table.to_csv()), *flags)
    assert done.exit_code == 0, done.stderr
    result = json.loads((tmp_path / "out/optimism.json").read_text())
    assert (result["rows"], result["metric"]) == (199, "auc")
    assert 0.85 < result["steps"][1]["score"] < 1
    assert f"{result['steps'][1]['score']:.3f}" in done.stdout
    labels = [own.text for own in ElementTree.parse(tmp_path / "out/optimism.svg").getroot()]
    assert "random rows" in labels
    page = (tmp_path / "out/report.html").read_text()
    assert ("<svg" in page, "<script" in page, "\x1b" in done.stdout) == (True, False, False)

    asp.split(table, STARS).write(tmp_path / "split", html=False)
    done = command("optimism", csv(table.to_csv()), *flags[:-1], tmp_path / "split")
    assert (done.exit_code, "give that folder as the input" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"features": ["z"]}, "among the features"),
        ({"model": KNeighborsClassifier}, "no scikit-learn estimator"),
        ({"features": ["color"]}, "Did you mean 'colour'"),
        ({"features": []}, "No feature"),
        ({"features": ["kind"], "model": Ridge()}, "The model failed: could not convert"),
        ({"shared": "bias"}, "no column 'bias'"),
        ({"metric": "r3"}, "no score 'r3'"),
        ({"model": "tree"}, "no model 'tree'"),
        ({"model": len}, "no scikit-learn estimator"),
        ({"model": Nearest(), "target": "kind"}, "no classifier"),
        ({"model": LinearSVC(), "target": "kind", "metric": "auc"}, "predict_proba"),
        ({"metric": "accuracy"}, "fractions"),
        ({"k": 1}, "number of folds"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(asp.AstrosplitError, match=words):
        asp.optimism(survey(stars=20), STARS, **ASKED | {"model": "nearest"} | options)


def test_fits_overlap_and_leave_the_filters_of_warnings_alone(monkeypatch):
    class Meddling(Nearest):
        def fit(self, features, target):
            both.wait(20)
            warnings.warn("It did not converge.", UserWarning, stacklevel=1)
            both.wait(20)
            warnings.resetwarnings()
            return super().fit(features, target)

    monkeypatch.setenv("ASTROSPLIT_THREADS", "2")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        both, filters = threading.Barrier(2), list(warnings.filters)
        asp.optimism(survey(), STARS, model=Meddling(), **ASKED)
        assert warnings.filters == filters
    assert [str(own.message) for own in caught] == ["It did not converge."]


def test_without_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(asp.RequestError, match=r"extra \[scikit-learn\]"):
        asp.optimism(survey(), STARS, **ASKED)


def test_random_rows_flatter_a_classifier_of_rr_lyrae_stars(data):
    table = pd.read_parquet(data / "labelled/s82_rrlyrae_epochs.parquet")
    model, bands = KNeighborsClassifier(1), list("ugriz")
    found = asp.optimism(table, asp.Sources("id"), model=model, features=bands, target="type")
    ways = KFold(shuffle=True, random_state=0), GroupKFold().split(table, groups=table.id)
    for step, cv in zip(found.steps, ways, strict=True):
        expected = cross_val_score(model, table[bands], table.type == "c", cv=cv).mean()
        assert step.score == pytest.approx(expected, abs=0.01)
    assert found.steps[1].matters
    assert "<svg" in found._repr_html_()


@pytest.mark.parametrize("model", ["forest", "nearest", "linear"])
def test_named_models_take_words_blanks_and_spectra(model):
    table = dict(survey(stars=60))
    spectra = np.outer(table["colour"], [1, 2, 3])
    spectra[::30, 0] = np.nan
    given = {"features": ["flux", "kind"], "target": "colour", "model": model, "k": 2}
    found = asp.optimism(table | {"flux": spectra}, STARS, **given)
    assert found.steps[1].score > 0.85  # its kind alone explains 0.6
