"""Connected components by union-find.

A root is always its tree's smallest node, so the numbering that comes out does not depend on the
order in which links were made.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from astrosplit.kernels.arrays import Array, Index, readonly
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.jit import kernel, step

Labeling = tuple[Array, int]  # each row's label, -1 for none, and the number of labels


def merge_labelings(labelings: Sequence[Labeling]) -> Labeling:
    """Group the rows that share a label in any labeling, directly or through a chain."""
    if len(labelings) == 1:
        return labelings[0]
    parent = np.arange(sum(count for _, count in labelings), dtype=np.int32)
    nodes = np.full(len(labelings[0][0]), -1, np.int32)
    first_node = 0
    for labels, count in labelings:
        _attach(parent, nodes, readonly(labels, np.int32), first_node)
        first_node += count
    count = number_components(parent)
    return np.append(parent, np.int32(-1))[nodes], count


def merge_groups(count: int, links: Iterable[tuple[Array, Labeling]]) -> Labeling:
    """For each of `count` groups, the larger group that links make it part of.

    A link has the group (or -1) of some rows, and a labeling of those rows.
    """
    parent = np.arange(count, dtype=np.int32)
    for groups, (labels, size) in links:
        last_root = np.full(size, -1, np.int32)
        _join_through(parent, readonly(groups, np.int32), readonly(labels, np.int32), last_root)
    return parent, number_components(parent)


def relabeled(labels: Array, merged: Labeling) -> Labeling:
    """Each row's larger group, given that of each group."""
    return look_up(np.append(merged[0], np.int32(-1)), labels), merged[1]


def connect(count: int, first: Array, second: Array) -> tuple[Array, int]:
    """The component of each of `count` nodes, given the ends of the edges, and their number."""
    parent = np.arange(count, dtype=np.int32)
    _attach(parent, np.array(first, np.int32), readonly(second, np.int32), 0)
    return parent, number_components(parent)


@step
def find_root(parent: Array, node: Index) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@step
def join_roots(parent: Array, a: int, b: int) -> None:
    parent[max(a, b)] = min(a, b)


@kernel
def number_components(parent: Array) -> int:
    """Overwrite each node's parent with the number of its component. Returns their count."""
    count = 0
    for node in range(len(parent)):
        above = parent[node]
        parent[node] = count if above == node else parent[above]
        count += above == node
    return count


@kernel
def _join_through(parent: Array, groups: Array, labels: Array, last_root: Array) -> None:
    for row in range(len(groups)):
        if groups[row] >= 0 and labels[row] >= 0:
            root, other = find_root(parent, np.int64(groups[row])), np.int64(last_root[labels[row]])
            if other >= 0:
                join_roots(parent, root, find_root(parent, other))
            last_root[labels[row]] = parent[root]


@kernel
def _attach(parent: Array, nodes: Array, labels: Array, first_node: int) -> None:
    for row in range(len(nodes)):
        if labels[row] >= 0:
            node = first_node + labels[row]
            if nodes[row] < 0:
                nodes[row] = node
            else:
                join_roots(parent, find_root(parent, np.int64(nodes[row])), find_root(parent, node))
