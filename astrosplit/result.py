"""What `split` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astrosplit.cross_validation import development_folds
from astrosplit.errors import counted
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.rules.sides import CODES, EXCLUDED, NO_KEY, SIDES, TEST, TRAIN, VALIDATION
from astrosplit.splitting import Assignment

if TYPE_CHECKING:
    from astrosplit.report.model import Report
    from astrosplit.store.succession import Succession


def as_labels(sides: Array) -> Any:
    import pandas as pd

    return pd.Categorical.from_codes(sides.astype(np.int8), SIDES, validate=False)


class Split:
    """The side of every row. Each attribute is worked out on first use.

    The sides are of the type that came in. Parquet, CSV and JSON files give pandas frames, other
    files astropy Tables, several inputs a list with one table for each, and whole files paths.
    """

    def __init__(
        self, assignment: Assignment, succession: Succession | None, several: bool
    ) -> None:
        self._assignment, self._succession, self._several = assignment, succession, several
        self._folds = development_folds(assignment)

    @cached_property
    def train(self) -> Any:
        return self._take(TRAIN)

    @cached_property
    def validation(self) -> Any:
        return self._take(VALIDATION)

    @cached_property
    def test(self) -> Any:
        return self._take(TEST)

    @cached_property
    def excluded(self) -> Any:
        return self._take(EXCLUDED)

    @cached_property
    def labels(self) -> Any:
        """Each row's side, as a pandas Categorical. `np.asarray` gives the names."""
        return as_labels(self._assignment.sides)

    @cached_property
    def reasons(self) -> Any:
        """Why each row was excluded, as a pandas Categorical; NaN for the others."""
        import pandas as pd

        codes = self._assignment.outcomes.astype(np.int8) - NO_KEY
        return pd.Categorical.from_codes(np.maximum(codes, -1), CODES[NO_KEY:])

    @cached_property
    def groups(self) -> Array:
        """An integer for each row, equal within a source."""
        return self._assignment.groups.copy()

    @cached_property
    def folds(self) -> Array | None:
        """With `folds=`, each development row's fold, and -1 for the others."""
        return None if self._folds is None else self._folds.copy()

    @cached_property
    def report(self) -> Report:
        from astrosplit.auditing.commands import shortest_inputs
        from astrosplit.auditing.examination import examine_assignment
        from astrosplit.auditing.remedies import Invocation
        from astrosplit.report.build import build_report

        invocation = Invocation(shortest_inputs(self._assignment.data.items))
        return build_report(self._assignment, examine_assignment(self._assignment, invocation))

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
    ) -> Report:
        """Write the sides, the assignments, the recipe and the report, and return the report.

        Parameters
        ----------
        out
            A new or empty folder, or one whose split this one continues.
        labels_only
            Leave out the sides' rows.
        aligned
            The other HDUs, tables or datasets to split with the table, row for row, or `"none"`.
        copy
            Copy whole files to their sides, instead of linking to them.
        html
            Write the report as a page too.
        replace
            Start anew in place of the split in `out`. Its ledger goes on.
        format
            Convert the sides to fits, votable, ecsv, ipac, hdf5, parquet or csv.
        """
        from astrosplit.store.side_files import WriteOptions
        from astrosplit.store.succession import take_over
        from astrosplit.store.writing import write_split

        folder = Path(out).expanduser()
        options = WriteOptions(labels_only, aligned, copy, html, replace, format)
        assignment, succession = take_over(self._assignment, self._succession, folder, replace)
        return write_split(assignment, self._folds, succession, folder, options)

    def __repr__(self) -> str:
        counts = zip(SIDES, histogram(self._assignment.sides, len(SIDES)), strict=True)
        sides = ", ".join(f"{rows:,} {name}" for name, rows in counts if rows)
        return f"<Split of {counted(self._assignment.data.rows, 'row')}: {sides}>"

    def _take(self, side: int) -> Any:
        sides, parts = self._assignment.sides, self._assignment.data.parts
        tables = [part.table.take(sides[part.rows] == side) for part in parts]
        return tables if self._several and not parts[0].table.whole_files else tables[0]
