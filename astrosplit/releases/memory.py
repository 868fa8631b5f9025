"""Reads and writes memory.npz, and its parts in memory/. Each array has a checksum.

For each rule it holds the tables of `identifiers.py`. Its `groups` have a `side`, the `key` that
first placed each, their `rows` if the rule balances, and the sides on which they were `seen` if it
only reports. In a part they have their `number` among all parts. The entry `USES` holds what each
side has used of each dependency.

In a folder that is appended to, memory.npz only lists the segments of `index.py`, which are Arrow
IPC files in memory/.
"""

from __future__ import annotations

import json
import os
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError
from astrosplit.calibration.dependencies import dependency_key
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.kernels.threads import blocks
from astrosplit.parallel.tables import Tables, length, map_tables, stacked_columns, write_tables
from astrosplit.releases.identifiers import NAMES, names_in
from astrosplit.releases.index import Index, as_memory

MEMORY_FORMAT = 3  # 1 had no tracks, span or parts; 2 had no twins, and no uses but those purged
MEMORY_NAME = "memory.npz"
USES = "dependencies"
_BYTES_A_ROW, _BYTES_OF_HEADERS = 32, 6_000
RESTORE = "Restore it from a backup,", ("or start anew", "--replace")
_OLD_NAMES = {
    "groups": "group",
    "hashes": "hash",
    "sides": "side",
    "keys": "key",
    "numbers": "number",
}
_DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_PARSING = threading.Lock()


class Segment(NamedTuple):
    name: str
    size: int
    checksum: int


@dataclass(frozen=True)
class Memory:
    """What a folder remembers. Its groups are read a part at a time."""

    folder: Path
    releases: tuple[str, ...]  # a mark of each run that wrote it, the latest last
    parts: Mapping[str, list[str]]  # the files of each rule
    rows: int  # about how many rows would take as much room
    written_with: Mapping[str, Any]  # the digest and the recipe; empty before format 3
    segments: Mapping[str, list[Segment]] = field(default_factory=dict)  # of each rule
    appended: Mapping[str, Any] = field(default_factory=dict)  # see `engine/append.py`
    migrated: Callable[[Tables], Tables] = dict  # the first part of the sources, brought up to date

    @classmethod
    def open(cls, folder: Path) -> Memory:
        with _opened(folder / MEMORY_NAME) as (contents, _, _):
            listed = contents.get("parts", {})
            rules = [*contents["rules"], *[USES] * bool(contents.get("purges"))]
            parts = {rule: listed.get(rule, [MEMORY_NAME]) for rule in rules}
            names = {name for own in parts.values() for name in own}
            segments = {
                rule: [Segment(*one) for one in own]
                for rule, own in contents.get("segments", {}).items()
            }
            names |= {one.name for own in segments.values() for one in own}
            if any(os.path.isabs(name) or ".." in name for name in names):
                raise ValueError("it names a file outside its folder")
            sizes = ((folder / name).stat().st_size - _BYTES_OF_HEADERS for name in names)
            rows = max(0, sum(sizes)) // _BYTES_A_ROW
            marks = tuple(contents["releases"])
            written, appended = contents.get("written_with", {}), contents.get("appended", {})
            return cls(folder.absolute(), marks, parts, rows, written, segments, appended)

    def index(self, rule: str, checked_from: int | None = None) -> Index:
        """A check reads a segment whole, so it is only for those that are read whole anyway."""
        if rule not in self.segments:
            return Index.of(self.read(rule, i) for i in range(len(self.parts.get(rule, ()))))
        found = []
        for number, (name, size, checksum) in enumerate(self.segments[rule]):
            with _refusing_damage(path := self.folder / name):
                checked = checked_from is not None and number >= checked_from
                if path.stat().st_size != size or (checked and _checksum(path) != checksum):
                    raise ValueError("its checksum is wrong")
                found.append(map_tables(path))
        return Index(found)

    def read(self, rule: str, part: int) -> Tables:
        if rule in self.segments:
            return as_memory(self.index(rule, 0).whole())
        with _opened(self.folder / self.parts[rule][part]) as (contents, names, array):
            if self.written_with and tuple(contents["releases"]) != self.releases:
                raise ValueError("it was written by another run than the rest")
            if rule not in contents["rules"]:
                return _old_purges(contents["purges"], array)
            prefix, spaces = f"{list(contents['rules']).index(rule)}.", contents["rules"][rule]
            tables: Tables = {}
            for name in (name for name in names if name.startswith(prefix) or name == "numbers"):
                table, _, column = name.removeprefix(prefix).rpartition(".")
                if table.startswith("names."):
                    table = NAMES + spaces[int(table.removeprefix("names."))]
                table = table or ("span" if column == "span" else "groups")
                tables.setdefault(table, {})[_OLD_NAMES.get(column, column)] = array(name)
            for own in (own for own in tables.values() if "lengths" in own):
                own["text"] = Text(own["text"], offsets_of(own.pop("lengths")))
        tables = {name: own for name, own in tables.items() if length(own) or name == "groups"}
        return self.migrated(tables) if (rule, part) == ("sources", 0) else tables


