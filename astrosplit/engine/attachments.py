"""What goes to a side beside the main tables: whole files, listed files and companions."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import RequestError, counted, listing
from astrosplit._core.progress import Advance
from astrosplit.columns.listed_files import ListedFiles
from astrosplit.columns.names import find_field
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.follow import on_side
from astrosplit.io.file_rows import FileTable
from astrosplit.io.inputs import files_under, is_folder
from astrosplit.kernels.arrays import Array
from astrosplit.output.side_files import (
    SideFiles,
    WriteOptions,
    below_folders,
    distinct_names,
    with_suffixes,
)
from astrosplit.rules.sides import EXCLUDED, SIDES

_OLD_SIDES = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


class Attachments:
    """`table_names` are those of the main tables in a side's folder, if they need a folder.

    `edits` has, for some of them, columns that must change to work there.
    """

    def __init__(self, made: Assignment, options: WriteOptions) -> None:
        scan, self._made, self._options = made.scan, made, options
        mains, whole = scan.items[: scan.mains], made.rows.whole_files
        self.table_names: list[str] | None = None
        self.file_names: list[str] = []  # of whole files, likewise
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
            places = below_folders(mains, folders := [*filter(is_folder, scan.sources)])
            self.file_names = places = options.unused(places)
            self._place(scan.reader.table(0), places, np.arange(len(sides)), sides)
            self._note_folders(folders, [*mains, *(own.item for own in scan.followers)])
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
        self._placed = [(n, f"{SIDES[side]}/{places[n]}") for n, side in pairs]
        if not self._options.copy:
            self.findings.append("The sides hold symbolic links to the files; --copy copies.")

    def _place_listed(self, listed: ListedFiles, mains: Sequence[Any], sides: Array) -> None:
        """Tables keep their folders too, so that their relative paths lead to the same files."""
        made, files = self._made, str(self._made.recipe.files).split(",")
        patterns, (listing_rows, listed_numbers) = files.copy(), listed.entries
        folders = [os.path.abspath(own.parent if isinstance(own, Path) else "") for own in mains]
        places = listed.places(root := os.path.commonpath(folders))
        self._place(listed.table, places, listed_numbers, sides[listing_rows])
        assert self.table_names is not None
        for i, folder in enumerate(os.path.relpath(own, root) for own in folders):
            self.table_names[i] = os.path.normpath(f"{folder}/{Path(self.table_names[i]).name}")
            rows = slice(*made.rows.file_starts[i : i + 2])
            for k, given in enumerate(files):
                cells, numbers = [own[k] for own in listed.cells[rows]], listed.of_rows[rows, k]
                new = [
                    os.path.relpath(places[number], folder)
                    if ".." in cell.split("/") and not os.path.isabs(cell)
                    else cell
                    for cell, number in zip(cells, numbers.tolist(), strict=True)
                ]
                if not (moved := [own for own in zip(cells, new, strict=True) if own[0] != own[1]]):
                    continue
                if "{" in given:  # no column holds the path, so the pattern changes
                    fixed = given[: given.rfind("/", 0, given.index("{")) + 1]
                    start = moved[0][1].removesuffix(moved[0][0].removeprefix(fixed))
                    patterns[k] = start + given.removeprefix(fixed)
                    self.record["files"] = ",".join(patterns)
                else:
                    field = find_field(made.scan.table_of(i), given)
                    self.edits.setdefault(i, {})[field.name if field else given] = np.array(new)
                    self.findings.append(f"Paths with '..' in {given!r} now lead into each side.")

    def _note_folders(self, inputs: Sequence[Any], taken: Sequence[Any]) -> None:
        """What a loader would make of the sides, and what the input folders hold besides."""
        parts = [name.split("/") for _, name in self._placed]
        if old := sorted({own[1] for own in parts if own[2:] and own[1].lower() in _OLD_SIDES}):
            self.findings.append(
                f"The sides have folders called {listing(old)}, which a loader takes for sides or "
                "classes. To merge them, give those folders as the inputs."
            )
        folders = {(own[0], own[1]) for own in parts if len(own) == 3 and own[0] != "excluded"}
        sides, classes = (sorted({own[k] for own in folders}) for k in (0, 1))
        absent = [f"{s}/{c}" for s in sides for c in classes if (s, c) not in folders]
        if absent and len(folders) > len(classes):  # else a folder is an object
            self.findings.append(
                f"No file went to {listing(absent, 3)}. If folders are classes, a loader will "
                "number them differently on each side; --stratify spreads each class."
            )
        used = {own.name for own in taken if isinstance(own, Path)}
        for folder in inputs:
            if others := [
                own.name
                for own in files_under(Path(folder).expanduser(), set())
                if own.name not in used
            ]:
                words = f"{counted(len(others), 'other file')} in {folder}, such as {others[0]}"
                self.not_checked.append(f"What was left out: {words}.")


_SIDE_OF_BIT = np.array([EXCLUDED, 0, 1, 0, 2, 0, 0, 0, EXCLUDED], np.uint8)
