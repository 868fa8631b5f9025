"""The functions that users call."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import AstrosplitWarning, RequestError
from astrosplit.api.result import Request, Split, as_labels
from astrosplit.auditing.commands import shortest_inputs
from astrosplit.auditing.given_sides import DEFAULT_RADIUS, GivenSides
from astrosplit.auditing.remedies import Invocation
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.keys import read_keys
from astrosplit.engine.append import append_split
from astrosplit.engine.audit import run_audit
from astrosplit.engine.folds import Folds, make_folds
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.run import ReleaseOptions, run_split
from astrosplit.engine.scan import ScanOptions
from astrosplit.engine.summarise import summarise
from astrosplit.engine.write import write_audit, write_split
from astrosplit.io.inputs import as_list, names_several
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.previous import holds_split, predecessor
from astrosplit.output.side_files import WriteOptions
from astrosplit.rules.cut import time_cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule
from astrosplit.rules.sides import EXCLUDED, SIDES, TEST, TRAIN
from astrosplit.rules.sources import Sources
from astrosplit.rules.timeline import as_text

if TYPE_CHECKING:
    from astrosplit.report.model import Report

Names = str | Sequence[str]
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
    purge: Names = (),
    together: Names = (),
    first_seen: bool | None = None,
    hdu: str | int | None = None,
    per_file: bool | None = None,
    from_name: str | None = None,
    files: Any = None,
    companions: Any = (),
    pixels: bool | None = None,
    recipe: PathLike | None = None,
    previous: PathLike | None = None,
    all_new: bool = False,
    fresh_test: bool = False,
    replace: bool = False,
    advance: bool = False,
    append: bool = False,
    scheduler: Any = None,
    **report: Any,
) -> Split:
    """Give each row the side that all rules allow.

    Parameters
    ----------
    table
        A path, pattern or URL, an astropy Table, a pandas, Arrow, Polars or Dask frame, a
        structured array, a dict of arrays, or a list of these, which are split as one.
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
    purge, together
        Dependencies to stop sharing: by excluding development rows, or by linking their users.
    first_seen
        With `Sources` and a `Cut`: a source is test if its first row comes after the cut.
    hdu
        The name or number of the table in a FITS file.
    per_file
        Whether each FITS file is one row. Images, spectra and light curves are by default.
    from_name
        A pattern that gives columns from each file's path, as `"{kind}/{ra}_{dec}_{}.png"`.
    files
        The column that lists each row's file, a pattern such as `"images/{id}.jpg"`, or several.
    companions
        Tables and arrays that follow the rows: by id, by SNANA's pointers, or row for row.
    pixels
        False does not look for pictures that are copies, which are otherwise linked.
    recipe
        The `recipe.toml` of an earlier split, to follow.
    previous
        The folder of an earlier release. Its recipe is followed, and its sources keep their sides.
    all_new
        Go on although none of the sources is known to `previous`.
    fresh_test
        Turn the old test into validation, and draw a new one from groups never seen before.
    replace
        Ignore the recipe and memory of `previous`, and take over only its ledger.
    advance
        Move the cut of `previous` on, to that of the given `Cut`. The old test becomes development.
    append
        These rows are one more batch, such as a night, of the split in `previous`, which need not
        exist yet. `Split.write` then adds them to its folder.
    scheduler
        Work in partitions on Dask: `"local"`, a scheduler's address, or a `Client`.
    **report
        What else the report examines. `shared`: columns or composites that are dependencies.
        `lineage`: tables of `product` and `input`, or master frames. `obs_id`: the column that
        names rows in them. `calibrations`: files of more keywords. `cover`: columns whose range
        matters. `classes`: a column to count. `time`, `longitude`, `time_format`, `time_scale`.
        `names`: the columns of a text table or sheet that has no header line.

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
        rules, test, validation, salt, missing, balance, stratify, bins, buffer, folds,
        purge, together, hdu, per_file, ReportOptions.of(report), from_name, files, pixels,
        first_seen or None,
    )  # fmt: skip
    earlier = _path(previous)
    earlier = None if append and earlier and not holds_split(earlier) else earlier
    release = ReleaseOptions(_path(recipe), earlier, all_new, fresh_test, replace, advance, append)
    options = ScanOptions(scheduler, companions=as_tuple(companions))
    request = Request(as_list(table), given, release, options)
    made, followed = run_split(*request)
    _warn(made.rows.notes.warnings)
    return Split(request, made, followed, names_several(table))


def split_into(
    out: Path,
    inputs: list[str],
    given: Recipe,
    release: ReleaseOptions,
    scheduler: Any,
    companions: Sequence[str],
    **options: Any,
) -> Report:
    """Split and write. A second run into `out` continues the split that is there."""

    writing = WriteOptions(replace=release.replace, **options)
    with refusing(out):
        OutputFolder(out).our_files()  # an unusable folder is refused before any work
    reading = ScanOptions(scheduler, out, eager=True, companions=companions)
    if release.append:
        return append_split(out, inputs, given, release, reading, writing)
    release = release._replace(previous=predecessor(out, release.previous))
    made, previous = run_split(inputs, given, release, reading)
    with closing(made.rows.executor):
        return write_split(made, previous, OutputFolder(out), writing)


