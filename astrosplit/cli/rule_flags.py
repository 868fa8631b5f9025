"""Turns flags into rules."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from typing import Any

from astrosplit.errors import RequestError
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Rule
from astrosplit.rules.sources import Sources

_SOURCE_FLAGS = ("ra", "dec", "angle_unit", "cell_order", "trust_id", "by_digits", "report_only")
_TIME_FLAGS = ("longitude", "time_format", "time_scale")
_CUT_FLAGS = ("validation_from", "gap", "time_end")


def rules_from(flags: Mapping[str, Any]) -> tuple[Rule, ...]:
    """The rules that the flags make. A flag that none of them would use is refused."""
    given = {name: v for name, v in flags.items() if v not in (None, (), []) and v is not False}
    used: set[str] = set()

    def take(*names: str) -> dict[str, Any]:
        used.update(names)
        return {name: given[name] for name in names if name in given}

    rules: list[Rule] = []
    if links := take("id", "radius"):
        rules.append(Sources(**links, **take(*_SOURCE_FLAGS)))
    if "period" in given:
        rules.append(Periods(given["period"], **take("time", *_TIME_FLAGS)))
    rules += [Categories(column) for column in given.get("separate", [])]
    rules += _holdouts(given.get("hold_out", []), given.get("validate_on", []))
    if start := take("test_from", "future"):
        column = take("time").get("time")
        rules.append(Cut(column, **start, **take(*_CUT_FLAGS, *_TIME_FLAGS)))
    for condition in given.get("regime", []):
        rules.append(
            Cut.regime(condition, **({} if "gap" in used else take("validation_from", "gap")))
        )

    for names, owner in [
        (_SOURCE_FLAGS, "--id COLUMN or --radius 1arcsec"),
        (_CUT_FLAGS, "--test-from DATE or --future"),
        (("time", *_TIME_FLAGS), "--period night, --test-from DATE or --future"),
    ]:
        for name in (name for name in names if name in given and name not in used):
            raise RequestError(
                f"--{name.replace('_', '-')} belongs to a rule that was not given.", f"Add {owner}."
            )
    return tuple(rules)


def _holdouts(tests: list[str], validations: list[str]) -> list[Holdout]:
    test, validation = (
        _values_by_column(tests, "hold-out"),
        _values_by_column(validations, "validate-on"),
    )
    return [Holdout(c, test.get(c), validation.get(c)) for c in dict.fromkeys([*test, *validation])]


def _values_by_column(flags: list[str], option: str) -> dict[str, list[str]]:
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
