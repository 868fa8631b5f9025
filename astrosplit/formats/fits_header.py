"""Walks a FITS file's HDUs. Cards stay as bytes; only those asked for are parsed."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from astrosplit.formats.stored import StoredFile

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
    def _places(self) -> dict[str, tuple[int, int]]:
        """Where each keyword's first card, and its value, start."""
        text, places = self.raw.decode("latin-1"), {}
        for at in range(len(text) - CARD, -1, -CARD):
            if text.startswith("=", at + 8):
                places[text[at : at + 8].rstrip().upper()] = (at, at + 9)
            elif text.startswith("HIERARCH ", at) and (sign := text.find("=", at, at + CARD)) > 0:
                places[" ".join(text[at + 9 : sign].upper().split())] = (at, sign + 1)
        return places

    def __contains__(self, keyword: str) -> bool:
        return keyword in self._places

    def get(self, keyword: str, default: Any = None) -> Any:
        """A keyword's value; `default` if it is absent or has none."""
        if keyword not in self._places:
            return default
        card, start = self._places[keyword]
        field = self.raw[start : card + CARD].decode(errors="replace")
        if string := _STRING.match(field):
            value, card = string[1].rstrip(), card + CARD
            while value.endswith("&") and self.raw.startswith(b"CONTINUE", card):
                more = _STRING.match(self.raw[card + 8 : card + CARD].decode(errors="replace"))
                value, card = value[:-1] + (more[1].rstrip() if more else ""), card + CARD
            return value.replace("''", "'")
        word = field.partition("/")[0].strip()
        if _INTEGER.fullmatch(word):
            return int(word)
        if _REAL.fullmatch(word):
            return float(word.upper().replace("D", "E"))
        return {"T": True, "F": False, "": default}.get(word, word)

    def count(self, keyword: str, default: int | None = None) -> int:
        """A keyword that must be a whole number from zero."""
        value = self.get(keyword, default)
        if type(value) is not int or value < 0:
            raise ValueError(f"{keyword} is {'missing' if value is None else repr(value)}")
        return value

    def with_value(self, keyword: str, value: int | str) -> Header:
        """The same with a card's value replaced and its comment kept, if there is such a card."""
        if keyword not in self._places:
            return self
        at, start = self._places[keyword]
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
    def name(self) -> str:
        return str(self.header.get("EXTNAME") or self.index)

    def is_called(self, name: str) -> bool:
        return name.strip().upper() in (str(self.index), self.name.upper())


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def read_hdus(file: StoredFile) -> list[Hdu]:
    hdus: list[Hdu] = []
    start = 0
    while not hdus or file.read(start, 8).tobytes() == b"XTENSION":
        try:
            hdu = _describe(len(hdus), _read_header(file, start), start)
        except ValueError as error:
            raise file.damaged(f"in the header of HDU {len(hdus)}, {error}") from error
        if (needed := hdu.data_start + hdu.data_bytes) > file.size:
            raise file.damaged(f"HDU {hdu.index} needs {needed:,} bytes, and it has {file.size:,}")
        hdus.append(hdu)
        start = hdu.end
    return hdus


def _read_header(file: StoredFile, start: int) -> Header:
    raw, step = bytearray(), 16 * BLOCK
    while len(raw) < MAX_HEADER_BLOCKS * BLOCK:
        more = file.read(start + len(raw), step).tobytes()
        end = _END.match(more)
        if end and padded(end.end()) <= len(more):
            return Header(bytes(raw) + more[: padded(end.end())])
        if len(more) < step:
            raise ValueError("the file ends early")
        raw += more
    raise ValueError(f"there is no END card in {MAX_HEADER_BLOCKS:,} blocks")


def _describe(index: int, header: Header, start: int) -> Hdu:
    bits = header.get("BITPIX")
    if type(bits) is not int or bits not in (8, 16, 32, 64, -32, -64):
        raise ValueError(f"BITPIX is {bits!r}")
    axes = tuple(header.count(f"NAXIS{i + 1}") for i in range(header.count("NAXIS")))
    items = math.prod(axes[1:] if header.get("GROUPS") is True else axes) if axes else 0
    items = header.count("GCOUNT", 1) * (header.count("PCOUNT", 0) + items)
    return Hdu(index, header, start, axes, abs(bits) // 8, items * abs(bits) // 8)
