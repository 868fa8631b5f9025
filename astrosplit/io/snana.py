"""SNANA's pairs of files: each row of a HEAD points at its measurements in a PHOT."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.io.table import Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of

POINTERS = ("PTROBS_MIN", "PTROBS_MAX")  # counted from 1, and inclusive
_SEPARATOR = -777  # the MJD of the row that follows each object's


def has_pointers(table: Table) -> bool:
    return all(name in table.fields_by(str) for name in POINTERS)


def is_photometry(table: Table) -> bool:
    return "MJD" in table.fields_by(str) and not has_pointers(table)


class Pointers(NamedTuple):
    starts: Array
    stops: Array
    owners: Array  # the HEAD row of each PHOT row, or -1

    def counted_anew(self, sides: Array) -> dict[str, Array]:
        """The HEAD's two columns, once its rows have taken their measurements to these sides."""
        starts = self.starts.copy()
        for side in np.unique(sides):
            before = offsets_of(np.append(sides == side, False)[self.owners])
            starts[sides == side] = before[self.starts[sides == side]]
        return dict(zip(POINTERS, (starts + 1, starts + self.stops - self.starts), strict=True))


def read_pointers(head: dict[str, Array], times: Array, names: tuple[str, str]) -> Pointers:
    """`head` has the pointers, and NOBS if there is one. `names` are those of the two files."""
    first, last = (np.nan_to_num(head[name]).astype(np.int64) for name in POINTERS)
    lengths, rows = last - first + 1, len(times)
    filled = (lengths > 0) & (last > 0)
    starts, stops = (first - 1).clip(0, rows), np.where(filled, last, first - 1).clip(0, rows)
    separators = np.append(times == _SEPARATOR, True)
    before = offsets_of(separators)
    stale = (before[stops] > before[starts]) | (stops - starts != lengths * filled)
    stale |= filled & ~separators[stops] & separators[:-1].any()
    stale |= head.get("NOBS", stops - starts) != stops - starts
    order = np.flatnonzero(filled)[starts[filled].argsort()]
    stale[order[1:]] |= starts[order[1:]] < stops[order[:-1]]
    if len(bad := np.flatnonzero(stale)):
        raise DataError(
            f"The pointers PTROBS_MIN and PTROBS_MAX of {names[0]} do not fit {names[1]} in "
            f"{len(bad):,} of {len(first):,} rows: row {bad[0]} (counting from 0) points at "
            f"{first[bad[0]]:,} to {last[bad[0]]:,} of {rows:,}. Objects would get the light "
            "curves of others.",
            "Give the PHOT file that was written with this HEAD, or count the pointers anew.",
            rows=bad,
        )
    changes = np.zeros(rows + 2, np.int64)
    owning = np.flatnonzero(
        filled | (first > 0) & separators[stops] & ~np.isin(stops, last[filled])
    )
    np.add.at(changes, starts[owning], owning + 1)
    np.subtract.at(changes, (stops + separators[stops])[owning], owning + 1)
    return Pointers(starts, stops, changes.cumsum()[:rows] - 1)
