"""The rule that holds out the future, or another regime, by the order of a column."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.calibration.inspection import TIME_SETTINGS, Inspection
from astrosplit.columns.angles import amount_text, split_amount
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import require_field
from astrosplit.columns.observations import END, START
from astrosplit.columns.time_names import parse_longitude, time_field
from astrosplit.columns.times import TimeOptions, note_times, read_times
from astrosplit.io.table import Field, Table, is_instance
from astrosplit.rules.sides import TEST, TRAIN, VALIDATION, Shares
from astrosplit.rules.timeline import Timeline
from astrosplit.rules.verdict import Verdict

# The edges that have these shares before them, of all rows or of those before another edge.
EdgesNear = Callable[[Sequence[float], str | None], list[str]]

_REGIME = re.compile(r"(.+?)\s*(>=|<=|≥|≤)\s*(.+)")


@dataclass(frozen=True)
class Cut:
    """Hold out the rows from some value of a column on. Values are compared, never row numbers.

    Parameters
    ----------
    column
        A time or any number. If None, the time column is found by UCD or usual name.
    test_from, validation_from
        Where each side starts: a number in the column's own terms, a date, or a `Time`.
    gap
        Exclude this span before each of them: a duration such as `"30d"`, or a number.
    future
        Find `test_from` from the test share, and `validation_from` from the validation share.
    time_end
        A column of end times. Rows that reach over a cut are excluded.
    descending
        Hold out the values up to `test_from` instead.
    longitude, time_format, time_scale
        As for `Periods`. With a longitude, a date starts at local noon.

    Examples
    --------
    >>> Cut("mjd", test_from=60200, gap="30d").description
    'mjd >= 60200, after a gap of 30d'
    >>> Cut.regime("z<=0.1").descending
    True
    """

    column: str | None = None
    test_from: Any = None
    validation_from: Any = None
    gap: Any = None
    _: KW_ONLY
    future: bool = False
    time_end: str | None = None
    descending: bool = False
    longitude: Any = None
    time_format: str | None = None
    time_scale: str | None = None

    kind: ClassVar[str] = "cut"

    def __post_init__(self) -> None:
        for name in ("test_from", "validation_from", "gap"):
            object.__setattr__(self, name, as_text(getattr(self, name)))
        if self.longitude is not None:
            object.__setattr__(self, "longitude", parse_longitude(self.longitude))
        amount = split_amount(self.gap or "0")
        if amount is None or float(amount[0]) < 0:
            raise RequestError(
                f"The gap {self.gap!r} is not a span from zero up.", ("Give one", "--gap 30d")
            )
        if self.descending and (self.future or self.time_end):
            raise RequestError(
                "The future and end times go with ascending order.", "Leave out one of them."
            )
        TimeOptions(self.time_format, self.time_scale)

    @classmethod
    def regime(cls, condition: str, **options: Any) -> Cut:
        """The cut whose test is a condition such as `"z>=1.5"` or `"mag<=12"`."""
        match = _REGIME.fullmatch(condition.strip()) if len(condition) < 1000 else None
        if match is None or split_amount(match[3]) is None:
            raise RequestError(
                f"The regime {condition[:100]!r} is not a column, >= or <=, and a number.",
                ("Quote it, so that the shell leaves it alone", "--regime 'z>=1.5'"),
            )
        return cls(match[1], match[3], descending=match[2] in ("<=", "≤"), **options)

    @property
    def description(self) -> str:
        sign = "<=" if self.descending else ">="
        words = [f"{self.column or 'time'} {sign} {self.test_from}"]
        words += [f"validation from {self.validation_from}"] if self.validation_from else []
        words += [f"after a gap of {self.gap}"] if self.gap else []
        return ", ".join(words)

    @property
    def has_validation(self) -> bool:
        return self.validation_from is not None

    @property
    def edges(self) -> dict[int, str]:
        """Where each side starts, from the least held-out."""
        edges = {VALIDATION: self.validation_from, TEST: self.test_from}
        return {side: edge for side, edge in edges.items() if edge is not None}

    def needs(self, table: Table) -> list[Field]:
        """A whole file lasts until its end, which counts without being asked."""
        start = time_field(table, self.column)
        end = self.time_end or (END if start.name == START and not self.descending else None)
        return [
            start,
            *([require_field(table, end)] if end and (table.whole_files or self.time_end) else []),
        ]

    def timeline(self, data: Dataset) -> Timeline:
        options = TimeOptions(self.time_format, self.time_scale, self.longitude)
        read = [[read_times(data, p, f, options) for f in self.needs(p.table)] for p in data]
        starts = [times[0] for times in read]
        note_times(data, starts)
        return Timeline(starts, [times[1] for times in read if times[1:]], self.descending)

    def resolved(self, edges_near: EdgesNear, shares: Shares) -> Cut:
        """The same with the dates that `future` stands for, so that they never move."""
        if self.test_from is not None:
            if not (self.future and shares.validation and self.validation_from is None):
                return self
            level = float(1 - shares.validation / (1 - shares.test))
            (edge,) = edges_near([level], self.test_from)
            return replace(self, validation_from=edge)
        if not self.future:
            raise RequestError(
                "Nothing says where the test starts.",
                ("Give a date or a value", "--test-from 2023-09-13"),
                ("or take the latest share of the rows", "--future"),
            )
        if shares.validation and self.validation_from is None:
            levels = [1 - shares.test - shares.validation, 1 - shares.test]
            validation_from, test_from = edges_near(list(map(float, levels)), None)
            return replace(self, test_from=test_from, validation_from=validation_from)
        return replace(self, test_from=edges_near([float(1 - shares.test)], None)[0])

    def decide(self, data: Dataset, timeline: Timeline, checked: bool = True) -> Verdict:
        edges = self.edges
        codes = timeline.sides(edges, self.gap)
        for side in (TEST, TRAIN, *edges) if checked else ():
            if not (codes == np.uint8(side)).any():
                raise timeline.empty_side(side, edges, self.gap)
        data.notes.findings += timeline.describe(edges)
        return Verdict(self.description, codes, self.has_validation)


def time_cut(inspection: Inspection) -> Cut:
    """A cut, as yet nowhere, on the time that the report reads."""
    return Cut(inspection.time, **{name: getattr(inspection, name) for name in TIME_SETTINGS})


def as_text(value: Any) -> str | None:
    """A number, Quantity, date or Time as text that reads back exactly."""
    if value is None:
        return None
    if is_instance(value, "astropy.time", "Time"):
        return f"MJD {float(value.mjd)!r} {value.scale}"
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()!r}s"
    if isinstance(value, np.timedelta64):
        return f"{float(value / np.timedelta64(1, 's'))!r}s"
    if is_instance(value, "astropy.time", "TimeDelta"):
        return f"{float(value.jd)!r}d"
    return value.isoformat() if isinstance(value, datetime.date) else amount_text(value)
