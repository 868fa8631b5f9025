"""Parquet folders whose layout means something: HATS catalogues, and `key=value` folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from astrosplit._core.errors import FileError
from astrosplit.io.saving import FORMATS

_PROPERTIES = ("hats.properties", "properties")
_PIXEL = re.compile(r"dataset/Norder=(\d+)/Dir=\d+/Npix=(\d+)\b.*$")
_KEY = re.compile(r"([^=]+)=(.*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"
# They describe the whole catalogue, or files that a side lacks.
_STALE = re.compile(r"hats_(estsize|skymap\w*|max_bytes)|moc_sky_fraction")


def read_properties(folder: Path, names: Sequence[str] = _PROPERTIES) -> dict[str, str]:
    """Empty if the folder has none."""
    for name in names:
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            lines = (folder / name).read_text("utf-8", "replace").splitlines()
            pairs = (line.partition("=") for line in lines if "=" in line and line[0] != "#")
            return {key.strip(): value.strip() for key, _, value in pairs}
    return {}


def hats_rows(folder: Path) -> list[Path] | None:
    """The folders that hold the rows of a HATS catalogue or collection; None if it is neither.

    A collection's margins and indexes repeat rows, and are left out.
    """
    collection = read_properties(folder, ["collection.properties"])
    if primary := collection.get("hats_primary_table_url"):
        found = (
            hats_rows(folder / primary)
            if (folder / primary).resolve() != folder.resolve()
            else None
        )
        if not found:
            raise FileError(
                f"The HATS collection {folder} lacks its catalogue {primary!r}.",
                "Download that too, or name the catalogue's own folder.",
            )
        return found
    kind = read_properties(folder).get("dataproduct_type")
    if kind is None or not (folder / "dataset").is_dir():
        return None
    return [] if kind in ("margin", "index") else sorted((folder / "dataset").glob("Norder=*"))


def hats_root(path: Path) -> Path | None:
    """The catalogue that a file is a pixel of."""
    full = os.path.abspath(path).replace(os.sep, "/")
    pixel = _PIXEL.search(full)
    return Path(full[: pixel.start()]) if pixel else None


def folder_keys(path: Path) -> dict[str, str]:
    """What the folders just above a file say of all its rows, as in `band=g/part-0.parquet`."""
    keys = {}
    for folder in reversed(os.path.abspath(path).split(os.sep)[:-1]):
        if not (found := _KEY.fullmatch(folder)):
            break
        keys[found[1]] = "" if found[2] == _NULL else unquote(found[2])
    return keys


@dataclass(frozen=True)
class Partitioning:
    """Each input's place in the one folder that they all belong to."""

    root: Path
    names: list[str]
    properties: Mapping[str, str]  # empty unless it is a HATS catalogue

    @classmethod
    def of(cls, items: Sequence[Any]) -> Partitioning | None:
        if not all(isinstance(own, Path) and own.suffix in FORMATS["parquet"] for own in items):
            return None
        if not hats_root(items[0]) and len({item.parent for item in items}) == 1:
            return None
        roots = {_root(item) for item in items} if _root(items[0]) else {None}
        if len(roots) > 1 or (root := roots.pop()) is None:
            return None
        names = [Path(os.path.abspath(item)).relative_to(root).as_posix() for item in items]
        return cls(root, names, read_properties(root) if hats_root(items[0]) else {})

    @property
    def records(self) -> list[str]:
        """The files that make a side a catalogue."""
        own = [*_PROPERTIES, "partition_info.csv", "dataset/_common_metadata", "dataset/_metadata"]
        return own if self.properties else []

    def write_records(self, folder: Path, names: Iterable[str]) -> None:
        """For the side in `folder`, once its files of these names are written."""
        import pyarrow.parquet as pq

        pixels, footers = set(), []
        for name in names:
            pixels |= {(int(order), int(pixel)) for order, pixel in _PIXEL.findall(name)}
            footers.append(pq.read_metadata(folder / name))
            footers[-1].set_file_path(name.removeprefix("dataset/"))
        schema = footers[0].schema.to_arrow_schema()
        pq.write_metadata(schema, folder / "dataset/_common_metadata")
        alike = all(footer.schema.equals(footers[0].schema) for footer in footers)
        rows = sum(footer.num_rows for footer in footers)
        for footer in footers[1:] if alike else ():
            footers[0].append_row_groups(footer)
        whole = footers[0] if alike else pq.read_metadata(folder / "dataset/_common_metadata")
        whole.write_metadata_file(folder / "dataset/_metadata")

        ordered = sorted(pixels, key=lambda own: own[1] << 2 * (29 - own[0]))
        lines = [f"{order},{pixel}\n" for order, pixel in [("Norder", "Npix"), *ordered]]
        (folder / "partition_info.csv").write_text("".join(lines))
        properties = {k: v for k, v in self.properties.items() if not _STALE.fullmatch(k)}
        properties["obs_collection"] = f"{properties.get('obs_collection', 'split')}_{folder.name}"
        properties |= {"hats_nrows": str(rows), "hats_order": str(max(pixels)[0])}
        text = "".join(f"{key}={value}\n" for key, value in properties.items())
        for name in _PROPERTIES:
            (folder / name).write_text(f"#HATS catalog\n{text}", "utf-8")


def _root(path: Path) -> Path | None:
    depth = len(folder_keys(path))
    return hats_root(path) or (Path(os.path.abspath(path)).parents[depth] if depth else None)
