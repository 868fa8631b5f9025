"""MD5 (RFC 1321) of many short strings at once.

`hashlib` spends most of its time on the call when keys are short. Here each of `LANES` strings
has a column in the state, and each of MD5's 64 steps is one loop over the columns, which the
compiler turns into vector instructions. The hash only places keys; it guards no secret.
"""

from __future__ import annotations

import hashlib
from itertools import pairwise

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.text import Text

LANES = 128

_INITIAL = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476], np.uint32)
_SINES = np.floor(np.abs(np.sin(np.arange(1.0, 65.0))) * 2.0**32).astype(np.uint32)
_ROTATIONS = np.array([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]])
_WORD_ORDER = np.array([(np.arange(16) * m + c) % 16 for m, c in [(1, 0), (5, 1), (3, 5), (7, 0)]])


def md5_hashes(text: Text, prefix: bytes = b"", out: Array | None = None) -> Array:
    """The last 8 bytes of `md5(prefix + string)` for each string, as little-endian integers."""
    positions = np.empty(len(text), np.uint64) if out is None else out
    words = np.empty((16, LANES), "<u4")
    state, mixed = np.empty((2, 4, LANES), np.uint32)
    head = np.frombuffer(prefix, np.uint8)
    _hash(text.data, text.offsets, head, words.view(np.uint8), words, state, mixed, positions)
    return positions


def _hash_one_by_one(data: Array, offsets: Array, prefix: Array, *outputs: Array) -> None:
    head, strings, positions = prefix.tobytes(), data.tobytes(), outputs[-1]
    digests = [
        hashlib.md5(head + strings[start:stop], usedforsecurity=False).digest()[8:]
        for start, stop in pairwise(offsets.tolist())
    ]
    positions[:] = np.frombuffer(b"".join(digests), "<u8")


@kernel(python=_hash_one_by_one)
def _hash(
    data: Array,
    offsets: Array,
    prefix: Array,
    word_bytes: Array,
    words: Array,
    state: Array,
    mixed: Array,
    positions: Array,
) -> None:
    for first in range(0, len(positions), LANES):
        lanes = min(LANES, len(positions) - first)
        for register in range(4):
            for lane in range(LANES):
                state[register, lane] = _INITIAL[register]
        done = 0  # bytes of each padded message that are already hashed
        unfinished = True
        while unfinished:
            for word in range(16):
                for lane in range(LANES):
                    words[word, lane] = 0
            for lane in range(lanes):
                start, stop = offsets[first + lane], offsets[first + lane + 1]
                _load_block(prefix, data, start, stop, done, word_bytes, words, lane)
            _compress(words, state, mixed)
            unfinished = False
            for lane in range(lanes):
                padded = len(prefix) + offsets[first + lane + 1] - offsets[first + lane] + 8
                if padded >= done + 64:
                    unfinished = True
                elif padded >= done:
                    high = np.uint64(state[3, lane]) << np.uint64(32)
                    positions[first + lane] = high | np.uint64(state[2, lane])
            done += 64


@step
def _load_block(
    prefix: Array,
    data: Array,
    start: int,
    stop: int,
    done: int,
    word_bytes: Array,
    words: Array,
    lane: int,
) -> None:
    """Bytes `done` to `done + 64` of: prefix, string, 0x80, zeros, the length in bits."""
    length = len(prefix) + stop - start
    for at in range(done, min(len(prefix), done + 64)):
        _put_byte(word_bytes, lane, at, prefix[at])
    at, end, skew = max(done, len(prefix)), min(length, done + 64), start - len(prefix)
    while at < end and at & 3:
        _put_byte(word_bytes, lane, at, data[np.uint64(skew + at)])
        at += 1
    while at + 4 <= end:
        words[(at >> 2) & 15, lane] = _word_at(data, np.uint64(skew + at))
        at += 4
    while at < end:
        _put_byte(word_bytes, lane, at, data[np.uint64(skew + at)])
        at += 1
    if done <= length < done + 64:
        _put_byte(word_bytes, lane, length, 0x80)
    if length + 8 < done + 64:
        words[14, lane], words[15, lane] = length << 3, length >> 29


@step
def _word_at(data: Array, at: np.uint64) -> int:
    word = 0
    for k in range(4):  # compiled into one load
        word |= int(data[at + np.uint64(k)]) << 8 * k
    return word


@step
def _put_byte(word_bytes: Array, lane: int, at: int, byte: int) -> None:
    word_bytes[(at >> 2) & 15, np.uint64(4 * lane + (at & 3))] = byte


@step
def _compress(words: Array, state: Array, mixed: Array) -> None:
    for register in range(4):
        for lane in range(LANES):
            mixed[register, lane] = state[register, lane]
    for stage in range(4):
        for i in range(16):
            a, b, c, d = mixed[-i & 3], mixed[(1 - i) & 3], mixed[(2 - i) & 3], mixed[(3 - i) & 3]
            word = words[_WORD_ORDER[stage, i]]
            sine, turn = _SINES[stage * 16 + i], _ROTATIONS[stage, i & 3] & 31
            for lane in range(LANES):
                total = np.uint32(
                    a[lane] + _blend(stage, b[lane], c[lane], d[lane]) + word[lane] + sine
                )
                a[lane] = b[lane] + (np.uint32(total << turn) | (total >> ((32 - turn) & 31)))
    for register in range(4):
        for lane in range(LANES):
            state[register, lane] += mixed[register, lane]


@step
def _blend(stage: int, b: int, c: int, d: int) -> int:
    """The functions F, G, H and I of the RFC."""
    if stage == 0:
        return (b & c) | (~b & d)
    if stage == 1:
        return (d & b) | (~d & c)
    if stage == 2:
        return b ^ c ^ d
    return c ^ (b | ~d)