def audit(
    table: Any = None,
    *,
    split_column: str | None = None,
    sides: Mapping[str, Any] | None = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    id: Names = (),
    radius: Any = None,
    extent: Any = None,
    extent_unit: Any = None,
    overlap: bool = False,
    ra: str | None = None,
    dec: str | None = None,
    angle_unit: str | None = None,
    frame: str | None = None,
    aliases: Any = (),
    epoch: Any = None,
    motion: bool = True,
    trust_id: bool = False,
    partial_id: bool = False,
    future: bool = False,
    missing: Any = None,
    purge: Names = (),
    hdu: str | int | None = None,
    per_file: bool | None = None,
    from_name: str | None = None,
    files: Any = None,
    companions: Any = (),
    pixels: bool | None = None,
    out: PathLike | None = None,
    html: bool = True,
    scheduler: Any = None,
    **report: Any,
) -> Report:
    """Report on a split that anything made. `report.leaked` says whether it leaks.

    Give `train` and `test`, or a `table` with its `split_column`. `sides` gives that column's
    values for each side, as in `{"train": 0, "test": 1}`, unless they are the usual words. With
    neither `id` nor `radius`, rows within an arcsecond are one source. `future` claims that the
    test is later than all development. `out` is a folder to write. The rest is as in `split`.

    Examples
    --------
    >>> report = audit(train={"star": [1, 2], "x": [5, 6]}, test={"star": [2], "x": [7]}, id="star")
    >>> report.verdict
    'Leak: 1 test row has the source of a development row.'
    """

    items, of_inputs = given_sides(table, split_column, train, validation, test)
    inspection = ReportOptions.of(report)
    nearby = Sources(
        None,
        DEFAULT_RADIUS,
        ra=ra,
        dec=dec,
        angle_unit=angle_unit,
        frame=frame,
        epoch=epoch,
        motion=motion,
    )
    rules: list[Rule] = []
    if id or radius is not None or overlap or any(map(as_tuple, (aliases, extent, extent_unit))):
        rules.append(
            dataclasses.replace(
                nearby,
                id=id,
                radius=radius,
                extent=extent,
                extent_unit=extent_unit,
                overlap=overlap,
                trust_id=trust_id,
                partial_id=partial_id,
                aliases=aliases,
            )
        )
    if future:
        rules.append(dataclasses.replace(time_cut(inspection), future=True))
    recipe = Recipe(
        tuple(rules), missing=missing, purge=purge, hdu=hdu, per_file=per_file, report=inspection
    )
    recipe = dataclasses.replace(recipe, from_name=from_name, files=files, pixels=pixels)
    by_side = zip(SIDES, (train, validation, test), strict=False)
    flags = [(side, shortest_inputs(as_list(own))) for side, own in by_side if own is not None]
    flags += [("split_column", [split_column] if split_column else [])]
    flags += [("side", [f"{s}={v}" for s, own in (sides or {}).items() for v in as_tuple(own)])]
    inputs, following = shortest_inputs(items), [("with", shortest_inputs(as_tuple(companions)))]
    arguments = inputs if split_column else [], [*flags, *following]
    invocation = Invocation(inputs, str(out or "audit"), following, arguments)
    audited = GivenSides(of_inputs, split_column, sides or {}, nearby)
    made = run_audit(
        items, recipe, audited, ScanOptions(scheduler, _path(out), companions=as_tuple(companions))
    )
    with closing(made.rows.executor):
        found = summarise(made, invocation).report
        if out is not None:
            write_audit(made, found, Path(out).expanduser(), WriteOptions(html=html))
    return found


def given_sides(table: Any, column: str | None, *sides: Any) -> tuple[list[Any], list[int]]:
    """The inputs, and the side of each unless a column has the sides."""
    by_side = {side: as_list(own) for side, own in enumerate(sides) if own is not None}
    if table is not None and column is not None and not by_side:
        return as_list(table), []
    if not (table is None is column and {TRAIN, TEST} <= by_side.keys()):
        raise RequestError(
            "Give either the sides, or one table and its column of sides.",
            ("The sides", "--train FILE --test FILE"),
            ("or a table", "FILE --split-column COLUMN"),
        )
    pairs = [(item, side) for side, own in by_side.items() for item in own]
    return [item for item, _ in pairs], [side for _, side in pairs]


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
    keys = read_keys(recipe.read([{"id": ids}]), "id", recipe.salt, "id")
    return as_labels(np.where(keys.missing, EXCLUDED, recipe.shares.by_hash(keys.hashes)))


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
    purge: Names = (),
    together: Names = (),
    hdu: str | int | None = None,
    from_name: str | None = None,
    files: Any = None,
    companions: Any = (),
    pixels: bool | None = None,
    **report: Any,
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
        rules, None, 0, salt, missing, balance, stratify, bins, buffer, k, purge, together, hdu,
        report=ReportOptions.of(report), from_name=from_name, files=files, pixels=pixels,
    ).completed()  # fmt: skip
    options = ScanOptions(companions=as_tuple(companions), at_once=True)
    rows = open_inputs(as_list(table), recipe, options).partitions(recipe, False)
    made = make_folds(rows, recipe, as_text(window))
    _warn(rows.notes.warnings)
    return made


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, AstrosplitWarning, stacklevel=3)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
