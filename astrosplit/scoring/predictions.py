"""Reads a table of targets and predictions: numbers, classes, or probabilities of classes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError, MissingColumnError, counted, listing
from astrosplit.columns.dataset import Dataset, stacked
from astrosplit.columns.keys import read_keys, typed_keys
from astrosplit.columns.names import find_field, require_field
from astrosplit.columns.numbers import as_numbers
from astrosplit.io.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.scoring.metrics import CLASSES, METRICS, NUMBERS, PROBABILITIES, Predictions

_OF_CLASS = re.compile(r"(?:p|prob|proba|probability|pred|prediction)[_ ](.+)", re.IGNORECASE)
_ROUNDING = 0.0051  # of each probability, so that two decimals will do
_FILL = "Leaving rows out would flatter the score: fill them in."
_MOST_CLASSES = 10_000


def numbers_in(data: Dataset, name: str) -> Array | None:
    """A column as floats, with NaN where it is blank. None if it holds words."""
    found = [as_numbers(p.column(require_field(p.table, name)), data.missing) for p in data]
    is_numeric = all(own.unreadable is None for own in found)
    return stacked([own.values for own in found]) if is_numeric else None


def vectors_in(data: Dataset, name: str) -> Array | None:
    """A column of arrays, with the values of each in a row. None if it has one value a row."""
    name = require_field(data.parts[0].table, name).name
    if data.parts[0].table.is_scalar(name):
        return None
    tables = (part.table.take(np.ones(len(part), bool)) for part in data)
    try:
        return np.array([np.ravel(cell) for own in tables for cell in own[name]], float)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The cells of {name!r} are not arrays of equally many numbers.", "Make them so."
        ) from error


def classes_in(data: Dataset, name: str) -> tuple[Array, list[str]]:
    """Each row's index (-1 if it is blank) into the values of a column."""
    keys = read_keys(data, name, None, "classes")
    if len(keys.first_rows) > _MOST_CLASSES:
        raise DataError(
            f"{name!r} has over {_MOST_CLASSES:,} classes, which is the limit.",
            "If it is a measurement, choose a score for numbers, such as mse.",
        )
    return keys.numbered[0], [keys.label(row) for row in keys.first_rows]


def sorted_classes(names: Sequence[str]) -> tuple[Array, Array]:
    """The index of each name, and the distinct classes in order. Names match as ids do."""
    keys, first = typed_keys(names).tolist(), dict[str, str]()
    spelt = [first.setdefault(key, name) for key, name in zip(keys, names, strict=True)]
    numbers = as_numbers(Column(Text.of(keys))).values
    values = numbers.astype(np.int64) if _are_whole(numbers) else np.array(spelt)
    classes, indices = np.unique(values, return_inverse=True)
    return indices, classes


def finite_numbers(data: Dataset, name: str, remedy: Any = _FILL) -> Array:
    found = []
    for part in data:
        field = require_field(part.table, name)
        values, words = as_numbers(part.column(field))
        if words is not None:
            raise part.refuse(field, words, "no number", remedy)
        if (bad := ~np.isfinite(values)).any():
            raise part.refuse(field, bad, "no number", _FILL)
        found.append(values)
    return stacked(found)


def holds_classes(data: Dataset) -> bool:
    """Whether most targets are words, or the predictions are probabilities of several classes."""
    part = next(iter(data))
    targets = as_numbers(part.column(require_field(part.table, "target")))
    if targets.unreadable is not None or (targets.values % 1 > 0).any():
        return targets.unreadable is not None and bool(targets.unreadable.mean() > 0.5)
    field = find_field(part.table, "prediction")
    return not (field and part.table.is_scalar(field.name))


def is_shuffled(data: Dataset, side: Dataset, column: str, rows: Array, groups: Array) -> bool:
    """Whether the targets are the values of a side's column, but not those of their groups."""

    def values(table: Dataset, name: str) -> Array:
        numbers = numbers_in(table, name)
        return read_keys(table, name, None, "classes").hashes if numbers is None else numbers

    try:
        both = [values(data, "target"), values(side, column)[rows]]
    except AstrosplitError:  # it is a composite, or holds arrays
        return False
    both = [own.astype(np.float32) if own.dtype.kind == "f" else own for own in both]
    given, stored = (own[np.lexsort((own, groups[rows]))] for own in both)
    return np.array_equal(np.sort(given), np.sort(stored)) and not np.array_equal(given, stored)


