"""An input file's bytes, compressed or not, and the tables that live in files."""

from __future__ import annotations

import bz2
import json
import os
import shutil
import tempfile
import time
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from isal import igzip, isal_zlib

from astrosplit._core.errors import FileError, MissingColumnError, RequestError, counted, listing
from astrosplit._core.progress import Advance
from astrosplit.io.table import BLOCK_BYTES, Column, RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel

Part = TypeVar("Part")

OWN_FOLDER = ".astrosplit"  # marks an output folder
COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh"}
# A file may unpack to the larger of these: so many bytes, or so many times its own size.
UNPACKED_BYTES, UNPACKED_RATIO = 2**30, 200
_CLOCK_TICK_NS = 2 * 10**9  # of the file systems whose dates are coarsest


@dataclass(frozen=True, eq=False)
class Stamp:
    """Equal for two looks at a file that did not change, from any process or host.

    A program can set a file's modification time back, but not its status change time. A `touch`,
    a `chmod` or a new hard link moves that too. So a small file is judged by its checksum, and
    a large one, which would take long to read, then counts as changed.
    """

    status: tuple[int, int, int]  # the size and those two times
    checksum: int | None
    is_settled: bool  # old enough for a further write to show in its times

    @classmethod
    def of(cls, path: Path, small: int = 2**20) -> Stamp:
        """`small` is the size up to which the content is read."""
        status = _status(path)
        is_settled = time.time_ns() - status[2] > _CLOCK_TICK_NS
        return cls(status, _checksum(path) if status[0] <= small else None, is_settled)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stamp):
            return NotImplemented
        if self.checksum is None or other.checksum is None:
            return self.status == other.status
        return (self.status[0], self.checksum) == (other.status[0], other.checksum)

    def __hash__(self) -> int:
        return self.status[0]

    def check(self, path: Path) -> None:
        """Raise a FileError unless the file is as it was."""
        try:
            if self.is_settled and _status(path) == self.status:
                return
            now = Stamp.of(path, -1 if self.checksum is None else self.status[0])
        except FileNotFoundError as error:
            raise FileError(
                f"{path} was deleted or moved after it was read.",
                "Put it back, or split it again where it is now.",
            ) from error
        except OSError as error:
            raise unreadable(path, error) from error
        if now != self:
            raise changed(path)


