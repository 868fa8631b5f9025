"""What every step of one run is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.mixing import mixed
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


def shards_of(keys: Array, shards: int) -> Array:
    """Equal keys meet in one shard, and others are spread evenly."""
    return ((mixed(keys) >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)).astype(np.int32)


def band_edges(some_decs: Array, shards: int, reach_deg: float) -> Array:
    """Declinations that cut the rows into about equal bands, none much thinner than `reach_deg`.

    Bands have no seam in RA and no special pole, and a row's margin is a mere range of Dec.
    """
    edges: list[float] = []
    for edge in np.quantile(some_decs, np.arange(1, shards) / shards) if len(some_decs) else ():
        edges += [edge] if not edges or edge - edges[-1] > 2 * reach_deg else []
    return np.array(edges)


def bands_of(edges: Array, dec: Array) -> Array:
    return np.searchsorted(edges, dec).astype(np.int32)


def margin_copies(
    edges: Array, dec: Array, own: Array, below: Any, above: Any
) -> tuple[Array, Array]:
    """Each row that reaches so far out of its `own` band, and each band that it reaches."""
    limits, south, north = np.concatenate([[-np.inf], edges, [np.inf]]), dec - below, dec + above
    inside = own.clip(max=len(edges))
    rows = np.flatnonzero(
        (south <= look_up(limits, inside)) | (north > look_up(limits[1:], inside))
    )
    low, high = bands_of(edges, south[rows]), bands_of(edges, north[rows])
    counts = high - low + 1
    bands = np.repeat(low - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
    rows = np.repeat(rows, counts)
    return rows[bands != own[rows]], bands[bands != own[rows]]
