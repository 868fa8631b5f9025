"""What `split` returns."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from astrosplit._core.errors import OutputError, counted
from astrosplit.engine.append import append_split, preview_batch
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.follow import on_side
from astrosplit.engine.run import ReleaseOptions, take_over
from astrosplit.engine.scan import ScanOptions
from astrosplit.engine.summarise import summarise
from astrosplit.engine.write import invocation_of, write_split
from astrosplit.kernels.arrays import Array
from astrosplit.output.folder import OutputFolder
from astrosplit.output.previous import PreviousRelease
from astrosplit.output.side_files import WriteOptions
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import (
    CODES,
    EXCLUDED,
    NO_KEY,
    SIDES,
    TEST,
    TRAIN,
    VALIDATION,
    rows_on_sides,
    side_number,
    sides_of,
)

if TYPE_CHECKING:
    from astrosplit.report.model import Report


def as_labels(outcomes: Array) -> Any:
    import pandas as pd

    return pd.Categorical.from_codes(sides_of(outcomes).astype(np.int8), SIDES, validate=False)


def _reasons(outcomes: Array) -> Any:
    import pandas as pd

    return pd.Categorical.from_codes(
        np.maximum(outcomes.astype(np.int8) - NO_KEY, -1), CODES[NO_KEY:]
    )


class Request(NamedTuple):
    """The arguments of `run_split`."""

    sources: list[Any]
    recipe: Recipe
    release: ReleaseOptions
    options: ScanOptions


class Split:
    """What `split` returns: the rows of each side, and the side of each row.

    Each attribute is computed when you first use it. A table in memory gives sides of the same
    type. Parquet, CSV and JSON files give pandas frames, and most other files astropy Tables.
    Several inputs give a list of tables, and whole files a list of paths. With a Dask frame,
    the sides, labels, reasons, groups and folds are lazy.

    Examples
    --------
    >>> import astrosplit as asp
    >>> result = asp.split({"star": [1, 1, 2, 3]}, asp.Holdout("star", test=1))
    >>> list(result.labels)
    ['test', 'test', 'train', 'train']
    >>> result.write("my-split").leaked
    False
    """

    def __init__(
        self, request: Request, made: Assignment, previous: PreviousRelease | None, several: bool
    ) -> None:
        self._request, self._made, self._previous, self._several = request, made, previous, several

    @cached_property
    def train(self) -> Any:
        """The rows to train on."""
        return self._take(TRAIN)

    @cached_property
    def validation(self) -> Any:
        """The rows on which to choose a model."""
        return self._take(VALIDATION)

    @cached_property
    def test(self) -> Any:
        """The rows for the final score."""
        return self._take(TEST)

    @cached_property
    def excluded(self) -> Any:
        """The rows that fit no side. `reasons` says why."""
        return self._take(EXCLUDED)

    @cached_property
    def labels(self) -> Any:
        """Each row's side, as a pandas Categorical. `np.asarray` gives the names."""
        return self._made.per_row(self._made.outcomes, as_labels)

    @cached_property
    def reasons(self) -> Any:
        """Why each row was excluded, as a pandas Categorical; NaN for the others."""
        return self._made.per_row(self._made.outcomes, _reasons)

    @cached_property
    def groups(self) -> Any:
        """An integer for each row, equal within a source."""
        return self._made.per_row(self._made.groups, np.asarray)

    @cached_property
    def folds(self) -> Any:
        """With `folds=`, each development row's fold, and -1 for the others; else None."""
        return self._made.folds and self._made.per_row(self._made.folds, np.asarray)

    @cached_property
    def report(self) -> Report:
        """The `Report`: whether the sides leak, and what they share."""
        return summarise(self._made, invocation_of(self._made.scan)).report

    def companions(self, side: str) -> list[Any]:
        """Return the part of each companion that belongs to a side, such as ``"train"``."""
        made, number = self._made, side_number(side)
        pairs = zip(made.scan.followers, made.following, strict=True)
        return [own.table.take(on_side(bits, number)) for own, bits in pairs]

    def paths(self, side: str) -> list[Any]:
        """Return the file of each row of a side: the row itself, or the file that it lists."""
        made, number = self._made, side_number(side)
        if made.scan.listed is None:
            return self._take(number) if made.rows.whole_files else []
        return made.scan.listed.paths(made.sides()[: made.scan.main_rows] == number)

    def write(
        self,
        out: str | os.PathLike[str],
        *,
        labels_only: bool = False,
        aligned: str | Sequence[str] | None = None,
        copy: bool = False,
        html: bool = True,
        replace: bool = False,
        format: str | None = None,
        append: bool | None = None,
    ) -> Report:
        """Write the sides, the assignments, the recipe and the report, and return the report.

        Parameters
        ----------
        out
            A new or empty folder, or that of the split which this one continues.
        labels_only
            Write the side of each row, but not the rows.
        aligned
            The other HDUs, tables or datasets to split with the table, row for row, or `"none"`.
        copy
            Copy whole files and listed files to their sides, instead of linking to them.
        html
            Write the report as a page too.
        replace
            Forget the split that is in `out`, and keep only its ledger.
        format
            Convert the sides to fits, votable, ecsv, ipac, hdf5, parquet or csv.
        append
            Add the rows to those in `out`. The default is the ``append`` given to `split`.
        """

        folder = Path(out).expanduser()
        options = WriteOptions(labels_only, aligned, copy, html, replace, format)
        self._made.scan.check_unchanged()
        if self._request.release.append if append is None else append:
            return self._append(folder, options)
        made, previous = take_over(self._made, self._previous, folder, replace)
        return write_split(made, previous, OutputFolder(folder), options)

    def _append(self, out: Path, options: WriteOptions) -> Report:
        """The sides are decided again, since another process may have appended meanwhile."""
        sources, recipe, release, reading = self._request
        final = []

        def approve(made: Assignment) -> None:
            final.extend([made] * (made.rows.count == self._made.rows.count))
            was_read = {*SIDES, "labels", "reasons"} & vars(self).keys()
            if was_read and final and made.digest != self._made.digest:
                raise OutputError(
                    f"The sides that were read from this result contradict what {out} remembers.",
                    "Split again with previous= that folder, and read the sides after writing.",
                )

        release = release._replace(replace=release.replace or options.replace)
        options = dataclasses.replace(options, replace=release.replace)
        report = append_split(out, sources, recipe, release, reading, options, approve)
        again = ReleaseOptions(previous=out, append=True)
        self._made = final[0] if final else preview_batch(sources, Recipe(), again, reading)[0]
        return report

    def __repr__(self) -> str:
        counts = zip(SIDES, rows_on_sides(self._made.counts), strict=True)
        sides = ", ".join(f"{rows:,} {name}" for name, rows in counts if rows)
        return f"<Split of {counted(self._made.rows.count, 'row')}: {sides}>"

    def _take(self, side: int) -> Any:
        tables = self._made.take(side)
        return tables if self._several and not self._made.rows.whole_files else tables[0]
