"""Parquet folders whose layout means something: HATS catalogues, and `key=value` folders."""

from __future__ import annotations

import csv
import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from astrosplit._core.errors import FileError, listing, shell_word
from astrosplit.io.saving import FORMATS
from astrosplit.kernels.threads import in_parallel

_PROPERTIES = ("hats.properties", "properties")
_PIXEL = re.compile(r"dataset/Norder=(\d+)/Dir=\d+/Npix=(\d+)\b.*$")
_KEY = re.compile(r"([^=]+)=(.*)")
_REPEATS = ("margin", "index")  # the kinds of catalogue that repeat another's rows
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
    if primary := read_properties(folder, ["collection.properties"]).get("hats_primary_table_url"):
        if not _is_catalogue(folder / primary):
            raise FileError(
                f"The HATS collection {folder} lacks its catalogue {primary!r}.",
                "Download that too, or name the catalogue's own folder.",
            )
        return [folder / primary]
    if _is_catalogue(folder):
        return sorted((folder / "dataset").glob("Norder=*"))
    return [] if read_properties(folder).get("dataproduct_type") in _REPEATS else None


def _is_catalogue(folder: Path) -> bool:
    kind = read_properties(folder).get("dataproduct_type")
    return kind not in (None, *_REPEATS) and (folder / "dataset").is_dir()


def check_complete(folder: Path, files: Iterable[Path]) -> None:
    """Hold a folder to what it states of its Parquet files, which are among `files`."""
    if _is_catalogue(folder):
        _check_catalogue(folder, list(files))
    elif (footer := _footer(folder / "_metadata")) is not None and footer.num_columns:
        listed = {footer.row_group(i).column(0).file_path for i in range(footer.num_row_groups)}
        if absent := sorted(name for name in listed if name and not (folder / name).exists()):
            raise _incomplete(folder, f"its _metadata lists {listing(absent, 3)}, which it lacks")


def _check_catalogue(folder: Path, files: Sequence[Path]) -> None:
    present = {pixel for file in files for pixel in _PIXEL.findall(file.as_posix())}
    with suppress(FileNotFoundError, KeyError), (folder / "partition_info.csv").open() as stream:
        listed = [(line["Norder"], line["Npix"]) for line in csv.DictReader(stream)]
        if absent := [
            f"Norder={n} Npix={pixel}" for n, pixel in listed if (n, pixel) not in present
        ]:
            raise _incomplete(
                folder,
                f"it lacks {len(absent):,} of the {len(listed):,} partitions in its "
                f"partition_info.csv ({listing(absent, 3)})",
            )
    # A file with no sound footer is left to its reader to refuse.
    counts = in_parallel(lambda file: getattr(_footer(file), "num_rows", None), files)
    stated, found = read_properties(folder).get("hats_nrows", ""), sum(filter(None, counts))
    if stated.isdecimal() and None not in counts and found != int(stated):
        cause = f"its hats_nrows states {int(stated):,} rows, and it holds {found:,}"
        raise _incomplete(folder, cause)


def _footer(path: Path) -> Any:
    if not path.is_file():
        return None
    import pyarrow.parquet as pq

    with suppress(OSError, ValueError):
        return pq.read_metadata(path.absolute())


def _incomplete(folder: Path, cause: str) -> FileError:
    rows = folder / "dataset" if _is_catalogue(folder) else folder
    pattern = f"{glob.escape(str(rows))}/**/*.parquet"
    return FileError(
        f"{folder} is incomplete or damaged: {cause}.",
        "Download or export it again.",
        f"To split the files that are there, give the pattern {shell_word(pattern)}",
    )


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
