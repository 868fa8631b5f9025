"""An input file's bytes, compressed or not, and the tables that live in files."""

from __future__ import annotations

import bz2
import os
import shutil
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from isal import igzip, isal_zlib

from astrosplit._core.errors import FileError, MissingColumnError, RequestError, listing
from astrosplit._core.progress import Advance
from astrosplit.io.table import BLOCK_BYTES, RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel

Part = TypeVar("Part")

COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh"}


class StoredFile:
    """Random access to a file. A compressed one is unpacked once, into a temporary file."""

    def __init__(self, path: Path, unpacked: Path | None = None) -> None:
        """`unpacked` is where several processes keep the one unpacked copy."""
        self.path = self.plain_path = path
        self.stamp = self._current_stamp()
        with path.open("rb") as stream:
            magic = stream.read(3)
        self.compression = _compression(magic)
        if self.compression and unpacked and unpacked.exists():
            self.plain_path = unpacked
        elif self.compression:
            self._unpack(unpacked)
        self.size = self.plain_path.stat().st_size

    @property
    def suffix(self) -> str:
        return full_suffix(self.path)

    def read(self, start: int, length: int) -> Array:
        """Up to `length` bytes. Any thread may call this."""
        data = np.empty(max(0, min(length, self.size - start)), np.uint8)
        with self.plain_path.open("rb") as stream:
            stream.seek(start)
            if stream.readinto(data.data) < len(data):
                raise changed(self.path)
        return data

    def check_unchanged(self) -> None:
        if not self.compression and self._current_stamp() != self.stamp:
            raise changed(self.path)

    def damaged(self, cause: object) -> FileError:
        return damaged(self.path, cause)

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _unpack(self, lasting: Path | None) -> None:
        handle, name = tempfile.mkstemp(prefix="astrosplit-", dir=lasting and lasting.parent)
        self.plain_path = Path(name)
        weakref.finalize(self, _remove_own, self.plain_path, os.getpid())
        try:
            with open(handle, "wb") as plain, _open(self.path, "rb", self.compression) as packed:
                shutil.copyfileobj(packed, plain, BLOCK_BYTES)
        except Exception as error:  # each decompressor has exceptions of its own
            if isinstance(error, OSError) and error.errno:
                raise FileError(
                    f"{self.path} cannot be unpacked in {Path(name).parent}: {error.strerror}.",
                    "Free some space there, or set TMPDIR to a folder that has room.",
                ) from error
            raise self.damaged(error) from error
        if lasting:
            self.plain_path = self.plain_path.replace(lasting)


class Companion(NamedTuple):
    """Another part of a table's file that holds data."""

    noun: str
    names: tuple[str, ...]  # the first is shown
    rows: int
    part: Any  # as its format knows it; None if it cannot be split


def is_called(names: Sequence[str], name: str) -> bool:
    return name.strip().upper() in map(str.upper, names)


def chosen_tables(
    file: StoredFile, tables: Sequence[tuple[Sequence[str], Part]], wanted: str | None
) -> list[Part]:
    """Of a file's tables, each with its names, all or those that are `wanted`."""
    if not tables:
        raise MissingColumnError(f"{file.path} holds no table.", "Check the export that made it.")
    if chosen := [table for names, table in tables if wanted is None or is_called(names, wanted)]:
        return chosen
    raise RequestError(
        f"{file.path} has no table {wanted!r}; it has {listing(names[0] for names, _ in tables)}.",
        ("Name one of them", f"--hdu {tables[0][0][0]}"),
    )


