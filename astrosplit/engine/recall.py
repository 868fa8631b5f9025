"""What a run takes from the memory of an earlier release, after any deliberate exception."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from astrosplit.auditing.sharing import with_test_as_development
from astrosplit.columns.dataset import Notes
from astrosplit.engine.balance import balanced
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.parallel.executor import Executor, Parts
from astrosplit.parallel.tables import Columns, Tables
from astrosplit.releases.index import Index
from astrosplit.releases.memory import USES, Memory
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import TEST, TRAIN, VALIDATION, sides_of


@dataclass(frozen=True)
class Earlier:
    executor: Executor
    memory: Memory
    redrawn: Recipe | None = None  # under a new validation share
    fresh_test: bool = False
    asks_only: bool = False  # nothing will be written, so nothing is refused
    advanced: bool = False  # to a later cut
    old_test: int = TEST  # what becomes of the sources that were test
    recalled: dict[str, Parts[Tables]] = field(default_factory=dict)
    indexes: Mapping[str, Index] = field(default_factory=dict)  # see `search.py`
    touched: Mapping[str, Tables] = field(default_factory=dict)

    @property
    def is_adjusted(self) -> bool:
        return bool(self.redrawn or self.fresh_test or self.advanced)

    def of(self, name: str | None) -> Parts[Tables] | None:
        """The parts of one rule's memory, or of `USES`, if there are any."""
        if name and name in self.memory.parts and name not in self.recalled:
            self.recalled[name] = self._adjusted(name)
        return self.recalled.get(name or "")

    def _adjusted(self, name: str) -> Parts[Tables]:
        lazy = self.executor.lazy
        parts = lazy(partial(self.memory.read, name), Parts.of(range(len(self.memory.parts[name]))))
        if name == USES:
            return (
                lazy(with_test_as_development, parts) if self.fresh_test or self.advanced else parts
            )
        if self.redrawn:
            parts = lazy(_with_sides, parts, self._validation_anew(parts, self.redrawn))
        if self.fresh_test or (self.advanced and name == "sources"):
            parts = lazy(_with_test_as, parts, VALIDATION if self.fresh_test else self.old_test)
        if self.advanced:
            parts = lazy(_seen_in_development, parts)
        return parts

    def _validation_anew(self, parts: Parts[Tables], recipe: Recipe) -> Parts[Array]:
        """The line inside development is drawn by hash, or by the groups' rows. The test stays."""
        groups, shares = self.executor.map("Recalling", _development, parts), recipe.shares
        chosen = groups.then(lambda own: shares.by_hash(own["hash"]) == VALIDATION)
        if shares.validation and any(own["rows"].any() for own in groups):
            share = float(shares.validation / (1 - shares.test))
            drawn = balanced(
                self.executor, groups, [share, 1 - share], None, recipe.salt, "side", Notes()
            )
            chosen = drawn.then(lambda part: part == 0)
        return groups.then(
            lambda own, mask: np.where(
                own["side"] < TEST, np.where(mask, VALIDATION, TRAIN), own["side"]
            ),
            chosen,
        )


def _development(tables: Tables) -> Columns:
    own = tables["groups"]
    rows = np.maximum(own["rows"], 1) if "rows" in own and own["rows"].any() else 0
    return {"hash": own["key"], "side": own["side"], "rows": (own["side"] < TEST) * np.int64(rows)}


def _with_test_as(tables: Tables, side: int) -> Tables:
    old: Array = tables["groups"]["side"]
    return _with_sides(tables, np.where(old == TEST, side, old))


def _seen_in_development(tables: Tables) -> Tables:
    if (seen := tables["groups"].get("seen")) is None:
        return tables
    return tables | {"groups": tables["groups"] | {"seen": seen & 0b1011 | seen >> TEST & 1}}


def _with_sides(tables: Tables, sides: Array) -> Tables:
    """A place moves with its group, unless its rows were excluded."""
    sides, groups = sides.astype(np.uint8), tables["groups"]
    changed = {"groups": groups | {"side": sides}}
    if "side" in (places := tables.get("places", {})):
        moved = (places["side"] <= TEST) & look_up(sides != groups["side"], places["group"])
        changed["places"] = places | {
            "side": np.where(moved, look_up(sides_of(sides), places["group"]), places["side"])
        }
    return tables | changed