def _status(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checksum(path: Path) -> int:
    """A CRC alone would miss a change in content that is followed by its own CRC, as in gzip."""
    content = path.read_bytes()
    return int(isal_zlib.crc32(content) << 32 | isal_zlib.adler32(content))


class StoredFile:
    """Random access to a file. A compressed one is unpacked once, into a temporary file."""

    def __init__(self, path: Path, unpacked: Path | None = None) -> None:
        """`unpacked` is where several processes keep the one unpacked copy."""
        self.path = path
        self._absolute = self.plain_path = path.absolute()  # the caller may change folder later
        try:
            self.stamp = Stamp.of(path)
            with path.open("rb") as stream:
                self.compression = _compression(stream.read(3))
        except OSError as error:
            raise unreadable(path, error) from error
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
        self.stamp.check(self._absolute)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Check before and after. A change is the true cause of any error in between."""
        self.check_unchanged()
        try:
            yield
        finally:
            self.check_unchanged()

    def damaged(self, cause: object) -> FileError:
        return damaged(self.path, cause)

    def check_length(self, stated: int, found: int, by: str) -> None:
        """Hold a table to the number of rows that `by` states for it."""
        if stated != found:
            self.refuse_length(f"{by} states {counted(stated, 'row')}, and it holds {found:,}", by)

    def refuse_length(self, cause: str, by: str) -> None:
        """A stored side is spared if it is as it was written: some had their input's count."""
        for folder in self._absolute.parents:
            with suppress(OSError, ValueError, LookupError, TypeError):
                sizes = json.loads((folder / OWN_FOLDER / "files.json").read_bytes())["files"]
                if sizes[self._absolute.relative_to(folder).as_posix()] == self.stamp.status[0]:
                    return
        raise FileError(
            f"{self.path} is truncated or damaged: {cause}.",
            f"Download or export it again. If you changed its rows yourself, correct {by}.",
        )

    def _unpack(self, lasting: Path | None) -> None:
        handle, name = tempfile.mkstemp(prefix="astrosplit-", dir=lasting and lasting.parent)
        self.plain_path = Path(name)
        weakref.finalize(self, _remove_own, self.plain_path, os.getpid())
        try:
            with open(handle, "wb") as plain, self.path.open("rb") as raw:
                packed = _open(raw, "rb", self.compression)
                while plain.write(packed.read(BLOCK_BYTES)):
                    limit_unpacking(self.path, plain.tell(), raw.tell())
        except Exception as error:  # each decompressor has exceptions of its own
            self.plain_path.unlink()
            if isinstance(error, FileError | MemoryError):
                raise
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
    """A table in a file. Its sides are compressed as the file was.

    They have the file's suffix, or the class's if the file has none.
    """

    def __init__(self, file: StoredFile) -> None:
        self.file, self.size = file, file.size
        self.name, self.filename = str(file.path), file.path.name
        self.suffix = file.suffix or self.suffix + file.compression
        self.aligned: list[Any] = []  # the parts of the companions that are split too

    @abstractmethod
    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        """As `read`, which checks that the file has not changed."""

    @abstractmethod
    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """As `write`, without compression."""

    def companions(self) -> list[Companion]:
        return []

    def check_unchanged(self) -> None:
        self.file.check_unchanged()

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        with self.file.unchanged():
            return self.read_cells(names, advance)

    def align(self, aligned: Sequence[str] | None) -> list[str]:
        with self.file.unchanged():
            others = self.companions()
        as_long = [other for other in others if other.rows == self.rows > 0]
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

    def align_all(self) -> list[str]:
        return self.align([own.names[-1] for own in self.companions() if own.rows == self.rows > 0])

    def as_astropy(self) -> Any:
        return self.take(np.ones(self.rows, bool))

    def write(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        with self.file.unchanged():
            self.copy_rows(sides, paths, advance)
        if self.file.compression:
            in_parallel(self._compress, paths.values())

    def _compress(self, path: Path) -> None:
        unpacked = path.rename(path.with_name(f".{path.name}.plain"))
        with (
            unpacked.open("rb") as plain,
            path.open("wb") as raw,
            _open(raw, "wb", self.file.compression) as packed,
        ):
            shutil.copyfileobj(plain, packed, BLOCK_BYTES)
        unpacked.unlink()


def full_suffix(path: Path) -> str:
    """The format's suffix with any compression's, as in `.fits.gz`."""
    packed = path.suffix.lower() in COMPRESSIONS
    return path.with_suffix("").suffix + path.suffix if packed else path.suffix


def damaged(path: Path, cause: object) -> FileError:
    cause = " ".join(str(cause).split()).rstrip(".")[:300]  # a library may give several lines
    return FileError(f"{path} is truncated or damaged: {cause}.", "Download or export it again.")


def changed(path: Path) -> FileError:
    return FileError(
        f"{path} changed after it was read.",
        "Split it again once nothing writes to it, or sets its date or permissions.",
    )


def unreadable(path: Path, error: OSError) -> FileError:
    return FileError(
        f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions."
    )


def limit_unpacking(path: Path, unpacked: int, packed: int) -> None:
    """Refuse a file of which `packed` bytes give too many."""
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise FileError(
            f"{path} unpacks to over {UNPACKED_BYTES / 2**30:g} GiB and over {UNPACKED_RATIO} "
            "times its size, which is the limit.",
            "If it is sound, unpack it yourself, and give the unpacked file.",
        )


@contextmanager
def streamed(path: Path) -> Iterator[Any]:
    """The file's content, unpacked as it is read."""
    try:
        with path.open("rb") as raw:
            compression = _compression(raw.peek(3))
            yield _open(raw, "rb", compression) if compression else raw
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


def _open(raw: IO[bytes], mode: str, compression: str) -> Any:
    if compression == ".bz2":
        return bz2.open(raw, mode)
    return igzip.IGzipFile(mode=mode, fileobj=raw, mtime=0)  # the same rows give the same bytes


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
            with self.file.unchanged():
                self.copy_rows(mask.view(np.uint8), {1: path}, lambda rows: None)
            try:
                return self.load(path)
            except ValueError as error:  # in a column that the split never had to read
                raise FileError(
                    f"The rows of {self.name} cannot be loaded: {error}.",
                    "Save text as UTF-8, or use result.write, which copies rows as they are.",
                ) from error
