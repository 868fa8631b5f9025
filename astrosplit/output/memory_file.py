"""Reads and writes memory.npz. Each array in it has a checksum, so damage cannot pass unseen."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError
from astrosplit._core.resources import require_memory
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, Tracks
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.output.former_positions import with_files_read_again
from astrosplit.releases.evidence import Evidence, Names, Outlines, Places
from astrosplit.releases.remembered import Exposure, Memory, Remembered, joined_parts

MEMORY_FORMAT = 2  # 1 had no tracks, no span and no parts
BYTES_A_PLACE = 21  # and about as many for a name
MEMORY_NAME = "memory.npz"
_PARTS: dict[str, Any] = {"places": Places, "outlines": Outlines, "tracks": Tracks}


class Contents(NamedTuple):
    """What a memory holds, without its groups."""

    releases: tuple[str, ...]
    purges: dict[str, Exposure]
    spans: dict[str, Span]  # of each rule
    moving: bool  # whether it has tracks
    parts: dict[str, list[str]]  # the files that hold each rule's groups
    size: int  # of all its files, in bytes


def write_memory(
    memory: Memory,
    path: Path,
    *,
    parts: Mapping[str, list[str]] | None = None,
    numbers: Array | None = None,
    moving: bool = False,
) -> None:
    """A run in partitions leaves its groups in `parts`, and says whether any has tracks.

    A part is a memory of one rule, with the `numbers` that its groups have among all parts.
    """
    arrays: dict[str, Any] = {} if numbers is None else {"numbers": numbers}
    for i, own in enumerate(memory.rules.values()):
        arrays |= {f"{i}.sides": own.sides, f"{i}.keys": own.keys, f"{i}.rows": own.rows}
        arrays[f"{i}.span"] = np.array(own.evidence.span)
        for kind in _PARTS:
            part = getattr(own.evidence, kind)._asdict()
            arrays |= {f"{i}.{kind}.{name}": array for name, array in part.items()}
        for j, names in enumerate(own.evidence.names.values()):
            lengths = np.diff(names.text.offsets)
            lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
            stored = {
                "groups": names.groups,
                "hashes": names.hashes,
                "lengths": lengths,
                "text": names.text.content,
            }
            arrays |= {f"{i}.names.{j}.{name}": array for name, array in stored.items()}
    for i, exposure in enumerate(memory.purges.values()):
        arrays |= {f"purge.{i}.{name}": array for name, array in exposure._asdict().items()}
    contents = {
        "format": MEMORY_FORMAT,
        "releases": memory.releases,
        "rules": {name: list(own.evidence.names) for name, own in memory.rules.items()},
        "purges": list(memory.purges),
        "parts": parts or {},
        "moving": moving or any(len(own.evidence.tracks.ra) for own in memory.rules.values()),
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("contents.json"), json.dumps(contents))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(
                    stream, np.lib.format.header_data_from_array_1_0(array)
                )
                stream.write(np.ascontiguousarray(array).ravel().view(np.uint8).data)


def read_contents(folder: Path) -> Contents:
    with _opened(folder / MEMORY_NAME) as (contents, array):
        dated, listed = contents["format"] > 1, contents.get("parts", {})
        parts = {rule: listed.get(rule, [MEMORY_NAME]) for rule in contents["rules"]}
        names = {name for own in parts.values() for name in own}
        if any(os.path.isabs(name) or ".." in name for name in names):
            raise ValueError("it names a file outside its folder")
        return Contents(
            tuple(contents["releases"]),
            {
                name: Exposure(*(array(f"purge.{i}.{side}") for side in Exposure._fields))
                for i, name in enumerate(contents["purges"])
            },
            {
                r: tuple(array(f"{i}.span").tolist()) if dated else NO_SPAN
                for i, r in enumerate(parts)
            },
            contents.get("moving", False),
            parts,
            sum((folder / name).stat().st_size for name in names),
        )


def read_memory(folder: Path) -> Memory:
    contents, rules = read_contents(folder), {}
    require_memory(2 * contents.size, f"Loading the memory of {folder}", "Use a larger machine.")
    for rule, names in contents.parts.items():
        parts = [read_part(folder / name, rule) for name in names]
        rules[rule] = parts[0][0] if names == [MEMORY_NAME] else joined_parts(parts)
    return with_files_read_again(Memory(rules, contents.purges, contents.releases), folder)


def read_part(path: Path, rule: str) -> tuple[Remembered, Array]:
    """Some groups of a rule, and their numbers among all its groups."""
    with _opened(path) as (contents, array):

        def names(stem: str) -> Names:
            text = Text(array(f"{stem}.text"), offsets_of(array(f"{stem}.lengths")))
            return Names(array(f"{stem}.groups"), array(f"{stem}.hashes"), text)

        i, dated = list(contents["rules"]).index(rule), contents["format"] > 1
        sides = array(f"{i}.sides")
        parts = {
            kind: part(*(array(f"{i}.{kind}.{name}") for name in part._fields))
            for kind, part in _PARTS.items()
            if dated or part is not Tracks
        }
        parts |= {"span": tuple(array(f"{i}.span").tolist())} if dated else {}
        named = {space: names(f"{i}.names.{j}") for j, space in enumerate(contents["rules"][rule])}
        evidence = Evidence(len(sides), named, **parts)
        numbers = np.arange(len(sides)) if path.name == MEMORY_NAME else array("numbers")
        return Remembered(evidence, sides, array(f"{i}.keys"), array(f"{i}.rows")), numbers


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Callable[[str], Array]]]:
    """A file's list of contents, and a way to read its arrays."""

    def array(name: str) -> Any:
        with archive.open(f"{name}.npy") as stream:
            found = np.lib.format.read_array(stream)
            if stream.read():  # the checksum is tested only at the end
                raise ValueError(f"{name} has the wrong length")
            return found

    try:
        with zipfile.ZipFile(path) as archive:
            contents = json.loads(archive.read("contents.json"))
            if contents["format"] not in (1, MEMORY_FORMAT):
                raise FileError(
                    f"{path} has format {contents['format']!r}; 1 to {MEMORY_FORMAT} are known.",
                    "Upgrade astrosplit.",
                )
            yield contents, array
    except FileError:
        raise
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise FileError(
            f"The memory {path} is missing or damaged: {error}.",
            "Without it, sources could change side.",
            "Restore it from a backup,",
            ("or start anew", "--replace"),
        ) from error
