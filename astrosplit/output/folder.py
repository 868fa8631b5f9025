"""Replaces our files in an output folder all together, and leaves the user's alone.

No system call swaps several files, so the swap goes through one link:

1. The new files are written under `.astrosplit/new`, and the old ones hard-linked under `old`.
2. `.astrosplit/view` points at `old`, and each visible name becomes a link through `view`.
3. `view` is pointed at `new`. This is the one moment at which anything visible changes.
4. Each file in `view` is moved over its link.

Wherever a run is killed, the folder shows one whole split, and step 4 tidies up on the next run.
Where the file system has no links, `new` is renamed to `view`, and only step 4 makes it whole.
"""

from __future__ import annotations

import ctypes
import errno
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from os.path import isdir, isfile, islink, lexists
from pathlib import Path

from astrosplit._core.errors import OutputError, Remedy, listing
from astrosplit.io.inputs import OWN_FOLDER

FOLDER_FORMAT = 1
_MANIFEST = f"{OWN_FOLDER}/files.json"
_ELSEWHERE = ("Write to a new folder", "--out NEW")
_RENAMEAT2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
_AT_FDCWD, _EXCHANGE, _LARGE_BYTES = -100, 2, 2**24


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._own = path / OWN_FOLDER
        self._new, self._old, self._view = (self._own / name for name in ("new", "old", "view"))
        self._affected, self._spare_link = self._own / "affected.json", self._own / "link"
        self._is_held = False

    def our_files(self) -> dict[str, int]:
        """The size of each file of the split that is here. Refuses a folder that is not ours."""
        if lexists(self.path) and not self.path.is_dir():
            raise OutputError(f"{self.path} exists, and is not a folder.", _ELSEWHERE)
        manifest = self.path / _MANIFEST
        if not manifest.exists():
            entries = sorted(self.path.iterdir()) if self.path.exists() else []
            unfinished = self._view.exists() or manifest.exists()  # another run may be writing
            if others := [e.name for e in entries if e != self._own and not unfinished]:
                raise OutputError(
                    f"{self.path} is not empty ({listing(others, 3)}), "
                    "and astrosplit did not make it.",
                    _ELSEWHERE,
                )
            return {}
        try:
            stored, files = _listed(manifest.read_bytes())
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise OutputError(f"{manifest} is damaged: {error}.", _ELSEWHERE) from error
        if stored != FOLDER_FORMAT:
            raise OutputError(
                f"{self.path} was written by a newer astrosplit.", "Upgrade,", _ELSEWHERE
            )
        return files

    def check_inputs(self, inputs: Sequence[Path]) -> None:
        if not ((files := self.our_files()) and inputs):
            return
        given = {os.path.basename(os.path.realpath(p) if islink(p) else p).lower() for p in inputs}
        given |= {p.name.lower() for p in inputs}
        alike = (name for name in files if name.rpartition("/")[2].lower() in given)
        ours = {_identity(self._at(name), False) for name in alike}
        for path in inputs:
            if ours and {_identity(path, False), _identity(path, True)} & ours:
                raise OutputError(
                    f"Writing to {self.path} would replace the input {path}.", _ELSEWHERE
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. If no split is in it afterwards, what was made for it is removed."""
        from filelock import FileLock

        if self._is_held:
            yield
            return
        made = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.our_files()
        try:
            self._own.mkdir(parents=True, exist_ok=True)
            with FileLock(self._own / "lock"):
                try:
                    self._settle()
                    self._is_held = True
                    yield
                except OSError as error:
                    if error.errno == errno.EFBIG and self._new.exists():  # it names no file
                        staged = (own for own in self._new.rglob("*") if not own.is_dir())
                        largest = max(staged, key=lambda own: own.lstat().st_size)
                        error.filename = str(largest.relative_to(self._new))
                    raise
                finally:
                    self._is_held = False
                    self._settle()
                    if not (self.path / _MANIFEST).exists():
                        shutil.rmtree(self._own, ignore_errors=True)
        finally:
            with suppress(OSError):  # stops at the first that is not empty
                for path in made:
                    path.rmdir()

    def stage(self, names: Sequence[str], untouched: Collection[str], *, replace: bool) -> Path:
        """The folder in which to write these files, if that would cost none of the user's.

        Ours count as the user's once they were edited, except those that will be `untouched`, and
        those that change anyway.
        """
        ours, folders = self.our_files(), _folders(names)
        blocked = [
            f for f in folders if f not in ours and (islink(self._at(f)) or isfile(self._at(f)))
        ]
        for name in (name for name in names if lexists(self._at(name))):
            inside = os.listdir(self._at(name)) if isdir(self._at(name)) else None
            is_ours = name in ours if inside is None else all(f"{name}/{n}" in ours for n in inside)
            blocked += [] if is_ours else [name]
        if blocked:
            raise OutputError(
                f"{self._at(blocked[0])} is in the way, and astrosplit did not write it.",
                "Move it,",
                _ELSEWHERE,
            )
        for name, size in () if replace else ours.items():
            if (
                name not in untouched
                and lexists(self._at(name))
                and os.lstat(self._at(name)).st_size != size
            ):
                raise OutputError(
                    f"{self._at(name)} was changed after astrosplit wrote it.",
                    _ELSEWHERE,
                    ("or discard the change and the earlier split", "--replace"),
                )
        _make_folders(self._new, [*names, _MANIFEST])
        return self._new.absolute()  # Arrow takes a relative path with a colon for an address

    def commit(self, names: Sequence[str], kept: Sequence[str] = ()) -> None:
        """Our files become those that are `kept`, and those that were staged."""
        ours = self.our_files()
        files = {name: ours[name] for name in kept}
        replaced = [name for name in ours if name not in files]
        files |= {name: os.lstat(f"{self._new}/{name}").st_size for name in names}
        manifest = json.dumps({"format": FOLDER_FORMAT, "files": files}, separators=(",\n", ": "))
        (self._new / _MANIFEST).write_text(manifest, encoding="utf-8")
        old = [name for name in [*replaced, _MANIFEST] if lexists(self._at(name))]
        affected = list(dict.fromkeys([*old, *names, _MANIFEST]))
        self._affected.write_text(json.dumps(affected), encoding="utf-8")
        for name in [*names, _MANIFEST] if old else ():
            if not islink(staged := f"{self._new}/{name}"):
                with open(staged, "rb+") as stream:  # on disk before the old ones go
                    os.fsync(stream.fileno())
        try:
            _make_folders(self._old, old)
            for name in old:
                os.link(self._at(name), f"{self._old}/{name}", follow_symlinks=False)
            self._link(str(self._view), self._old.name)
        except OSError:
            self._new.rename(self._view)
            return
        both = {*affected} & {*_folders(affected)}  # a file and a folder: only step 4 swaps those
        affected = [name for name in affected if name.partition("/")[0] not in both]
        _make_folders(self.path, affected)
        for name in affected:
            self._link(
                self._at(name), f"{'../' * name.count('/')}{OWN_FOLDER}/{self._view.name}/{name}"
            )
        self._link(str(self._view), self._new.name)

    def _at(self, name: str) -> str:
        return f"{self.path}/{name}"

    def _link(self, name: str, target: str) -> None:
        try:
            os.symlink(target, name)
        except FileExistsError:
            os.symlink(target, self._spare_link)
            os.replace(self._spare_link, name)

    def _move(self, staged: str, name: str) -> None:
        """ext4 waits for the disk when a file is renamed over another, but not in an exchange."""
        if _RENAMEAT2 and os.lstat(staged).st_size > _LARGE_BYTES and islink(name):
            self._spare_link.unlink(missing_ok=True)
            os.link(staged, self._spare_link)
            _RENAMEAT2(_AT_FDCWD, bytes(self._spare_link), _AT_FDCWD, os.fsencode(name), _EXCHANGE)
        os.replace(staged, name)  # which does nothing if both are one file by now

    def _settle(self) -> None:
        """Step 4, and the removal of all that was staged. Safe to repeat."""
        if self._view.exists():
            # The manifest moves last, so the one that counts is in one of these two places.
            manifests = [m for m in (self._view / _MANIFEST, self.path / _MANIFEST) if m.exists()]
            kept = {*_listed(manifests[0].read_bytes())[1], _MANIFEST} if manifests else set()
            affected = json.loads(self._affected.read_bytes())
            for name in (name for name in affected if name not in kept):
                if islink(self._at(name)) or isfile(self._at(name)):
                    os.unlink(self._at(name))
            for folder in reversed(_folders(affected)):
                with suppress(OSError):  # unless it is empty
                    os.rmdir(self._at(folder))
            _make_folders(self.path, affected := [name for name in affected if name in kept])
            for name in affected:
                with suppress(FileNotFoundError):
                    self._move(f"{self._view}/{name}", self._at(name))
        for path in (self._view, self._spare_link, self._affected, self._old, self._new):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


@contextmanager
def refusing(target: Path, *remedies: Remedy) -> Iterator[None]:
    """`target` is the folder or file that is being written."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        remedy = "Free some disk space, or choose a folder that you may write to."
        if error.errno == errno.EFBIG:
            cause = f"{error.filename or 'it'} would pass the limit on the size of a file"
            remedy = "Raise the limit (ulimit -f), or write to a disk that takes larger files."
        raise OutputError(
            f"{target} cannot be written: {cause}. What was there is unchanged.", remedy, *remedies
        ) from error


@lru_cache(maxsize=2)
def _listed(manifest: bytes) -> tuple[int, dict[str, int]]:
    """Its format, and the size of each file."""
    stored = json.loads(manifest)
    if stored["format"] != FOLDER_FORMAT:
        return stored["format"], {}
    files = {name: int(size) for name, size in stored["files"].items()}
    if any(name[0] == "/" or (".." in name and ".." in name.split("/")) for name in files):
        raise KeyError("it names a file outside the folder")
    return FOLDER_FORMAT, files


def _folders(names: Sequence[str]) -> list[str]:
    """All folders above these files, parents first."""
    direct = {name.rpartition("/")[0] for name in names} - {""}
    return sorted({p.as_posix() for one in direct for p in (Path(one), *Path(one).parents[:-1])})


def _make_folders(root: Path, names: Sequence[str]) -> None:
    for folder in ["", *_folders(names)]:
        (root / folder).mkdir(exist_ok=True)


def _identity(path: str | Path, follow_link: bool) -> object:
    """Equal for two names of one file."""
    with suppress(OSError):
        status = os.stat(path, follow_symlinks=follow_link)
        return status.st_dev, status.st_ino
    return path
