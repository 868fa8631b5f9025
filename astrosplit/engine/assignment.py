"""The side of every row, and the ways to get at the rows of a side."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.auditing.leaks import Overlap
from astrosplit.auditing.matches import Matches
from astrosplit.columns.classes import Classes
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import Placement, RuleResult
from astrosplit.engine.cross import Crossed
from astrosplit.engine.recall import Earlier
from astrosplit.engine.scan import Reader, Scan
from astrosplit.io.inputs import is_lazy
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.scratch import ScratchDir
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import sides_of

_LASTING: list[
    ScratchDir
] = []  # lazy frames may outlive their run, so these last as the process does


@dataclass(frozen=True)
class Assignment:
    """Of a split or an audit."""

    scan: Scan
    rows: Partitions
    recipe: Recipe  # with all that was left to the data resolved
    outcomes: Parts[Array]  # a side or a reason for each row
    counts: Array  # the rows that have each code
    results: Sequence[RuleResult]
    crossed: Crossed | None = None  # None in an audit
    classes: Classes | None = None
    earlier: Earlier | None = None
    folds: Parts[Array] | None = None
    offending: Mapping[str, Array] = field(default_factory=dict)  # an audit's leaking rows
    overlap: Overlap | None = None  # of an audit's sources and their twins
    recipe_file: Path | None = None  # that the run was told to follow
    matches: Matches | None = None  # of an audit's leaking rows
    following: Sequence[Array] = ()  # the sides of each companion's rows: see `follow_main`
    follows_digest: str = ""  # of the rows that these are appended to
    doubts: Sequence[str] = ()  # about what its test was used for

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.follows_digest.encode())
        for outcomes in self.outcomes:
            digest.update(outcomes.data)
        return f"sha256:{digest.hexdigest()}"

    @property
    def sources(self) -> Placement | None:
        return next(
            (own.placement for own in self.results if own.rule is self.recipe.sources), None
        )

    @property
    def placement(self) -> Placement | None:
        """The sources, else the groups of the first rule that has any."""
        return self.sources or next((own.placement for own in self.results if own.placement), None)

    @cached_property
    def groups(self) -> Parts[Array]:
        """Each row's group. A row that has no key is a group of its own."""
        self.scan.check_unchanged()
        rows, placement = self.rows, self.placement
        if placement is None:
            return Parts.of(rows.starts[:-1]).then(np.arange, Parts.of(rows.starts[1:]))
        keyless = rows.executor.map(
            "Counting", lambda own: np.count_nonzero(own < 0), placement.groups.labels
        )
        firsts = Parts.of((placement.counts.total + offsets_of([*keyless])).tolist())
        return placement.of_rows("number", -1).then(_with_keyless, firsts)

    @cached_property
    def sides(self) -> Callable[[], Array]:
        """A way to the sides of all rows, which works on any worker."""
        return self.rows.executor.joined(self.outcomes.then(sides_of))

    def take(self, side: int) -> list[Any]:
        """Each input's rows on that side, in its own type."""
        scan, tables = self.scan, []
        for given, item in enumerate(scan.items[: 1 if self.rows.whole_files else scan.mains]):
            if is_lazy(item):
                tables.append(self._lazy(given, self.outcomes, partial(_rows_on, side), item._meta))
                continue
            rows = (
                slice(None) if self.rows.whole_files else slice(*self.rows.file_starts[given:][:2])
            )
            tables.append(scan.table_of(given).take(mask := self.sides()[rows] == side))
            for own in (own for own in scan.followers if own.pointers and own.partner == given):
                assert own.pointers is not None
                for name, values in own.pointers.counted_anew(self.sides()[rows]).items():
                    tables[-1][name] = values[mask]
        return tables

    def per_row(self, values: Parts[Array], convert: Callable[[Array], Any]) -> Any:
        """For the user: `convert` of all values, or a lazy series if the input is a Dask frame."""
        if len(self.scan.items) > 1 or not is_lazy(frame := self.scan.items[0]):
            return convert(np.concatenate([*values])[: self.scan.main_rows])
        series = partial(_series, convert)
        return self._lazy(0, values, series, series(frame._meta, values[0][:0]))

    def _lazy(
        self, given: int, values: Parts[Array], step: Callable[[Any, Array], Any], meta: Any
    ) -> Any:
        """A Dask collection of `step` on each partition of a frame and its values."""
        import dask
        import dask.dataframe as dd

        scan, reader = self.scan, self.scan.reader
        assert reader.scratch is not None
        _LASTING.append(folder := ScratchDir(reader.scratch.path.parent))
        joined = self.rows.executor.joined(values)()
        parts = [i for i, own in enumerate(reader.parts) if own.given == given]
        for part in parts:
            folder.put(part, joined[slice(*reader.starts[part : part + 2])])
        plain = Reader(
            self.recipe.without_tables(), reader.parts, reader.starts, loans=reader.loans
        )
        call = dask.delayed(partial(_checked, step, plain, folder), pure=False, traverse=False)
        tasks = [call(scan.contents[part], part) for part in parts]
        return dd.from_delayed(tasks, meta, scan.items[given].divisions, verify_meta=False)


def _with_keyless(numbers: Array, first: int) -> Array:
    if numbers.min() >= 0:
        return numbers
    return np.where(numbers < 0, first - 1 + np.cumsum(numbers < 0, dtype=numbers.dtype), numbers)


def _checked(
    step: Callable[[Any, Array], Any], reader: Reader, folder: ScratchDir, rows: Any, part: int
) -> Any:
    reader.check_same_rows(part, rows)
    return step(rows, folder.get(part))


def _rows_on(side: int, rows: Any, outcomes: Array) -> Any:
    return rows[sides_of(outcomes) == side]


def _series(convert: Callable[[Array], Any], rows: Any, values: Array) -> Any:
    import pandas as pd

    return pd.Series(convert(values), rows.index)
