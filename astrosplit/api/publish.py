"""Takes over a split that was published, and writes one of ours for publication."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import AstrosplitError, RequestError
from astrosplit.api.functions import PathLike, given_sides
from astrosplit.api.stored_side import side_items
from astrosplit.auditing.given_sides import DEFAULT_RADIUS, GivenSides
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import SEPARATOR, read_keys
from astrosplit.columns.names import require_composite
from astrosplit.engine.adopt import run_adoption
from astrosplit.engine.scan import ScanOptions
from astrosplit.engine.write import write_split
from astrosplit.io.destination import Destination
from astrosplit.io.inputs import expand
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.text import Text
from astrosplit.output.folder import OutputFolder
from astrosplit.output.previous import holds_split, open_split
from astrosplit.output.side_files import WriteOptions
from astrosplit.releases.identifiers import NAMES
from astrosplit.releases.index import as_memory
from astrosplit.report.model import Report
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CONFLICT, NEW, SIDES, sides_of
from astrosplit.rules.sources import Sources

_NUMBER, _SIDE, _BETWEEN_IDS = "source_number", "side", "|"
_FORMULA = r"(?!-\d+$)[=+@-]"
_READING = ("salt", "missing", "hdu", "per_file", "from_name", "files", "pixels")


def adopt(
    table: Any = None,
    *,
    out: PathLike,
    split_column: str | None = None,
    sides: Mapping[str, Any] | None = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    test_share: Any = None,
    validation_share: Any = None,
    companions: Any = (),
    labels_only: bool = False,
    copy: bool = False,
    html: bool = True,
    **options: Any,
) -> Report:
    """Make a folder that remembers the sides of a published split, so that it can grow.

    A source that is on two sides becomes a conflict: its rows are excluded, now and later.

    Parameters
    ----------
    table, split_column, sides, train, validation, test
        The sides, as `audit` takes them. A `table` alone is one that `export` wrote.
    out
        A new or empty folder.
    test_share, validation_share
        The shares by which new sources will be hashed. By default, those of the given rows.
    companions, labels_only, copy, html
        As for `split` and `Split.write`.
    **options
        The arguments of `Sources`, and those of `split` that say how to read and what to report.
        With neither `id` nor `radius`, rows within an arcsecond are one source.

    Returns
    -------
    Report

    Examples
    --------
    >>> import astrosplit as asp
    >>> train, test = {"star": [1, 2, 3]}, {"star": [3, 4]}
    >>> asp.adopt(train=train, test=test, id="star", out="adopted").excluded
    {'conflict': 2}
    """
    folder, unassigned = Path(out).expanduser(), NEW
    if holds_split(folder):
        raise RequestError(f"{folder} holds a split already.", ("Name a new folder", "--out NEW"))
    if table is not None and split_column in (None, _SIDE) and (found := _exported(table)):
        table, ids = found
        split_column, labels_only, unassigned = _SIDE, True, CONFLICT
        options = options if options.get("id") or options.get("radius") else options | {"id": ids}
    links = {own.name: options.pop(own.name) for own in fields(Sources) if own.name in options}
    if not any(links.get(name) for name in ("id", "overlap")) and links.get("extent") is None:
        links["radius"] = DEFAULT_RADIUS if links.get("radius") is None else links["radius"]
    rule, reading = Sources(**links), {k: options.pop(k) for k in _READING if k in options}
    report = ReportOptions.of(options)
    recipe = Recipe((rule,), test_share, validation_share, report=report, **reading)
    items, of_inputs = given_sides(table, split_column, train, validation, test)
    given = GivenSides(of_inputs, split_column, sides or {}, rule)
    scanning = ScanOptions(out=folder, eager=True, companions=as_tuple(companions))
    made = run_adoption(items, recipe, given, scanning, unassigned)
    with closing(made.rows.executor):
        writing = WriteOptions(labels_only, copy=copy, html=html)
        return write_split(made, None, OutputFolder(folder), writing)


def export(folder: PathLike, out: PathLike | None = None, *, overwrite: bool = False) -> Any:
    """List every source that a folder remembers, with its ids, its position and its side.

    Parameters
    ----------
    folder
        An output folder whose recipe has a rule on sources.
    out
        A file to save the list in, such as `sides.csv`. `adopt` reads it back.
    overwrite
        Replace that file if it exists.

    Returns
    -------
    astropy.table.Table
        A row for each source. Several ids are joined by `|`. `ra` and `dec` are ICRS degrees.

    Examples
    --------
    >>> import astrosplit as asp
    >>> result = asp.split({"star": ["M 31", "M 33"]}, asp.Sources("star"), balance=True)
    >>> _ = result.write("published")
    >>> sorted(asp.export("published")["star"].tolist())
    ['M 31', 'M 33']
    """
    from astropy.table import MaskedColumn, Table

    destination = Destination(out, overwrite, companion=False)
    recipe, memory = open_split(folder := Path(folder).expanduser())
    if not recipe.sources or "sources" not in memory.parts:
        raise RequestError(
            f"The split in {folder} does not hold out sources.",
            "Publish its recipe.toml, or its assignments.parquet.",
        )
    whole = as_memory(memory.index("sources", 0).whole())
    groups = whole["groups"]
    table, count = Table({_NUMBER: groups["number"]}), len(groups["number"])
    for name in recipe.sources.ids:
        spelt, cells = _spellings(folder, name), [""] * count
        if own := whole.get(NAMES + name.lower()):
            found = zip(
                own["group"].tolist(), own["hash"].tolist(), own["text"].tolist(), strict=True
            )
            for group, hashed, text in found:
                cells[group] += _BETWEEN_IDS * bool(cells[group]) + spelt.get(hashed, text)
        if destination.format == "csv":  # so that a spreadsheet takes none for a formula
            cells = ["'" * bool(re.match(_FORMULA, own)) + own for own in cells]
        table[name.partition("|")[0]] = [own.replace(chr(SEPARATOR), "+") for own in cells]
    if places := whole.get("places"):
        rows = first_row_per_group(places["group"], count)
        for axis in ("ra", "dec"):
            table[axis] = MaskedColumn(places[axis][rows], unit="deg", mask=rows < 0)
    table[_SIDE] = np.array(SIDES)[sides_of(groups["side"])]
    return destination.keep(table)


def _spellings(folder: Path, name: str) -> dict[int, str]:
    """The ids on the sides as they are written there. The memory has them in lower case."""
    found = dict[int, str]()
    for item in (item for side in SIDES for item in side_items(folder, side)):
        with suppress(AstrosplitError):
            data = Dataset([item], lambda table: require_composite(table, name))
            keys, (part,) = read_keys(data, name, None, "id"), data.parts
            field, *others = require_composite(part.table, name)
            if not others and isinstance(text := part.cells(field, keys.first_rows).values, Text):
                found |= zip(keys.numbered[1].tolist(), map(str.strip, text.tolist()), strict=True)
    return found


def _exported(table: Any) -> tuple[Any, list[str]] | None:
    """With a row for each id, and the names of the ids, if `export` wrote it."""
    import pandas as pd

    (part,) = Dataset(expand(table)[:1], lambda table: ())
    names = [own.name for own in part.table.fields]
    if names[:1] != [_NUMBER] or names[-1] != _SIDE:
        return None
    ids = [name for name in names[1:-1] if name not in ("ra", "dec")]
    frame = part.table.take(np.ones(len(part), bool))
    frame = (frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_pandas())[names]
    for name, field in ((own.name, own) for own in part.table.fields if own.name in ids):
        frame[name] = key_text(part.column(field)).text.tolist()
    for name in ids:
        cells = frame[name].str.replace("^'(?=[=+@-])", "", regex=True).str.split(_BETWEEN_IDS)
        frame = frame.assign(**{name: cells}).explode(name)
        if "+" in name:  # a composite gets its parts back
            parts = frame.pop(name).str.split("+", n=name.count("+"), expand=True)
            frame[name.split("+")] = parts.reindex(columns=range(name.count("+") + 1))
    return frame.reset_index(drop=True), ids
