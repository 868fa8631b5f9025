"""Reads and writes recipe.toml."""

from __future__ import annotations

import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import AstrosplitError, RequestError, listing, suggestion
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.keys import HASH_VERSION
from astrosplit.output.link_files import located
from astrosplit.rules.recipe import RULES, Recipe
from astrosplit.rules.rule import settings

RECIPE_FORMAT = 2
RECIPE_NAME = "recipe.toml"
_MOST_BYTES = 2**20

# The TOML types that a setting may have, by its annotation. Others are checked where they are used.
_TYPES = {"bool": bool, "int": int, "str": str, "Sequence[str]": list}


class StoredRecipe(NamedTuple):
    recipe: Recipe
    digest: str | None


def recipe_text(recipe: Recipe, result: dict[str, Any], paths: dict[str, list[str]]) -> str:
    """`result` has the `rows`, the `digest` and the `columns` that were read. See `link_files`."""
    rules = [{"kind": rule.kind, **rule.recorded()} for rule in recipe.rules]
    head = {
        "format": RECIPE_FORMAT,
        "hash": HASH_VERSION,
        **settings(replace(recipe, rules=(), report=ReportOptions())),
    }
    report = settings(recipe.report)
    for table in (*rules, report):
        table |= {name: paths[name] for name in paths if name in table}
    blocks = [f"[[rules]]\n{tomli_w.dumps(rule)}" for rule in rules]
    return "\n".join(
        [tomli_w.dumps(head), *blocks, tomli_w.dumps({"report": report, "result": result})]
    )


def read_recipe(path: Path, *, to_repeat: bool = False) -> StoredRecipe:
    """`path` is the file, or an output folder. `to_repeat` says that no memory goes with it."""
    path = path / RECIPE_NAME if path.is_dir() else path
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES:,} bytes")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise RequestError(
            f"The recipe {path} cannot be read: {getattr(error, 'strerror', None) or error}.",
            "Give the recipe.toml of an earlier split.",
        ) from error
    versions = document.pop("format", RECIPE_FORMAT), document.pop("hash", HASH_VERSION)
    if versions not in ((1, HASH_VERSION), (RECIPE_FORMAT, HASH_VERSION)):
        raise RequestError(
            f"The recipe {path} has format {versions[0]!r} and hash {versions[1]!r}. "
            f"This astrosplit knows formats 1 to {RECIPE_FORMAT} and {HASH_VERSION}.",
            "Upgrade astrosplit.",
        )
    result, rules = document.pop("result", {}), document.pop("rules", [])
    try:
        if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
            raise RequestError("each rule needs a [[rules]] heading.")
        if not isinstance(report := document.pop("report", {}), dict):
            raise RequestError("the report's settings need a [report] heading.")
        for table in (*rules, report):
            for name in {"aliases", "lineage", "calibrations"} & table.keys():
                table[name] = located(as_tuple(table[name]), path.parent)
        recipe = _build(Recipe, document)
        recipe = replace(
            recipe, rules=tuple(map(_build_rule, rules)), report=_build(ReportOptions, report)
        )
    except AstrosplitError as error:
        remedies = error.remedies or ("Mend the recipe.",)
        raise RequestError(f"In the recipe {path}: {error.cause}", *remedies) from error
    if versions[0] == 1:
        recipe = _from_format_1(recipe, to_repeat)
    return StoredRecipe(recipe, result.get("digest") if isinstance(result, dict) else None)


def _from_format_1(recipe: Recipe, to_repeat: bool) -> Recipe:
    """It took any position as ICRS and followed no motion, and its keys depend on both.

    Under a memory, the links that motions add change no side, so they are followed.
    """
    if (old := recipe.sources) is None:
        return recipe
    new = replace(old, frame="icrs", motion=not (to_repeat and old.radius))
    return replace(recipe, rules=tuple(new if rule is old else rule for rule in recipe.rules))


def _build_rule(table: dict[str, Any]) -> Any:
    kind = str(table.pop("kind", "")).strip().lower()
    if kind not in RULES:
        raise RequestError(f"a rule's kind is {kind!r}, and not one of {listing(RULES)}.")
    return _build(RULES[kind], table)


def _build(kind: Any, table: dict[str, Any]) -> Any:
    annotations = {field.name: str(field.type).split(" | ") for field in fields(kind)}
    for name, value in table.items():
        if name not in annotations:
            raise RequestError(
                f"there is no setting {name!r}.{suggestion(name, list(annotations))}"
            )
        allowed = [_TYPES[word] for word in annotations[name] if word in _TYPES]
        if isinstance(value, dict) or (allowed and type(value) not in allowed):
            raise RequestError(f"{name} cannot be {value!r}.")
    try:
        return kind(**table)
    except TypeError as error:
        raise RequestError(f"{error}.") from error
