"""Walks a FITS file's HDUs. Cards stay as bytes; only those asked for are parsed."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from astrosplit.io.stored import damaged, limit_unpacking

BLOCK = 2880
CARD = 80
MAX_HEADER_BLOCKS = 10_000

_END = re.compile(rb"(?:.{80})*?END[ \0]{5}", re.DOTALL)
_STRING = re.compile(r" *'((?:[^']|'')*)'")
_INTEGER = re.compile(r"[+-]?\d+")
_REAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ED][+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """Whole blocks of cards, exactly as stored."""

    raw: bytes

    @cached_property
    def keywords(self) -> Mapping[str, int]:
        """Where each keyword's first card starts. HIERARCH keywords lose that prefix."""
        names, raw = np.frombuffer(self.raw, "S8")[:: CARD // 8].tobytes().upper(), self.raw
        if b"HIERARCH" not in names:
            return _layout(names)
        starts = CARD * np.flatnonzero(np.frombuffer(names, "S8") == b"HIERARCH")
        return _layout(names, *[raw[i + 8 : i + CARD].partition(b"=")[0] for i in starts.tolist()])

    def __contains__(self, keyword: str) -> bool:
        return keyword in self.keywords

    def get(self, keyword: str, default: Any = None) -> Any:
        """A keyword's value, or the text of one that is malformed; `default` if there is none."""
        card = self.keywords.get(keyword)
        if card is None:
            return default
        value = _value(self.raw[card : (card := card + CARD)])
        if type(value) is not tuple:
            return default if value is None else value
        (value,) = value
        while value.endswith("&") and self.raw.startswith(b"CONTINUE", card):
            more = _STRING.match(self.raw[card + 8 : card + CARD].decode(errors="replace"))
            value, card = value[:-1] + (more[1].rstrip() if more else ""), card + CARD
        return value.replace("''", "'")

    def count(self, keyword: str, default: int | None = None) -> int:
        """A keyword that must be a whole number from zero."""
        value = self.get(keyword, default)
        if type(value) is not int or value < 0:
            raise ValueError(f"{keyword} is {'missing' if value is None else repr(value)}")
        return value

    def with_value(self, keyword: str, value: int | str) -> Header:
        """The same with a card's value replaced and its comment kept, if there is such a card."""
        if keyword not in self:
            return self
        at = self.keywords[keyword]
        start = at + 9
        old = self.raw[start : at + CARD].decode("latin-1")
        quoted = _STRING.match(old)
        slash = old.find("/", quoted.end() if quoted else 0)
        card = f"{keyword:<8}= " + (f"{value:>20}" if isinstance(value, int) else f"'{value:<8}'")
        if slash >= 0:
            comment = old[slash:].rstrip()
            card = (card + " ").ljust(start - at + slash)[: max(len(card), CARD - len(comment))]
            card += comment
        raw = card.ljust(CARD)[:CARD].encode("latin-1")
        return Header(self.raw[:at] + raw + self.raw[at + CARD :])


@lru_cache(maxsize=256)
def _layout(names: bytes, *long_names: bytes) -> Mapping[str, int]:
    """Headers of one instrument have the same cards, and so share this."""
    found = np.strings.rstrip(np.array([names.decode("latin-1")]).view("U8")).tolist()
    if long_names:
        long = (" ".join(own.upper().decode("latin-1").split()) for own in long_names)
        found = [next(long) if name == "HIERARCH" else name for name in found]
    return dict(zip(reversed(found), range((len(found) - 1) * CARD, -1, -CARD), strict=True))


@lru_cache(maxsize=4096)
def _value(card: bytes) -> Any:
    """A string comes in a tuple, and with its quotes still doubled."""
    if not (start := card.find(b"=", 0, CARD if card.startswith(b"HIERARCH") else 10) + 1):
        return None
    field = card[start:].decode(errors="replace")
    if string := _STRING.match(field):
        return (string[1].rstrip(),)
    word = field.partition("/")[0].strip()
    if _INTEGER.fullmatch(word):
        return int(word)
    if _REAL.fullmatch(word):
        return float(word.upper().replace("D", "E"))
    return {"T": True, "F": False, "": None}.get(word, word)


@dataclass(frozen=True)
class Hdu:
    """A header, and where its data lie."""

    index: int
    header: Header
    start: int
    axes: tuple[int, ...]
    item_bytes: int
    data_bytes: int  # with the heap, without padding

    @property
    def data_start(self) -> int:
        return self.start + len(self.header.raw)

    @property
    def end(self) -> int:
        return self.data_start + padded(self.data_bytes)

    @property
    def rows(self) -> int:
        """The length of the slowest axis: a table's rows, or the planes of an image."""
        return self.axes[-1] if self.axes else 0

    @property
    def row_bytes(self) -> int:
        return self.item_bytes * math.prod(self.axes[:-1])

    @property
    def is_ascii(self) -> bool:
        return bool(self.header.get("XTENSION") == "TABLE")

    @property
    def is_table(self) -> bool:
        kind = self.header.get("XTENSION")
        tabular = kind in ("BINTABLE", "A3DTABLE", "TABLE") and len(self.axes) == 2
        return tabular and not self.header.get("ZIMAGE")

    @property
    def names(self) -> tuple[str, ...]:
        return str(self.header.get("EXTNAME") or self.index), str(self.index)


def keyword_name(name: str) -> str:
    """A keyword as typed, in the spelling of `Header.keywords`."""
    return " ".join(name.upper().split()).removeprefix("HIERARCH ")


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def read_hdus(stream: IO[bytes], path: Path) -> list[Hdu]:
    """Reads only forwards, and skips the data, so a compressed stream will do."""
    hdus: list[Hdu] = []
    while (block := stream.read(BLOCK)).startswith(b"XTENSION") or not hdus:
        try:
            hdu = _describe(len(hdus), _read_header(stream, block), hdus[-1].end if hdus else 0)
        except ValueError as error:
            raise damaged(path, f"in the header of HDU {len(hdus)}, {error}") from error
        if hdu.data_bytes:
            if not isinstance(stream, io.BufferedReader):  # so it must be unpacked to be skipped
                limit_unpacking(path, hdu.end, path.stat().st_size)
            stream.seek(min(hdu.data_start + hdu.data_bytes - 1, 2**42))
            if not stream.read(1 + hdu.end - hdu.data_start - hdu.data_bytes):
                raise damaged(
                    path, f"it ends within the {hdu.data_bytes:,} bytes of HDU {hdu.index}"
                )
        hdus.append(hdu)
    return hdus


def _read_header(stream: IO[bytes], block: bytes) -> Header:
    blocks = [block]
    while len(block) == BLOCK and not (b"END" in block and _END.match(block)):
        if len(blocks) == MAX_HEADER_BLOCKS:
            raise ValueError(f"there is no END card in {MAX_HEADER_BLOCKS:,} blocks")
        blocks.append(block := stream.read(BLOCK))
    if len(block) < BLOCK:
        raise ValueError("the file ends early")
    return Header(b"".join(blocks))


def _describe(index: int, header: Header, start: int) -> Hdu:
    bits = header.get("BITPIX")
    if type(bits) is not int or bits not in (8, 16, 32, 64, -32, -64):
        raise ValueError(f"BITPIX is {bits!r}")
    axes = tuple(header.count(f"NAXIS{i + 1}") for i in range(header.count("NAXIS")))
    items = math.prod(axes[1:] if header.get("GROUPS") is True else axes) if axes else 0
    items = header.count("GCOUNT", 1) * (header.count("PCOUNT", 0) + items)
    return Hdu(index, header, start, axes, abs(bits) // 8, items * abs(bits) // 8)
