"""An output folder, opened again: its sides, its ledger, and questions to its memory."""

from __future__ import annotations

import json
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import (
    AstrosplitError,
    AstrosplitWarning,
    FileError,
    RequestError,
)
from astrosplit.api.alerts import Lookup
from astrosplit.api.explanation import Explanation, explain_source
from astrosplit.api.ledger import Ledger
from astrosplit.api.stored_side import StoredSide, read_layout, read_side, side_items, side_paths
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.listed_files import ListedFiles, read_paths
from astrosplit.engine.gather import open_companion
from astrosplit.output.folder import OutputFolder
from astrosplit.output.ledger_file import REPORT_NAME
from astrosplit.output.previous import open_split, releases_in
from astrosplit.releases.memory import MEMORY_NAME
from astrosplit.rules.sides import SIDES, side_number

_RESTORE = "Restore its files from a backup, or split the inputs again with --previous."


class StoredSplit:
    """What `load` returns: a split that was written to a folder.

    Attributes
    ----------
    ledger : Ledger
        The record of fits, scores and uses of the test.

    Examples
    --------
    >>> import astrosplit as asp
    >>> _ = asp.split({"star": range(100)}, asp.Sources("star")).write("my-split")
    >>> split = asp.load("my-split")
    >>> list(split.assign({"star": [42, 5853498713190525696]}))
    ['train', 'test']
    >>> split.ledger.show().test
    'sealed'
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, Ledger(folder)
        self.recipe, self._memory = open_split(folder)
        self._lookup: tuple[object, Lookup] | None = None  # and a stamp of the memory that it has

    @property
    def report(self) -> dict[str, Any]:
        """The content of ``report.json``, as a dict."""
        report = dict(json.loads((self.folder / REPORT_NAME).read_bytes()))
        self._check_same_release()
        return report

    @property
    def train(self) -> Any:
        """The rows to train on."""
        return self._read("train")

    @property
    def validation(self) -> Any:
        """The rows on which to choose a model."""
        return self._read("validation")

    @property
    def test(self) -> Any:
        """The rows for the final score. The ledger records each time that you read them."""
        return self._noted("test", self._read("test"))

    def companions(self, side: str) -> list[Any]:
        """Return the part of each companion that belongs to a side, such as ``"train"``."""
        found, (_, rows) = [], self._files(side)
        for name in (f"{side}/{own}" for own in self._layout.get("companions", ())):
            table, *others = (own := open_companion(self.folder / name, self.recipe)).tables
            if table.file.stamp.status[0] != OutputFolder(self.folder).our_files()[name]:
                raise FileError(f"{own.item} was changed after it was written.", _RESTORE)
            table = next((own for own in [table, *others] if own.rows == rows), table)
            table.read([], lambda size: None)
            found.append(table.take(np.ones(table.rows, bool)))
        self._check_same_release()
        return self._noted(side, found)

    def paths(self, side: str) -> list[Any]:
        """Return the file of each row of a side: the row itself, or the file that it lists."""
        if self.report["whole_files"]:
            return self._noted(side, self._read(side))
        if not (files := self._layout.get("files", self.recipe.files)):
            return []
        data = self._rows(side)
        listed = ListedFiles.of(read_paths(data, files), data.paths, data.starts)
        return self._noted(side, listed.paths(slice(None)))

    def groups(self, side: str) -> Any:
        """An integer for each row of a side, equal within a source: scikit-learn's `groups=`."""
        groups = StoredSide(self.folder, side).groups
        self._check_same_release()
        return groups

    def assign(self, rows: Any) -> Any:
        """The sides that new rows would get. Nothing is written or remembered.

        The first call indexes the memory. Threads and forked processes may share this object.

        Parameters
        ----------
        rows
            A table or a path, or one alert as a dict of values.

        Returns
        -------
        pandas.Categorical
            A side for each row.
        """
        stamp, known = None, self._lookup
        with suppress(OSError):  # opening it will say what is wrong
            status = os.stat(f"{self.folder}/{MEMORY_NAME}")
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if known is None or known[0] != stamp:
            self._lookup = known = stamp, self._new_lookup()
        return known[1].sides(rows)

    def _new_lookup(self) -> Lookup:
        """It follows the batches that were appended since loading."""
        while True:
            before = releases_in(self.folder)
            try:
                recipe, memory = open_split(self.folder)
                if not (memory.appended and self._memory.releases[-1] in memory.releases):
                    self._check_same_release()
                return Lookup(recipe, memory)
            except FileError:
                if releases_in(self.folder) == before:  # else a batch came in between
                    raise

    def __repr__(self) -> str:
        return f"<StoredSplit in {self.folder}>"

    @property
    def _layout(self) -> dict[str, Any]:
        return read_layout(self.folder)

    def _noted(self, side: str, rows: Any) -> Any:
        try:
            if side == "test":
                self.ledger.record("access")
        except AstrosplitError as error:  # the ledger never blocks
            message = f"This reading of the test was not recorded. {error.cause}"
            warnings.warn(message, AstrosplitWarning, stacklevel=3)
        return rows

    def _files(self, side: str) -> tuple[list[Any], int]:
        """Those of the main input on a side, and the rows that were written to them."""
        if not (paths := side_items(self.folder, SIDES[side_number(side)])):
            raise RequestError(
                f"{self.folder} holds no {side} rows.",
                "Split with that side, and without --labels-only.",
            )
        rows = self._layout.get("rows", {}).get(side)
        return paths, self.report["sides"][side]["rows"] if rows is None else rows

    def _read(self, side: str) -> Any:
        if self.report["whole_files"]:
            paths, rows = self._files(side)
            self._check_rows(side, sum(path.exists() for path in paths), rows)
            return paths
        data = self._rows(side)
        tables = [part.table.take(np.ones(len(part), bool)) for part in data.parts]
        self._check_same_release()
        lone = (
            side_paths(self.folder, side)[0].parent == self.folder
            or len(self._layout.get("tables", ())) == 1
        )
        return tables[0] if lone else tables

    def _rows(self, side: str) -> Dataset:
        paths, rows = self._files(side)
        data = read_side(paths, self.recipe)
        self._check_rows(side, data.rows, rows)
        return data

    def _check_rows(self, side: str, rows: int, written: int) -> None:
        self._check_same_release()
        if rows != written:
            raise FileError(
                f"The {side} side in {self.folder} has {rows:,} rows, not {written:,}.", _RESTORE
            )

    def _check_same_release(self) -> None:
        if releases_in(self.folder) != self._memory.releases:
            raise FileError(
                f"Another run has written to {self.folder} since it was loaded, so its sides "
                "would not fit those that were read before.",
                "Load it again, and read all sides again.",
            )


def load(folder: str | os.PathLike[str]) -> StoredSplit:
    """Open a split that was written to a folder.

    Parameters
    ----------
    folder : path
        The output folder.

    Returns
    -------
    StoredSplit

    Examples
    --------
    >>> import astrosplit as asp
    >>> _ = asp.split({"star": range(100)}, asp.Sources("star")).write("my-split")
    >>> list(asp.load("my-split").train.columns)
    ['star']
    """
    return StoredSplit(Path(folder).expanduser())


def explain(folder: str | os.PathLike[str], what: Any) -> Explanation:
    """Say why a source is on its side.

    Parameters
    ----------
    folder : path
        An output folder.
    what : int, str or tuple
        An id, or a position as ``(ra, dec)`` or as text.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import astrosplit as asp
    >>> _ = asp.split({"star": range(100)}, asp.Sources("star")).write("my-split")
    >>> asp.explain("my-split", 42)
    train, under the rule for sources
      linked: star 42
      key: 42
      hash: 11986520573880583896, or 0.649791 on a scale from 0 to 1
      why: the hash gives test below 0.2, and train above
      rows in this release: 1 train
    """
    return explain_source(*open_split(Path(folder).expanduser()), what)
