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
from astrosplit.engine.append import append_split, preview_batch
from astrosplit.engine.audit import run_audit
from astrosplit.engine.folds import Folds, make_folds
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.run import ReleaseOptions, run_split
from astrosplit.engine.scan import ScanOptions
from astrosplit.engine.summarise import summarise
from astrosplit.engine.write import write_audit, write_split
from astrosplit.io.inputs import as_list, names_several
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.previous import predecessor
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
    """Split a table into train, validation and test sets.

    Nothing is written until you call `Split.write`.

    Parameters
    ----------
    table : path, table or list of them
        A path, pattern or URL; an astropy Table; a pandas, Arrow, Polars or Dask frame; a
        structured array; or a dict of arrays. A list of these is split as one data set.
    *rules : Sources, Periods, Cut, Categories or Holdout
        What the test holds out. With several, a row goes to a side only if every rule puts it
        there, and the other rows are excluded.
    test, validation : float or str, default 0.2 and 0
        The fractions that each rule holds out. Text such as ``"52/256"`` is exact.
    salt : str or int, optional
        Gives a different split, as a random seed does.
    missing : value or list, optional
        Values that mean "unknown", such as -999.
    balance : bool, default False
        Give each side its share of the rows, as nearly as whole groups allow. The side of a group
        then depends on the other rows.
    stratify : str, optional
        Balance within each class of this column.
    bins : int or list of float, optional
        If that column is a number: how many bins to make of it, or their edges.
    buffer : Quantity or str, optional
        Exclude development rows this near to a test row, and train rows this near to a
        validation row.
    folds : int, optional
        Also divide the train and validation rows into this many folds.
    purge : str or list of str, optional
        Exclude the development rows that share a value of these columns with the test.
    together : str or list of str, optional
        Keep rows with the same value of these columns on one side.
    first_seen : bool, default False
        With `Sources` and a `Cut`: test on the sources whose first row comes after the cut.
    hdu : str or int, optional
        The name or number of the table, in a file that has several.
    per_file : bool, optional
        Whether each FITS file is one row. By default, images, spectra and light curves are.
    from_name : str, optional
        A pattern that reads columns from each path, such as ``"{kind}/{ra}_{dec}_{}.png"``.
    files : str or list of str, optional
        The column that lists the file of each row, or a pattern such as ``"images/{id}.jpg"``.
    companions : list, optional
        Tables and arrays to split with the rows: by id, by SNANA's pointers, or row for row.
    pixels : bool, default True
        Look for pictures that are copies of each other, and keep them on one side.
    recipe : path, optional
        The ``recipe.toml`` of an earlier split, whose rules and options to use.
    previous : path, optional
        The folder of an earlier release. Its recipe is used, and its sources keep their sides.
    all_new : bool, default False
        Confirm that no source of `previous` is in these data.
    fresh_test : bool, default False
        Turn the old test into validation, and draw a new test from new sources.
    replace : bool, default False
        Forget the recipe and the sides of `previous`, and keep only its ledger.
    advance : bool, default False
        Move the cut of `previous` on, to the given `Cut`. The old test becomes development.
    append : bool, default False
        These rows are one more batch, such as a night, of the split in `previous`, which need not
        exist yet. `Split.write` then adds them to that folder.
    scheduler : str or Client, optional
        Run on Dask: ``"local"``, the address of a scheduler, or a client.
    **report
        The options below, which say what the report checks and how to read the table.

    Returns
    -------
    Split
        The rows of each side, the side of each row, and the report.

    Other Parameters
    ----------------
    shared : str or list of str
        More columns to report as dependencies, such as a flat field.
    lineage : path, table or list of them
        Tables with the columns ``product`` and ``input``, or master frames.
    obs_id : str
        The column that names each row in the lineage. By default, the name of its file.
    calibrations : path or list of paths
        TOML files with more header keywords to recognise.
    cover : str or list of str
        Columns in which to report test rows outside the development range.
    classes : str
        A column whose classes to count on each side.
    time, longitude, time_format, time_scale
        How the report reads times, as for `Periods`.
    names : list of str
        The column names of a text table or sheet that has no header.

    Raises
    ------
    AstrosplitError
        If the input or the options cannot give a sound split. It says why, and what to do.

    Examples
    --------
    >>> import astrosplit as asp
    >>> asp.split({"star": range(300, 1000)}, asp.Sources(id="star"), test="52/256")
    <Split of 700 rows: 547 train, 153 test>
    """
    given = Recipe(
        rules, test, validation, salt, missing, balance, stratify, bins, buffer, folds,
        purge, together, hdu, per_file, ReportOptions.of(report), from_name, files, pixels,
        first_seen or None,
    )  # fmt: skip
    earlier = _path(recipe), _path(previous)
    release = ReleaseOptions(*earlier, all_new, fresh_test, replace, advance, append)
    options = ScanOptions(scheduler, companions=as_tuple(companions))
    request = Request(as_list(table), given, release, options)
    made, followed = (preview_batch if append else run_split)(*request)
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
    """Look for leakage in a split that any tool made.

    Give `train` and `test`, or a `table` and its `split_column`. A leak raises no error.

    Parameters
    ----------
    table : path or table, optional
        All rows, in any form that `split` takes.
    split_column : str, optional
        The column of `table` that gives the side of each row.
    sides : dict, optional
        What its values mean, if they are not the usual words: ``{"train": 0, "test": 1}``.
    train, validation, test : path or table, optional
        The rows of each side.
    id, radius, extent, extent_unit, overlap, aliases, trust_id, partial_id
        Which rows are one source, as for `Sources`. By default, those within 1 arcsec.
    ra, dec, angle_unit, frame, epoch, motion
        How to read the positions, as for `Sources`.
    future : bool, default False
        Also check that all test rows are later than all other rows.
    missing, purge, hdu, per_file, from_name, files, companions, pixels, scheduler, **report
        As for `split`.
    out : path, optional
        A folder for the report and a table of all leaks.
    html : bool, default True
        Write the report there as a web page too.

    Returns
    -------
    Report
        Its ``leaked`` says whether the split leaks.

    Examples
    --------
    >>> import astrosplit as asp
    >>> train, test = {"star": [1, 2], "mag": [15, 16]}, {"star": [2], "mag": [17]}
    >>> asp.audit(train=train, test=test, id="star").verdict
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
    """Give the side that each id has in a plain split by id. It needs no table.

    It makes none of the checks of `split`: a side may be empty, and two ids may be one star.
    To follow a stored split, use `StoredSplit.assign`.

    Parameters
    ----------
    ids : int, str or sequence
        One id, or many.
    test, validation, salt, missing
        As for `split`.

    Returns
    -------
    str or pandas.Categorical
        One side, or one for each id. A missing id is ``"excluded"``.

    Examples
    --------
    >>> import astrosplit as asp
    >>> list(asp.assign(["M 31", 5853498713190525696, None]))
    ['train', 'test', 'excluded']
    >>> asp.assign(42)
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
    """Make cross-validation folds that keep each source, night or instrument whole.

    Parameters
    ----------
    table : path or table
        Anything that `split` takes, except a Dask frame.
    *rules : Sources, Periods, Cut, Categories or Holdout
        `Sources` and `Periods` choose folds by hash, so the folds do not change as the data grow.
        `Categories` leaves out one value at a time. A `Cut` trains on the past and tests on what
        follows. The test rows of a `Holdout`, or of a `Cut` with ``test_from``, are in no fold.
    k : int, optional
        The number of folds. By default 5, or the number of categories.
    window : str or Quantity, optional
        With a `Cut`, train only on this span before each test, such as ``"1yr"``.
    salt, missing, balance, stratify, bins, buffer, purge, together
        As for `split`.
    hdu, from_name, files, companions, pixels, **report
        How to read the table, as for `split`.

    Returns
    -------
    Folds
        Give it to scikit-learn as ``cv=``, or loop over its (train, test) row numbers.

    Examples
    --------
    >>> import astrosplit as asp
    >>> cv = asp.folds({"star": list("aabbccdd")}, asp.Sources(id="star"), k=2, balance=True)
    >>> [len(test) for train, test in cv]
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
