"""Which rows use which values of one dependency, and which of those are related."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from astrosplit.calibration.keywords import Calibration
from astrosplit.calibration.lineage import Lineage, product_hashes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import connect
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sorting import factorize, factorize_range
from astrosplit.kernels.text import Text
from astrosplit.parallel.tables import Columns, stacked_columns, taken


@dataclass(frozen=True)
class Values:
    """Each row's code (-1 for none), and the names of each code: a mosaic has a flat per CCD."""

    codes: Array
    count: int
    list_names: Callable[[], Sequence[tuple[str, ...]]]  # costly, and often not needed
    show: Callable[[int], str]  # a row's value, for people
    quick_hashes: Callable[[], Array] | None = None

    @cached_property
    def names(self) -> Sequence[tuple[str, ...]]:
        return self.list_names()

    @cached_property
    def hashes(self) -> Array:
        """Of each code's names. Spellings of one name have one hash."""
        quick = self.quick_hashes
        return quick() if quick else product_hashes("\x1f".join(own) for own in self.names)

    def used_by(self, rows: Array) -> Array:
        """A mask of the codes, from a mask of the rows."""
        return histogram(self.codes[rows], self.count) > 0

    def rows_using(self, codes: Array) -> Array:
        return look_up(np.append(codes, False), self.codes)


class Clusters(NamedTuple):
    """Sets of rows that share a value or an ancestor."""

    labels: Array  # of the rows; -1 for none
    size: int
    of_codes: Array
    names: Callable[[], Columns]  # the `group`, `hash` and `text` of all that each depends on


@dataclass(frozen=True)
class Usage:
    calibration: Calibration
    values: Values
    lineage: Lineage
    observations: Callable[[], Values]  # the names by which a lineage knows the rows

    @property
    def related(self) -> bool:
        """Whether different values, or a value and a row, can have anything in common."""
        calibration = self.calibration
        return calibration.extract is not None or bool(self.lineage and not calibration.proxy)

    @cached_property
    def nodes(self) -> list[list[str]]:
        """Each code's places in the lineage."""
        return [self._resolve(names) for names in self.values.names]

    @cached_property
    def row_nodes(self) -> list[list[str]]:
        """The same for each observation."""
        return [self._resolve(names) for names in self.observations().names]

    def nodes_of(self, codes: Array) -> list[str]:
        return [node for code in np.flatnonzero(codes) for node in self.nodes[code]]

    def observed(self, rows: Array) -> list[str]:
        """The nodes that these rows are."""
        own = np.flatnonzero(self.observations().used_by(rows))
        return [node for code in own for node in self.row_nodes[code]]

    def codes_among(self, nodes: Iterable[str]) -> Array:
        wanted = set(nodes)
        return np.array([not wanted.isdisjoint(own) for own in self.nodes], bool)

    def rows_among(self, nodes: Iterable[str]) -> Array:
        """A mask of the rows that are one of these nodes."""
        wanted = set(nodes)
        found = np.array([not wanted.isdisjoint(own) for own in self.row_nodes], bool)
        return self.observations().rows_using(found)

    def ancestry(self, rows: Array | None = None) -> dict[str, str | None]:
        """All that the rows under a mask depend on, as `Lineage.ancestors` gives it."""
        values = self.values
        used = np.ones(values.count, bool) if rows is None else values.used_by(rows)
        return self.lineage.ancestors(self.nodes_of(used))

    def rows_depending_on(self, nodes: Iterable[str]) -> Array:
        return self.values.rows_using(self.codes_among(self.lineage.descendants(nodes)))

    def clusters(self, used_elsewhere: Iterable[str] = ()) -> Clusters:
        """Values with a common ancestor count as one, with the rows that they were built from."""
        values = self.values
        if not self.related:
            of_codes, distinct = factorize(values.hashes)
            labels = look_up(np.append(of_codes, np.int32(-1)), values.codes)
            return Clusters(labels, len(distinct), of_codes, lambda: self._named(of_codes, {}))
        reached = self.ancestry() | self.lineage.ancestors(used_elsewhere)
        index = {node: values.count + i for i, node in enumerate(reached)}
        edges = [(code, index[node]) for code, own in enumerate(self.nodes) for node in own]
        edges += [(index[p], index[i]) for p in reached for i in self.lineage.inputs.get(p, ())]
        anchors = []
        for own in self.row_nodes:
            found = [index[node] for node in own if node in index]
            edges += [(found[0], other) for other in found[1:]]
            anchors.append(found[0] if found else -1)
        being = np.array([*anchors, -1], np.int32)[self.observations().codes]
        both = (being >= 0) & (values.codes >= 0)
        _, firsts, alike = np.unique(values.hashes, return_index=True, return_inverse=True)
        ends = np.array(edges, np.int32).reshape(-1, 2)
        first = np.concatenate([ends[:, 0], being[both], np.arange(values.count)])
        second = np.concatenate([ends[:, 1], values.codes[both], firsts[alike]])
        components, count = connect(values.count + len(index), first, second)
        of_rows = np.append(components, np.int32(-1))[
            np.where(values.codes < 0, being, values.codes)
        ]
        labels, kept = factorize_range(of_rows, count)
        renumbered = np.full(count, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        of_nodes = dict(zip(index, renumbered[components[values.count :]].tolist(), strict=True))
        of_codes = renumbered[components[: values.count]]
        return Clusters(labels, len(kept), of_codes, lambda: self._named(of_codes, of_nodes))

    def _named(self, of_codes: Array, of_nodes: dict[str, int]) -> Columns:
        """Each name under its own hash, and again under that of its other spellings."""
        named = {n: c for c, own in zip(of_codes.tolist(), self.nodes, strict=True) for n in own}
        named = {node: group for node, group in (named | of_nodes).items() if group >= 0}
        text = Text.of(named)
        names: Columns = {
            "group": np.array([*named.values()], np.int32),
            "hash": md5_hashes(text),
            "text": text,
        }
        loose = names | {"hash": product_hashes(text)}
        return stacked_columns([names, taken(loose, loose["hash"] != names["hash"])])

    def observed_names(self, labels: Array) -> Columns:
        """What the rows of each group are, as weak names: they link only if something uses them."""
        codes = self.observations().codes
        pairs = np.unique(np.column_stack([labels, codes])[(labels >= 0) & (codes >= 0)], axis=0)
        named = [(group, node) for group, code in pairs.tolist() for node in self.row_nodes[code]]
        text, groups = Text.of(node for _, node in named), [group for group, _ in named]
        weak = np.ones(len(text), np.uint8)
        return {
            "group": np.array(groups, np.int32),
            "hash": md5_hashes(text),
            "text": text,
            "weak": weak,
        }

    def _resolve(self, names: tuple[str, ...]) -> list[str]:
        return [node for name in names for node in self.lineage.matches(name) or [name]]
