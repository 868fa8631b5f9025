"""The rule that holds out whole nights, weeks, months, years or spans of any length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from astrosplit._core.errors import ColumnError, RequestError, counted
from astrosplit.columns.angles import amount_text
from astrosplit.columns.clock import MJD_OF_1970, SECOND, parse_duration, show_date
from astrosplit.columns.dataset import Dataset, Part, stacked
from astrosplit.columns.keys import salt_prefix
from astrosplit.columns.names import find_field, require_field
from astrosplit.columns.observations import END, START
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.positions import Positions
from astrosplit.columns.time_names import night_field, parse_longitude, time_field
from astrosplit.columns.times import TimeOptions, Times, note_times, read_nights, read_times
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import integer_text
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sky_grid import MAX_RADIUS_DEG, MIN_RADIUS_DEG
from astrosplit.kernels.sorting import factorize_range, factorize_whole_floats
from astrosplit.kernels.text import Text, join
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables
from astrosplit.rules.rule import Flags, Grouping, Linker, Rule, settings
from astrosplit.rules.sides import GAP
from astrosplit.rules.source_linker import places_of
from astrosplit.rules.timeline import as_text

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe

_CALENDAR = {"night": "D", "week": "D", "month": "M", "year": "Y"}
_A_MONDAY = 5  # MJD
_MINUTES = 1440
_LEAST_PAUSE = 1 / 6  # of a day
_MJD_OF_2000, _DEGREES_A_DAY = 51_544, 2**-10  # so that 250 years reach from equator to pole


@dataclass(frozen=True)
class Periods(Rule):
    """Test on other nights, weeks or seasons: keep each period on one side.

    A hash chooses the test periods from the whole time span. To test on the latest ones, use `Cut`.

    Parameters
    ----------
    length : str or Quantity
        ``"night"``, ``"week"``, ``"month"``, ``"year"``, or a duration such as ``"30d"``.
    time : str, optional
        The time column. By default it is found by its UCD or usual name.
    gap : str or Quantity, optional
        Exclude development rows within this time of a test row, and train rows within this time
        of a validation row.
    longitude : float or str, optional
        The longitude of the observatory, in degrees east. Periods then start at local noon. Without
        it they start at midnight UTC, or in the daily pause if observations run through midnight.
    time_format, time_scale : str, optional
        How to read the column, such as ``"btjd"`` and ``"tdb"``, if the table does not say.
    early : bool, optional
        Start each date at the local noon before it. A split sets this if it is nearer to midnight.

    Examples
    --------
    >>> import astrosplit as asp
    >>> table = {"mjd": [60000.1, 60000.3, 60001.1, 60001.3]}  # two nights in Chile
    >>> nights = asp.Periods("night", longitude=-70.7)
    >>> asp.split(table, nights, test=0.5, balance=True).groups.tolist()
    [0, 0, 1, 1]
    """

    length: Any
    time: str | None = None
    _: KW_ONLY
    gap: Any = None
    longitude: Any = None
    time_format: str | None = None
    time_scale: str | None = None
    early: bool = False

    kind: ClassVar[str] = "periods"

    def __post_init__(self) -> None:
        length = amount_text(self.length).lower()
        length = {"day": "1d", "days": "1d"}.get(length, length)
        object.__setattr__(self, "length", length[:-1] if length[:-1] in _CALENDAR else length)
        if self.gap is not None:
            object.__setattr__(self, "gap", as_text(self.gap))
            parse_duration(self.gap, "gap")
        if self.longitude is not None:
            object.__setattr__(self, "longitude", parse_longitude(self.longitude))
        if self.length not in _CALENDAR and length[:1].isalpha():
            raise RequestError(
                f"There is no period {self.length!r}.",
                ("Give night, week, month, year or a length", "--period 30d"),
            )
        if self._days < SECOND:
            raise RequestError(f"A period of {self.length} is too short.", "Give 1s or more.")
        TimeOptions(self.time_format, self.time_scale)

    @property
    def description(self) -> str:
        return (
            f"{self.noun}s"
            + f" of {self.time}" * bool(self.time)
            + f", with a gap of {self.gap}" * bool(self.gap)
        )

    @property
    def memory_name(self) -> str:
        return f"periods of {self.key_prefix}"

    @property
    def time_column(self) -> tuple[str | None, TimeOptions]:
        return self.time, TimeOptions(self.time_format, self.time_scale, self.longitude)

    @property
    def key_prefix(self) -> str:
        return self.length if self.length in _CALENDAR else f"{round(self._days / SECOND, 3):.15g}s"

    @property
    def noun(self) -> str:
        return self.length if self.length in _CALENDAR else f"{self.length} period"

    @property
    def _days(self) -> float:
        return 1.0 if self.length in _CALENDAR else parse_duration(self.length, "period")

    def needs(self, table: Table) -> list[Field]:
        """A night that the table states serves where no longitude is given."""
        time, night = time_field(table, self.time), night_field(table)
        return [time, night] if night and self.longitude is None and self._days >= 1 else [time]

    def flags(self, before: Sequence[Rule]) -> Flags:
        own = settings(self)
        own["period"] = own.pop("length")
        if own.pop("early", False):  # the same pause will be found again
            own.pop("longitude", None)
        return own

    def resolved(self, rows: Partitions, recipe: Recipe, continues: bool) -> Self:
        """With a longitude whose noon lies in the daily pause, if midnight UTC does not.

        The nearer pause is taken, so that most rows keep their date.
        """
        if continues or self.longitude is not None or self.length == "night" or self._days % 1:
            return self
        found = rows.map("Reading times", self._minutes, rows.count // 100_000 + 1)
        times = np.unique(np.concatenate([*found]))
        minutes = np.unique(times % _MINUTES)
        pauses = np.diff(minutes, append=minutes[:1] + _MINUTES) / _MINUTES
        if not len(pauses) or pauses.max() < max(_LEAST_PAUSE, 1.2 * pauses[-1]):
            return self
        if len(times) * (1 - pauses.max()) ** (len(times) - 1) > 0.01:  # it could be chance
            return self
        noon = minutes[pauses.argmax()] / _MINUTES + pauses.max() / 2
        rows.notes.findings.append(
            f"Nights run through midnight UTC, so periods start in the daily pause, "
            f"at about {round(noon * 24) % 24} h UTC."
        )
        return replace(self, longitude=round((0.5 - noon) * 360), early=bool(0.5 < noon < 1))

    def linker(self, rows: Partitions, recipe: Recipe, remembered: Parts[Tables] | None) -> Linker:
        margin = parse_duration(self.gap, "gap") * _DEGREES_A_DAY if self.gap else 0
        decs = np.zeros(0)
        linker = _PeriodLinker(
            self,
            noun=self.noun,
            salt=recipe.salt,
            has_one_name=remembered is None,
            margin_deg=margin and float(np.clip(margin, MIN_RADIUS_DEG, MAX_RADIUS_DEG)),
            margin_reason=GAP,
        )
        if margin and len(rows) > 1:
            decs = np.concatenate(
                [
                    *rows.map(
                        "Reading times",
                        lambda d: linker.positions(d).dec[:: d.rows // 1000 + 1].copy(),
                    )
                ]
            )
        return replace(linker, some_decs=decs[~np.isnan(decs)])

    def _minutes(self, data: Dataset, stride: int) -> Array:
        """Some rows' times in whole minutes of UTC, of those whose site is unknown."""
        found = [np.zeros(0)]
        for times in (self._read(data, part) for part in data):
            if times.longitude is None and not times.whole_dates:
                first = data.first_row + times.part.rows.start
                mjd = replace(times, values=times.values[-first % stride :: stride]).mjd("A period")
                found.append(np.floor(mjd[~np.isnan(mjd)] * _MINUTES))
        return np.concatenate(found)

    def periods_of(self, data: Dataset) -> tuple[Array, Text]:
        """Each row's period, and the name of each."""
        data.load(self.needs)
        times = [self._read(data, part) for part in data]
        note_times(data, times)
        index = stacked([self._count(own) for own in times])
        ends = self._ends_of_files(data, times[0], index)
        labels, distinct = factorize_whole_floats(index if ends is None else np.append(index, ends))
        if self.length in _CALENDAR:
            days = distinct - (distinct - _A_MONDAY) % 7 if self.length == "week" else distinct
            dates = (days - MJD_OF_1970).astype("M8[D]").astype(f"M8[{_CALENDAR[self.length]}]")
            dates, merged = np.unique(dates, return_inverse=True)
            if len(dates) < len(distinct):
                labels = look_up(np.append(merged, -1).astype(np.int32), labels)
            names = Text.of(np.datetime_as_string(dates).tolist())
        else:
            names = integer_text(distinct)

        if ends is not None:
            labels, last = labels[: data.rows], labels[data.rows :]
            if spanning := np.count_nonzero(labels != last):
                data.notes.warn(
                    f"Excluded as no-key, for spanning more than one {self.noun}: "
                    f"{counted(spanning, 'file')}. --per-row splits the rows inside the files."
                )
            labels, kept = factorize_range(np.where(labels == last, labels, -1), len(names))
            names = names[kept]
        return labels, names

    def _ends_of_files(self, data: Dataset, times: Times, index: Array) -> Array | None:
        """Where rows are whole files, the count of periods at the end of each."""
        part = times.part
        if not (part.table.whole_files and self.time is None and find_field(part.table, END)):
            return None
        options = TimeOptions(longitude=self.longitude)
        start, end = (
            read_times(data, part, require_field(part.table, n), options) for n in (START, END)
        )
        if times.whole_dates:
            end = replace(times, values=times.values + np.floor(end.values - start.values))
        return np.fmax(index, self._count(end))

    def _count(self, times: Times) -> Array:
        if self.early and times.longitude is not None:
            times = replace(times, longitude=times.longitude + 360)
        return times.count_periods(self._days)

    def _read(self, data: Dataset, part: Part) -> Times:
        time, *nights = self.needs(part.table)
        for night in nights:
            stated = read_nights(data, part, night)
            if stated is not None:
                return stated
        times = read_times(data, part, time, self.time_column[1])
        times.require_origin("A period")
        if (
            self.length == "night"
            and times.longitude is None
            and not (times.whole_dates or times.is_blank)
        ):
            raise ColumnError(
                "A night runs from local noon to noon, and nothing gives the observatory's "
                f"longitude. {time.name!r} in {part.table.name} runs from {times.show_span()}.",
                ("Give it in degrees east", "--longitude DEGREES"),
                ("or name a column of nights", "--separate COLUMN"),
            )
        return times


