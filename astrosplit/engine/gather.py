"""Sorts what the user gave into the main inputs, their companions, and the files that they list."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import (
    AstrosplitError,
    DataError,
    MissingColumnError,
    RequestError,
    counted,
    shell_word,
)
from astrosplit.auditing.commands import shortest_inputs
from astrosplit.columns.copies import FilePictures, Pictures, picture_columns, pictures_in
from astrosplit.columns.dataset import Notes
from astrosplit.columns.listed_files import ListedFiles, path_fields, read_paths, unused_paths
from astrosplit.columns.numbers import as_numbers
from astrosplit.columns.table_choice import are_cutouts, first_suitable
from astrosplit.engine.loans import Loan, has_id, plan_loan, wants_of
from astrosplit.engine.scan import Follower, Scan, ScanOptions, closed_on_failure, is_held, scan
from astrosplit.io.formats import suffix_of
from astrosplit.io.in_memory import BareArray
from astrosplit.io.inputs import check_once, expand, is_bare_array, is_folder, is_lazy, open_tables
from astrosplit.io.pictures import is_picture_name
from astrosplit.io.snana import POINTERS, has_pointers, is_photometry, read_pointers
from astrosplit.io.table import Table
from astrosplit.io.urls import fetch, is_url
from astrosplit.kernels.arrays import Array
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.parallel.scratch import ScratchDir
from astrosplit.rules.recipe import Recipe

_ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
_MOST_NOTICED = 10  # folders, and files in them


def open_inputs(sources: Sequence[Any], recipe: Recipe, options: ScanOptions) -> Scan:
    """`sources` are paths, patterns, folders, URLs and tables."""
    if any(map(is_url, sources)):
        return _open_urls(sources, recipe, options)
    notes, given = Notes(), expand(list(options.companions)) if options.companions else []
    found = [_items_of(own, recipe, given, notes) for own in sources or [()]]
    named = [item for own in found for item in own]
    if len(sources) > 1 and recipe.test is not None:  # to an audit, that is a leak
        check_once(named)
    if options.out:
        with refusing(options.out):
            paths = [own for own in [*named, *given] if isinstance(own, Path)]
            OutputFolder(options.out).check_inputs(paths)
    items, origins, followers = list[Any](), [], [open_companion(own, recipe) for own in given]
    sourced = (number for number, own in enumerate(found) for _ in own)
    for item, origin, follows in zip(named, sourced, _only_follow(named, recipe), strict=True):
        if follows:
            followers.append(open_companion(item, recipe, len(items) - 1))
        else:
            items.append(item)
            origins.append(origin)
    mains, loans = len(items), list[Loan]()
    if followers:
        items, followers, loans = _borrow(items, followers, recipe, options)
    try:
        scanned = scan(items, recipe, options._replace(loans=loans))
    except MissingColumnError:
        if followers or len(items) == 1 or not (loans := _borrow(items, [], recipe, options)[2]):
            raise
        scanned = scan(items, recipe, options._replace(loans=loans))
    notes.findings += [loan.words for loan in loans]
    scanned = replace(
        scanned, sources=sources, companions=options.companions, origins=origins, notes=notes
    )
    with closed_on_failure(scanned):
        scanned = replace(scanned, followers=[_paired(own, scanned) for own in followers])
        if recipe.files:
            for number in range(1 if scanned.rows.whole_files else mains):
                path_fields(recipe.name_columns(scanned.table_of(number)), recipe.files)
            rows = scanned.partitions(recipe, False)
            cells = [c for own in rows.map("Listing files", read_paths, recipe.files) for c in own]
            listed = ListedFiles.of(cells, items[:mains], rows.file_starts[: mains + 1])
            scanned = replace(scanned, listed=listed)
        _notice_unused(scanned, recipe)
        if (pictures := _pictures(scanned)) and recipe.pixels is False:
            notes.not_checked.append("Copies of pictures: --no-pixels was given.")
        return replace(scanned, pictures=[] if recipe.pixels is False else pictures)


def _open_urls(sources: Sequence[Any], recipe: Recipe, options: ScanOptions) -> Scan:
    """The report names each file by its URL, and not by its copy."""
    scratch = ScratchDir(os.environ.get("ASTROSPLIT_SCRATCH") or None)
    local = [fetch(s, scratch.file(i)) if is_url(s) else s for i, s in enumerate(sources)]
    scanned = open_inputs(local, recipe, options)
    if any(scratch.path.iterdir()) and (scanned.rows.whole_files or scanned.listed):
        raise RequestError("A URL can name only tables.", "Copy the other files to a local folder.")
    names = list(scanned.rows.files)
    for i, (name, origin) in enumerate(zip(names, scanned.origins, strict=False)):
        if is_url(url := sources[origin]):
            below = name.removeprefix(str(local[origin]))
            names[i] = re.sub(r"/[^/]*[*?].*|/$", "", url) + below if below else url
    urls = [own if isinstance(own, str) else shortest_inputs([own])[0] for own in sources]
    return replace(scanned, rows=replace(scanned.rows, files=names), urls=urls, fetched=scratch)


def _items_of(source: Any, recipe: Recipe, companions: Sequence[Any], notes: Notes) -> list[Any]:
    """With `files`, a folder gives the tables that list files: those may be tables too."""
    items = expand(source, kinds=recipe.file_kinds, skipped=companions)
    if not (recipe.files and is_folder(source)) or are_cutouts(items):
        return items
    needs, listing = partial(path_fields, files=recipe.files), []
    for item in items:
        with suppress(MissingColumnError):
            first_suitable(open_tables(item, recipe.hdu), needs)
            listing.append(item)
    if others := len(items) - len(listing):
        notes.findings.append(f"{source} has {counted(others, 'file')} without {recipe.files!r}.")
    return listing or items


def _only_follow(items: Sequence[Any], recipe: Recipe) -> list[bool]:
    """Which inputs can only be companions: arrays, and a PHOT beside its HEAD."""
    if len(items) == 1 or are_cutouts(items):
        return [False] * len(items)
    names = {own.name for own in items if isinstance(own, Path)}
    alike = len({*map(suffix_of, names)}) == 1 and len(names) > _MOST_NOTICED

    def follows(item: Any) -> bool:
        name = item.name if isinstance(item, Path) else ""
        if "PHOT" in name and name.replace("PHOT", "HEAD") in names:
            return not open_companion(item, recipe).by_id
        if suffix_of(name) in _ARRAY_SUFFIXES[1:] and not alike:
            try:
                first_suitable((own := open_companion(item, recipe)).tables, recipe.needs)
            except MissingColumnError:
                return bool(own.table.array_shapes()) and not own.by_id
        return is_bare_array(item)

    if all(found := list(map(follows, items))):  # as X and y: the pictures lead
        found = [not picture_columns(open_companion(own, recipe).table) for own in items]
    return [False] * len(items) if all(found) else found


def open_companion(item: Any, recipe: Recipe, beside: int | None = None) -> Follower:
    if is_lazy(item) or (isinstance(item, Path) and is_picture_name(item)):
        raise RequestError(
            f"{item if isinstance(item, Path) else 'A Dask frame'} cannot be a companion.",
            "Give a table or an array, in a file or in memory.",
            ("If a table names each picture", "--files 'images/{COLUMN}.png'"),
        )
    in_memory = isinstance(item, np.ndarray) and is_bare_array(item)
    tables: Any = [BareArray({"array": item})] if in_memory else open_tables(item, None)
    ids = recipe.sources.ids if recipe.sources else ()
    named = [own for own in tables if any(has_id(own, name) for name in ids)]
    return Follower(item, named[:1] or tables, bool(named), beside)


def _borrow(
    items: list[Any], followers: list[Follower], recipe: Recipe, options: ScanOptions
) -> tuple[list[Any], list[Follower], list[Loan]]:
    """A companion joins the inputs if its own rows bear on the sides, as its times or images do."""
    wants, rule = wants_of(recipe, options.also), recipe.sources
    outside = [i for i, own in enumerate(followers) if own.input is None]
    lenders: list[Table] = [followers[i].table for i in outside]
    by_id = (i for i in outside if followers[i].by_id and recipe.pixels is not False)
    joining = {i for i in by_id if picture_columns(followers[i].table)}
    if 0 < len(outside) == len(followers) and not (
        joining or any(w.in_table(t) for w in wants for t in lenders)
    ):
        return items, followers, []
    tables = recipe.tables_of(
        [own._meta if is_lazy(own) else own for own in items],
        rule.key_fields if rule else lambda table: (),
        recipe.name_columns,
    )
    planned = (plan_loan(want, [*tables, *lenders], len(tables), recipe) for want in wants)
    loans = list(filter(None, planned))
    varied = [own for own in loans if own.values is None and min(own.lenders) >= len(tables)]
    joining |= {outside[i - len(tables)] for own in varied for i in own.lenders}
    if not joining or recipe.test is None or options.at_once or tables[0].whole_files:
        return items, followers, [own for own in loans if own.fields and own not in varied]
    for i in sorted(joining):
        items, followers[i] = [*items, followers[i].item], followers[i]._replace(input=len(items))
    return _borrow(items, followers, recipe, options)


def _paired(follower: Follower, scanned: Scan) -> Follower:
    """With the main rows that it follows, unless it does so by id."""
    if follower.by_id:
        return follower
    starts, items = scanned.rows.file_starts.tolist(), scanned.items[: scanned.mains]
    spans = {i: slice(*starts[i : i + 2]) for i in range(len(items))}
    plain = [i for i, own in enumerate(items) if not (scanned.rows.whole_files or is_lazy(own))]
    if is_photometry(phot := follower.table):
        name = phot.name.replace("PHOT", "HEAD")
        heads = [i for i in plain if scanned.rows.files[i] == name] or plain
        if heads := [i for i in heads if has_pointers(scanned.table_of(i))]:
            head = scanned.table_of(number := _nearest(follower, heads, items))
            columns = _numbers(head, [*POINTERS, *["NOBS"] * ("NOBS" in head.fields_by(str))])
            found = read_pointers(columns, _numbers(phot, ["MJD"])["MJD"], (head.name, phot.name))
            return follower._replace(rows=spans[number], partner=number, pointers=found)
    for table in (own for own in follower.tables if own.is_ordered):
        table.rows = sum(window.rows for window in table.windows(2**20))
        follows = follower._replace(tables=[table])
        if table.rows == scanned.main_rows:
            return follows._replace(rows=slice(0, table.rows))
        if fitting := [i for i in plain if spans[i].stop - spans[i].start == table.rows]:
            number = _nearest(follower, fitting, items)
            words = f"{table.name} follows {scanned.rows.files[number]} row for row."
            scanned.notes.findings.append(words)
            return follows._replace(rows=spans[number], partner=number)
    if not follower.table.is_ordered:
        raise RequestError(
            f"The groups of {follower.table.name} have no id column, and no order to follow in.",
            ("If their names are the ids", "--id 'COLUMN|group'"),
        )
    raise DataError(
        f"{follower.table.name} has {counted(follower.table.rows, 'row')}, and the main input has "
        f"{scanned.main_rows:,}. It has no id column either, so its rows cannot follow.",
        "Give a companion that has one row for each row of the main input,",
        ("or name the id that both have", "--id 'COLUMN|OTHER_NAME'"),
    )


def _numbers(table: Table, names: Sequence[str]) -> dict[str, Array]:
    columns = table.read(names, lambda size: None)
    return {name: as_numbers(own).values for name, own in columns.items()}


def _nearest(follower: Follower, numbers: Sequence[int], items: Sequence[Any]) -> int:
    """The input whose path is most like its own, as `train.csv` is like `X_train.npy`."""

    def words(item: Any) -> Counter[str]:
        path = os.path.abspath(item).lower() if isinstance(item, Path) else ""
        return Counter(re.findall(r"[a-z]+\d*|\d+", path))

    own = words(follower.item)
    ranks = sorted((-(own & words(items[i])).total(), i != follower.partner, i) for i in numbers)
    if ranks[1:] and ranks[0][:2] == ranks[1][:2]:
        raise RequestError(
            f"{follower.table.name} could follow any of {len(numbers):,} inputs.",
            "Give it among the inputs, directly after the table that it belongs to.",
        )
    return ranks[0][2]


def _pictures(scanned: Scan) -> list[Pictures]:
    reader, found = scanned.reader, list[Pictures]()
    tables = [(own.table, own.rows.start) for own in scanned.followers if own.follows_rows]
    if scanned.rows.whole_files:
        rows, table = np.arange(scanned.rows.count), reader.table(0)
        found.append(FilePictures(getattr(table, "files", table.paths), rows, rows))
    for number, (part, content) in enumerate(zip(reader.parts, scanned.contents, strict=True)):
        if not scanned.rows.whole_files and (reader.held or part.has_pictures or is_held(content)):
            tables.append((reader.table(number, content), int(reader.starts[number])))
    if listed := scanned.listed:
        found.append(FilePictures(listed.table.paths, *listed.entries))
    for table, first in tables:
        found += pictures_in(table, first)
    return found


def _notice_unused(scanned: Scan, recipe: Recipe) -> None:
    """Arrays and PHOT files beside the inputs, and pictures in a folder that gave tables."""
    notes, rows = scanned.notes, scanned.rows
    files = [] if rows.whole_files else [own for own in scanned.items if isinstance(own, Path)]
    folders = list(dict.fromkeys(os.path.dirname(own) or "." for own in files))[:_MOST_NOTICED]
    used = {os.path.abspath(own) for own in scanned.paths} if folders else set()
    photometry = {own.name.replace("HEAD", "PHOT").removesuffix(".gz") for own in files}
    photometry -= {own.name.removesuffix(".gz") for own in files}
    unused = []
    for folder in folders:
        with suppress(OSError):
            unused += [
                Path(folder, name)
                for name in sorted(os.listdir(folder))
                if name.removesuffix(".gz") in photometry or name.lower().endswith(_ARRAY_SUFFIXES)
                if name != "memory.npz" and os.path.abspath(f"{folder}/{name}") not in used
            ]
    for path in unused[:_MOST_NOTICED]:
        fits = path.name.removesuffix(".gz") in photometry
        with suppress(AstrosplitError):
            lengths = (own.rows for own in open_tables(path, None) if own.array_shapes())
            fits = fits or bool({*lengths} & {rows.count, *np.diff(rows.file_starts).tolist()})
        if fits:
            notes.warn(
                f"{path} lies beside the input and was not used, so it will not fit the sides. "
                f"To take it along: --with {shell_word(str(path))}"
            )
        elif path.suffix in _ARRAY_SUFFIXES[:2]:
            notes.not_checked.append(f"{path}, which lies beside the input and was not used.")
    if files and not recipe.files and (column := unused_paths(files[0], scanned.table_of(0))):
        flag = f"--files {shell_word(column)}"
        notes.warn(f"{column!r} lists files, which were not used. To take them along: {flag}")
    for source in scanned.sources if files and not recipe.files else ():
        if is_folder(source):
            names = (name for _, _, own in os.walk(source) for name in own)
            if count := sum(map(is_picture_name, names)):
                notes.not_checked.append(
                    f"The {counted(count, 'picture')} in {source}: only its tables were read. "
                    "If a column lists them, give --files COLUMN."
                )
