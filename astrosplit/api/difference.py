"""Compares two output folders."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from typing import Any

from astrosplit._core.errors import listing, printable
from astrosplit.api.stored import load
from astrosplit.output.ledger_file import read_entries
from astrosplit.releases.comparison import Change, compare
from astrosplit.rules.categories import Holdout
from astrosplit.rules.cut import Cut

_EXCEPTIONS = ("new-validation", "fresh-test", "replace")


@dataclass(frozen=True, repr=False)
class Diff:
    """`changed` says whether any source changed side, or a cut or holdout moved."""

    changed: bool
    rules: dict[str, Change]
    differences: list[str]
    exceptions: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lines = []
        for name, own in self.rules.items():
            lines.append(
                f"{name}: {own.kept:,} kept their side, {sum(own.moved.values()):,} changed side, "
                f"{own.conflicts:,} became conflicts, {own.added:,} are new, "
                f"{own.forgotten:,} are gone"
            )
            lines += [f"  {move}: {count:,}" for move, count in own.moved.items()]
            lines += [f"  such as {listing(own.examples)}"] * bool(own.examples)
        lines += [*self.differences, *(f"Deliberate: {text}" for text in self.exceptions)]
        lines.append("Sides changed." if self.changed else "No source changed side.")
        return "\n".join(map(printable, lines))


def diff(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """What became of the groups that `old` remembers in `new`."""
    before, after = load(old), load(new)
    radii = [own.recipe.sources.radius_deg for own in (before, after) if own.recipe.sources]
    rules = {
        name: compare(remembered, after.memory.rules[name], min(filter(None, radii), default=None))
        for name, remembered in before.memory.rules.items()
        if name in after.memory.rules
    }
    described = [
        {
            *own.memory.rules,
            *(r.description for r in own.recipe.rules if isinstance(r, Cut | Holdout)),
        }
        for own in (before, after)
    ]
    differences = [
        f"Only {before.folder} holds out {rule}." for rule in sorted(described[0] - described[1])
    ]
    differences += [
        f"Only {after.folder} holds out {rule}." for rule in sorted(described[1] - described[0])
    ]
    differences += [
        f"The {name} of the two have nothing in common to compare by."
        for name, own in rules.items()
        if not (own.kept or own.moved or own.conflicts)
    ]
    inherited = read_entries(before.folder)[0]
    deliberate = [
        e for e in read_entries(after.folder)[0] if e["event"] in _EXCEPTIONS and e not in inherited
    ]
    changed = described[0] != described[1] or any(own.moved for own in rules.values())
    return Diff(changed, rules, differences, [f"{e['event']}. {e['text']}" for e in deliberate])
