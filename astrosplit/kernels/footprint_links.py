"""Links convex footprints on the sphere that overlap.

Two convex polygons are apart exactly when one has an edge with all of the other beyond it.
"""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import find_root, join_roots, number_components
from astrosplit.kernels.jit import kernel, step

_TOUCHING = 1e-11  # radians: tiles that only share an edge share no star


def overlap_groups(corners: Array) -> tuple[Array, int]:
    """Each footprint's group, and their number. `corners` is [footprint, corner in order, xyz]."""
    centres = corners.sum(axis=1)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    reach = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    normals = np.cross(corners, np.roll(corners, -1, axis=1) - corners)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    normals *= np.sign((normals * centres[:, None]).sum(axis=2, keepdims=True))  # inwards

    # Sweep along the direction in which the centres spread most.
    along = centres[:, centres.std(axis=0).argmax()]
    order = np.argsort(along - reach)
    parent = np.arange(len(corners), dtype=np.int32)
    starts, stops = (along - reach)[order], (along + reach)[order]
    _sweep(corners[order], normals[order], centres[order], reach[order], starts, stops, parent)
    count = number_components(parent)
    return parent[order.argsort()], count


@step
def _beyond_an_edge(normals: Array, corners: Array) -> bool:
    for normal in normals:
        inmost = -1.0
        for corner in corners:
            depth = normal[0] * corner[0] + normal[1] * corner[1] + normal[2] * corner[2]
            inmost = max(inmost, depth)
        if inmost < _TOUCHING:
            return True
    return False


@kernel(python=False)  # it may try all pairs
def _sweep(
    corners: Array,
    normals: Array,
    centres: Array,
    reach: Array,
    starts: Array,
    stops: Array,
    parent: Array,
) -> None:
    for a in range(len(parent)):
        b = a + 1
        while b < len(parent) and starts[b] <= stops[a]:
            apart = 0.0
            for axis in range(3):
                apart += (centres[a, axis] - centres[b, axis]) ** 2
            if parent[a] != parent[b] and apart <= (reach[a] + reach[b]) ** 2:
                root_a, root_b = find_root(parent, a), find_root(parent, b)
                if root_a != root_b and not (
                    _beyond_an_edge(normals[a], corners[b])
                    or _beyond_an_edge(normals[b], corners[a])
                ):
                    join_roots(parent, root_a, root_b)
            b += 1
