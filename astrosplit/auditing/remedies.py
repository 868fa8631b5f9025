"""Prices the ways to stop sharing a dependency, by carrying each of them out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from astrosplit.auditing.commands import Flag, command, recipe_flags
from astrosplit.auditing.statuses import Remedy, examine
from astrosplit.errors import AstrosplitError
from astrosplit.kernels.groupwise import histogram
from astrosplit.rules.categories import Categories
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.shared import purged
from astrosplit.rules.sides import SIDES, TEST, VALIDATION, sides_of
from astrosplit.splitting import Assignment, assign_sides


@dataclass(frozen=True)
class Invocation:
    """What a command needs besides the recipe."""

    inputs: Sequence[str]
    out: str = "split"
    flags: Sequence[Flag] = ()
    audit: tuple[Sequence[str], Sequence[Flag]] | None = None  # its arguments, if this is one


def price_remedies(assignment: Assignment, name: str, invocation: Invocation) -> list[Remedy]:
    """For an audit, a purge keeps the audited split, and the other two make a new one.

    A split with a memory cannot change its recipe, so its remedies start anew.
    """
    recipe = assignment.recipe if invocation.audit is None else _like_audited(assignment)
    price = partial(_price, assignment, name, invocation)
    together = replace(recipe, together=(*recipe.together, name))
    joined = price("together", together)
    if joined.rows is None and not (recipe.balance or recipe.stratify):
        joined = price("together", replace(together, balance=True))  # a hash of few groups misses
    return [
        price("purge", replace(recipe, purge=(*recipe.purge, name))),
        joined,
        price(
            "separate", replace(recipe, rules=(*dict.fromkeys([*recipe.rules, Categories(name)]),))
        ),
    ]


def _price(
    assignment: Assignment, name: str, invocation: Invocation, kind: str, trial: Recipe
) -> Remedy:
    words = _command(invocation, trial, kind, name)
    try:
        if kind == "purge" and assignment.earlier is None:
            outcomes = purged(assignment.outcomes, assignment.dependencies, [name])
        else:
            data = assignment.data.aside()
            outcomes = assign_sides(data, trial.completed(), assignment.dependencies).outcomes
    except AstrosplitError as error:
        return Remedy(kind, words, None, None, error.cause)
    sides = sides_of(outcomes)
    rows = dict(zip(SIDES, histogram(sides, len(SIDES)).tolist(), strict=True))
    return Remedy(kind, words, rows, examine(assignment.dependencies.usage(name), sides, "").status)


def _command(invocation: Invocation, recipe: Recipe, kind: str, name: str) -> str:
    out = ("out", f"{invocation.out.rstrip('/')}-{kind}-{re.sub(r'[^A-Za-z0-9_]+', '-', name)}")
    if invocation.audit is None or kind != "purge":
        return command("split", invocation.inputs, [*recipe_flags(recipe), *invocation.flags, out])
    inputs, flags = invocation.audit
    own = recipe_flags(replace(recipe, rules=tuple(recipe.deciding), test=None, validation=None))
    return command("audit", inputs, [*flags, *own, out])


def _like_audited(assignment: Assignment) -> Recipe:
    """A recipe with the audit's links and, to the nearest percent, its shares."""
    rows = histogram(assignment.sides, len(SIDES))[: TEST + 1].tolist()
    test, validation = (
        Fraction(min(max(1, round(100 * rows[side] / sum(rows))), most) if rows[side] else 0, 100)
        for side, most in ((TEST, 60), (VALIDATION, 30))
    )
    return replace(assignment.recipe, test=test, validation=validation)
