"""The ledger of an output folder. It records and labels, and never blocks."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import AstrosplitWarning, DataError, RequestError, listing
from astrosplit.api.stored_side import StoredSide, side_named
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import find_field, require_field
from astrosplit.io.inputs import expand
from astrosplit.kernels.arrays import Array
from astrosplit.output.ledger_file import read_history
from astrosplit.output.ledger_index import open_ledger
from astrosplit.report.history import Entry, History
from astrosplit.report.wording import methods
from astrosplit.scoring.metrics import (
    CLASSES,
    METRICS,
    NUMBERS,
    Metric,
    Predictions,
    higher_is_better,
    metric_name,
    metric_of,
)
from astrosplit.scoring.predictions import (
    classes_in,
    finite_numbers,
    holds_classes,
    is_shuffled,
    read_predictions,
)
from astrosplit.scoring.resampling import paired_interval

Loss = str | Callable[[Array, Array], float] | None
_OF_RESIDUALS = ("mse", "sse", "rmse", "mae", "max")  # a user's function never takes these names


class Ledger:
    """The record of what was declared, fitted, scored and chosen on a split.

    Get one from `astrosplit.load(folder).ledger`. Any number of processes may write to it.

    Examples
    --------
    >>> import tempfile, astrosplit as asp
    >>> with tempfile.TemporaryDirectory() as out:
    ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
    ...     ledger = asp.load(out).ledger
    ...     ledger.fit("forest", used="train")
    ...     ledger.show().test
    'sealed'
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest = History()  # after this object's last entry, with only the latest events

    def show(self) -> History:
        """Read the whole history.

        Returns
        -------
        History
            It prints as text. `test` is sealed, opened, spent or unknown; `selected` is the chosen
            model; `evaluations` has every score; and `final` is the score to quote, or None.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     ledger.fit("forest", used=["train", "test"])
        ...     ledger.show().test
        'spent'
        """
        return read_history(self.folder)

    def methods(self) -> str:
        """Write a paragraph for the methods section of a paper.

        Returns
        -------
        str
            What the test stands for, its size, what it shares with training, how often it was
            used, and the final score with its interval.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     ledger.methods().startswith("We split 100 rows")
        True
        """
        report = StoredSide(self.folder).report
        return " ".join([*([methods(report)] if report else []), self.show().methods])

    def declare(
        self,
        observable: str,
        loss: Loss = "mse",
        tolerance: float | None = None,
        uncertainty: str | float | None = None,
        domain: str | None = None,
    ) -> None:
        """Say beforehand what will count as success.

        Parameters
        ----------
        observable
            What is predicted: best, the name of its column.
        loss
            The score, such as `"mse"`, `"nmad"`, `"accuracy"` or `"auc"`. Under a name of your
            own, lower is better unless the name ends in `score`. A function gives its name.
        tolerance
            The worst score that is acceptable.
        uncertainty
            That of the targets.
        domain
            The range that development covers, as `"u=0:2"`.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     ledger.declare("kind", loss="auc", tolerance=0.9)
        ...     ledger.show().events[-1]["text"]
        'Declared observable kind, loss auc, tolerance 0.9.'
        """
        try:
            tolerance = None if tolerance is None else float(np.asarray_chkfinite(float(tolerance)))
        except (ValueError, TypeError):
            raise RequestError(
                f"The tolerance {tolerance} is no number.", "Give the worst acceptable score."
            ) from None
        if domain is not None:
            _parse_domain(domain)
        self.record(
            "declare",
            observable=observable,
            loss=metric_name(loss.lower() if isinstance(loss, str) else loss),
            tolerance=tolerance,
            uncertainty=None if uncertainty is None else str(uncertainty),
            domain=domain,
        )

    def fit(
        self,
        model: str,
        used: str | Sequence[str] = "train",
        version: str | None = None,
        preprocessing: bool = False,
    ) -> None:
        """Record that a model, or a step such as a scaler, was fitted.

        Parameters
        ----------
        model, version
            Its name, and anything that tells its versions apart.
        used
            The sides that it saw. A fit that saw the test spends the test.
        preprocessing
            True for a step that only prepares the data.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     ledger.fit("forest", used="train", version="2")
        ...     ledger.show().events[-1]["text"]
        'Fitted forest version 2 on train.'
        """
        self.record(
            "fit",
            model=str(model),
            used=list(map(side_named, _names(used))),
            version=None if version is None else str(version),
            preprocessing=bool(preprocessing),
        )

    def evaluate(
        self,
        model: str,
        on: str,
        predictions: Any,
        loss: Loss = None,
        *,
        version: str | None = None,
        classes: str | Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        """Record a score, and return it with its `interval` and its `role`.

        Parameters
        ----------
        model, version
            What made the predictions. The version is by default that of its latest fit.
        on
            The side: `"train"`, `"validation"` or `"test"`.
        predictions
            Any table with the columns `target` and `prediction`, which hold numbers, classes or
            probabilities. Its rows are in the order of the side, or carry the side's id.
        loss
            A name, or a function `loss(target, prediction)`. By default the declared one.
        classes
            All that the model knows, if the targets of this side lack some.

        Returns
        -------
        dict
            The score is `loss`. `interval` is `[low, high]`, or None if there are too few units.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     kinds = ["star", "galaxy"] * 50
        ...     target = [kinds[i] for i in asp.load(out).validation["id"]]
        ...     given = {"target": target, "prediction": target}
        ...     score = ledger.evaluate("forest", "validation", given)
        >>> score["loss_name"], score["loss"], score["role"]
        ('accuracy', 1.0, 'tuning')
        """
        with open_ledger(self.folder) as ledger:
            declared = ledger.tally.declared or {}
        side = StoredSide(self.folder, on)
        if isinstance(predictions, dict):  # a neural network gives a matrix of one column
            predictions = {
                name: np.ravel(own) if getattr(own, "shape", ())[1:] == (1,) else own
                for name, own in predictions.items()
            }
        data = Dataset(expand(predictions), lambda t: [require_field(t, "target")], per_file=False)
        rows, (name, metric) = side.rows_of(data), _metric(data, loss, declared.get("loss"))
        known = [] if classes is None else _names(classes)
        try:
            given = read_predictions(data, metric.takes, known)
        except DataError as error:  # a rare class may be in train only
            train, column = StoredSide(self.folder, "train"), declared.get("observable", "")
            if metric.takes == NUMBERS or not (labelled := train.having(column)):
                raise
            try:
                known += classes_in(labelled, column)[1]
                given = read_predictions(data, metric.takes, known)
            except DataError:
                raise error from None
        if callable(loss):
            metric = metric.oriented(given)
        kinds = side.units()[: None if data.rows == len(side.groups) else 1]
        column = declared.get("observable")
        labelled = side.having(column) if column and data.rows == len(side.groups) else None
        if labelled and is_shuffled(data, labelled, str(column), rows, side.groups):
            kinds = []
            warnings.warn(
                f"The targets are not in the order of {column!r} in {side.sides[0]}, so the score "
                "has no interval. Give the predictions in the order of the side.",
                AstrosplitWarning,
                stacklevel=2,
            )
        bootstrap = metric.bootstrap(kinds, rows, given.target)
        value, moves = bootstrap.run(lambda draws: metric.score(given, draws))
        errors = _errors(given)
        if not np.isfinite([value, errors["sse"] or 0]).all():
            raise DataError(
                f"The {name} of these predictions is not a finite number.",
                "Check the predictions, and that the targets are not all alike.",
            )
        history = self.record(
            "evaluate",
            model=str(model),
            version=None if version is None else str(version),
            on=side.sides[0],
            n=data.rows,
            rows=hashlib.sha256(np.sort(rows).data).hexdigest()[:16],
            loss_name=name,
            loss=value,
            higher_is_better=metric.higher_is_better,
            interval=metric.interval(value, moves, bootstrap.units),
            units=bootstrap.units,
            regime=_regime(data, side, declared.get("domain")),
            moves=[[float(f"{m:.5g}") if np.isfinite(m) else None for m in own] for own in moves],
            **errors,
        )
        return history.evaluations[-1]

    def select(self, among: str | Sequence[str], on: str = "validation") -> str:
        """Choose the model whose latest score there is best. A single one needs no score.

        Parameters
        ----------
        among
            The names of the models.
        on
            The side whose scores are compared. A choice on the test spends the test.

        Returns
        -------
        str
            The chosen name. `show().differences` has its lead over each rival, with an interval.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id"), validation=0.2).write(out)
        ...     ledger = asp.load(out).ledger
        ...     z = asp.load(out).validation["id"] / 100
        ...     for name, bias in {"rough": 0.2, "fine": 0.01}.items():
        ...         _ = ledger.evaluate(name, "validation", {"target": z, "prediction": z + bias})
        ...     ledger.select(["rough", "fine"])
        'fine'
        """
        models, on = _names(among), side_named(on)
        with open_ledger(self.folder) as ledger:
            choice = {"model": models[0], "criterion": f"named, on {on}"}
            if len(models) > 1:
                choice = _best({name: ledger.models[name].get(f"on {on}") for name in models}, on)
            self.latest = ledger.append("select", among=models, on=on, **choice)
        return choice["model"]

    def record(self, event: str, **content: Any) -> History:
        """Append an entry, and bring the report page up to date. The other methods call this.

        Parameters
        ----------
        event, **content
            Its kind and its fields. `"access"` says that you read the test's files yourself.

        Returns
        -------
        History
            As from `show`, but with the latest events only.

        Examples
        --------
        >>> import tempfile, astrosplit as asp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = asp.split({"id": range(100)}, asp.Sources("id")).write(out)
        ...     asp.load(out).ledger.record("access").test
        'opened'
        """
        with open_ledger(self.folder) as ledger:
            self.latest = ledger.append(event, **content)
        return self.latest


def _metric(data: Dataset, loss: Loss, declared: str | None) -> tuple[str, Metric]:
    """Its name, and how to work it out. A name that is not ours is the mean of a column `loss`."""
    if callable(loss):
        is_unnamed = declared in (None, *_OF_RESIDUALS)
        if declared in METRICS and str(getattr(loss, "__module__", "")).startswith("sklearn."):
            is_unnamed |= metric_name(metric_name(loss).removesuffix("_score")) != declared
        name = metric_name(loss) if is_unnamed else str(declared)
        takes = CLASSES if holds_classes(data) else NUMBERS
        return name, metric_of(loss, name)._replace(takes=takes)
    has_column = find_field(data.parts[0].table, "loss")
    usual = "loss" if has_column else "accuracy" if holds_classes(data) else "mse"
    if (name := metric_name(loss or declared or usual)) in METRICS:
        return name, METRICS[name]
    if not has_column:
        raise RequestError(
            f"There is no score {name!r}, and the predictions have no column 'loss'.",
            f"Add that column, or choose among {listing(METRICS, len(METRICS))}.",
        )
    losses, takes = finite_numbers(data, "loss"), CLASSES if holds_classes(data) else NUMBERS
    rises, limits = higher_is_better(name), (-np.inf, np.inf)
    return name, Metric(lambda _, draws: draws.mean(losses), takes, rises, limits)


def _errors(given: Predictions) -> dict[str, Any]:
    """Classes have none."""
    if given.classes is not None:
        return {"sse": None, "mse": None}
    residuals = given.target - given.prediction
    sse = float(np.sum(residuals**2))
    return {"sse": sse, "mse": sse / len(residuals), "residuals": residuals.tolist()}


def _best(scores: dict[str, Any], on: str) -> dict[str, Any]:
    if unscored := [model for model, own in scores.items() if own is None]:
        raise RequestError(
            f"There is no score on {on} for {listing(unscored)}.", "Evaluate each model first."
        )
    if len(kinds := {f"{s['loss_name']} of {s['n']:,} rows" for s in scores.values()}) > 1:
        raise RequestError(
            f"These scores cannot be compared: {listing(sorted(kinds))}.",
            "Evaluate all models alike.",
        )
    name, rises = (next(iter(scores.values()))[key] for key in ("loss_name", "higher_is_better"))
    sign, word = (1, "highest") if rises else (-1, "lowest")
    best, *others = sorted(scores.values(), key=lambda own: -sign * own["loss"])
    return {
        "model": best["model"],
        "version": best["version"],
        "criterion": f"{word} {name} on {on}",
        "differences": [_lead(best, own) for own in others],
    }


def _lead(best: Entry, other: Entry) -> dict[str, Any]:
    """The scores are paired if they are of the same rows, since their draws are then the same."""
    lead, interval = abs(best["loss"] - other["loss"]), None
    if best["moves"] and all(best[key] == other[key] for key in ("digest", "rows", "units")):
        moves = np.array(best["moves"], float) - np.array(other["moves"], float)
        interval = paired_interval(lead, moves, best["units"])
    return {"model": other["model"], "difference": lead, "interval": interval}


def _regime(data: Dataset, side: StoredSide, domain: str | None) -> str | None:
    """By the declared domain, else by the report's coverage. None if neither can tell."""
    if domain:
        column, low, high = _parse_domain(domain)
        is_given = find_field(data.parts[0].table, column)
        if (values := finite_numbers(data, column) if is_given else side.numbers(column)) is None:
            return None
        outside = bool(((values < low) | (values > high)).any())
    elif side.sides == ["test"] and (ranges := side.report.get("coverage")):
        outside = any(column["test_rows_outside"] for column in ranges)
    else:
        return None
    return "extrapolation" if outside else "interpolation"


def _names(given: str | Sequence[Any]) -> list[str]:
    names = [str(n).strip() for n in (given.split(",") if isinstance(given, str) else given)]
    if not any(names):
        raise RequestError("Nothing is named.", "Give names with commas between them, as A,B.")
    return list(dict.fromkeys(filter(None, names)))


def _parse_domain(domain: str) -> tuple[str, float, float]:
    column, _, limits = domain.rpartition("=")
    try:
        low, high = sorted(map(float, limits.split(":")))
    except ValueError:
        column = ""
    if not column:
        raise RequestError(
            f"The domain {domain!r} is not a column and its range.",
            ("Write both", "--domain u=0:2"),
        )
    return column.strip(), low, high
