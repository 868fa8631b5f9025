"""The command that carries out a recipe."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from astrosplit._core.errors import AstrosplitError, shell_word
from astrosplit.calibration.inspection import Inspection
from astrosplit.io.inputs import expand
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Recipe, Rule, settings
from astrosplit.rules.sources import Sources

Flag = tuple[str, Any]


def recipe_flags(recipe: Recipe) -> list[Flag]:
    flags = [flag for i in range(len(recipe.rules)) for flag in _rule_flags(recipe.rules, i)]
    own = settings(replace(recipe, rules=(), report=Inspection(), per_file=None))
    if "bins" in own and not isinstance(recipe.bins, int):
        own["bins"] = ",".join(map(repr, recipe.bins)) + ","
    if recipe.per_file is not None:
        own["per_file" if recipe.per_file else "per_row"] = True
    return [*flags, *own.items(), *settings(recipe.report).items()]


def command(name: str, inputs: Sequence[str], flags: Sequence[Flag]) -> str:
    """Quoted for a POSIX shell."""
    paths = [f"./{path}" if path.startswith("-") else path for path in inputs]
    return " ".join(map(shell_word, ["astrosplit", name, *paths, *words_of(flags)]))


def words_of(flags: Sequence[Flag]) -> list[str]:
    """A table in memory stands as TABLE."""
    words: dict[tuple[str, ...], None] = {}
    for option, given in flags:
        for value in given if isinstance(given, tuple | list) else [given]:
            flag = f"--{option.replace('_', '-')}"
            text = str(value) if isinstance(value, str | int | float | Path) else "TABLE"
            if value is not None and value is not False:
                words[(flag,) if value is True else (flag, text)] = None
    return [word for pair in words for word in pair]


def shortest_inputs(items: Sequence[Any]) -> list[str]:
    """A pattern or folder that names exactly these files, else the files."""
    if len(items) > 3 and all(isinstance(item, Path) for item in items):
        with suppress(AstrosplitError, ValueError):
            folder = os.path.commonpath(items) or "."
            for short in (os.path.join(folder, f"*{items[0].suffix}"), folder):
                with suppress(AstrosplitError):
                    if expand(short) == list(items):
                        return [short]
    return [str(item) if isinstance(item, Path) else "TABLE" for item in items]


def _rule_flags(rules: Sequence[Rule], index: int) -> Iterator[Flag]:
    rule = rules[index]
    own = settings(rule)
    if isinstance(rule, Sources):
        own["no_motion"] = not own.pop("motion", True)
    elif isinstance(rule, Periods):
        own["period"] = own.pop("length")
    elif isinstance(rule, Categories):
        own = {"separate": rule.column}
    elif isinstance(rule, Holdout):
        names = {"hold_out": rule.test, "validate_on": rule.validation}
        own = {flag: f"{rule.column}={_csv(values)}" for flag, values in names.items() if values}
    elif isinstance(rule, Cut):
        # --time can name one column only.
        timed = [r for r in rules[:index] if isinstance(r, Periods | Cut)]
        other = any((r.time if isinstance(r, Periods) else r.column) != rule.column for r in timed)
        if rule.descending or (other and rule.column):
            sign = "<=" if own.pop("descending", False) else ">="
            own["regime"] = f"{own.pop('column')}{sign}{own.pop('test_from')}"
        own["time"] = own.pop("column", None)
    yield from own.items()


def _csv(values: Sequence[str]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="").writerow(values)
    return stream.getvalue()
