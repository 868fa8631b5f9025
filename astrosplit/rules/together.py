"""Keeps the rows that share a dependency on one side, where no rule on sources does it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from astrosplit.calibration.dependencies import Dependencies, dependency_fields
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.calibration.usage import Clusters, Usage
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys, salt_prefix
from astrosplit.columns.names import find_composite
from astrosplit.columns.partitions import Partitions
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import merge_labelings
from astrosplit.kernels.groupwise import first_row_per_group, look_up
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables, stacked_columns, taken
from astrosplit.rules.rule import Grouping, Linker, Rule

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe


@dataclass(frozen=True)
class Together(Rule):
    """A recipe makes it from `together`, and does not record it."""

    columns: tuple[str, ...]
    kind: ClassVar[str] = "together"

    @property
    def description(self) -> str:
        return f"{' and '.join(self.columns)} values"

    @property
    def memory_name(self) -> str:
        return "rows kept together"

    def needs(self, table: Table) -> list[Field]:
        return []

    def linker(self, rows: Partitions, recipe: Recipe, remembered: Parts[Tables] | None) -> Linker:
        sharing = Sharing.of(rows, self.columns, recipe.report_options)
        noun = f"{' and '.join(self.columns)} value"
        return SharingLinker(sharing, noun=noun, salt=recipe.salt)


@dataclass(frozen=True)
class Sharing:
    """Some dependencies, each with the related values that any partition uses."""

    used: Mapping[str, Sequence[str]]
    options: ReportOptions

    @classmethod
    def of(cls, rows: Partitions, names: Sequence[str], options: ReportOptions) -> Sharing:
        alone = cls(dict.fromkeys(names, ()), options)
        if len(rows) == 1 or not names:
            return alone
        found = list(rows.map("Surveying", alone._related_values))
        return cls({n: sorted(set().union(*(own[n] for own in found))) for n in names}, options)

    def usages(self, data: Dataset) -> dict[str, Usage]:
        data.load(lambda t: [f for n in self.used for f in dependency_fields(t, n, self.options)])
        return {name: Dependencies.of(data, self.options).usage(name) for name in self.used}

    def clusters(self, data: Dataset) -> dict[str, Clusters]:
        return {name: own.clusters(self.used[name]) for name, own in self.usages(data).items()}

    def _related_values(self, data: Dataset) -> dict[str, list[str]]:
        return {n: [*own.ancestry()] if own.related else [] for n, own in self.usages(data).items()}


def shared_names(
    usages: Mapping[str, Usage], clusters: Mapping[str, Clusters], labels: Array
) -> Tables:
    """What each cluster depends on, as names of the group that its rows have in `labels`."""
    tables = {}
    for name, own in clusters.items():
        firsts = first_row_per_group(np.where(labels < 0, np.int32(-1), own.labels), own.size)
        names = own.names()
        names["group"] = np.append(labels, np.int32(-1))[firsts[names["group"]]]
        pieces = [taken(names, names["group"] >= 0)]
        pieces += [usages[name].observed_names(labels)] if usages[name].lineage else []
        tables[f"names shared {name.lower()}"] = stacked_columns(pieces)
    return tables


@dataclass(frozen=True)
class SharingLinker(Linker):
    """A group's hash is the least of its values'. With `as_stored`, those are a column's own."""

    sharing: Sharing
    as_stored: str | None = None

    def group(self, data: Dataset) -> Grouping:
        clusters, keys = self.sharing.clusters(data), None
        labels, count = merge_labelings([own[:2] for own in clusters.values()])
        hashes = np.full(count, 2**64 - 1, np.uint64)
        for name, usage in self.sharing.usages(data).items():
            values = usage.values
            if name == self.as_stored and all(find_composite(part.table, name) for part in data):
                keys = read_keys(data, name, self.salt, "category")
            if keys and not usage.calibration.extract:
                rows = keys.first_rows
                own = keys.hashes[rows]
            else:
                rows = first_row_per_group(values.codes, values.count)
                names = Text.of("\x1f".join(own) for own in values.names)
                own = md5_hashes(names, salt_prefix(self.salt))
            np.minimum.at(hashes, labels[rows], own)

        def named() -> Tables:
            tables = shared_names(self.sharing.usages(data), clusters, labels)
            if keys:
                own = read_keys(data, keys.name, None, "category").names
                own["group"] = look_up(labels, own.pop("row"))
                tables["names value"] = taken(own, own["group"] >= 0)
            return tables

        rank = (hashes >> np.uint64(1)).view(np.int64)
        return Grouping((labels, hashes), named, precedence=lambda: {"rank": rank})

    def describe(self, data: Dataset, row: int) -> str:
        name, usage = next(iter(self.sharing.usages(data).items()))
        if self.as_stored and not usage.related:
            return f"{name} {usage.values.show(row)!r}"
        return f"what they share of {' and '.join(self.sharing.used)}"
