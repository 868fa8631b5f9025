"""Prices the ways to stop sharing a dependency, by carrying each of them out."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from astrosplit._core.errors import AstrosplitError
from astrosplit.auditing.commands import Flag, command
from astrosplit.auditing.given_sides import DEFAULT_RADIUS
from astrosplit.auditing.leaks import Leaks
from astrosplit.auditing.sharing import Remedy
from astrosplit.columns.copies import PIXELS
from astrosplit.io.file_rows import FIELD_IN_BRACES
from astrosplit.kernels.arrays import Array
from astrosplit.rules.categories import Categories
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import SIDES, TEST, VALIDATION
from astrosplit.rules.sources import Sources

_FEW_ROWS = 1_000  # for the hash alone to meet the shares


@dataclass(frozen=True)
class Invocation:
    """What a command needs besides the recipe."""

    inputs: Sequence[str]
    out: str = "split"
    flags: Sequence[Flag] = ()
    audit: tuple[Sequence[str], Sequence[Flag]] | None = None  # its arguments, if this is one


# The rows on each side and the status that a remedy of this kind and recipe gives.
Trial = Callable[[str, Recipe], tuple[list[int], str]]


def price_remedies(
    recipe: Recipe, outcomes: Array, name: str, invocation: Invocation, trial: Trial
) -> list[Remedy]:
    """For an audit, a purge keeps the audited split, and the other two make a new one.

    A split with a memory cannot change its recipe, so its remedies start anew. `outcomes` has the
    rows of each code.
    """

    def price(kind: str, changed: Recipe) -> Remedy:
        words = _command(invocation, changed, kind, name)
        try:
            rows, status = trial(kind, changed)
        except AstrosplitError as error:
            return Remedy(kind, words, None, None, error.cause)
        return Remedy(kind, words, dict(zip(SIDES, rows, strict=True)), status)

    recipe = recipe if invocation.audit is None else _like_audited(recipe, outcomes)
    together = replace(recipe, together=(*recipe.together, name))
    joined = price("together", together)
    if joined.refused and not (recipe.balance or recipe.stratify):
        joined = price("together", replace(together, balance=True))  # a hash of few groups misses
    separate = replace(recipe, rules=(*dict.fromkeys([*recipe.rules, Categories(name)]),))
    return [
        price("purge", replace(recipe, purge=(*recipe.purge, name))),
        joined,
        price("separate", separate),
    ]


def mending(recipe: Recipe, outcomes: Array, leaks: Leaks, invocation: Invocation) -> str | None:
    """The split that has an audit's links and shares, and none of its leaks."""
    if not leaks.test_share:
        return None
    recipe, rule = _like_audited(recipe, outcomes), recipe.sources
    kinds = {kind for kind, rows in leaks.kinds.items() if rows}
    if rule is None and kinds & {"identical-pixels", "same-file", "identical-row"}:
        own = PIXELS if "identical-pixels" in kinds else "COLUMN"
        own = "filename" if "identical-row" not in leaks.kinds else recipe.files or own
        own = own.partition(",")[0]
        mended: Sources | None = Sources("+".join(FIELD_IN_BRACES.findall(own)) or own)
    elif rule and kinds - {"time-order"}:
        twins = "same-position" in kinds and not rule.on_sky
        mended = replace(rule, report_only=False, radius=DEFAULT_RADIUS if twins else rule.radius)
    else:
        mended = rule
    rules = (*filter(None, [mended]), *(own for own in recipe.rules if own is not rule))
    few = mended and not mended.report_only and outcomes.sum() < _FEW_ROWS
    flags = replace(recipe, rules=rules, balance=True if few else None).flags()
    return command("split", invocation.inputs, [*flags, *invocation.flags, ("out", "mended")])


def _command(invocation: Invocation, recipe: Recipe, kind: str, name: str) -> str:
    out = ("out", f"{invocation.out.rstrip('/')}-{kind}-{re.sub(r'[^A-Za-z0-9_]+', '-', name)}")
    if invocation.audit is None or kind != "purge":
        return command("split", invocation.inputs, [*recipe.flags(), *invocation.flags, out])
    inputs, flags = invocation.audit
    rules = tuple(rule for rule in recipe.rules if not rule.report_only)
    own = replace(recipe, rules=rules, test=None, validation=None).flags()
    return command("audit", inputs, [*flags, *own, out])


def _like_audited(recipe: Recipe, outcomes: Array) -> Recipe:
    """A recipe with the audit's links and, to the nearest percent, its shares."""
    rows = outcomes[: TEST + 1].tolist()
    test, validation = (
        Fraction(min(max(1, round(100 * rows[side] / sum(rows))), most) if rows[side] else 0, 100)
        for side, most in ((TEST, 60), (VALIDATION, 30))
    )
    return replace(recipe, test=test, validation=validation)
