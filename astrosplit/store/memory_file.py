"""Reads and writes memory.npz. Each array in it has a checksum, so damage cannot pass unseen."""

from __future__ import annotations

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.errors import FileError
from astrosplit.kernels.sky_tracks import Tracks
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.memory.evidence import Evidence, Names, Outlines, Places
from astrosplit.memory.remembered import Exposure, Memory, Remembered

MEMORY_FORMAT = 2  # 1 had no tracks and no span
MEMORY_NAME = "memory.npz"
_PARTS: dict[str, Any] = {"places": Places, "outlines": Outlines, "tracks": Tracks}


def write_memory(memory: Memory, path: Path) -> None:
    arrays: dict[str, Any] = {}
    for i, own in enumerate(memory.rules.values()):
        arrays |= {f"{i}.sides": own.sides, f"{i}.keys": own.keys, f"{i}.rows": own.rows}
        arrays[f"{i}.span"] = np.array(own.evidence.span)
        for kind in _PARTS:
            part = getattr(own.evidence, kind)._asdict()
            arrays |= {f"{i}.{kind}.{name}": array for name, array in part.items()}
        for j, names in enumerate(own.evidence.names.values()):
            lengths = np.diff(names.text.offsets)
            lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
            parts = {
                "groups": names.groups,
                "hashes": names.hashes,
                "lengths": lengths,
                "text": names.text.content,
            }
            arrays |= {f"{i}.names.{j}.{name}": array for name, array in parts.items()}
    for i, exposure in enumerate(memory.purges.values()):
        arrays |= {f"purge.{i}.{name}": array for name, array in exposure._asdict().items()}
    contents = {
        "format": MEMORY_FORMAT,
        "releases": memory.releases,
        "rules": {name: list(own.evidence.names) for name, own in memory.rules.items()},
        "purges": list(memory.purges),
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("contents.json"), json.dumps(contents))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(
                    stream, np.lib.format.header_data_from_array_1_0(array)
                )
                stream.write(np.ascontiguousarray(array).ravel().view(np.uint8).data)


def read_memory(folder: Path, *, only_releases: bool = False) -> Memory:
    path = folder / MEMORY_NAME
    try:
        with zipfile.ZipFile(path) as archive:
            contents = json.loads(archive.read("contents.json"))
            if contents["format"] not in (1, MEMORY_FORMAT):
                raise FileError(
                    f"{path} has format {contents['format']!r}; 1 to {MEMORY_FORMAT} are known.",
                    "Upgrade astrosplit.",
                )
            if only_releases:
                return Memory(releases=tuple(contents["releases"]))
            return _unpack(archive, contents)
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


def _unpack(archive: zipfile.ZipFile, contents: dict[str, Any]) -> Memory:
    def array(name: str) -> Any:
        with archive.open(f"{name}.npy") as stream:
            found = np.lib.format.read_array(stream)
            if stream.read():  # the checksum is tested only at the end
                raise ValueError(f"{name} has the wrong length")
            return found

    def names(stem: str) -> Names:
        text = Text(array(f"{stem}.text"), offsets_of(array(f"{stem}.lengths")))
        return Names(array(f"{stem}.groups"), array(f"{stem}.hashes"), text)

    rules = {}
    for i, (rule, spaces) in enumerate(contents["rules"].items()):
        sides = array(f"{i}.sides")
        dated = contents["format"] > 1
        parts = {
            kind: part(*(array(f"{i}.{kind}.{name}") for name in part._fields))
            for kind, part in _PARTS.items()
            if dated or part is not Tracks
        }
        parts |= {"span": tuple(array(f"{i}.span").tolist())} if dated else {}
        named = {space: names(f"{i}.names.{j}") for j, space in enumerate(spaces)}
        evidence = Evidence(len(sides), named, **parts)
        rules[rule] = Remembered(evidence, sides, array(f"{i}.keys"), array(f"{i}.rows"))
    purges = {
        name: Exposure(*(array(f"purge.{i}.{side}") for side in Exposure._fields))
        for i, name in enumerate(contents["purges"])
    }
    return Memory(rules, purges, tuple(contents["releases"]))
