"""Fits a scikit-learn model to some rows of a table, and predicts others."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError, RequestError, listing, needing_extra
from astrosplit._core.progress import task
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import require_field
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel, thread_count
from astrosplit.scoring.metrics import (
    METRICS,
    NUMBERS,
    PROBABILITIES,
    Predictions,
    metric_name,
    metric_of,
)
from astrosplit.scoring.predictions import classes_in, numbers_in, sorted_classes, vectors_in

_MOST_CODES = 20  # a target with more whole numbers than this is a measurement


class Learner:
    """`known` is a mask of the rows that have a target. See `optimism` for the arguments."""

    def __init__(
        self, data: Dataset, model: Any, features: Sequence[str], target: str, metric: Any
    ) -> None:
        with needing_extra("scikit-learn", "optimism"):
            from sklearn.base import is_classifier
        import pandas as pd

        table = data.parts[0].table
        if require_field(table, target) in [require_field(table, name) for name in features]:
            raise RequestError(f"The target {target!r} is among the features.", "Leave it out.")
        data.load(partial(_scalar_fields, [*features, target]))
        numbers, asked = numbers_in(data, target), None if metric is None else metric_name(metric)
        if isinstance(metric, str) and asked not in METRICS:
            raise RequestError(
                f"There is no score {metric!r}.", f"Choose among {listing(METRICS, len(METRICS))}."
            )
        if isinstance(model, type) or not (isinstance(model, str) or hasattr(model, "get_params")):
            raise RequestError(
                f"{model!r} is no scikit-learn estimator.", "Give one, such as Ridge()."
            )
        if not isinstance(model, str):
            classifies = is_classifier(model)
        elif numbers is None or isinstance(metric, str):
            classifies = numbers is None or METRICS[str(asked)].takes != NUMBERS
        else:
            values = np.unique(numbers[np.isfinite(numbers)])
            classifies = len(values) <= _MOST_CODES and not (values % 1).any()
        self.model = _named_model(model, classifies) if isinstance(model, str) else model
        self.description = " ".join(repr(self.model).split())[:200]
        self.name = asked or ("accuracy" if classifies else "r2")
        self.metric = metric_of(metric, self.name) if callable(metric) else METRICS[self.name]
        fits = callable(metric) or classifies == (self.metric.takes != NUMBERS)
        if not fits or (numbers is None and not classifies):
            raise RequestError(
                f"The model is {'a' if classifies else 'no'} classifier, which does not go with "
                f"the score {self.name} on {target!r}.",
                "Classes need a classifier and a score such as accuracy.",
                "Measurements need a regressor and a score such as r2.",
            )
        if self.metric.takes == PROBABILITIES and not hasattr(self.model, "predict_proba"):
            raise RequestError(
                f"{self.name} needs probabilities, and the model has no predict_proba.",
                ("Score its classes", "--metric accuracy"),
            )
        if classifies and numbers is not None and (numbers % 1 > 0).any():
            raise RequestError(
                f"{target!r} has fractions, so it holds no classes.", ("Regress", "--metric r2")
            )
        self._features = pd.DataFrame(
            dict(own for name in features for own in _columns(data, name))
        )
        if isinstance(model, str):
            self.model = _prepared(self.model, self._features, scaled=model == "linear")
        if numbers is not None and not classifies:
            self.known, self._blank = np.isfinite(numbers), Predictions(numbers, numbers)
        else:
            codes, names = classes_in(data, target)
            indices, classes = sorted_classes(names)
            codes = np.append(indices, -1)[codes]
            self.known, self._blank = codes >= 0, Predictions(codes, codes, classes)
        if callable(metric):
            self.metric = self.metric.oriented(self._blank.taken(self.known))

    def blank(self) -> Predictions:
        """For all rows, to be filled in."""
        target, _, classes, _ = self._blank
        shape = len(target), 0 if classes is None else len(classes)
        chances = np.zeros(shape) if self.metric.takes == PROBABILITIES else None
        return Predictions(target, np.zeros_like(target), classes, chances)

    def predict_all(self, jobs: Sequence[tuple[Array, Array, Predictions]]) -> None:
        """On threads, among which the cores are shared out. Each warning is given once."""
        from threadpoolctl import ThreadpoolController

        pools, cores = ThreadpoolController(), max(1, thread_count() // len(jobs))

        def fit(job: tuple[Array, Array, Predictions]) -> None:
            with pools.limit(limits=cores, user_api="openmp"):  # which holds for one thread
                self._predict(*job)
            advance(1)

        # scikit-learn swaps the filters of warnings as it works, so threads can lose them.
        with (
            warnings.catch_warnings(record=True) as caught,
            pools.limit(limits=cores, user_api="blas"),
            task("Fitting", len(jobs)) as advance,
        ):
            warnings.simplefilter("always")
            in_parallel(fit, jobs)
        for words, kind in dict.fromkeys((str(own.message), own.category) for own in caught):
            if "utils.parallel.delayed" not in words:  # its complaint about that loss
                warnings.warn(words, kind, stacklevel=4)

    def _predict(self, train: Array, test: Array, into: Predictions) -> None:
        """Fit a clone of the model to the rows under one mask, and predict those under another."""
        from sklearn.base import clone

        target, classes = into.target[train], into.classes
        try:
            model = clone(self.model)
            model.fit(self._features[train], target if classes is None else classes[target])
            if classes is not None and into.probabilities is not None:
                cells = np.ix_(test, np.searchsorted(classes, model.classes_))
                into.probabilities[cells] = model.predict_proba(self._features[test])
                return
            found = np.ravel(model.predict(self._features[test]))
        except (ValueError, TypeError) as error:
            raise DataError(
                f"The model failed: {str(error).strip().partition(chr(10))[0]}",
                "Check the model, and that it can take these features, and any blanks in them.",
            ) from error
        into.prediction[test] = found if classes is None else np.searchsorted(classes, found)


def _scalar_fields(names: Sequence[str], table: Table) -> list[Field]:
    fields = (require_field(table, name) for name in names)
    return [own for own in fields if table.is_scalar(own.name)]


def _columns(data: Dataset, name: str) -> list[tuple[str, Array]]:
    """A spectrum gives one for each value. Words stay words, for a pipeline that encodes them."""
    if (vectors := vectors_in(data, name)) is not None:
        return [(f"{name}[{i}]", own) for i, own in enumerate(vectors.T)]
    if (numbers := numbers_in(data, name)) is not None:
        return [(name, numbers)]
    codes, names = classes_in(data, name)
    return [(name, np.array([*names, None], object)[codes])]


def _prepared(model: Any, features: Any, *, scaled: bool) -> Any:
    """A named model, behind the steps that words and blanks need."""
    from sklearn import compose, impute, pipeline, preprocessing

    steps = []
    if words := features.select_dtypes(exclude="number").columns.tolist():
        encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        steps.append(compose.make_column_transformer((encoder, words), remainder="passthrough"))
    steps += [impute.SimpleImputer(strategy="median")] * bool(features.isna().any(axis=None))
    steps += [preprocessing.StandardScaler()] * scaled
    return pipeline.make_pipeline(*steps, model) if steps else model


def _named_model(name: str, classifies: bool) -> Any:
    from sklearn import ensemble, linear_model, neighbors

    forest = ensemble.ExtraTreesClassifier if classifies else ensemble.ExtraTreesRegressor
    nearest = neighbors.KNeighborsClassifier if classifies else neighbors.KNeighborsRegressor
    linear = linear_model.LogisticRegression if classifies else linear_model.Ridge
    models = {"forest": forest(50, random_state=0), "nearest": nearest(1), "linear": linear()}
    if name not in models:
        raise RequestError(f"There is no model {name!r}.", f"Choose among {listing(models)}.")
    return models[name]
