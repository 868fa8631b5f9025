"""An input file's bytes, compressed or not, and the tables that live in files."""

from __future__ import annotations

import bz2
import os
import shutil
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from astrosplit.errors import FileError
from astrosplit.formats.table import BLOCK_BYTES, RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel
from astrosplit.progress import Advance

COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh"}


class StoredFile:
    """Random access to a file. A compressed one is unpacked once, into a temporary file."""

    def __init__(self, path: Path) -> None:
        self.path = self.plain_path = path
        self._stamp = self._current_stamp()
        with path.open("rb") as stream:
            magic = stream.read(3)
        self.compression = _compression(magic)
        if self.compression:
            self._unpack()
        self.size = self.plain_path.stat().st_size

    @property
    def suffix(self) -> str:
        """The format's suffix with any compression's, as in `.fits.gz`."""
        packed = self.path.suffix.lower() in COMPRESSIONS
        return self.path.with_suffix("").suffix + self.path.suffix if packed else self.path.suffix

    def read(self, start: int, length: int) -> Array:
        """Up to `length` bytes. Any thread may call this."""
        data = np.empty(max(0, min(length, self.size - start)), np.uint8)
        with self.plain_path.open("rb") as stream:
            stream.seek(start)
            if stream.readinto(data.data) < len(data):
                raise self._changed()
        return data

    def check_unchanged(self) -> None:
        if not self.compression and self._current_stamp() != self._stamp:
            raise self._changed()

    def damaged(self, cause: object) -> FileError:
        return damaged(self.path, cause)

    def _changed(self) -> FileError:
        return FileError(
            f"{self.path} changed after it was read.", "Split it again once nothing writes to it."
        )

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _unpack(self) -> None:
        handle, name = tempfile.mkstemp(prefix="astrosplit-")
        self.plain_path = Path(name)
        weakref.finalize(self, _remove_own, self.plain_path, os.getpid())
        try:
            with open(handle, "wb") as plain, _open(self.path, "rb", self.compression) as packed:
                shutil.copyfileobj(packed, plain, BLOCK_BYTES)
        except Exception as error:  # each decompressor has exceptions of its own
            if isinstance(error, OSError) and error.errno:
                raise FileError(
                    f"{self.path} cannot be unpacked in {tempfile.gettempdir()}: {error.strerror}.",
                    "Free some space there, or set TMPDIR to a folder that has room.",
                ) from error
            raise self.damaged(error) from error


class StoredTable(RowTable):
    """A table in a file. Its sides are compressed as the file was."""

    def __init__(self, file: StoredFile, usual_suffix: str) -> None:
        self.file, self.size = file, file.size
        self.name, self.filename = str(file.path), file.path.name
        self.suffix = file.suffix or usual_suffix + file.compression

    @abstractmethod
    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """As `write`, without compression."""

    @abstractmethod
    def load(self, path: Path) -> Any:
        """A side that `copy_rows` wrote, as a table in memory."""

    def write(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        self._copy_checked(sides, paths, advance)
        if self.file.compression:
            in_parallel(self._compress, paths.values())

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

    def _copy_checked(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        self.file.check_unchanged()
        self.copy_rows(sides, paths, advance)
        self.file.check_unchanged()

    def _compress(self, path: Path) -> None:
        unpacked = path.rename(path.with_name(f".{path.name}.plain"))
        with unpacked.open("rb") as plain, _open(path, "wb", self.file.compression) as packed:
            shutil.copyfileobj(plain, packed, BLOCK_BYTES)
        unpacked.unlink()


def damaged(path: Path, cause: object) -> FileError:
    return FileError(f"{path} is truncated or damaged: {cause}.", "Download or export it again.")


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
