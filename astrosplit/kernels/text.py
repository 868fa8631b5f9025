"""A column of strings as one run of bytes, and the ways to rearrange it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.threads import blocks, in_parallel


@dataclass(frozen=True)
class Text:
    """String `i` is `data[offsets[i]:offsets[i + 1]]`, in UTF-8, as in Arrow."""

    data: Array
    offsets: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", readonly(self.data, np.uint8))
        object.__setattr__(self, "offsets", readonly(self.offsets, np.int64))

    @classmethod
    def of(cls, strings: Iterable[str | bytes]) -> Text:
        encoded = [s if isinstance(s, bytes) else utf8(s) for s in strings]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(list(map(len, encoded))))

    @classmethod
    def of_fixed_width(cls, strings: Array) -> Text:
        """From numpy's `S` type. The padding stays."""
        return cls(readonly(strings).view(np.uint8), np.arange(len(strings) + 1) * strings.itemsize)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice | Array) -> Text:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return Text(self.data, self.offsets[start : stop + 1])
        return gather_spans(self.data, self.offsets[:-1][rows], self.offsets[1:][rows])

    def item(self, row: int) -> str:
        return self[row : row + 1].content.tobytes().decode(errors="replace")

    def tolist(self) -> list[str]:
        raw, ends = self.content.tobytes(), (self.offsets - self.offsets[0]).tolist()
        return [raw[start:stop].decode(errors="replace") for start, stop in pairwise(ends)]

    @property
    def content(self) -> Array:
        """The bytes of these strings alone."""
        return self.data[self.offsets[0] : self.offsets[-1]]

    @property
    def empty(self) -> Array:
        return self.offsets[1:] == self.offsets[:-1]

    def holds(self, marks: bytes) -> bool:
        """Whether any string has one of these bytes."""
        content = self.content
        return any(mark in content[own] for own in blocks(len(content), 2**18) for mark in marks)

    def equals(self, value: bytes) -> Array:
        """Which strings are `value`."""
        found = np.empty(len(self), np.bool_)
        _match(self.data, self.offsets, np.frombuffer(value, np.uint8), found)
        return found

    def blanked(self, mask: Array) -> Text:
        """The same with the strings under `mask` emptied."""
        if not mask.any():
            return self
        starts = self.offsets[:-1]
        return gather_spans(self.data, starts, np.where(mask, starts, self.offsets[1:]))

    def rewritten(self, marks: bytes, rewrite: Callable[[str], str]) -> Text:
        """The same after `rewrite` of the strings that hold any of these bytes."""
        if not self.holds(marks):
            return self
        found = np.flatnonzero(np.any([self.content == mark for mark in marks], axis=0))
        rows = np.unique(np.searchsorted(self.offsets, found + self.offsets[0], side="right") - 1)
        return self.replaced(rows, Text.of(map(rewrite, self[rows].tolist())))

    def ended_at_nul(self) -> Text:
        """Without each string's first NUL and whatever junk follows it."""
        if self.content.all():
            return self
        stops = np.empty(len(self), np.int64)
        _find_nuls(self.data, self.offsets, stops)
        return gather_spans(self.data, self.offsets[:-1], stops)

    def replaced(self, rows: Array, strings: Text) -> Text:
        """The same with `strings` at `rows`."""
        source = np.arange(len(self))
        source[rows] = len(self) + np.arange(len(rows))
        return concatenate([self, strings])[source]


def utf8(string: str) -> bytes:
    """The bytes of a string; those that a shell passed undecoded come back as they were."""
    return string.encode(errors="surrogateescape")


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Where each of consecutive pieces starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def concatenate(texts: Sequence[Text]) -> Text:
    if len(texts) <= 1:
        return texts[0] if texts else Text.of([])
    rows, sizes = offsets_of(list(map(len, texts))), offsets_of([len(t.content) for t in texts])
    data, offsets = np.empty(sizes[-1], np.uint8), np.zeros(rows[-1] + 1, np.int64)

    def place(i: int) -> None:
        data[sizes[i] : sizes[i + 1]], own = texts[i].content, texts[i].offsets
        np.add(own[1:], sizes[i] - own[0], out=offsets[rows[i] + 1 : rows[i + 1] + 1])

    in_parallel(place, range(len(texts)))
    return Text(data, offsets)


def gather_spans(data: Array, starts: Array, stops: Array) -> Text:
    """The spans `data[start:stop]`, one after another."""
    offsets = offsets_of(stops - starts)
    gathered = np.empty(offsets[-1], np.uint8)
    _gather(readonly(data), readonly(starts, np.int64), offsets, gathered)
    return Text(gathered, offsets)


