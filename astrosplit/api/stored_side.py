"""One side of an output folder, as the ledger and `optimism` need it. Nothing is recorded."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import (
    AstrosplitError,
    DataError,
    FileError,
    MissingColumnError,
    RequestError,
    counted,
)
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import find_composite
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.units import units_of
from astrosplit.io.inputs import expand
from astrosplit.io.partitions import hats_root
from astrosplit.kernels.arrays import Array
from astrosplit.output.assignments import ASSIGNMENTS_NAME, read_assignments, read_conflicts
from astrosplit.output.folder import OutputFolder
from astrosplit.output.ledger_file import REPORT_NAME
from astrosplit.output.recipe_file import read_recipe
from astrosplit.output.side_files import LAYOUT_NAME
from astrosplit.releases.memory import Memory
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CONFLICT, EXCLUDED, SIDES
from astrosplit.scoring.predictions import numbers_in
from astrosplit.scoring.resampling import Units


def side_named(name: str) -> str:
    if str(name).lower() not in SIDES[:EXCLUDED]:
        raise RequestError(f"There is no side {name!r}.", "Give train, validation or test.")
    return name.lower()


def read_layout(folder: Path) -> dict[str, Any]:
    """Empty unless the sides have companions or listed files."""
    try:
        return json.loads(path.read_bytes()) if (path := folder / LAYOUT_NAME).exists() else {}
    except (OSError, ValueError) as error:
        raise FileError(f"{path} is damaged.", "Restore it from a backup.") from error


def side_paths(folder: Path, side: str) -> list[Path]:
    """Those of the main input, in its order."""
    layout = read_layout(folder)
    tables, others = ({f"{side}/{n}" for n in layout.get(k, ())} for k in ("tables", "companions"))
    names = (n for n in OutputFolder(folder).our_files() if re.match(rf"{side}\b", n))
    paths = [folder / n for n in names if n not in others and (n in tables or not tables)]
    return list(filter(hats_root, paths)) or paths


def side_items(folder: Path, side: str) -> list[Any]:
    """Its files, without the rows that later batches turned into conflicts."""
    found, lost = read_conflicts(folder), defaultdict(list)
    for own, name, row in zip(found["split"], found["side_file"], found["side_row"], strict=True):
        lost[folder / own / name].append(row)
    items: list[Any] = []
    for path in side_paths(folder, side):
        if path not in lost:
            items.append(path)
        elif not json.loads((folder / REPORT_NAME).read_bytes())["whole_files"]:
            (part,) = read_side([path], read_recipe(folder).recipe)
            items.append(part.table.take(~np.isin(np.arange(len(part)), lost[path])))
    return items


def read_side(items: list[Any], recipe: Recipe) -> Dataset:
    try:
        return replace(recipe, per_file=False, from_name=None).read(items)
    except (RequestError, MissingColumnError):  # converting may lose a name
        return Dataset(items, lambda table: (), per_file=False)


class StoredSide:
    """Several sides are taken one after the other."""

    def __init__(self, folder: Path, *sides: str) -> None:
        self.folder, self.sides = folder, [*map(side_named, sides)]
        self.recipe = read_recipe(folder).recipe

    @cached_property
    def report(self) -> dict[str, Any]:
        """Empty if the user has removed it."""
        path = self.folder / REPORT_NAME
        return json.loads(path.read_bytes()) if path.exists() else {}

    @cached_property
    def groups(self) -> Array:
        codes, groups = read_assignments(self.folder / ASSIGNMENTS_NAME)
        if self.report.get("batches"):  # which may have merged groups
            codes[read_conflicts(self.folder)["assignment"]] = CONFLICT
            rule = self.recipe.sources or self.recipe.applied[0]
            groups = Memory.open(self.folder).index(rule.memory_name or "").current(groups)
        groups = np.concatenate([groups[codes == SIDES.index(side)] for side in self.sides])
        if not len(groups):
            raise RequestError(f"{self.folder} has no {self.sides[0]} rows.", "Name another side.")
        return groups

    @cached_property
    def data(self) -> Dataset | None:
        """None if the rows were not written, or are not all there."""
        paths = [path for side in self.sides for path in side_items(self.folder, side)]
        for hdu in dict.fromkeys([self.recipe.hdu, None]):  # a converted side holds one table
            recipe = replace(self.recipe, hdu=hdu, per_file=self.report.get("whole_files", False))
            recipe = replace(recipe, stratify=None)  # whose column may have been borrowed
            with suppress(AstrosplitError):
                data = recipe.read(expand(paths))
                data.continues = True  # it lacks the other sides' values
                return data if data.rows == len(self.groups) else None
        return None

    def having(self, column: str) -> Dataset | None:
        data = self.data
        return data if data and all(find_composite(p.table, column) for p in data) else None

    def numbers(self, column: str) -> Array | None:
        data = self.having(column)
        return numbers_in(data, column) if data else None

    def units(self) -> list[Units]:
        """Each kind that the rules hold out. The assignments have only the first."""
        noun, rules = self.report.get("group_noun", "group"), self.recipe.applied
        found = {noun: self.groups} if noun else {}
        if len(rules) > len(found) and self.data:
            rows = Partitions.of(self.data)
            for rule in (own for own in rules if own is not self.recipe.sources):
                with suppress(AstrosplitError):  # a score says which units its interval is over
                    found.setdefault(*units_of(rows, self.recipe, rule)[0])
        return [Units(*own) for own in found.items()]

    def rows_of(self, given: Dataset) -> Array:
        """The row that each prediction is for: by its id if it has one, else by its place."""
        table, side, count = given.parts[0].table, self.sides[0], len(self.groups)
        ids: Sequence[str] = self.recipe.sources.ids if self.recipe.sources else ()
        for name in (name for name in ids if find_composite(table, name)):
            theirs = read_keys(given, name, None, "id")
            if data := self.having(name):
                return self._matched(theirs, read_keys(data, name, None, "id").hashes)
            if given.rows == count:  # the order can still be checked
                labels, known = theirs.numbered[0], ~theirs.missing
                if (self.groups[theirs.first_rows][labels[known]] != self.groups[known]).any():
                    raise DataError(
                        f"The predictions are not in the order of the {side} rows, and "
                        f"{self.folder} holds no rows by which to match their ids.",
                        "Give them in the order of assignments.parquet.",
                    )
        if given.rows != count:
            raise DataError(
                f"There are {given.rows:,} predictions, and {side} has {counted(count, 'row')}.",
                "Give one for each row, in the order of the side.",
                *[f"With the column {own!r}, one for each id will do too." for own in ids[:1]],
            )
        return np.arange(count)

    def _matched(self, theirs: Any, ours: Array) -> Array:
        """There must be a prediction for each row, or one for each id."""
        side, (distinct, firsts) = self.sides[0], np.unique(ours, return_index=True)
        if len(strays := np.flatnonzero(~np.isin(theirs.hashes, distinct))):
            raise DataError(
                f"The predictions have {counted(len(strays), 'row')} whose {theirs.name!r} is "
                f"not in {side}, first {theirs.label(strays[0])!r}.",
                "Check that they are for this side, and for this release.",
                rows=strays,
            )
        order = theirs.hashes.argsort(kind="stable")
        for rows in (ours.argsort(kind="stable"), firsts):
            if np.array_equal(theirs.hashes[order], ours[rows]):
                return rows[order.argsort()]
        raise DataError(
            f"There are {len(order):,} predictions for {len(theirs.first_rows):,} ids, and {side} "
            f"has {counted(len(ours), 'row')} of {counted(len(distinct), 'id')}.",
            "Give one prediction for each row, or one for each id.",
        )
