"""An output folder, opened again: its sides, its ledger, and questions to its memory."""

from __future__ import annotations

import json
import os
import re
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import AstrosplitError, AstrosplitWarning, RequestError
from astrosplit.api.explanation import Explanation, explain_source
from astrosplit.api.result import as_labels
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import find_composite
from astrosplit.io.inputs import expand
from astrosplit.io.partitions import hats_root
from astrosplit.output.folder import OutputFolder
from astrosplit.output.ledger_api import Ledger
from astrosplit.output.memory_file import read_memory
from astrosplit.output.recipe_file import read_recipe
from astrosplit.output.succession import require_split
from astrosplit.output.writing import REPORT_NAME
from astrosplit.releases.remembered import Memory
from astrosplit.whole_run import split_whole


class StoredSplit:
    """What `load` returns. Each reading of `test` is recorded in the ledger."""

    def __init__(self, folder: Path) -> None:
        require_split(folder)
        self.folder, self.ledger = folder, Ledger(folder)
        self.recipe = read_recipe(folder).recipe

    @cached_property
    def memory(self) -> Memory:
        return read_memory(self.folder)

    @property
    def report(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / REPORT_NAME).read_bytes()))

    @property
    def train(self) -> Any:
        return self._read("train")

    @property
    def validation(self) -> Any:
        return self._read("validation")

    @property
    def test(self) -> Any:
        rows = self._read("test")
        try:
            self.ledger.record("access")
        except AstrosplitError as error:  # the ledger never blocks
            message = f"This reading of the test was not recorded. {error.cause}"
            warnings.warn(message, AstrosplitWarning, stacklevel=2)
        return rows

    def assign(self, rows: Any) -> Any:
        """The sides of new rows under this recipe and memory. Nothing is written or remembered."""
        # An alert has no label yet, and the sources that are remembered need none.
        recipe = replace(self.recipe, stratify=None, bins=None, balance=self.recipe.balances(None))
        data = recipe.read(expand(rows))
        if (name := self.recipe.stratify) and all(find_composite(p.table, name) for p in data):
            recipe = self.recipe
        run = split_whole(data, replace(recipe, folds=None), self.memory, checked=False)
        return as_labels(run.assignment.sides)

    def __repr__(self) -> str:
        return f"<StoredSplit in {self.folder}>"

    def _read(self, side: str) -> Any:
        names = [n for n in OutputFolder(self.folder).our_files() if re.match(rf"{side}\b", n)]
        if not names:
            raise RequestError(
                f"{self.folder} holds no {side} rows.",
                "Split with that side, and without --labels-only.",
            )
        paths = [self.folder / name for name in names]
        if any(map(hats_root, paths)):
            paths = list(filter(hats_root, paths))
        if self.report["whole_files"]:
            return paths
        try:
            data = Dataset(paths, self.recipe.needs, hdu=self.recipe.hdu, per_file=False)
        except RequestError:  # a converted side holds one table, whatever its name was
            data = Dataset(paths, self.recipe.needs, per_file=False)
        tables = [part.table.take(np.ones(len(part), bool)) for part in data.parts]
        return tables if "/" in names[0] else tables[0]


def load(folder: str | os.PathLike[str]) -> StoredSplit:
    """Open an output folder."""
    return StoredSplit(Path(folder).expanduser())


def explain(folder: str | os.PathLike[str], what: Any) -> Explanation:
    """The links and the hash that put an id, or a position as `(ra, dec)` or text, on its side."""
    stored = load(folder)
    return explain_source(stored.folder, stored.recipe, stored.memory, what)
