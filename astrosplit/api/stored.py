"""An output folder, opened again: its sides, its ledger, and questions to its memory."""

from __future__ import annotations

import json
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import (
    AstrosplitError,
    AstrosplitWarning,
    FileError,
    MissingColumnError,
    RequestError,
)
from astrosplit.api.explanation import Explanation, explain_source
from astrosplit.api.ledger import Ledger
from astrosplit.api.result import as_labels
from astrosplit.api.stored_side import StoredSide
from astrosplit.columns.dataset import Dataset
from astrosplit.engine.run import ask_sides
from astrosplit.engine.scan import ScanOptions, scan
from astrosplit.io.inputs import expand
from astrosplit.io.partitions import hats_root
from astrosplit.output.folder import OutputFolder
from astrosplit.output.ledger_file import REPORT_NAME
from astrosplit.output.previous import open_split, releases_in


class StoredSplit:
    """What `load` returns. Each reading of `test` is recorded in the ledger."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, Ledger(folder)
        self.recipe, self._memory = open_split(folder)

    @property
    def report(self) -> dict[str, Any]:
        report = dict(json.loads((self.folder / REPORT_NAME).read_bytes()))
        self._check_same_release()
        return report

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

    def groups(self, side: str) -> Any:
        """An integer for each row of a side, equal within a source: scikit-learn's `groups=`."""
        groups = StoredSide(self.folder, side).groups
        self._check_same_release()
        return groups

    def assign(self, rows: Any) -> Any:
        """The sides of new rows under this recipe and memory. Nothing is written or remembered."""
        self._check_same_release()
        # An alert has no label yet, and needs none: a newcomer takes its plain hash.
        recipe = replace(self.recipe, stratify=None, bins=None)
        scanned = scan(expand(rows), recipe, ScanOptions(remembered_rows=self._memory.rows))
        made = ask_sides(scanned, recipe, self._memory)
        return made.per_row(made.outcomes, as_labels)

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
        report = self.report
        if report["whole_files"]:
            self._check_rows(side, sum(path.exists() for path in paths), report)
            return paths
        try:
            data = replace(self.recipe, per_file=False).read(paths)
        except (RequestError, MissingColumnError):  # converting may lose a name
            data = Dataset(paths, lambda table: (), per_file=False)
        tables = [part.table.take(np.ones(len(part), bool)) for part in data.parts]
        self._check_rows(side, data.rows, report)
        return tables if "/" in names[0] else tables[0]

    def _check_rows(self, side: str, rows: int, report: dict[str, Any]) -> None:
        self._check_same_release()
        if rows != (written := report["sides"][side]["rows"]):
            raise FileError(
                f"The {side} side in {self.folder} has {rows:,} rows, not {written:,}.",
                "Restore its files from a backup, or split the inputs again with --previous.",
            )

    def _check_same_release(self) -> None:
        if releases_in(self.folder) != self._memory.releases:
            raise FileError(
                f"Another run has written to {self.folder} since it was loaded, so its sides "
                "would not fit those that were read before.",
                "Load it again, and read all sides again.",
            )


def load(folder: str | os.PathLike[str]) -> StoredSplit:
    """Open an output folder."""
    return StoredSplit(Path(folder).expanduser())


def explain(folder: str | os.PathLike[str], what: Any) -> Explanation:
    """The links and the hash that put an id, or a position as `(ra, dec)` or text, on its side."""
    return explain_source(*open_split(Path(folder).expanduser()), what)
