"""Scores and their intervals, against scikit-learn, scipy and simulations of a known truth."""

import numpy as np
import pytest
from astropy.stats import mad_std
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from astrosplit.scoring.metrics import METRICS, NUMBERS, Predictions, metric_of
from astrosplit.scoring.resampling import Units, student_t


def redshift_errors(z, found):
    return (found - z) / (1 + z)


def f1(target, found):
    return sk.f1_score(target, found, average="binary" if target.max() < 2 else "macro")


def auc(target, chances):
    return sk.roc_auc_score(target, chances, multi_class="ovr")


REFERENCES = {
    "mse": sk.mean_squared_error,
    "sse": lambda t, p: sk.mean_squared_error(t, p) * len(t),
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "max": sk.max_error,
    "r2": sk.r2_score,
    "nmad": lambda t, p: mad_std(redshift_errors(t, p)),
    "outliers": lambda t, p: np.mean(np.abs(redshift_errors(t, p)) > 0.15),
    "accuracy": sk.accuracy_score,
    "balanced-accuracy": sk.balanced_accuracy_score,
    "f1": f1,
    "auc": auc,
    "log-loss": sk.log_loss,
}


def scored(metric, given, *labelings):
    kinds = [Units("unit", own) for own in labelings]
    bootstrap = metric.bootstrap(kinds, slice(None), given.target)
    value, moves = bootstrap.run(lambda draws: metric.score(given, draws))
    return value, metric.interval(value, moves, bootstrap.units)


@pytest.mark.parametrize("name", METRICS)
@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(2, 4))
def test_each_score_equals_an_independent_one(name, seed, classes):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    if metric.takes == NUMBERS:
        z = rng.uniform(0, 2, 60)
        own = Predictions(z, found := z + rng.normal(0, 0.3, 60))
    else:
        chances = rng.multinomial(8, [1 / classes] * classes, 60) / 8  # with ties and zeros
        own = Predictions(np.arange(60) % classes, chances.argmax(1), np.arange(classes), chances)
        of_classes = chances[:, 1] if classes == 2 else chances
        found = own.prediction if metric.takes == "classes" else of_classes
    value, (low, high) = scored(metric, own, rng.integers(0, 20, 60))
    assert value == pytest.approx(REFERENCES[name](own.target, found), rel=1e-5)
    assert metric.limits[0] <= low <= value <= high <= metric.limits[1]


def test_a_users_function_gets_the_same_draws():
    rng = np.random.default_rng(0)
    own, stars = Predictions(*rng.normal(size=(2, 300))), rng.integers(0, 50, 300)
    theirs = metric_of(lambda target, found: np.abs(target - found).mean(), "mae")
    assert scored(theirs, own, stars)[1] == pytest.approx(scored(METRICS["mae"], own, stars)[1])


@pytest.mark.parametrize(("stars", "truth"), [(15, 0.9), (100, 0.8), (3000, 0.8)])
def test_stars_that_are_right_or_wrong_together(stars, truth):
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        star = np.repeat(np.arange(stars), rng.integers(3, 12, stars))
        right = (rng.random(stars) < truth)[star].astype(int)
        found.append(scored(METRICS["accuracy"], Predictions(0 * star + 1, right), star))
    values, (lows, highs) = [own[0] for own in found], np.transpose([own[1] for own in found])
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.9
    assert np.mean(highs - lows) < (1.2 if stars > 15 else 1.4) * 2 * 1.96 * np.std(values)


def test_crossed_units_both_widen_the_interval():
    rng, (star, night), found = np.random.default_rng(0), np.indices((30, 30)).reshape(2, -1), []
    for _ in range(100):
        error = 10 + rng.normal(size=30)[star] + rng.normal(size=30)[night] + rng.normal(size=900)
        found.append(scored(METRICS["mae"], Predictions(0 * error, error), star, night)[1])
    true_width = 2 * 1.96 * np.sqrt(1 / 30 + 1 / 30 + 1 / 900)
    assert np.mean(np.diff(found)) == pytest.approx(true_width, rel=0.12)


def test_no_mistake_among_a_few_stars_is_no_certainty():
    star = np.arange(200) % 20
    value, (low, high) = scored(METRICS["accuracy"], Predictions(0 * star, 0 * star), star)
    assert value == high == 1
    assert low == pytest.approx(stats.binomtest(20, 20).proportion_ci().low, abs=0.02)


@pytest.mark.parametrize("sizes", [[50] * 7, [500] + [1] * 50])
def test_too_few_units_give_no_interval(sizes):
    star = np.repeat(np.arange(len(sizes)), sizes)
    assert scored(METRICS["mae"], Predictions(star, 0 * star), star) == (star.mean(), None)


def test_students_t():
    for units in (4, 8, 30, 10_000):
        assert student_t(units) == pytest.approx(stats.t.ppf(0.975, units - 1), rel=0.01)