def join(first: Text, second: Text, separator: int) -> Text:
    """Each pair joined by one byte; empty where either is empty."""
    lengths = np.diff(first.offsets) + np.diff(second.offsets) + 1
    offsets = offsets_of(np.where(first.empty | second.empty, 0, lengths))
    joined = np.empty(offsets[-1], np.uint8)
    _join(first.data, first.offsets, second.data, second.offsets, separator, joined, offsets)
    return Text(joined, offsets)


def smallest_per_group(text: Text, groups: Array, count: int) -> Array:
    """For each group, the index of its first string in byte order, or -1 if it has none."""
    smallest = np.full(count, -1, np.int64)
    _find_smallest(text.data, text.offsets, readonly(groups, np.int32), smallest)
    return smallest


def few_distinct(text: Text, codes: Array) -> Text | None:
    """The distinct strings, with each row's put in `codes`; None if there are thousands."""
    slots, firsts = np.full(2**15, -1, np.int32), np.empty(2**13, np.int64)
    count = _number_strings(text.data, text.offsets, slots, firsts, codes)
    return None if count < 0 else text[firsts[:count]]


@kernel
def _number_strings(data: Array, offsets: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """Through a small hash table with open addressing. Returns -1 once `firsts` is full."""
    count = 0
    for i in range(len(codes)):
        start, length = offsets[i], offsets[i + 1] - offsets[i]
        mark = np.uint64(length)
        for at in range(length):
            mark = mark * np.uint64(33) + np.uint64(data[np.uint64(start + at)])
        slot = np.int64(mark * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(49))
        while slots[slot] >= 0 and not _same(data, offsets, firsts[slots[slot]], start, length):
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            if count == len(firsts):
                return -1
            slots[slot], firsts[count], count = count, i, count + 1
        codes[i] = slots[slot]
    return count


@step
def _same(data: Array, offsets: Array, row: int, start: int, length: int) -> bool:
    if offsets[row + 1] - offsets[row] != length:
        return False
    difference = 0
    for at in range(length):
        difference |= data[np.uint64(offsets[row] + at)] ^ data[np.uint64(start + at)]
    return difference == 0


@step
def copy_bytes(source: Array, start: int, length: int, target: Array, at: int) -> None:
    # Unsigned indices spare the test for negative ones, which lets the loop be vectorised.
    for i in range(length):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]


def _gather_by_index(data: Array, starts: Array, offsets: Array, gathered: Array) -> None:
    gathered[:] = data[np.repeat(starts - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])]


@kernel(python=_gather_by_index)
def _gather(data: Array, starts: Array, offsets: Array, gathered: Array) -> None:
    for i in range(len(starts)):
        copy_bytes(data, starts[i], offsets[i + 1] - offsets[i], gathered, offsets[i])


@kernel
def _find_nuls(data: Array, offsets: Array, stops: Array) -> None:
    for i in range(len(stops)):
        at = offsets[i]
        while at < offsets[i + 1] and data[at] != 0:
            at += 1
        stops[i] = at


@kernel
def _join(
    first: Array,
    first_offsets: Array,
    second: Array,
    second_offsets: Array,
    separator: int,
    joined: Array,
    offsets: Array,
) -> None:
    for i in range(len(offsets) - 1):
        if offsets[i + 1] > offsets[i]:
            middle = offsets[i] + first_offsets[i + 1] - first_offsets[i]
            copy_bytes(first, first_offsets[i], middle - offsets[i], joined, offsets[i])
            joined[middle] = separator
            copy_bytes(second, second_offsets[i], offsets[i + 1] - middle - 1, joined, middle + 1)


@kernel
def _match(data: Array, offsets: Array, value: Array, found: Array) -> None:
    for i in range(len(found)):
        same = offsets[i + 1] - offsets[i] == len(value)
        at = 0
        while same and at < len(value):
            same = data[offsets[i] + at] == value[at]
            at += 1
        found[i] = same


@step
def _sorts_before(data: Array, offsets: Array, a: int, b: int) -> bool:
    i, j = offsets[a], offsets[b]
    while i < offsets[a + 1] and j < offsets[b + 1]:
        if data[i] != data[j]:
            return data[i] < data[j]
        i += 1
        j += 1
    return j < offsets[b + 1]


@kernel
def _find_smallest(data: Array, offsets: Array, groups: Array, smallest: Array) -> None:
    for i in range(len(groups)):
        best = smallest[groups[i]]
        if best < 0 or _sorts_before(data, offsets, i, best):
            smallest[groups[i]] = i