class StoredTable(RowTable):
    """A table in a file. Its sides are compressed as the file was."""

    def __init__(self, file: StoredFile, usual_suffix: str) -> None:
        self.file, self.size = file, file.size
        self.name, self.filename = str(file.path), file.path.name
        self.suffix = file.suffix or usual_suffix + file.compression
        self.aligned: list[Any] = []  # the parts of the companions that are split too

    @abstractmethod
    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """As `write`, without compression."""

    def companions(self) -> list[Companion]:
        return []

    def align(self, aligned: Sequence[str] | None) -> list[str]:
        others = self.companions()
        as_long = [other for other in others if other.rows == self.rows]
        if aligned is None and as_long:
            names = ",".join(other.names[0] for other in as_long)
            raise RequestError(
                f"The {as_long[0].noun} {names} of {self.name} is as long as the table "
                f"({self.rows:,} rows). Copied whole, it could carry test data into train.",
                ("Split it with the table, row for row", f"--aligned {names}"),
                ("or copy it whole to every side", "--aligned none"),
            )
        chosen: dict[int, Companion] = {}
        for name in (name for name in aligned or [] if name.lower() != "none"):
            found = {id(other): other for other in as_long if is_called(other.names, name)}
            if not found or any(other.part is None for other in found.values()):
                raise RequestError(
                    f"{self.name} has no other uncompressed part {name!r} of {self.rows:,} rows.",
                    f"Those of that length are: {listing(o.names[0] for o in as_long) or 'none'}.",
                )
            chosen |= found
        self.aligned = [other.part for other in chosen.values()]
        return [f"{other.noun} {other.names[0]}" for other in others if id(other) not in chosen]

    def as_astropy(self) -> Any:
        return self.take(np.ones(self.rows, bool))

    def write(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        self._copy_checked(sides, paths, advance)
        if self.file.compression:
            in_parallel(self._compress, paths.values())

    def _copy_checked(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        self.file.check_unchanged()
        self.copy_rows(sides, paths, advance)
        self.file.check_unchanged()

    def _compress(self, path: Path) -> None:
        unpacked = path.rename(path.with_name(f".{path.name}.plain"))
        with unpacked.open("rb") as plain, _open(path, "wb", self.file.compression) as packed:
            shutil.copyfileobj(plain, packed, BLOCK_BYTES)
        unpacked.unlink()


def full_suffix(path: Path) -> str:
    """The format's suffix with any compression's, as in `.fits.gz`."""
    packed = path.suffix.lower() in COMPRESSIONS
    return path.with_suffix("").suffix + path.suffix if packed else path.suffix


def damaged(path: Path, cause: object) -> FileError:
    return FileError(f"{path} is truncated or damaged: {cause}.", "Download or export it again.")


def changed(path: Path) -> FileError:
    return FileError(
        f"{path} changed after it was read.", "Split it again once nothing writes to it."
    )


def unreadable(path: Path, error: OSError) -> FileError:
    return FileError(
        f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions."
    )


@contextmanager
def streamed(path: Path) -> Iterator[Any]:
    """The file's content, unpacked as it is read."""
    try:
        with path.open("rb") as stream:
            if not (compression := _compression(stream.peek(3))):
                yield stream
                return
        with _open(path, "rb", compression) as stream:
            yield stream
    except (OSError, EOFError, isal_zlib.error) as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from error
        raise damaged(path, error) from error


def write_at(path: Path, start: int, data: Any) -> None:
    """Write into an existing file. Threads may write different parts at once."""
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(data)


def _compression(magic: bytes) -> str:
    return next((suffix for suffix, start in COMPRESSIONS.items() if magic.startswith(start)), "")


def _open(path: Path, mode: str, compression: str) -> Any:
    if compression == ".bz2":
        return bz2.open(path, mode)
    return igzip.IGzipFile(str(path), mode, mtime=0)  # no date: the same rows give the same bytes


def _remove_own(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to the parent
        path.unlink(missing_ok=True)


class ReloadedTable(StoredTable):
    """One whose sides come into memory by being written, and then read by the usual library."""

    @abstractmethod
    def load(self, path: Path) -> Any:
        """A side that `copy_rows` wrote, as a table in memory."""

    def take(self, mask: Array) -> Any:
        with tempfile.TemporaryDirectory(prefix="astrosplit-") as folder:
            path = Path(folder, "side")
            self._copy_checked(mask.view(np.uint8), {1: path}, lambda rows: None)
            try:
                return self.load(path)
            except ValueError as error:  # in a column that the split never had to read
                raise FileError(
                    f"The rows of {self.name} cannot be loaded: {error}.",
                    "Save text as UTF-8, or use result.write, which copies rows as they are.",
                ) from error
