"""What several stages need to know of all partitions together: shared keys, components, ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import connect
from astrosplit.kernels.groupwise import bits_per_group, look_up, minimum_per_group
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sorting import count_keys, factorize
from astrosplit.kernels.text import offsets_of
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.parallel.executor import Executor, Parts, T, return_address
from astrosplit.parallel.routing import by_key
from astrosplit.parallel.tables import Columns, Tables, length, stacked_columns

_FINER = 64  # into how many runs each partition cuts a run that is too coarse
_BESIDE = 2
_SAMPLE = 20_000


class SharedKeys(NamedTuple):
    answers: Parts[Tables]  # for each row that was sent: the `bits` of all rows with its key
    distinct: Parts[Tables]  # each `key` once, with those `bits`


def share_keys(
    executor: Executor,
    what: str,
    sent: Parts[tuple[Tables, T]],
    unite: Callable[[Array, Array, int], Array] = bits_per_group,
) -> tuple[SharedKeys, Parts[T]]:
    """Unite the `bits` of the rows that have one `key`, in each table.

    A bit usually says that a side uses the key, so this finds what the sides share.
    """
    sent = executor.map(what, lambda own: own, sent)
    shards = executor.shards_for(sum(length(own) for tables, _ in sent for own in tables.values()))
    received, _ = executor.shuffle(what, sent.then(lambda own: (own[0], None)), by_key, shards)
    answered = executor.answer(what, received.then(_unite, unite), len(sent))
    return SharedKeys(*answered), sent.then(lambda own: own[1])


def _unite(tables: Tables, unite: Callable[..., Array]) -> tuple[Tables, Tables]:
    answers, distinct = {}, {}
    for name, own in tables.items():
        keys, bits, of_rows = own["key"], own["bits"], own["bits"]
        if not (keys[1:] > keys[:-1]).all():  # if they rise, none is there twice
            codes, keys = factorize(keys)
            bits = unite(bits, codes, len(keys))
            of_rows = look_up(bits, codes)
        answers[name] = return_address(own) | {"bits": of_rows}
        distinct[name] = {"key": keys, "bits": bits}
    return answers, distinct


def count_distinct(executor: Executor, keys: Parts[Array], rows: int) -> int:
    sent = keys.then(lambda own: ({"keys": {"key": own}}, None))
    received, _ = executor.shuffle("Counting", sent, by_key, executor.shards_for(rows))
    return executor.map("Counting", lambda t: count_keys(t["keys"]["key"].copy()), received).total()


def components(executor: Executor, links: Parts[Columns]) -> Parts[Columns]:
    """From pairs of a `node` and an `other`: each node, with the least of its component as `root`.

    Links that are too many for one task are rewired until each component is a star, by the large
    and small stars of Kiveris et al. 2014. That takes a number of rounds like the logarithm of the
    longest chain.
    """
    before = None
    while (shards := executor.shards_for(sum(map(length, links)))) > 1:
        for large in (True, False):
            received, _ = executor.shuffle("Joining", links.then(_ends, large), by_key, shards)
            links = executor.map("Joining", _star, received, large)
        if before == (before := executor.map("Joining", _checksum, links).total() % 2**64):
            return links.then(_with_roots)
    return executor.map("Joining", lambda _: _connect(stacked_columns([*links])), Parts.of([0]))


def _connect(links: Columns) -> Columns:
    ends, nodes = factorize(np.concatenate([links["node"], links["other"]]))
    labels, _ = connect(len(nodes), *ends.reshape(2, -1))
    return {"node": nodes, "root": nodes[np.unique(labels, return_index=True)[1]][labels]}


def _ends(links: Columns, large: bool) -> tuple[Tables, None]:
    """A link goes to its greater end, and for a large star to its lesser end too."""
    low, high = np.sort([links["node"], links["other"]], axis=0)
    key, other = (np.append(high, low), np.append(low, high)) if large else (high, low)
    return {"links": {"key": key, "other": other}}, None


def _star(tables: Tables, large: bool) -> Columns:
    """Link a node's greater neighbours, or else it and its lesser ones, to the least of all."""
    key, other = tables["links"]["key"], tables["links"]["other"]
    codes, nodes = factorize(key)
    least = np.minimum(minimum_per_group(other, codes, len(nodes), 2**63 - 1).view("u8"), nodes)
    pairs = np.column_stack([other, least[codes]])
    pairs = pairs[other > key] if large else np.vstack([pairs, np.column_stack([nodes, least])])
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    return {"node": pairs[:, 0].copy(), "other": pairs[:, 1].copy()}


def _checksum(links: Columns) -> int:
    return int(mixed(links["node"], links["other"]).sum())


def _with_roots(stars: Columns) -> Columns:
    roots = np.unique(stars["other"])
    return {"node": np.append(stars["node"], roots), "root": np.append(stars["other"], roots)}


