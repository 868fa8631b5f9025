"""Everything that decides a split, apart from the data."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from astrosplit._core.arguments import as_tuple, as_values
from astrosplit._core.errors import AstrosplitError, Remedy, RequestError
from astrosplit.calibration.dependencies import dependency_fields, report_fields
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.angles import amount_text, parse_angle
from astrosplit.columns.classes import MOST_CLASSES
from astrosplit.columns.copies import PIXELS, with_pixel_ids
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import require_composite
from astrosplit.columns.position_names import no_position
from astrosplit.columns.positions import PositionColumns
from astrosplit.columns.table_choice import Extend, Needs, choose_tables
from astrosplit.io.extended import with_columns
from astrosplit.io.file_rows import FileTable, columns_from_names
from astrosplit.io.formats import is_table_name
from astrosplit.io.inputs import Kind
from astrosplit.io.pictures import is_picture_name
from astrosplit.io.stored import StoredTable
from astrosplit.io.table import Column, Field, Table, is_instance
from astrosplit.kernels.arrays import MAX_ROWS
from astrosplit.rules.categories import Categories
from astrosplit.rules.cut import Cut
from astrosplit.rules.holdout import Holdout
from astrosplit.rules.periods import Periods
from astrosplit.rules.rule import Rule, settings
from astrosplit.rules.sides import Shares, parse_share, show_share
from astrosplit.rules.sources import Sources, parse_radius
from astrosplit.rules.together import Together

RULES: dict[str, type[Rule]] = {
    own.kind: own for own in (Sources, Periods, Categories, Holdout, Cut)
}
DEFAULT_TEST = "0.2"
MOST_RULES = 6
MOST_FOLDS = 1_000
_ARRAYS = (".npy", ".npz")
_NOTHING_ASKED = ReportOptions()
# These say how to read today's files, or add to the output, so they never contradict a recipe.
_ADJUSTABLE = {"ra", "dec", "angle_unit", "trust_id", "time_format", "time_scale", "hdu", "folds"}
# Nor do these, since under a memory further links change no side.
_ADJUSTABLE |= {"frame", "aliases", "epoch", "motion", "partial_id", "from_name", "files", "pixels"}


@dataclass(frozen=True)
class Recipe:
    """The arguments of `astrosplit.split`, in forms that TOML holds. None means not given."""

    rules: tuple[Rule, ...] = ()
    test: Any = None
    validation: Any = None
    salt: Any = None
    missing: Any = None
    balance: bool | None = None
    stratify: str | None = None
    bins: Any = None
    buffer: Any = None
    folds: int | None = None
    purge: Any = ()
    together: Any = ()
    hdu: Any = None
    per_file: bool | None = None
    report: ReportOptions = _NOTHING_ASKED
    from_name: str | None = None
    files: str | None = None
    pixels: bool | None = None
    first_seen: bool | None = None

    def __post_init__(self) -> None:
        for rule in self.rules:
            if not isinstance(rule, Rule):
                raise RequestError(
                    f"{rule!r} is not a rule.",
                    "Give Sources, Periods, Categories, Holdout or Cut, as in Sources(id='star').",
                )
        for name in ("test", "validation"):
            self._normalise(name, lambda value, name=name: show_share(parse_share(value, name)))
        for name in ("purge", "together"):
            object.__setattr__(self, name, tuple(map(str, as_tuple(getattr(self, name)))))
        self._normalise("salt", str)
        self._normalise("hdu", str)
        self._normalise("from_name", str)
        self._normalise("files", lambda own: ",".join(map(str, as_tuple(own))))
        self._normalise("missing", _as_texts)
        self._normalise("bins", _as_bins)
        self._normalise("buffer", amount_text)
        self._normalise("folds", check_fold_count)

    def _normalise(self, name: str, convert: Any) -> None:
        if getattr(self, name) is not None:
            object.__setattr__(self, name, convert(getattr(self, name)))

    @property
    def sources(self) -> Sources | None:
        return next((rule for rule in self.rules if isinstance(rule, Sources)), None)

    @property
    def cuts(self) -> list[Cut]:
        return [rule for rule in self.rules if isinstance(rule, Cut)]

    @property
    def applied(self) -> list[Rule]:
        """The rules, with one for `together` unless the sources take that in."""
        alone = self.together and not (self.sources and not self.sources.report_only)
        return [*self.rules, *[Together(self.together)] * bool(alone)]

    @property
    def deciding(self) -> list[Rule]:
        return [rule for rule in self.applied if not rule.report_only]

    @property
    def uses_shares(self) -> bool:
        """False if names and dates alone decide the sides."""
        return any(map(self.takes_shares, self.deciding))

    def takes_shares(self, rule: Rule) -> bool:
        return rule.uses_shares and not (self.first_seen and rule is self.sources)

    @property
    def shares(self) -> Shares:
        return Shares(Fraction(self.test), Fraction(self.validation))

    @property
    def buffer_deg(self) -> float:
        unused = self.buffer in (None, "0") or parse_angle(self.buffer, "buffer") == 0
        return 0.0 if unused else parse_radius(self.buffer, "buffer")

    @property
    def acted_on(self) -> list[str]:
        """The dependencies that are held out, purged or kept together."""
        return [
            *filter(None, (rule.dependency for rule in self.rules)),
            *self.purge,
            *self.together,
        ]

    @property
    def report_options(self) -> ReportOptions:
        """What the report looks at. It reads times as the first rule on time does."""
        report = self.report
        for rule in self.rules:
            if rule.time_column and (rule.hashed or rule.time_column[1].longitude is not None):
                time, read = rule.time_column
                own = ReportOptions(
                    time=time,
                    longitude=read.longitude,
                    time_format=read.format,
                    time_scale=read.scale,
                )
                return replace(own, **settings(report))
        return report

    def balances(self, rule: Rule) -> bool:
        return bool(self.balance or self.stratify or rule.always_balanced)

    def needs(self, table: Table, also: str | None = None) -> list[Field]:
        needed = [f for r in self.rules for f in r.needs(table)]
        for name in self.acted_on:
            needed += dependency_fields(table, name, self.report_options)
        if self.buffer_deg and self.sources:
            if not (positions := self.sources.position_columns.fields(table)):
                raise no_position(table)
            needed += positions
        return needed + [
            f for name in (self.stratify, also) if name for f in require_composite(table, name)
        ]

    @property
    def file_kinds(self) -> list[Kind]:
        """What a folder gives: tables, else pictures, else arrays, or what a pattern asks for."""
        kinds: list[Kind] = [is_table_name, is_picture_name, lambda own: own[-4:] in _ARRAYS]
        if not self.from_name or is_table_name(self.from_name):
            return kinds
        suffix = os.path.splitext(self.from_name)[1]
        other = suffix[1:].isalnum() and not is_picture_name(suffix)
        return [(lambda name: name.endswith(suffix)) if other else is_picture_name, *kinds]

    def name_columns(self, table: Table) -> Table:
        """With `names` if it has no header, and the columns that `from_name` takes from paths."""
        if isinstance(table, StoredTable) and (names := self.report.header_options.names):
            table = table.with_names(names)
        if self.sources and PIXELS in self.sources.ids:
            table = with_pixel_ids(table)
        if not (self.from_name and isinstance(table, FileTable | StoredTable)):
            return table
        whole = isinstance(table, FileTable)
        paths = table.paths if isinstance(table, FileTable) else [table.file.path]
        columns = columns_from_names(self.from_name, paths)
        return with_columns(
            table, {Field(name): partial(_repeated, own, whole) for name, own in columns.items()}
        )

    def tables_of(self, items: list[Any], needs: Needs, extend: Extend) -> list[Table]:
        headers = self.report_options.header_options
        return choose_tables(items, needs, self.hdu, self.per_file, headers, extend)

    def read(
        self,
        items: list[Any],
        also: str | None = None,
        *,
        eager: bool = False,
        most_rows: int | None = MAX_ROWS,
        extend: Extend | None = None,
    ) -> Dataset:
        """The columns that the rules need, and `also`. `eager` adds those of the report."""

        needs = partial(self.needs, also=also)

        def extras(table: Table) -> list[Field]:
            if not eager:
                return []
            fields = report_fields(table, self.report_options)
            if is_instance(table, "astrosplit.io.text_table", "TextTable"):
                # A second pass over text would cost more than the room for its positions.
                with suppress(AstrosplitError):
                    fields += PositionColumns().fields(table)
            return fields

        data = Dataset(
            items,
            needs,
            self.missing or (),
            self.hdu,
            self.per_file,
            extras,
            most_rows,
            self.report_options.header_options,
            extend or self.name_columns,
        )
        return self.reading(data)

    def reading(self, data: Dataset) -> Dataset:
        """Rows that are open already, with this recipe's missing values and times."""
        data = data.aside() if data.missing == (self.missing or ()) else data.detached()
        data.missing = self.missing or ()
        timed = [rule.time_column for rule in self.rules if rule.time_column]
        data.time_columns = [(self.report_options.time, self.report_options.time_options), *timed]
        return data

    def completed(self) -> Recipe:
        """With the default shares, after checking that the parts make sense together."""
        self._check()
        test = DEFAULT_TEST if self.test is None else self.test
        named = any(rule.names_validation for rule in self.rules)
        # With a named validation side, a source must still be on one side only.
        default = test if named and self._hashes else "0"
        recipe = replace(self, test=test, validation=self.validation or default)
        if recipe.shares.test == 0 and recipe.shares.validation == 0:
            raise RequestError("No share is held out.", ("Give the test one", "--test 0.2"))
        return recipe

    def within(self, recorded: Recipe, where: object, *remedies: Remedy) -> Recipe:
        """The recorded recipe, if nothing that was given here contradicts it."""
        own = replace(self, rules=(), report=_NOTHING_ASKED)
        differences, rules = _differences(own, recorded), list(recorded.rules)
        free = list(range(len(rules)))
        for rule in self.rules:
            alike = {i: _differences(rule, rules[i]) for i in free if type(rules[i]) is type(rule)}
            if not alike:
                differences.append(f"it has no rule for {rule.description}")
                continue
            closest, found = min(alike.items(), key=lambda pair: len(pair[1]))
            differences += found
            rules[closest] = replace(rules[closest], **_adjustable(rule))
            free.remove(closest)
        if differences:
            raise RequestError(
                f"This request contradicts the recipe in {where}: {'; '.join(differences)}.",
                "Leave out what differs, to follow the recipe.",
                *remedies,
            )
        report = replace(recorded.report, **settings(self.report))
        return replace(recorded, **_adjustable(own), rules=tuple(rules), report=report)

    def with_validation(self, share: Any) -> Recipe:
        """A cut that found its own validation side must find it again."""
        rules = [
            replace(r, validation_from=None) if isinstance(r, Cut) and r.future else r
            for r in self.rules
        ]
        return replace(self, rules=tuple(rules), validation=share)

    def without_tables(self) -> Recipe:
        """Without a lineage, which may be large, for workers that do not need it."""
        return replace(self, report=replace(self.report, lineage=()))

    def essentials(self) -> list[dict[str, str]]:
        """The settings that no later release may contradict."""
        return [
            {
                name: _show(_meaning(name, value))
                for name, value in settings(own).items()
                if name not in _ADJUSTABLE
            }
            for own in (replace(self, rules=(), report=_NOTHING_ASKED), *self.rules)
        ]

    def flags(self) -> list[tuple[str, Any]]:
        """Those of the command that carries it out."""
        own = settings(replace(self, rules=(), report=_NOTHING_ASKED, per_file=None))
        if "bins" in own and not isinstance(self.bins, int):
            own["bins"] = ",".join(map(repr, self.bins)) + ","
        own["no_pixels"] = not own.pop("pixels", True)
        if self.per_file is not None:
            own["per_file" if self.per_file else "per_row"] = True
        of_rules = (rule.flags(self.rules[:i]) for i, rule in enumerate(self.rules))
        return [pair for one in (*of_rules, own, settings(self.report)) for pair in one.items()]

    @property
    def _hashes(self) -> bool:
        return any(rule.hashed and self.takes_shares(rule) for rule in self.deciding)

    def _check(self) -> None:
        if self.sources:
            self.sources.check_links()
        digits = self.sources is not None and self.sources.by_digits
        if not self.deciding:
            raise RequestError(
                "No rule says what the test should stand for.",
                ("New sources, by id", "--id COLUMN"),
                ("New sources, by position", "--radius 1arcsec"),
                ("New pictures, which have neither", "--id pixels"),
                ("Other nights", "--period night"),
                ("The future", "--future"),
                ("Another instrument", "--instrument COLUMN"),
            )
        for fault, cause, remedy in [
            (
                sum(isinstance(rule, Sources) for rule in self.rules) > 1,
                "There are several Sources rules, and all evidence of identity must meet in one.",
                "Merge them, as in Sources(id=['a', 'b'], radius='1arcsec').",
            ),
            (
                len(self.rules) > MOST_RULES,
                f"There are {len(self.rules)} rules, and at most {MOST_RULES} can be crossed.",
                "Join columns into composites, such as camera+ccd.",
            ),
            (
                self.first_seen and not (self.sources in self.deciding and len(self.cuts) == 1),
                "To be first seen after a cut takes a rule on sources, and one cut.",
                "Give --id COLUMN or --radius 1arcsec, and --test-from DATE or --future.",
            ),
            (
                self.first_seen and (self.balance or self.stratify or digits),
                "With --first-seen, the time of a source's first row decides its side.",
                "Leave out --balance, --stratify and --by-digits.",
            ),
            (
                (self.balance or self.stratify) and not self._hashes,
                "A cut or a holdout leaves no choice of groups to balance or stratify.",
                "Add --id, --radius, --period or --instrument, or leave that option out.",
            ),
            (
                self.bins is not None and not self.stratify,
                "There is no column to bin.",
                "Name it with --stratify.",
            ),
            (
                self.buffer_deg and not self.sources,
                "A buffer keeps sources apart, and no rule links sources.",
                "Add --id COLUMN or --radius 1arcsec.",
            ),
            (
                digits and any((self.salt, self.balance, self.stratify, self.folds, self.together)),
                "Last digits leave no room for a salt, a balance or folds.",
                "Leave out --by-digits: the hash suits any id.",
            ),
        ]:
            if fault:
                raise RequestError(cause, remedy)


