"""What goes to a side beside the main tables: whole files, listed files and companions."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import RequestError, listing
from astrosplit._core.progress import Advance
from astrosplit.columns.listed_files import ListedFiles
from astrosplit.columns.names import find_field
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.follow import on_side
from astrosplit.io.file_rows import FileTable
from astrosplit.io.inputs import is_folder
from astrosplit.kernels.arrays import Array
from astrosplit.output.side_files import (
    SideFiles,
    WriteOptions,
    below_folders,
    distinct_names,
    with_suffixes,
)
from astrosplit.rules.sides import EXCLUDED, SIDES


class Attachments:
    """`table_names` are those of the main tables in a side's folder, if they need a folder.

    `edits` has, for some of them, columns that must change to work there.
    """

    def __init__(self, made: Assignment, options: WriteOptions) -> None:
        scan, self._made, self._options = made.scan, made, options
        mains, whole = scan.items[: scan.mains], made.rows.whole_files
        self.table_names: list[str] | None = None
        self.edits: dict[int, dict[str, Array]] = {}
        self.findings, self.not_checked = list[str](), list[str]()
        self.record: dict[str, Any] = {}  # what `load` needs to know
        self._files: FileTable | None = None
        self._placed: list[tuple[int, str]] = []
        self._companions: list[dict[int, str]] = []
        if options.labels_only or not (whole or scan.followers or scan.listed):
            return
        sides = made.sides()[: scan.main_rows]
        items = [*([] if whole else mains), *(own.item for own in scan.followers)]
        names = distinct_names(items) if items else []
        self.table_names, names = names[: len(items) - len(scan.followers)], names[::-1]
        if whole:
            if options.format not in (None, "fits"):
                raise RequestError("Whole files cannot be converted.", "Leave out --format.")
            places = below_folders(mains, [own for own in scan.sources if is_folder(own)])
            self._place(scan.reader.table(0), places, np.arange(len(sides)), sides)
            self._note_absent_classes()
        elif scan.listed:
            self._place_listed(scan.listed, mains, sides)
        tables = [own.table for own in scan.followers]
        names = with_suffixes(names[: len(tables)][::-1], [table.suffix for table in tables])
        for own, bits, name in zip(scan.followers, made.following, names, strict=True):
            present = {*np.unique(sides[own.rows]).tolist()} - {EXCLUDED}
            present |= {EXCLUDED} if on_side(bits, EXCLUDED).any() else set()
            self._companions.append({side: f"{SIDES[side]}/{name}" for side in sorted(present)})
            own.table.rows = len(bits)
            if others := own.table.align_all():
                self.not_checked.append(f"What is in {listing(others)}, copied to every side.")
            if own.pointers and own.partner is not None:
                self.edits[own.partner] = own.pointers.counted_anew(sides[own.rows])
        if scan.followers or scan.listed:
            rows = dict(zip(SIDES, np.bincount(sides, minlength=len(SIDES)).tolist(), strict=True))
            self.record = {"format": 1, "rows": rows, "companions": names} | self.record

    @property
    def names(self) -> list[str]:
        return [
            *(n for _, n in self._placed),
            *(n for own in self._companions for n in own.values()),
        ]

    def add_tables(self, tables: SideFiles) -> None:
        self.record |= {"tables": tables.table_names} if self.record else {}
        for name in (
            name for name, uses in Counter([*tables.names, *self.names]).items() if uses > 1
        ):
            raise RequestError(f"Two files would both become {name}.", "Rename one of them.")

    def write(self, folder: Path, advance: Advance) -> None:
        if self._files:
            targets = [(row, f"{folder}/{name}") for row, name in self._placed]
            tell = advance if self._made.rows.whole_files else int
            self._files.place_files(targets, self._options.copy, tell)  # type: ignore[arg-type]
        followers = zip(self._made.scan.followers, self._made.following, strict=True)
        for (own, bits), names in zip(followers, self._companions, strict=False):
            paths = {side: folder / name for side, name in names.items()}
            if not (bits & bits - 1).any():
                own.table.write(_SIDE_OF_BIT[bits], paths, int)
            else:  # an id on two sides, as under a cut, takes its rows to both
                for side, path in paths.items():
                    own.table.write(on_side(bits, side).view(np.uint8), {1: path}, int)

    def _place(self, files: FileTable, places: Sequence[str], numbers: Array, sides: Array) -> None:
        pairs = dict.fromkeys(zip(numbers.tolist(), sides.tolist(), strict=True))
        self._files = files
        self._placed = [(n, f"{SIDES[side]}/{places[n]}") for n, side in pairs if n >= 0]
        if not self._options.copy:
            self.findings.append("The sides hold symbolic links to the files; --copy copies.")

    def _place_listed(self, listed: ListedFiles, mains: Sequence[Any], sides: Array) -> None:
        """Tables keep their folders too, so that their relative paths lead to the same files."""
        made, files = self._made, str(self._made.recipe.files)
        folders = [os.path.abspath(own.parent if isinstance(own, Path) else "") for own in mains]
        places = listed.places(root := os.path.commonpath(folders))
        self._place(listed.table, places, listed.of_rows, sides)
        assert self.table_names is not None
        for i, folder in enumerate(os.path.relpath(own, root) for own in folders):
            self.table_names[i] = os.path.normpath(f"{folder}/{Path(self.table_names[i]).name}")
            rows = range(*made.rows.file_starts[i : i + 2])
            cells = [listed.cells[row] for row in rows]
            moved = {
                k: os.path.relpath(places[listed.of_rows[rows[k]]], folder)
                for k, cell in enumerate(cells)
                if ".." in cell.split("/") and not os.path.isabs(cell)
            }
            for k, place in ((k, own) for k, own in moved.items() if own != cells[k]):
                if "{" in files:  # no column holds the path, so the pattern changes
                    fixed = files[: files.rfind("/", 0, files.index("{")) + 1]
                    start = place.removesuffix(cells[k].removeprefix(fixed))
                    self.record["files"] = start + files.removeprefix(fixed)
                else:
                    field = find_field(made.scan.table_of(i), files)
                    new = np.array([moved.get(k, cell) for k, cell in enumerate(cells)])
                    self.edits[i] = {field.name if field else files: new}
                    self.findings.append(f"Paths with '..' in {files!r} now lead into each side.")
                break

    def _note_absent_classes(self) -> None:
        folders = {tuple(name.split("/")[:2]) for _, name in self._placed if name.count("/") == 2}
        sides, classes = ({own[k] for own in folders} for k in (0, 1))
        absent = [f"{s}/{c}" for s in sorted(sides - {"excluded"}) for c in sorted(classes)]
        if absent := [own for own in absent if tuple(own.split("/")) not in folders]:
            self.findings.append(
                f"No file went to {listing(absent, 3)}. If folders are classes, a loader will "
                "number them differently on each side; --stratify spreads each class."
            )


_SIDE_OF_BIT = np.array([EXCLUDED, 0, 1, 0, 2, 0, 0, 0, EXCLUDED], np.uint8)
