"""Which rows use which values of one dependency, and which of those are related."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from astrosplit.calibration.keywords import Calibration
from astrosplit.calibration.lineage import Lineage
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import connect
from astrosplit.kernels.groupwise import histogram, look_up


@dataclass(frozen=True)
class Values:
    """Each row's code (-1 for none), and the names of each code: a mosaic has a flat per CCD."""

    codes: Array
    count: int
    list_names: Callable[[], Sequence[tuple[str, ...]]]  # costly, and often not needed
    show: Callable[[int], str]
    hashes: Array | None = None  # of each code's value, where they are at hand

    @cached_property
    def names(self) -> Sequence[tuple[str, ...]]:
        return self.list_names()

    def used_by(self, rows: Array) -> Array:
        """A mask of the codes, from a mask of the rows."""
        return histogram(self.codes[rows], self.count) > 0

    def rows_using(self, codes: Array) -> Array:
        return look_up(np.append(codes, False), self.codes)


@dataclass(frozen=True)
class Usage:
    calibration: Calibration
    values: Values
    lineage: Lineage
    observations: Callable[[], Values]  # the names by which a lineage knows the rows

    @cached_property
    def related(self) -> bool:
        """Whether different codes, or a code and a row, can have anything in common."""
        if self.calibration.extract is not None:
            return True
        traced = self.lineage and not self.calibration.proxy
        return bool(traced) and any(
            node in self.lineage.inputs for own in self.nodes for node in own
        )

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

    def sharing_with(self, rows: Array, used: Array | None = None) -> Array:
        """The codes that are, or descend from, something that `rows` use or are."""
        used = self.values.used_by(rows) if used is None else used
        if not self.related:
            return used
        common = [*self.lineage.ancestors(self.nodes_of(used)), *self.observed(rows)]
        return self.codes_among(self.lineage.descendants(common))

    @cached_property
    def clusters(self) -> tuple[Array, int]:
        """Each row's cluster (-1 for none), and their number.

        Values with a common ancestor count as one, with the rows that they were built from.
        """
        values = self.values
        if not self.related:
            return values.codes, values.count
        reached = self.lineage.ancestors(self.nodes_of(np.ones(values.count, bool)))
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
        ends = np.array(edges, np.int32).reshape(-1, 2)
        first, second = (
            np.append(ends[:, 0], being[both]),
            np.append(ends[:, 1], values.codes[both]),
        )
        components, count = connect(values.count + len(index), first, second)
        return np.append(components, np.int32(-1))[
            np.where(values.codes < 0, being, values.codes)
        ], count

    def _resolve(self, names: tuple[str, ...]) -> list[str]:
        return [node for name in names for node in self.lineage.matches(name) or [name]]