class Runs(NamedTuple):
    """Ascending values, in runs that each hold one value or several."""

    lows: Array
    highs: Array
    before: Array  # the rows before each run, and last the total

    def reversed(self) -> Runs:
        return Runs(self.highs[::-1], self.lows[::-1], self.before[-1] - self.before[::-1])


def value_runs(
    executor: Executor,
    values: Parts[Array],
    levels: Sequence[float],
    reach: float = 0,
    widest: float | None = None,
) -> Runs:
    """Runs of one value each at and beside these ascending quantiles. NaN is left out.

    Within `reach` of a quantile no run spans more than `widest`, so no wider pause is hidden.
    """
    ends = np.array([levels[0] - reach, levels[-1] + reach])
    some = np.concatenate([*executor.map("Ranking", _some, values, _SAMPLE // len(values) + 1)])
    window = np.array([-np.inf, np.inf])
    if len(some) > _SAMPLE // 4:  # only the values near the quantiles need sorting
        window = np.quantile(some, np.add(ends, [-0.02, 0.02]).clip(0, 1), method="nearest")
    parts = executor.map("Ranking", _sorted_within, values, window)
    below, inside, above = np.sum([(own[0], len(own[1]), own[2]) for own in parts], axis=0)
    total = below + inside + above
    runs = _refined(executor, parts, np.multiply(levels, total) - below, widest)
    if not below + above:
        return runs
    before = np.concatenate([[0], below + runs.before, [total]])
    wide_enough = len(runs.lows) >= len(levels) + 4 and below and above
    if wide_enough and before[2] < ends[0] * total <= ends[1] * total < before[-3]:
        # No edge can fall beside the outer runs, so their ends need not be known.
        return Runs(np.pad(runs.lows, 1, "edge"), np.pad(runs.highs, 1, "edge"), before)
    parts = executor.map("Ranking", _sorted_within, values, np.array([-np.inf, np.inf]))
    return _refined(executor, parts, np.multiply(levels, total), widest)


def _some(values: Array, wanted: int) -> Array:
    some = values[:: len(values) // wanted + 1]
    return some[~np.isnan(some)]


def _sorted_within(values: Array, window: Array) -> tuple[int, Array, int]:
    """How many lie below the window, those within it in order, and how many lie above."""

    def cut(own: Array) -> tuple[int, Array, int]:
        middle = own.compress((own >= window[0]) & (own <= window[1]))
        return (
            int(np.count_nonzero(own < window[0])),
            middle,
            int(np.count_nonzero(own > window[1])),
        )

    pieces = in_parallel(lambda block: cut(values[block]), blocks(len(values)) or [slice(0)])
    below, middle, above = zip(*pieces, strict=True)
    inside = np.concatenate(middle)
    inside.sort()
    return sum(below), inside, sum(above)


def _refined(
    executor: Executor,
    parts: Parts[tuple[int, Array, int]],
    ranks: Array,
    widest: float | None,
) -> Runs:
    spans, starts = np.array([[-np.inf, np.inf]]), np.zeros(0)
    while len(spans):
        proposed = executor.map("Ranking", _propose, parts, spans, None if len(starts) else widest)
        starts = np.unique(np.concatenate([starts, *proposed]))
        low, high = np.full(len(starts), np.inf), np.full(len(starts), -np.inf)
        rows = np.zeros(len(starts), np.int64)
        for own in executor.map("Ranking", _count, parts, starts):
            at = own["run"]
            low[at], high[at] = np.minimum(low[at], own["low"]), np.maximum(high[at], own["high"])
            rows[at] += own["rows"]
        runs = Runs(low[rows > 0], high[rows > 0], offsets_of(rows[rows > 0]))
        at = np.searchsorted(runs.before, ranks, side="right") - 1
        near = at[:, None] + np.arange(-_BESIDE, _BESIDE + 1)
        near = np.intersect1d(near, np.flatnonzero(runs.lows < runs.highs))
        spans = np.column_stack([runs.lows[near], runs.highs[near]])
    return runs


def _propose(part: tuple[int, Array, int], spans: Array, widest: float | None) -> Array:
    """Values at which to start further runs: some evenly through each span, and its last."""
    values, found = part[1], []
    if widest:
        steps = np.floor(values / widest)
        found += [steps[:1] * widest, steps[1:][steps[1:] != steps[:-1]] * widest]
    for low, high in spans:
        own = values[np.searchsorted(values, low) : np.searchsorted(values, high, side="right")]
        found += [own[:: len(own) // _FINER + 1], own[-1:]]
    return np.unique(np.concatenate(found))


def _count(part: tuple[int, Array, int], starts: Array) -> Columns:
    values = part[1]
    ends = np.append(np.searchsorted(values, starts), len(values))
    filled = np.flatnonzero(rows := np.diff(ends))
    low, high = values[ends[filled]], values[ends[filled + 1] - 1]
    return {"run": filled, "low": low, "high": high, "rows": rows[filled]}
