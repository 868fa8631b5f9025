"""The scores that have a name: how each is worked out, which way is better, and its interval."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.kernels.arrays import Array
from astrosplit.scoring.resampling import Bootstrap, Draws, Units, standard_error, student_t

NUMBERS, CLASSES, PROBABILITIES = "numbers", "classes", "probabilities"
OUTLIER = 0.15  # of 1 + z


class Predictions(NamedTuple):
    """With `classes`, targets and predictions are indices into them."""

    target: Array
    prediction: Array
    classes: Array | None = None
    probabilities: Any = None  # a column for each class

    def taken(self, rows: Array) -> Predictions:
        chances = None if self.probabilities is None else self.probabilities[rows]
        return Predictions(self.target[rows], self.prediction[rows], self.classes, chances)


class Metric(NamedTuple):
    score: Callable[[Predictions, Draws], Array]  # for each draw
    takes: str = NUMBERS
    higher_is_better: bool = False
    limits: tuple[float, float] = (0, math.inf)
    by_class: bool = False  # a rare class then weighs as much as a common one

    def bootstrap(self, kinds: Sequence[Units], rows: Array, target: Array) -> Bootstrap:
        """For some rows of the units, which have these targets."""
        some = [Units(noun, labels[rows]) for noun, labels in kinds]
        return Bootstrap(some, len(target), target if self.by_class else None)

    def oriented(self, given: Predictions) -> Metric:
        """A user's function that gives perfect predictions 1, as recall does, is better if high."""
        perfect = given._replace(prediction=given.target)
        if given.probabilities is not None:
            is_target = given.target[:, None] == np.arange(given.probabilities.shape[1])
            perfect = perfect._replace(probabilities=is_target.astype(float))
        with suppress(ValueError, ArithmeticError):
            best, _ = Bootstrap([], len(given.target)).run(partial(self.score, perfect))
            return self._replace(higher_is_better=self.higher_is_better or math.isclose(best, 1))
        return self

    def interval(
        self, value: float, moves: Array, units: Sequence[Mapping[str, Any]]
    ) -> list[float] | None:
        """The 95% interval. It leans away from the limits that the score cannot pass."""
        if (found := standard_error(moves, units)) is None:
            return None
        (error, count), t = found, student_t(found[1])
        if self.limits == (0, 1):  # Wilson's, for as many coin tosses as would give this error
            spread = value * (1 - value)
            pull = t**2 * (error**2 / spread if min(error, spread) > 1e-12 else 1 / count)
            margin = math.sqrt(pull * spread + pull**2 / 4)
            ends = [(value + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1)]
            return [max(0.0, min(ends[0], value)), min(1.0, max(ends[1], value))]
        drawn = moves[0][np.isfinite(moves[0])]
        skew = (
            np.mean((drawn - drawn.mean()) ** 3) / drawn.std() ** 3 if drawn.std() > 1e-100 else 0
        )
        error *= 1 + min(float(skew) ** 2, 1)  # a few large errors make the error itself unsure
        for limit in (own for own in self.limits if math.isfinite(own) and own != value):
            factor = math.exp(min(t * error / abs(value - limit), 50))
            return sorted(limit + (value - limit) * own for own in (factor, 1 / factor))
        return [value - t * error, value + t * error]


def _mse(own: Predictions, draws: Draws) -> Array:
    return draws.mean((own.target - own.prediction) ** 2)


def _r2(own: Predictions, draws: Draws) -> Array:
    centred = own.target - own.target.mean()
    return 1 - _mse(own, draws) / (draws.mean(centred**2) - draws.mean(centred) ** 2)


def _largest(own: Predictions, draws: Draws) -> Array:
    errors = np.abs(own.target - own.prediction)
    return draws.each(lambda times: errors[times > 0].max())


def _redshift_errors(own: Predictions) -> Array:
    return (own.prediction - own.target) / (1 + own.target)


def _nmad(own: Predictions, draws: Draws) -> Array:
    def score(times: Array) -> Any:
        drawn = errors.repeat(times)
        return 1.4826 * np.median(np.abs(drawn - np.median(drawn)))

    errors = _redshift_errors(own)
    return draws.each(score)


def _confusion(own: Predictions, draws: Draws) -> tuple[Array, Array, Array]:
    """For each draw and class: the rows found, the rows in it, and the rows put in it."""
    count = int(max(own.target.max(), own.prediction.max(), 1)) + 1
    return (
        draws.sums(own.target == own.prediction, own.target, count),
        draws.sums(None, own.target, count),
        draws.sums(None, own.prediction, count),
    )