def read_predictions(data: Dataset, takes: str, others: Sequence[str] = ()) -> Predictions:
    """`others` are classes that the model knows, and that no target here need have."""
    if takes == NUMBERS:
        names = listing(name for name, own in METRICS.items() if own.takes != NUMBERS)
        remedy = (f"If these are classes, choose among {names}", "--loss accuracy")
        return Predictions(*(finite_numbers(data, n, remedy) for n in ("target", "prediction")))
    if (numbers := numbers_in(data, "target")) is not None and (numbers % 1 > 0).any():
        raise DataError("The targets have fractions, so they are no classes.", "Score them by mse.")
    target, targets = _filled_classes(data, "target")
    field = find_field(data.parts[0].table, "prediction")
    is_vector = field and not data.parts[0].table.is_scalar(field.name)
    columns = {} if field and (is_vector or takes == CLASSES) else _class_columns(data, targets)
    indices, classes = sorted_classes([*targets, *columns.values(), *others])
    target = indices[target]
    chances: Any
    if columns:
        chances = np.zeros((data.rows, len(classes)))
        for name, index in zip(columns, indices[len(targets) :], strict=False):
            chances[:, index] += finite_numbers(data, name)
        if len(columns) == 1 < len(classes):  # the other class has the rest
            chances[:, 1 - index] = 1 - chances[:, index]
    elif field is None:
        raise MissingColumnError(
            f"{data.parts[0].table.name} has no column 'prediction'.",
            f"Add it, or a column for each class: {listing(f'p_{own}' for own in classes)}.",
        )
    elif is_vector:
        chances = _for_each_class(vectors_in(data, "prediction"), classes)
    elif (chances := _of_the_second(data, classes, takes)) is None:
        return Predictions(target, _predicted_classes(data, classes), classes)
    _check_probabilities(chances, listing(columns) or "prediction")
    return Predictions(target, chances.argmax(axis=1), classes, chances)


def _are_whole(numbers: Array) -> bool:
    return bool((np.abs(numbers) < 2**53).all() and not (numbers % 1).any())


def _filled_classes(data: Dataset, name: str) -> tuple[Array, list[str]]:
    codes, names = classes_in(data, name)
    for part in (part for part in data if (codes[part.rows] < 0).any()):
        raise part.refuse(require_field(part.table, name), codes[part.rows] < 0, "no class", _FILL)
    return codes, names


def _class_columns(data: Dataset, targets: list[str]) -> dict[str, str]:
    """The class of each column of probabilities: `p_RRab`, or else just `RRab`."""
    names = [field.name for field in data.parts[0].table.fields]
    prefixed = {name: match[1] for name in names if (match := _OF_CLASS.fullmatch(name))}
    wanted = typed_keys(targets).tolist()
    for columns in (prefixed, {n: n for n in names if typed_keys([n]).item(0) in wanted}):
        given = typed_keys([*columns.values()]).tolist()
        lacking = [name for name, key in zip(targets, wanted, strict=True) if key not in given]
        if not lacking or (len(given), len(lacking), len(targets)) == (1, 1, 2):
            return columns
        if len(lacking) < len(targets) and not find_field(data.parts[0].table, "prediction"):
            raise DataError(
                f"No column has the probability of the class {lacking[0]!r}.",
                f"Add a column p_{lacking[0]}, or mend the spelling.",
            )
    return {}


def _for_each_class(chances: Any, classes: Array) -> Array:
    if chances.shape[1] != len(classes):
        raise DataError(
            f"Each prediction needs a probability for each of {listing(classes)}, in that order.",
            ("If the model knows further classes, name them", "--classes A,B,C"),
        )
    return chances


def _of_the_second(data: Dataset, classes: Array, takes: str) -> Array | None:
    """Both probabilities, if `prediction` is that of the second of two classes."""
    numbers = numbers_in(data, "prediction") if len(classes) == 2 else None
    if takes == CLASSES and numbers is not None and _are_whole(numbers):
        is_class = classes.dtype.kind == "i" and np.isin(numbers, classes).all()
        numbers = None if is_class or not np.isin(numbers, (0, 1)).all() else numbers
    if numbers is not None:
        second = finite_numbers(data, "prediction")
        return np.column_stack([1 - second, second])
    if takes == PROBABILITIES:
        raise DataError(
            f"This score needs probabilities. The targets have {len(classes):,} of the classes.",
            f"Give a column for each class: {listing(f'p_{own}' for own in classes)}.",
            "With two classes, 'prediction' may be the probability of the second.",
        )
    return None


def _predicted_classes(data: Dataset, classes: Array) -> Array:
    codes, names = _filled_classes(data, "prediction")
    known = {key: i for i, key in enumerate(typed_keys([*map(str, classes)]).tolist())}
    if classes.tolist() == [0, 1]:  # as a comparison with a threshold gives them
        known |= {key: i for i, key in enumerate(typed_keys(["false", "true"]).tolist())}
    found = np.array([known.get(key, -1) for key in typed_keys(names).tolist()])[codes]
    for part in (part for part in data if (found[part.rows] < 0).any()):
        raise part.refuse(
            require_field(part.table, "prediction"),
            found[part.rows] < 0,
            "an unknown class",
            f"The classes are {listing(classes)}. Spell the predictions as these.",
            ("If the model knows further classes, name them", "--classes A,B,C"),
        )
    return found


def _check_probabilities(chances: Array, source: str) -> None:
    sums, slack = chances.sum(axis=1), min(_ROUNDING * chances.shape[1], 0.05)
    for bad, fault in (
        (~((chances >= 0) & (chances <= 1)).all(axis=1), "are not between 0 and 1"),
        (np.abs(sums - 1) > slack, "do not add up to 1"),
    ):
        if len(rows := np.flatnonzero(bad)):
            raise DataError(
                f"The probabilities in {source} {fault} in {counted(len(rows), 'row')}. "
                f"Row {rows[0]} (counting from 0) has {listing(chances[rows[0]].round(6))}.",
                "Give the probability of every class, as predict_proba does.",
                rows=rows,
            )
