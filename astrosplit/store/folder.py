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

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from astrosplit.errors import OutputError, listing
from astrosplit.formats.inputs import OWN_FOLDER

FOLDER_FORMAT = 1
_MANIFEST = f"{OWN_FOLDER}/files.json"
_ELSEWHERE = ("Write to a new folder", "--out NEW")


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._own = path / OWN_FOLDER
        self._new, self._old, self._view = (self._own / name for name in ("new", "old", "view"))

    def our_files(self) -> dict[str, int]:
        """The size of each file of the split that is here. Refuses a folder that is not ours."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise OutputError(f"{self.path} exists, and is not a folder.", _ELSEWHERE)
        manifest = self.path / _MANIFEST
        if not manifest.exists():
            entries = sorted(self.path.iterdir()) if self.path.exists() else []
            unfinished = self._view.exists()
            if others := [e.name for e in entries if e != self._own and not unfinished]:
                raise OutputError(
                    f"{self.path} is not empty ({listing(others, 3)}), "
                    "and astrosplit did not make it.",
                    _ELSEWHERE,
                )
            return {}
        try:
            stored = json.loads(manifest.read_bytes())
            if stored["format"] != FOLDER_FORMAT:
                raise OutputError(
                    f"{self.path} was written by a newer astrosplit.", "Upgrade,", _ELSEWHERE
                )
            files = {name: int(size) for name, size in stored["files"].items()}
            if any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
                raise KeyError("it names a file outside the folder")
        except OutputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise OutputError(f"{manifest} is damaged: {error}.", _ELSEWHERE) from error
        return files

    def check_inputs(self, inputs: Sequence[Path]) -> None:
        ours = {_identity(self.path / name) for name in self.our_files()}
        for path in inputs:
            if _identity(path) in ours:
                raise OutputError(
                    f"Writing to {self.path} would replace the input {path}.", _ELSEWHERE
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. If no split is in it afterwards, what was made for it is removed."""
        from filelock import FileLock

        made = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.our_files()
        try:
            self._own.mkdir(parents=True, exist_ok=True)
            with FileLock(self._own / "lock"):
                try:
                    self._settle()
                    yield
                finally:
                    self._settle()
                    if not (self.path / _MANIFEST).exists():
                        shutil.rmtree(self._own, ignore_errors=True)
        finally:
            with suppress(OSError):  # stops at the first that is not empty
                for path in made:
                    path.rmdir()

    def stage(self, names: Sequence[str], *, replace: bool) -> Path:
        """The folder in which to write these files, if that would cost none of the user's."""
        ours = self.our_files()
        for name in names:
            target = self.path / name
            parents = [self.path / parent for parent in Path(name).parents[:-1]]
            blocked = [p for p in parents if p.is_symlink() or p.is_file()]
            if blocked or target.is_dir() or (os.path.lexists(target) and name not in ours):
                raise OutputError(
                    f"{(blocked or [target])[0]} is in the way, and astrosplit did not write it.",
                    "Move it,",
                    _ELSEWHERE,
                )
        for name, size in () if replace else ours.items():
            if (self.path / name).is_file() and (self.path / name).stat().st_size != size:
                raise OutputError(
                    f"{self.path / name} was changed after astrosplit wrote it.",
                    _ELSEWHERE,
                    ("or discard the change and the earlier split", "--replace"),
                )
        for name in [*names, _MANIFEST]:
            (self._new / name).parent.mkdir(parents=True, exist_ok=True)
        return self._new

    def commit(self, names: Sequence[str]) -> None:
        files = {name: (self._new / name).stat().st_size for name in names}
        manifest = json.dumps({"format": FOLDER_FORMAT, "files": files}, indent=1)
        (self._new / _MANIFEST).write_text(manifest, encoding="utf-8")
        old = [name for name in [*self.our_files(), _MANIFEST] if (self.path / name).is_file()]
        affected = list(dict.fromkeys([*old, *names, _MANIFEST]))
        (self._own / "affected.json").write_text(json.dumps(affected), encoding="utf-8")
        for name in [*names, _MANIFEST] if old else ():
            with (self._new / name).open("rb+") as stream:  # on disk before the old ones go
                os.fsync(stream.fileno())
        try:
            self._old.mkdir()
            for name in old:
                (self._old / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.path / name, self._old / name)
            self._link(self._view, self._old)
        except OSError:
            self._new.rename(self._view)
            return
        for name in affected:
            self._link(self.path / name, self._view / name)
        self._link(self._view, self._new)

    def _link(self, name: Path, target: Path) -> None:
        name.parent.mkdir(parents=True, exist_ok=True)
        (self._own / "link").symlink_to(os.path.relpath(target, name.parent))
        os.replace(self._own / "link", name)

    def _settle(self) -> None:
        """Step 4, and the removal of all that was staged. Safe to repeat."""
        if self._view.exists():
            current = (
                self._view / _MANIFEST
                if (self._view / _MANIFEST).exists()
                else self.path / _MANIFEST
            )
            kept = (
                {*json.loads(current.read_bytes())["files"], _MANIFEST}
                if current.exists()
                else set()
            )
            for name in json.loads((self._own / "affected.json").read_bytes()):
                source, target = self._view / name, self.path / name
                if source.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(source, target)
                elif name not in kept or not target.exists():
                    target.unlink(missing_ok=True)
                    with suppress(OSError):
                        for parent in Path(name).parents[:-1]:
                            (self.path / parent).rmdir()
        for path in (
            self._view,
            self._own / "link",
            self._own / "affected.json",
            self._old,
            self._new,
        ):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _identity(path: Path) -> object:
    """Equal for two names of one file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return path