def _balanced_accuracy(own: Predictions, draws: Draws) -> Array:
    found, true, _ = _confusion(own, draws)
    return np.nanmean(found / true, axis=1)


def _f1(own: Predictions, draws: Draws) -> Array:
    found, true, predicted = _confusion(own, draws)
    each = 2 * found / (true + predicted)
    return each[:, 1] if own.classes is not None and len(own.classes) < 3 else np.nanmean(each, 1)


def _auc(own: Predictions, draws: Draws) -> Array:
    def against_the_rest(kind: int) -> Array:
        order = own.probabilities[:, kind].argsort()
        ties = np.flatnonzero(np.diff(own.probabilities[order, kind], prepend=-1))
        is_kind = own.target[order] == kind

        def score(times: Array) -> Any:
            inside = np.add.reduceat(times * is_kind, ties)
            outside = np.add.reduceat(times, ties) - inside
            return (inside * (outside.cumsum() - outside / 2)).sum() / inside.sum() / outside.sum()

        return draws.each(score, order)

    kinds = [1] if own.probabilities.shape[1] == 2 else np.unique(own.target)
    each = np.array([against_the_rest(kind) for kind in kinds])
    return np.nansum(each, axis=0) / np.isfinite(each).sum(axis=0)


def _log_loss(own: Predictions, draws: Draws) -> Array:
    given = own.probabilities[np.arange(len(own.target)), own.target]
    return draws.mean(-np.log(np.maximum(given, np.finfo(float).eps)))


METRICS = {
    "mse": Metric(_mse),
    "sse": Metric(lambda own, draws: _mse(own, draws) * len(own.target)),
    "rmse": Metric(lambda own, draws: np.sqrt(_mse(own, draws))),
    "mae": Metric(lambda own, draws: draws.mean(np.abs(own.target - own.prediction))),
    "max": Metric(_largest),
    "r2": Metric(_r2, NUMBERS, True, (-math.inf, 1)),
    "nmad": Metric(_nmad),
    "outliers": Metric(
        lambda own, draws: draws.mean(np.abs(_redshift_errors(own)) > OUTLIER), limits=(0, 1)
    ),
    "accuracy": Metric(
        lambda own, draws: draws.mean(own.target == own.prediction), CLASSES, True, (0, 1)
    ),
    "balanced-accuracy": Metric(_balanced_accuracy, CLASSES, True, (0, 1), by_class=True),
    "f1": Metric(_f1, CLASSES, True, (0, 1)),
    "auc": Metric(_auc, PROBABILITIES, True, (0, 1), by_class=True),
    "log-loss": Metric(_log_loss, PROBABILITIES),
}


def metric_name(given: Any) -> str:
    """Of a function or a name. scikit-learn's spellings, such as `roc_auc`, give ours."""
    name = given if isinstance(given, str) else getattr(given, "__name__", "<")
    if name.startswith("<"):
        raise RequestError(
            "This function has no name, so nobody could tell later what its scores are.",
            "Define it with def. In the ledger, you can also declare a name for it.",
        )
    usual = name.strip().lower().replace("_", "-").removeprefix("roc-")
    return usual if usual in METRICS and isinstance(given, str) else name


def higher_is_better(name: str) -> bool:
    """A name that is not ours is a loss, unless it ends in `score`, as scikit-learn's do."""
    known = METRICS.get(metric_name(name.strip("<")))
    return known.higher_is_better if known else name.endswith("score")


def metric_of(function: Callable[[Array, Array], Any], name: str) -> Metric:
    """A user's function gets numbers or the names of classes, or else any probabilities."""

    def score(own: Predictions, draws: Draws) -> Array:
        target, prediction = own[:2] if own.classes is None else own.classes[np.array(own[:2])]
        if (chances := own.probabilities) is not None:
            prediction = chances[:, 1] if chances.shape[1] == 2 else chances

        def drawn(times: Array) -> Any:
            try:
                return function(target.repeat(times), prediction.repeat(times, axis=0))
            except (ValueError, ZeroDivisionError):
                if (times == 1).all():
                    raise
                return np.nan  # this draw may lack a class

        return draws.each(drawn)

    limits = METRICS[name].limits if name in METRICS else (-math.inf, math.inf)
    return Metric(score, NUMBERS, higher_is_better(name), limits)