def check_fold_count(count: Any) -> int:
    if count not in range(2, MOST_FOLDS + 1):
        raise RequestError(
            f"{count!r} is not a number of folds from 2 to {MOST_FOLDS:,}.", "Try 5."
        )
    return int(count)


def _repeated(column: Column, whole: bool, table: Table) -> Column:
    return column if whole else column[np.zeros(table.rows, np.intp)]


def _adjustable(given: Rule | Recipe) -> dict[str, Any]:
    return {name: value for name, value in settings(given).items() if name in _ADJUSTABLE}


def _differences(given: Rule | Recipe, recorded: Rule | Recipe) -> list[str]:
    pairs = {name: (value, getattr(recorded, name)) for name, value in settings(given).items()}
    return [
        f"{name.replace('_', '-')} is {_show(old)} there and {_show(new)} here"
        for name, (new, old) in pairs.items()
        if name not in _ADJUSTABLE and _meaning(name, new) != _meaning(name, old)
    ]


def _meaning(name: str, value: Any) -> Any:
    if name in ("radius", "buffer") and value not in (None, "0"):
        return round(parse_angle(value, name), 14)
    return None if value is False or value in ("", ()) else value


def _show(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return "not set" if value is None else str(value)


def _as_texts(given: Any) -> tuple[str, ...]:
    values = as_values(given)
    return tuple(sorted({v.decode() if isinstance(v, bytes) else str(v) for v in values}))


def _as_bins(given: Any) -> int | tuple[float, ...]:
    """A count, from `5`; or edges, from `0.5,1,2` or a sequence."""
    try:
        if isinstance(given, str):
            given = int(given) if given.strip().isdecimal() else given.strip(", ").split(",")
        bins = tuple(map(float, given)) if isinstance(given, Iterable) else given
    except (TypeError, ValueError):
        bins = None
    if (len(bins) + 1 if isinstance(bins, tuple) else bins) not in range(2, MOST_CLASSES + 1):
        raise RequestError(
            f"{given!r} is neither a number of bins from 2 to {MOST_CLASSES:,} nor their edges.",
            ("Give a count", "--bins 5"),
            ("or the edges", "--bins 0.5,1,2"),
        )
    return bins if isinstance(bins, tuple) else int(given)
