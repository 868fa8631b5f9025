"""Turns flags into a recipe."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from astrosplit._core.errors import RequestError
from astrosplit.calibration.report_options import TIME_SETTINGS, ReportOptions
from astrosplit.rules.categories import Categories
from astrosplit.rules.cut import Cut
from astrosplit.rules.holdout import Holdout
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule
from astrosplit.rules.sources import Sources

_SOURCE_FLAGS = [field.name for field in fields(Sources)]
_CUT_FLAGS = ("validation_from", "gap", "time_end")


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, as keywords of the Python functions."""
    given = {name: v for name, v in flags.items() if v not in (None, ()) and v is not False}
    if "per_file" in given and "per_row" in given:
        raise RequestError("--per-file and --per-row contradict each other.", "Give one.")
    for flag, keyword in (
        ("no_motion", "motion"),
        ("per_row", "per_file"),
        ("no_pixels", "pixels"),
    ):
        given |= {keyword: False} if given.pop(flag, False) else {}
    return given


def recipe_from(flags: Mapping[str, Any]) -> Recipe:
    """A flag that no rule would use is refused."""
    given = given_flags(flags)
    used: set[str] = set()

    def take(*names: str) -> dict[str, Any]:
        used.update(names)
        return {name: given[name] for name in names if name in given}

    rules: list[Rule] = []
    if links := take(*_SOURCE_FLAGS):
        rules.append(Sources(**links))
    if "period" in given:
        gap = {} if {"test_from", "future", "regime"} & given.keys() else take("gap")
        rules.append(Periods(given["period"], **gap, **take("time", *TIME_SETTINGS)))
    rules += [Categories(column) for column in given.get("separate", [])]
    rules += _holdouts(given.get("hold_out", []), given.get("validate_on", []))
    if start := take("test_from", "future"):
        column = take("time").get("time")
        rules.append(Cut(column, **start, **take(*_CUT_FLAGS, *TIME_SETTINGS)))
    for condition in given.get("regime", []):
        rules.append(
            Cut.regime(condition, **({} if "gap" in used else take("validation_from", "gap")))
        )

    for name in (name for name in _CUT_FLAGS if name in given and name not in used):
        raise RequestError(
            f"--{name.replace('_', '-')} belongs to a rule that was not given.",
            "Add --test-from DATE or --future.",
        )
    report = ReportOptions(**take(*(f.name for f in fields(ReportOptions) if f.name not in used)))
    own = take(*(field.name for field in fields(Recipe)))
    return Recipe(tuple(rules), **own, report=report)


def _holdouts(tests: list[str], validations: list[str]) -> list[Holdout]:
    test, validation = (
        values_by_name(tests, "hold-out"),
        values_by_name(validations, "validate-on"),
    )
    return [Holdout(c, test.get(c), validation.get(c)) for c in dict.fromkeys([*test, *validation])]


def values_by_name(flags: list[str], option: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for flag in flags:
        column, _, names = flag.partition("=")
        if not (column.strip() and names.strip(" ,")) or "\n" in flag:
            raise RequestError(
                f"{flag!r} is not a column and its values.",
                ("Write both", f"--{option} COLUMN=A,B"),
            )
        cells = next(csv.reader([names], skipinitialspace=True))
        values.setdefault(column.strip(), []).extend(cell for cell in cells if cell.strip())
    return values
