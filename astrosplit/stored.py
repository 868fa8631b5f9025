"""An output folder, opened again: its sides, its ledger, and questions to its memory."""

from __future__ import annotations

import json
import os
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.errors import RequestError, listing
from astrosplit.explaining import Explanation, explain_source
from astrosplit.formats.inputs import expand
from astrosplit.memory.comparison import Change, compare
from astrosplit.provenance.dependencies import Dependencies
from astrosplit.result import as_labels
from astrosplit.rules.categories import Holdout
from astrosplit.rules.cut import Cut
from astrosplit.splitting import assign_sides
from astrosplit.store.folder import OutputFolder
from astrosplit.store.ledger_api import Ledger
from astrosplit.store.ledger_file import read_entries
from astrosplit.store.memory_file import read_memory
from astrosplit.store.recipe_file import read_recipe
from astrosplit.store.succession import require_split
from astrosplit.store.writing import REPORT_NAME


class StoredSplit:
    """What `load` returns. Each reading of `test` is recorded in the ledger."""

    def __init__(self, folder: Path) -> None:
        require_split(folder)
        self.folder, self.ledger = folder, Ledger(folder)
        self.recipe = read_recipe(folder).recipe

    @cached_property
    def memory(self) -> Any:
        return read_memory(self.folder)

    @property
    def report(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / REPORT_NAME).read_bytes()))

    @property
    def train(self) -> Any:
        return self._read("train")

    @property
    def validation(self) -> Any:
        return self._read("validation")

    @property
    def test(self) -> Any:
        rows = self._read("test")
        self.ledger.record("access")
        return rows

    def assign(self, rows: Any) -> Any:
        """The sides of new rows under this recipe and memory. Nothing is written or remembered."""
        recipe = self.recipe
        data = Dataset(
            expand(rows), recipe.needs, recipe.missing or (), recipe.hdu, recipe.per_file
        )
        known = Dependencies(data, recipe.inspection)
        return as_labels(assign_sides(data, recipe, known, self.memory, checked=False).sides)

    def __repr__(self) -> str:
        return f"<StoredSplit in {self.folder}>"

    def _read(self, side: str) -> Any:
        names = [n for n in OutputFolder(self.folder).our_files() if re.match(rf"{side}\b", n)]
        if not names:
            raise RequestError(
                f"{self.folder} holds no {side} rows.",
                "Split with that side, and without --labels-only.",
            )
        paths = [self.folder / name for name in names]
        if self.report["whole_files"]:
            return paths
        data = Dataset(paths, self.recipe.needs, hdu=self.recipe.hdu, per_file=False)
        tables = [part.table.take(np.ones(len(part), bool)) for part in data.parts]
        return tables if "/" in names[0] else tables[0]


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
        return "\n".join([*lines, "Sides changed." if self.changed else "No source changed side."])


def load(folder: str | os.PathLike[str]) -> StoredSplit:
    """Open an output folder."""
    return StoredSplit(Path(folder).expanduser())


def explain(folder: str | os.PathLike[str], what: Any) -> Explanation:
    """The links and the hash that put an id, or a position as `(ra, dec)` or text, on its side."""
    stored = load(folder)
    return explain_source(stored.folder, stored.recipe, stored.memory, what)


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


_EXCEPTIONS = ("new-validation", "fresh-test", "replace")
