"""Everything that decides a split, apart from the data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields, replace
from fractions import Fraction
from functools import partial
from typing import Any

from astrosplit._core.arguments import as_tuple, as_values
from astrosplit._core.errors import Remedy, RequestError
from astrosplit.calibration.dependencies import dependency_fields, report_fields
from astrosplit.calibration.inspection import TIME_SETTINGS, Inspection
from astrosplit.columns.angles import amount_text, parse_angle
from astrosplit.columns.classes import MOST_CLASSES
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.names import require_composite
from astrosplit.columns.position_names import no_position
from astrosplit.columns.times import TimeOptions
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import MAX_ROWS
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.periods import Periods
from astrosplit.rules.sides import Shares, parse_share, show_share
from astrosplit.rules.sources import Sources, parse_radius

Rule = Sources | Periods | Categories | Holdout | Cut
RULES = {rule.kind: rule for rule in (Sources, Periods, Categories, Holdout, Cut)}

DEFAULT_TEST = "0.2"
MOST_RULES = 6
MOST_FOLDS = 1_000
_NOTHING_ASKED = Inspection()
# These say how to read today's files, or add to the output, so they never contradict a recipe.
_ADJUSTABLE = {"ra", "dec", "angle_unit", "trust_id", "time_format", "time_scale", "hdu", "folds"}
# Nor do these, since under a memory further links change no side.
_ADJUSTABLE |= {"frame", "aliases", "epoch", "motion"}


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
    report: Inspection = _NOTHING_ASKED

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
    def deciding(self) -> list[Rule]:
        return [rule for rule in self.rules if not getattr(rule, "report_only", False)]

    @property
    def uses_shares(self) -> bool:
        """False if names and dates alone decide the sides."""
        return bool(self.together) or any(
            not isinstance(r, Cut | Holdout) or getattr(r, "future", 0) for r in self.deciding
        )

    @property
    def shares(self) -> Shares:
        return Shares(Fraction(self.test), Fraction(self.validation))

    @property
    def buffer_deg(self) -> float:
        unused = self.buffer in (None, "0") or parse_angle(self.buffer, "buffer") == 0
        return 0.0 if unused else parse_radius(self.buffer, "buffer")

    @property
    def acted_on(self) -> list[str]:
        """The dependencies that are separated, purged or kept together."""
        separated = [rule.column for rule in self.rules if isinstance(rule, Categories)]
        return [*separated, *self.purge, *self.together]

    @property
    def inspection(self) -> Inspection:
        """What the report looks at. It reads times as the first rule on time does."""
        report = self.report
        for rule in self.rules:
            if isinstance(rule, Periods) or (isinstance(rule, Cut) and rule.longitude is not None):
                time = rule.time if isinstance(rule, Periods) else rule.column
                own = Inspection(time=time, **{name: getattr(rule, name) for name in TIME_SETTINGS})
                return replace(own, **settings(report))
        return report

    def balances(self, rule: Rule | None) -> bool:
        return bool(self.balance or self.stratify or isinstance(rule, Categories))

    def needs(self, table: Table, also: str | None = None) -> list[Field]:
        needed = [f for r in self.rules if not isinstance(r, Categories) for f in r.needs(table)]
        for name in self.acted_on:
            needed += dependency_fields(table, name, self.inspection)
        if self.buffer_deg and self.sources:
            if not (positions := self.sources.position_columns.fields(table)):
                raise no_position(table)
            needed += positions
        return needed + [
            f for name in (self.stratify, also) if name for f in require_composite(table, name)
        ]

    def read(
        self,
        items: list[Any],
        also: str | None = None,
        *,
        eager: bool = False,
        most_rows: int = MAX_ROWS,
    ) -> Dataset:
        """The columns that the rules need, and `also`. `eager` adds those of the report."""

        needs = partial(self.needs, also=also)

        def extras(table: Table) -> list[Field]:
            return report_fields(table, self.inspection) if eager else []

        data = Dataset(
            items,
            needs,
            self.missing or (),
            self.hdu,
            self.per_file,
            extras,
            most_rows,
            self.inspection.header_options,
        )
        timed: list[Inspection | Periods | Cut] = [
            self.inspection,
            *(rule for rule in self.rules if isinstance(rule, Periods | Cut)),
        ]
        data.time_columns = [
            (
                own.column if isinstance(own, Cut) else own.time,
                TimeOptions(own.time_format, own.time_scale, own.longitude),
            )
            for own in timed
        ]
        return data

    def completed(self) -> Recipe:
        """With the default shares, after checking that the parts make sense together."""
        self._check()
        test = DEFAULT_TEST if self.test is None else self.test
        named = any(getattr(rule, "has_validation", False) for rule in self.rules)
        # With a named validation side, a source must still be on one side only.
        hashed = any(isinstance(rule, Sources | Periods | Categories) for rule in self.deciding)
        default = test if named and (hashed or self.together) else "0"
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

    def _check(self) -> None:
        hashed = [r for r in self.deciding if isinstance(r, Sources | Periods | Categories)]
        if self.sources:
            self.sources.check_links()
        digits = self.sources is not None and self.sources.by_digits
        if not (self.deciding or self.together):
            raise RequestError(
                "No rule says what the test should stand for.",
                ("New sources, by id", "--id COLUMN"),
                ("New sources, by position", "--radius 1arcsec"),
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
                (self.balance or self.stratify) and not (hashed or self.together),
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


def settings(given: Rule | Recipe | Inspection) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    values = {field.name: (getattr(given, field.name), field.default) for field in fields(given)}
    return {k: v for k, (v, default) in values.items() if default is MISSING or v != default}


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
