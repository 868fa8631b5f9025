"""What every step of one run is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of
from astrosplit.partitioned.plan import Plan
from astrosplit.partitioned.shelf import Exchange, Shelf
from astrosplit.partitioned.workers import Workers

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    """On a worker, it has no `workers`."""

    plan: Plan
    shelf: Shelf
    workers: Workers | None

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.plan, self.shelf, None)

    def map(
        self, description: str, step: Callable[..., Result], count: int, *given: Any
    ) -> list[Result]:
        """`step(job, *given, number)` for each number below `count`."""
        assert self.workers is not None
        return self.workers.map(description, partial(step, self, *given), count)

    def over_partitions(
        self, description: str, step: Callable[..., Result], *given: Any
    ) -> list[Result]:
        return self.map(description, step, len(self.plan), *given)

    def section(self) -> Job:
        """The same with a shelf of its own."""
        return Job(self.plan, self.shelf.section(), self.workers)

    def exchange(self, name: str, shards: int, more_senders: int = 0) -> Exchange:
        """From the partitions to the shards."""
        return Exchange(self.shelf, name, len(self.plan) + more_senders, shards)


def band_edges(some_decs: Array, shards: int, reach_deg: float) -> Array:
    """Declinations that cut the rows into about equal bands, none much thinner than `reach_deg`.

    Bands have no seam in RA and no special pole, and a row's margin is a mere range of Dec.
    """
    edges: list[float] = []
    for edge in np.quantile(some_decs, np.arange(1, shards) / shards) if len(some_decs) else ():
        edges += [edge] if not edges or edge - edges[-1] > 2 * reach_deg else []
    return np.array(edges)


def margin_copies(edges: Array, dec: Array, below: Any, above: Any) -> tuple[Array, Array]:
    """Each row that reaches so far into another band than its own, and that band."""
    own, low, high = (np.searchsorted(edges, at) for at in (dec, dec - below, dec + above))
    rows = np.flatnonzero(high > low)
    counts = (high - low + 1)[rows]
    bands = np.repeat(low[rows] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
    rows = np.repeat(rows, counts)
    return rows[bands != own[rows]], bands[bands != own[rows]]