@dataclass(frozen=True)
class _PeriodLinker(Linker):
    rule: Periods

    def group(self, data: Dataset) -> Grouping:
        labels, names = self.rule.periods_of(data)
        prefix = Text.of([self.rule.key_prefix])[np.zeros(len(names), np.intp)]
        keys, groups = join(prefix, names, ord(":")), np.arange(len(names), dtype=np.int32)

        return Grouping(
            (labels, md5_hashes(keys, salt_prefix(self.salt))),
            lambda: {"names period": {"group": groups, "hash": md5_hashes(keys), "text": keys}},
            lambda: {"places": places_of(self.positions(data), labels)} if self.margin_deg else {},
        )

    def describe(self, data: Dataset, row: int) -> str:
        labels, names = self.rule.periods_of(data)
        name = names.item(labels[row])
        if self.rule.length in _CALENDAR:
            return f"the {self.noun} of {name}"
        return f"the {self.noun} from {show_date(int(name) * self.rule._days)}"

    def positions(self, data: Dataset) -> Positions:
        """Time, laid along a meridian: a gap is then a buffer, with its memory and its folds."""
        name, options = self.rule.time_column
        times = (read_times(data, part, time_field(part.table, name), options) for part in data)
        dec = (stacked([own.mjd("A gap") for own in times]) - _MJD_OF_2000) * _DEGREES_A_DAY
        return Positions(dec * 0, dec.clip(-90, 90))
