"""The code of every row, as it lies on a shelf, a file for each partition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.shelf import Shelf
from astrosplit.rules.sides import CODES, sides_of


@dataclass(frozen=True)
class Outcomes:
    shelf: Shelf
    counts: Array  # the rows that have each code

    @classmethod
    def made(cls, job: Job, description: str, step: Callable[..., Array], *given: Any) -> Outcomes:
        """From a step that gives a partition's codes."""
        shelf = job.shelf.section()
        return cls(
            shelf, np.sum(job.over_partitions(description, _make, shelf, step, given), axis=0)
        )

    def of(self, partition: int) -> Array:
        codes: Array = self.shelf.get("outcomes", partition)
        return codes

    def sides(self, partition: int) -> Array:
        return sides_of(self.of(partition))


def put_outcomes(shelf: Shelf, partition: int, codes: Array) -> Array:
    """Returns the rows that have each code."""
    shelf.put("outcomes", partition, codes)
    return histogram(codes, len(CODES))


def _make(job: Job, shelf: Shelf, step: Callable[..., Array], given: Any, partition: int) -> Array:
    return put_outcomes(shelf, partition, step(job, *given, partition))
