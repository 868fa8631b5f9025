"""The functions that users call."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys
from astrosplit.cross_validation import Folds, development_folds, make_folds
from astrosplit.errors import AstrosplitWarning, RequestError
from astrosplit.formats.inputs import expand, names_several
from astrosplit.result import Split, as_labels
from astrosplit.rules.cut import as_text
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.recipe import Recipe, Rule
from astrosplit.rules.sides import sides_of
from astrosplit.rules.sources import Sources
from astrosplit.splitting import assign_sides

if TYPE_CHECKING:
    from astrosplit.report.model import Report

PathLike = str | os.PathLike[str]


def split(
    table: Any,
    *rules: Rule,
    test: Any = None,
    validation: Any = None,
    salt: str | int | None = None,
    missing: Any = None,
    balance: bool | None = None,
    stratify: str | None = None,
    bins: int | Sequence[float] | str | None = None,
    buffer: Any = None,
    folds: int | None = None,
    hdu: str | int | None = None,
    recipe: PathLike | None = None,
) -> Split:
    """Give each row the side that all rules allow.

    Parameters
    ----------
    table
        A path or pattern, an astropy Table, a pandas, Arrow or Polars frame, a structured array,
        a dict of arrays, or a list of these, which are split as one.
    *rules
        `Sources`, `Periods`, `Categories`, `Holdout` and `Cut`.
    test, validation
        Each rule's shares, taken exactly: 0.2 and 0 by default.
    salt
        Text that gives another draw.
    missing
        A value, or several, that means "unknown".
    balance
        Fill the shares in rows, in hash order. Sides then depend on the other rows.
    stratify, bins
        Balance within each class of a column; for a number, within so many bins or these edges.
    buffer
        Exclude rows this near to a row of a more held-out side.
    folds
        Also put the development rows in so many folds.
    hdu
        The name or number of the table in a FITS file.
    recipe
        The `recipe.toml` of an earlier split, to follow.

    Raises
    ------
    AstrosplitError
        With the cause, the remedies and the offending rows.

    Examples
    --------
    >>> split({"star": range(300, 1000)}, Sources(id="star"), test="52/256")
    <Split of 700 rows: 547 train, 153 test>
    """
    given = Recipe(
        rules, test, validation, salt, missing, balance, stratify, bins, buffer, folds, hdu
    )
    result, notes = _run(table, *_following(given, recipe))
    _warn(notes)
    return result


def split_into(
    out: Path,
    inputs: list[str],
    given: Recipe,
    stored: Path | None,
    *,
    replace: bool,
    **options: Any,
) -> Report:
    """Split and write. A second run into `out` follows the recipe that is there."""
    from astrosplit.store.writing import check_output, recipe_in

    files = expand(inputs)
    given, digest = _following(given, stored)
    check_output(out, files)
    result, _ = _run(files, given if replace else recipe_in(out, given), digest)
    return result.write(out, replace=replace, **options)


def assign(
    ids: Any,
    *,
    test: Any = None,
    validation: Any = None,
    salt: str | int | None = None,
    missing: Any = None,
) -> Any:
    """The side of each id, from its hash alone, as in a plain split by that id.

    It makes none of a split's checks: a side may be empty, and no position vouches for the ids.

    Examples
    --------
    >>> list(assign(["M 31", 5853498713190525696, None]))
    ['train', 'test', 'excluded']
    >>> assign(42)
    'train'
    """
    if isinstance(ids, str | bytes) or not hasattr(ids, "__len__") or getattr(ids, "ndim", 1) == 0:
        one = list(ids) if hasattr(ids, "__next__") else [ids]
        labels = assign(one, test=test, validation=validation, salt=salt, missing=missing)
        return labels if hasattr(ids, "__next__") else labels[0]
    if isinstance(ids, set | frozenset | dict):
        raise RequestError(f"A {type(ids).__name__} has no order.", "Give the ids as a list.")
    recipe = Recipe((Sources("id"),), test, validation, salt, missing).completed()
    if len(ids) == 0:
        return as_labels(np.zeros(0, np.uint8))
    data = Dataset({"id": ids}, recipe.needs, recipe.missing or ())
    grouping = Grouping(read_keys(data, "id", recipe.salt, "id"), "source", str)
    return as_labels(sides_of(grouping.place(recipe.shares.by_position)))


def folds(
    table: Any,
    *rules: Rule,
    k: int | None = None,
    window: Any = None,
    salt: str | int | None = None,
    missing: Any = None,
    balance: bool | None = None,
    stratify: str | None = None,
    bins: int | Sequence[float] | str | None = None,
    buffer: Any = None,
    hdu: str | int | None = None,
) -> Folds:
    """Folds for scikit-learn's `cv=`, or to loop over as (train, test) row numbers.

    `Sources` and `Periods` give hashed folds, which stay put as the data grow. `Categories` leaves
    one value out at a time. A `Cut` gives time windows that expand, or slide if `window` is a
    length. Rows that a `Holdout`, or a `Cut` with `test_from`, names as test are in no fold.
    `k` is 5 by default, or the number of categories. The other arguments are those of `split`.

    Examples
    --------
    >>> table = {"star": list("aabbccdd")}
    >>> [len(test) for train, test in folds(table, Sources(id="star"), k=2, balance=True)]
    [4, 4]
    """
    recipe = Recipe(
        rules, None, 0, salt, missing, balance, stratify, bins, buffer, k, hdu
    ).completed()
    data = Dataset(table, recipe.needs, recipe.missing or (), recipe.hdu)
    made = make_folds(data, recipe, as_text(window))
    _warn(data.notes.warnings)
    return made


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, AstrosplitWarning, stacklevel=3)


def _following(given: Recipe, stored: PathLike | None) -> tuple[Recipe, str | None]:
    """The recipe to follow, and the digest of the assignment that it once gave."""
    if stored is None:
        return given, None
    from astrosplit.store.recipe_file import read_recipe

    recorded, digest = read_recipe(Path(stored).expanduser())
    return given.within(recorded, stored), digest


def _run(table: Any, given: Recipe, digest: str | None) -> tuple[Split, list[str]]:
    """The split, and its warnings."""
    recipe = given.completed()
    data = Dataset(table, recipe.needs, recipe.missing or (), recipe.hdu)
    assignment = assign_sides(data, recipe)
    numbers = development_folds(assignment)
    data.release()
    if digest is not None:
        same = "is the one" if digest == assignment.digest else "differs from the one"
        data.notes.findings.append(f"This assignment {same} that the recipe records.")
    return Split(assignment, numbers, names_several(table)), data.notes.warnings
