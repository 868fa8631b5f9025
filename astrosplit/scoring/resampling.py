"""The bootstrap over units: sources, periods or instruments, whose rows are drawn together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import counted
from astrosplit.kernels.arrays import Array

FEWEST_UNITS = 8
_DRAWS = 200  # enough for a standard error, though not for a percentile
_MOST_POOLS = 1_000


class Units(NamedTuple):
    """One kind of unit, and the number of each row's."""

    noun: str
    labels: Array


class Draws:
    """Seeded draws of the units, with replacement. Draw 0 takes each unit once."""

    def __init__(self, labels: Array, draws: int = _DRAWS) -> None:
        # Pooling units at random leaves the variance as it is, and bounds the work.
        count = int(labels.max()) + 1
        self._pools = min(count, _MOST_POOLS)
        self._labels = (np.random.default_rng(1).permutation(count) % self._pools)[labels]
        self._times = _times_drawn(self._pools)[: draws + 1]

    def sums(self, values: Any, classes: Any, count: int) -> Array:
        """For each draw, the sum in each class. With no values, the number of rows."""
        cells = np.bincount(self._labels * count + classes, values, self._pools * count)
        return np.einsum("dp,pc->dc", self._times, cells.reshape(-1, count))

    def mean(self, values: Array) -> Array:
        return (self.sums(values, 0, 1) / self._rows)[:, 0]

    def each(self, score: Callable[[Array], Any], order: Any = slice(None)) -> Array:
        """`score` gets the number of times that each row was drawn, with the rows in `order`."""
        labels = self._labels[order]
        return np.array([score(times[labels]) for times in self._times], float)

    @cached_property
    def _rows(self) -> Array:
        return self.sums(None, 0, 1)


@lru_cache(maxsize=4)
def _times_drawn(pools: int) -> Array:
    drawn = np.random.default_rng(0).integers(pools, size=(_DRAWS + 1, pools))
    drawn[0] = np.arange(pools)
    return np.array([np.bincount(own, minlength=pools) for own in drawn])


class Bootstrap:
    """The draws of each kind of unit that has enough, and of the cells where those kinds cross.

    `units` describes the kinds. A few large units count for less than their number: `effective`.
    A score in which all `classes` weigh alike is `worth` hardly more units than the rarest has.
    """

    def __init__(self, kinds: Sequence[Units], rows: int, classes: Array | None = None) -> None:
        self.units, labelings = list[dict[str, Any]](), []
        for noun, labels in kinds:
            labels = _renumbered(labels)
            worth = effective = round(_effective(labels))
            if classes is not None:  # Welch's degrees of freedom
                each = np.array([_effective(labels[classes == own]) for own in np.unique(classes)])
                worth = min(worth, max(4, round(np.sum(1 / each) ** 2 / np.sum(each**-3))))
            counts = {"count": int(labels.max()) + 1, "effective": effective, "worth": worth}
            self.units.append({"noun": noun, **counts})
            labelings += [labels] * (effective >= FEWEST_UNITS)
        if len(labelings) > 1:
            labelings.append(cells_of(labelings))
        self._draws = [*map(Draws, labelings)] or [Draws(np.zeros(rows, np.intp), 0)]

    def run(self, score: Callable[[Draws], Array]) -> tuple[float, Array]:
        """The score, and how far each draw moves it: a row for each kind of unit."""
        with np.errstate(all="ignore"):  # a draw may lack a class
            found = np.array([score(own) for own in self._draws])
            return float(found[0, 0]), found[:, 1:] - found[:, :1]


def cells_of(labelings: Sequence[Array]) -> Array:
    """A number for each combination of labels, which count from 0."""
    cells = labelings[0]
    for labels in labelings[1:]:
        cells = _renumbered(cells * (np.int64(labels.max()) + 1) + labels)
    return cells


def _renumbered(labels: Array) -> Array:
    if not 0 <= labels.min() <= labels.max() < 8 * len(labels):
        return np.unique(labels, return_inverse=True)[1]
    return ((np.bincount(labels) > 0).cumsum() - 1)[labels]


def _effective(labels: Array) -> float:
    """Kish's number of units of equal size that these are worth."""
    return len(labels) ** 2 / float(np.sum(np.bincount(labels).astype(float) ** 2))


def standard_error(moves: Array, units: Sequence[Mapping[str, Any]]) -> tuple[float, int] | None:
    """From what `Bootstrap.run` gave, with the units that it rests on. None if they are too few.

    The variances of crossed kinds add up, less that of their cells, which each kind includes.
    """
    counts = [own["worth"] for own in units if own["effective"] >= FEWEST_UNITS]
    if not counts or np.isfinite(moves).mean(axis=1).min() < 0.5:
        return None
    variances = np.array([own[np.isfinite(own)].var(ddof=1) for own in moves])
    of_kinds = variances[: len(counts)] * counts / np.subtract(counts, 1)
    variance = max(of_kinds.max(), of_kinds.sum() - (len(counts) - 1) * variances[-1])
    return float(np.sqrt(variance)), min(counts)


def student_t(units: int) -> float:
    """The 97.5th percentile of Student's t, from its series in the degrees of freedom."""
    return float(np.polyval([2.556, 2.8225, 2.3723, 1.95996], 1 / (units - 1)))


def paired_interval(
    difference: float, moves: Array, units: Sequence[Mapping[str, Any]]
) -> list[float] | None:
    """`moves` are the differences of two scores' moves under the same draws."""
    if (found := standard_error(moves, units)) is None:
        return None
    margin = found[0] * student_t(found[1])
    return [difference - margin, difference + margin]


def too_few(units: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The kinds that could not be resampled, in words."""
    for own in (own for own in units if own["effective"] < FEWEST_UNITS):
        uneven = " of very unequal size" * (own["count"] >= FEWEST_UNITS)
        yield counted(own["count"], own["noun"]) + uneven