def write_memory(path: Path, rules: Mapping[str, Tables], **contents: Any) -> None:
    arrays: dict[str, Array] = {}
    for i, tables in enumerate(rules.values()):
        stems = {space: f"names.{j}." for j, space in enumerate(names_in(tables))}
        for table, columns in tables.items():
            stem = stems.get(table, "" if table in ("groups", "span") else f"{table}.")
            if (text := columns.get("text")) is not None:
                lengths = np.diff(text.offsets)
                lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
                columns = columns | {"text": text.content, "lengths": lengths}
            arrays |= {f"{i}.{stem}{name}": values for name, values in columns.items()}
    spaces = {r: [own.removeprefix(NAMES) for own in names_in(t)] for r, t in rules.items()}
    with zipfile.ZipFile(path, "w") as archive:
        listed = json.dumps(
            {"format": MEMORY_FORMAT, "rules": spaces, "arrays": [*arrays], **contents}
        )
        archive.writestr(zipfile.ZipInfo("contents.json"), listed)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                header = np.lib.format.header_data_from_array_1_0(array)
                np.lib.format.write_array_header_1_0(stream, header)
                stream.write(np.ascontiguousarray(array).ravel().view(np.uint8).data)


def write_segment(folder: Path, name: str, tables: Tables) -> Segment:
    with (path := folder / name).open("wb") as stream:
        write_tables(stream, tables)
    return Segment(name, path.stat().st_size, _checksum(path))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _old_purges(names: list[str], array: Callable[[str], Array]) -> Tables:
    """Before format 3, `2023-09-13` did not have the hash of `20230913`."""
    (dashed, compact), tables = _date_hashes(), {}
    for i, name in enumerate(names):
        sides = []
        for bit, side in ((1, "development"), (2, "test")):
            keys = array(f"purge.{i}.{side}")
            keys = np.append(keys, compact[np.isin(dashed, keys)])
            sides.append({"key": keys, "bits": np.full(len(keys), bit, np.uint16)})
        tables[NAMES + dependency_key(name)] = stacked_columns(sides)
    return tables


@cache
def _date_hashes() -> tuple[Array, Array]:
    dates = np.arange("1850", "2100", dtype="M8[D]").astype(str).tolist()
    return md5_hashes(Text.of(dates)), md5_hashes(Text.of(own.replace("-", "") for own in dates))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], list[str], Callable[[str], Array]]]:
    """A file's list of contents, the names of its arrays, and a way to read them."""

    def array(name: str) -> Any:
        with archive.open(f"{name}.npy") as stream:
            with _PARSING:  # Python 3.11 can fail when two threads parse at once
                np.lib.format.read_magic(stream)
                shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            found = np.empty(shape, dtype)
            raw = found.reshape(-1).view(np.uint8)
            filled = sum(stream.readinto(raw[own].data) for own in blocks(len(raw), 2**20))  # type: ignore[attr-defined]
            if filled < len(raw) or stream.read():  # the checksum is tested only at the end
                raise ValueError(f"{name} has the wrong length")
            return found

    with _refusing_damage(path), zipfile.ZipFile(path) as archive:
        contents = json.loads(archive.read("contents.json"))
        if contents["format"] not in range(1, MEMORY_FORMAT + 1):
            raise FileError(
                f"{path} has format {contents['format']!r}; 1 to {MEMORY_FORMAT} are known.",
                "Upgrade astrosplit.",
            )
        names = [name.removesuffix(".npy") for name in archive.namelist()[1:]]
        if contents.get("arrays", names) != names:
            raise ValueError("its list of arrays has changed")
        yield contents, names, array


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except _DAMAGE as error:
        raise FileError(
            f"The memory {path} is missing or damaged: {error}.",
            "Without it, sources could change side.",
            *RESTORE,
        ) from error
