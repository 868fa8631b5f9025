"""The rule that holds out the future, or another regime, by the order of a column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from astrosplit._core.errors import DataError, RequestError
from astrosplit.calibration.report_options import TIME_SETTINGS, ReportOptions
from astrosplit.columns.angles import split_amount
from astrosplit.columns.clock import Clock
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import require_field
from astrosplit.columns.observations import END, START
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.time_names import parse_longitude, time_field
from astrosplit.columns.times import TimeOptions, note_times, read_times
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import extremes
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.reductions import value_runs
from astrosplit.rules.rule import Flags, FoldCodes, Rule, RuleOutcome, settings
from astrosplit.rules.sides import GAP, TEST, TRAIN, VALIDATION
from astrosplit.rules.timeline import (
    PAUSE_DAYS,
    Timeline,
    as_text,
    check_clocks,
    choose_edges,
    pause_reach,
)

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe

_REGIME = re.compile(r"(.+?)\s*(>=|<=|≥|≤)\s*(.+)")


@dataclass(frozen=True)
class Cut(Rule):
    """Test on the future, or on another range of any numeric column.

    The test has the rows from some value on. The order of the rows does not matter.

    Parameters
    ----------
    column : str, optional
        A time or any number. By default, the time column is found by its UCD or usual name.
    test_from, validation_from : number, str or Time, optional
        Where each side starts: a date, or a number as the column has it.
    gap : str, Quantity or number, optional
        Exclude this span before each side starts, such as ``"30d"``.
    future : bool, default False
        Choose `test_from` and `validation_from` to give the shares that you pass to `split`.
    time_end : str, optional
        A column of end times. Rows that start before a cut and end after it are excluded.
    descending : bool, default False
        Test on the values up to `test_from` instead.
    longitude : float or str, optional
        The longitude of the observatory, in degrees east. A date then starts at local noon.
    time_format, time_scale : str, optional
        How to read the column, such as ``"btjd"`` and ``"tdb"``, if the table does not say.

    Examples
    --------
    >>> import astrosplit as asp
    >>> table = {"mjd": [60000, 60100, 60190, 60200]}
    >>> list(asp.split(table, asp.Cut("mjd", test_from=60200, gap="30d")).labels)
    ['train', 'train', 'excluded', 'test']
    >>> list(asp.split({"z": [0.05, 0.5, 1.5]}, asp.Cut.regime("z<=0.1")).labels)
    ['test', 'train', 'train']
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
    hashed: ClassVar[bool] = False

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
                "A cut that tests on low values cannot take --future or --time-end.",
                "Leave out one of them.",
            )
        TimeOptions(self.time_format, self.time_scale)

    @classmethod
    def regime(cls, condition: str, **options: Any) -> Cut:
        """Make the cut that tests on a condition such as ``"z>=1.5"`` or ``"mag<=12"``."""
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
    def names_validation(self) -> bool:
        return self.validation_from is not None

    @property
    def uses_shares(self) -> bool:
        return self.future

    @property
    def time_column(self) -> tuple[str | None, TimeOptions]:
        return self.column, TimeOptions(self.time_format, self.time_scale, self.longitude)

    @property
    def final_test(self) -> Self | None:
        named = self.future or self.test_from is not None
        return replace(self, validation_from=None) if named else None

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
        data.load(self.needs)
        options = self.time_column[1]
        read = [[read_times(data, p, f, options) for f in self.needs(p.table)] for p in data]
        starts = [times[0] for times in read]
        note_times(data, starts)
        return Timeline(starts, [times[1] for times in read if times[1:]], self.descending)

    def flags(self, before: Sequence[Rule]) -> Flags:
        own = settings(self)
        # --time can name one column only.
        other = any(rule.time_column and rule.time_column[0] != self.column for rule in before)
        if self.descending or (other and self.column):
            sign = "<=" if own.pop("descending", False) else ">="
            own["regime"] = f"{own.pop('column')}{sign}{own.pop('test_from')}"
        own["time"] = own.pop("column", None)
        return own

    def resolved(self, rows: Partitions, recipe: Recipe, continues: bool) -> Self:
        """With the dates that `future` stands for."""
        cut, (test, validation) = self, (recipe.shares.test, recipe.shares.validation)
        finds_validation = self.future and validation and self.validation_from is None
        if self.test_from is None and not self.future:
            raise RequestError(
                "Nothing says where the test starts.",
                ("Give a date or a value", "--test-from 2023-09-13"),
                ("or take the latest share of the rows", "--future"),
            )
        if self.test_from is None:
            levels = [1 - test - validation, 1 - test] if finds_validation else [1 - test]
            *earlier, last = self.edges_near(rows, list(map(float, levels)))
            cut = replace(self, test_from=last, validation_from=(*earlier, self.validation_from)[0])
        elif finds_validation:
            among = rows.data.then(lambda data: self.timeline(data).before(self.test_from))
            (edge,) = self.edges_near(rows, [float(1 - validation / (1 - test))], among)
            cut = replace(self, validation_from=edge)
        found = list(rows.map("Reading times", cut._describe))
        check_clocks({clock for _, spans in found for clock in spans}, cut.edges, cut.gap)
        rows.notes.findings += next((words for words, _ in found if words), [])
        return cut

    def edges_near(
        self, rows: Partitions, levels: Sequence[float], among: Parts[Array] | None = None
    ) -> list[str]:
        """Edges that have about these ascending shares of the rows before them."""
        orders = list(rows.map("Reading times", lambda data: self.timeline(data).order))
        dated = any(own.dated for own in orders)
        order = orders[0]._replace(dated=dated, by_night=dated and all(o.by_night for o in orders))

        def ordered(data: Dataset, mask: Array | None) -> Array:
            timeline = self.timeline(data)
            for times in timeline.filled if dated else ():
                times.require_origin("Comparing inputs")
            values = timeline.ordered(order.by_night)
            return values if mask is None else values[mask]

        values = rows.executor.map("Reading times", ordered, rows.data, among)
        rising = [1 - level for level in reversed(levels)] if self.descending else levels
        widest = 0.9 * PAUSE_DAYS if dated else None  # so that no run hides a pause
        runs = value_runs(rows.executor, values, rising, pause_reach(levels), widest)
        return choose_edges(runs, levels, order, self.descending)

    def decide(self, data: Dataset) -> Array:
        return self.timeline(data).sides(self.edges, self.gap)

    def check(self, rows: Partitions, recipe: Recipe, outcome: RuleOutcome) -> None:
        for side in (side for side in (TEST, TRAIN, *self.edges) if not outcome.rows[side]):
            raise self._empty_side(rows, side)

    def windows(self, rows: Partitions, k: int, window: str | None, among: Array) -> FoldCodes:
        """Of k + 1 stretches with about equal rows, fold `i` tests stretch `i + 1`."""
        edges = self.edges_near(rows, [i / (k + 1) for i in range(1, k + 1)], Parts.of([among]))
        timeline = self.timeline(rows.data[0])
        check_clocks((times.clock for times in timeline.filled), {TEST: edges[0]}, self.gap)

        def codes_in(fold: int) -> Array:
            codes = timeline.sides({TEST: edges[fold]}, self.gap)
            if fold + 1 < k:
                codes[~timeline.before(edges[fold + 1])] = GAP
            if window is not None:
                codes[timeline.before(edges[fold], self.gap, window)] = GAP
            return codes

        return codes_in

    def _describe(self, data: Dataset) -> tuple[list[str], dict[Clock, Array]]:
        """The edges in words, and the extremes of the values under each clock."""
        timeline, spans = self.timeline(data), dict[Clock, Array]()
        for times in timeline.filled:
            spans[times.clock] = np.append(spans.get(times.clock, []), times.span)
        return timeline.describe(self.edges), spans

    def _empty_side(self, rows: Partitions, side: int) -> DataError:
        found = [spans for _, spans in rows.map("Reading times", self._describe)]
        spans = {
            clock: extremes(np.concatenate([own.get(clock, []) for own in found]))
            for clock in set().union(*found)
        }
        errors = rows.map(
            "Reading times",
            lambda d: self.timeline(d).empty_side(side, self.edges, self.gap, spans),
        )
        name = rows.map("Reading times", lambda data: self.timeline(data).order.name)[0]
        blank = DataError(
            f"{name!r} holds no values.", "Name a column that does, or check --missing."
        )
        return next((error for error in errors if error is not None), blank)


class FirstSides(NamedTuple):
    """The side of a cut on which each row starts, whatever then excludes it."""

    cut: Cut
    rarity: Array = np.arange(TEST + 1)

    def codes(self, data: Dataset) -> Array:
        codes = replace(self.cut.timeline(data), ends=()).sides(self.cut.edges, None)
        return codes.clip(max=TEST).astype(np.int32)  # a row with no time counts last


def time_cut(options: ReportOptions) -> Cut:
    """A cut, as yet nowhere, on the time that the report reads."""
    return Cut(options.time, **{name: getattr(options, name) for name in TIME_SETTINGS})
