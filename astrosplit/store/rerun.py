"""Guards a second run into an output folder."""

from __future__ import annotations

from pathlib import Path

from astrosplit.errors import OutputError
from astrosplit.rules.categories import Categories
from astrosplit.rules.sources import Sources
from astrosplit.splitting import Assignment
from astrosplit.store.recipe_file import read_recipe

ANEW = (("To keep both splits", "--out NEW"), ("To discard the earlier one", "--replace"))


def check_no_source_moves(assignment: Assignment, out: Path) -> None:
    """Refuse to replace a split by one in which a source may have changed side."""
    earlier, digest = read_recipe(out)
    recipe = assignment.recipe
    recipe.within(earlier, out, *ANEW)
    earlier.within(recipe, "this run", *ANEW)
    # Here a row's side depends on the other rows, and not only on its own key.
    linked = any(isinstance(r, Sources) and (r.on_sky or len(r.ids) > 1) for r in recipe.deciding)
    balanced = any(isinstance(rule, Categories) for rule in recipe.rules)
    if digest != assignment.digest and (
        linked
        or balanced
        or recipe.balance
        or recipe.stratify
        or recipe.buffer_deg
        or recipe.together
    ):
        raise OutputError(
            f"{out} holds a split of other rows. With links, balance or a buffer, "
            "new rows can move a source that was trained on into the test.",
            *ANEW,
        )
