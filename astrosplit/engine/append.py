"""Adds a batch of rows, such as a night, to a folder. No earlier side file is written again.

Beside the index, the memory has `appended`: the number of `batches`, the `next_number` of a group,
and the `inputs` and `columns` of `admit.py`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import NoRowsError, OutputError, RequestError, counted
from astrosplit.columns.dataset import Dataset
from astrosplit.engine.admit import Input, describe_columns, file_print, new_inputs, row_prints
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.extend import extension_of, listed_rows
from astrosplit.engine.remember import NewMemory
from astrosplit.engine.run import ReleaseOptions, run_split
from astrosplit.engine.scan import Scan, ScanOptions
from astrosplit.engine.totals import accumulated
from astrosplit.engine.write import Records, write_split
from astrosplit.io.stored import full_suffix
from astrosplit.kernels.groupwise import codes_per_group
from astrosplit.kernels.text import offsets_of
from astrosplit.output.assignments import (
    ASSIGNMENTS_NAME,
    CONFLICTS_NAME,
    read_assignments,
    write_assignments,
    write_conflicts,
)
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import REPORT_NAME
from astrosplit.output.previous import PreviousRelease, holds_split, predecessor
from astrosplit.output.side_files import LAYOUT_NAME, WriteOptions
from astrosplit.parallel.tables import Tables, length, taken
from astrosplit.releases.index import Index, segment_of
from astrosplit.releases.memory import MEMORY_NAME, Memory, write_memory, write_segment
from astrosplit.report.model import Report
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import SIDES, sides_of

_FEWEST_MERGED, _MOST_MERGED_BYTES = 4, 2**28  # of segments
_ELSEWHERE = ("Continue the split in a new folder", "--previous DIR --out NEW")


def append_split(
    out: Path,
    sources: list[Any],
    recipe: Recipe,
    release: ReleaseOptions,
    reading: ScanOptions,
    writing: WriteOptions,
    approve: Callable[[Assignment], None] = lambda made: None,
) -> Report:
    """Other runs wait until this one has written. If the folder has the rows, nothing changes."""
    with refusing(out), (folder := OutputFolder(out)).locked():
        if release.previous and release.previous.resolve() == out.resolve():
            release = release._replace(previous=None)
        elif release.previous and holds_split(out):  # its first batch has made the exception
            release = release._replace(advance=False, fresh_test=False)
        release = release._replace(previous=predecessor(out, release.previous), append=True)
        batch = Batch(folder, release.previous == out and not release.replace, release.all_new)
        try:
            made, previous = run_split(sources, recipe, release, reading, batch.admit)
        except NoRowsError as error:
            if not batch.stored:
                raise
            nothing = [f"{error.cause} Nothing was changed."]
            return replace(Report.of(batch.stored), findings=nothing, warnings=[])
        with closing(made.rows.executor):
            if batch.stored and previous and previous.exceptions:
                raise RequestError(
                    f"That would move rows that are in {out} already.",
                    ("Give all rows again, for a new folder", f"--previous {out} --out NEW"),
                )
            approve(made)
            taken_names = frozenset(own.on_sides.lower() for own in batch.inputs if own.on_sides)
            made = replace(made, follows_digest=batch.stored.get("digest", ""))
            return write_split(
                made, previous, folder, replace(writing, taken=taken_names), batch.records
            )


def preview_batch(
    sources: list[Any], recipe: Recipe, release: ReleaseOptions, reading: ScanOptions
) -> tuple[Assignment, PreviousRelease | None]:
    """The sides that the rows would get now. The folder need not exist yet."""
    if not (folder := release.previous) or not holds_split(folder):
        return run_split(sources, recipe, release._replace(previous=None), reading)
    with OutputFolder(folder).locked() if os.access(folder, os.W_OK) else nullcontext():
        return run_split(sources, recipe, release, reading)


class Batch:
    """What the folder holds before the batch, and the files that record both."""

    def __init__(self, folder: OutputFolder, in_place: bool, all_new: bool) -> None:
        self._folder, self._all_new = folder, all_new
        self._memory = Memory.open(folder.path) if in_place else None
        self._state = dict(self._memory.appended) if self._memory else {}
        self._files: dict[str, Callable[[Path], Any]] = {}  # each, and how to write it
        self._new: list[Input] = []
        self.stored = json.loads((folder.path / REPORT_NAME).read_bytes()) if in_place else {}
        self.inputs = [Input(*own) for own in self._state.get("inputs", ())]
        if in_place and not self._state:
            self._take_in_files()

    def admit(self, scan: Scan) -> list[int]:
        found = new_inputs(scan, self.inputs)
        self._new = [*found.values()]
        return [*found]

    def records(
        self, made: Assignment, report: Report, memory: NewMemory, on_sides: Sequence[str]
    ) -> Records:
        columns = describe_columns(made, self._state.get("columns", {}), self._all_new)
        if self.stored and self.stored["whole_files"] != report.whole_files:
            raise RequestError("Whole files and rows of tables cannot share a side.", _ELSEWHERE)
        indexes = made.earlier.indexes if made.earlier else {}
        number = self._state.get("batches", int(bool(self.stored)))
        if self.stored and not self._state:
            self._take_in_rows(made)
        first_number = self._state.get("next_number") or self._first_free(indexes)
        added = extension_of(made, memory.rules, first_number, self.stored.get("rows", 0))
        named = [*on_sides, *[None] * len(self._new)]
        inputs = [
            *self.inputs,
            *(own._replace(on_sides=n) for own, n in zip(self._new, named, strict=False)),
        ]
        names, starts = _distinct(inputs), offsets_of([own.rows for own in inputs])

        rows = np.concatenate([*made.outcomes]), added.groups, None
        self._files[_part(ASSIGNMENTS_NAME, number)] = lambda path: write_assignments(
            path, names[len(self.inputs) :], made.rows.file_starts, [rows]
        )
        if length(added.conflicts):
            places = [own.on_sides or "" for own in inputs]
            self._files[_part(CONFLICTS_NAME, number)] = lambda path: write_conflicts(
                path, names, places, starts, added.conflicts
            )
        state = {"batches": number + 1, "next_number": added.next_number, "columns": columns}
        plans = {
            rule: self._plan(rule, indexes.get(rule, Index()), added.segments.get(rule, {}))
            for rule in {**indexes, **added.segments}
            if added.segments.get(rule) or indexes.get(rule, Index()).segments
        }
        fresh = [f"memory/{i}-{number:06}.arrow" for i in range(len(plans))]

        def write(staged: Path) -> None:
            for name, write_one in self._files.items():
                write_one(staged / name)
            segments = {
                rule: [*kept, write_segment(staged, name, last)]
                for (rule, (kept, last)), name in zip(plans.items(), fresh, strict=True)
            }
            contents = {"segments": segments, "appended": state | {"inputs": inputs}}
            write_memory(
                staged / MEMORY_NAME, {r: {} for r in plans}, **contents, **memory.contents
            )

        lasting = {own.name for kept, _ in plans.values() for own in kept}
        tops = {*SIDES, ASSIGNMENTS_NAME, CONFLICTS_NAME}
        ours = self._folder.our_files() if self.stored else ()
        kept = [n for n in ours if n in lasting or ("/" in n and n.partition("/")[0] in tops)]
        sides = ", ".join(f"{own.rows:,} {name}" for name, own in report.sides.items() if own.rows)
        report.findings.insert(0, f"This batch added {counted(report.rows, 'row')}: {sides}.")
        report = accumulated(report, self.stored, made, added) if self.stored else report
        if not report.sides["test"].rows:
            report.findings.append("The test has no rows yet.")
        names_written = [*self._files, *fresh, MEMORY_NAME]
        return Records(replace(report, batches=number + 1), names_written, write, kept)

    def _first_free(self, indexes: Mapping[str, Index]) -> int:
        """Above the numbers of a memory that was stored whole, and of its rows that had no key."""
        groups = (own["groups"] for i in indexes.values() for own in i.segments if "groups" in own)
        return max((int(own["group"][-1]) + 1 for own in groups), default=0) + self.stored.get(
            "rows", 0
        )

    def _plan(self, rule: str, index: Index, last: Tables) -> tuple[list[Any], Tables]:
        """The segments to keep, and the one to write: the last few merge when they have grown.

        So a row is written again only a few times, and the segments stay few.
        """
        stored = self._memory.segments.get(rule, []) if self._memory else []
        start, size = (
            len(stored),
            sum(getattr(c, "nbytes", 0) for t in last.values() for c in t.values()),
        )
        while start and stored[start - 1].size <= min(size + 2**16, _MOST_MERGED_BYTES - size):
            start, size = start - 1, size + stored[start - 1].size
        if len(stored) - start + 1 < _FEWEST_MERGED:
            start = len(stored)
        elif self._memory:
            index = self._memory.index(rule, checked_from=start)
        return stored[:start], Index([*index.segments[start:], last]).whole()

    def _take_in_files(self) -> None:
        """The sides of a split that was written whole become those of a first batch."""
        out, stored, of_inputs = self._folder.path, self.stored, dict[str, list[Path]]()
        stem = Path(stored["inputs"][0]["name"].replace("the table", "table-0"))
        for name in self._folder.our_files():
            side, _, rest = name.partition("/" if "/" in name else ".")
            if side in SIDES and "/" not in name:
                rest = f"{stem.name.removesuffix(full_suffix(stem))}.{rest}"
                self._files[f"{side}/{rest}"] = partial(os.link, out / name)
            if side in SIDES:
                of_inputs.setdefault(rest, []).append(out / name)
        filled = [own for own in stored["inputs"] if own["rows"]]
        if (out / LAYOUT_NAME).exists() or len(of_inputs) != len(filled):
            raise OutputError(
                f"Rows cannot be added to the sides in {out}: they were not written, or are no "
                "plain tables or files.",
                _ELSEWHERE,
            )
        for own, (name, paths) in zip(filled, of_inputs.items(), strict=True):
            if stored["whole_files"]:
                prints = [file_print(path) for path in paths if path.exists()]
            else:
                prints = [
                    row_prints(p.table) for p in Dataset([*paths], lambda _: (), per_file=False)
                ]
            mark = int(np.concatenate([np.zeros(0, np.uint64), *prints]).sum())
            self.inputs.append(Input(own["name"], own["rows"], mark, name))

    def _take_in_rows(self, made: Assignment) -> None:
        """Its assignments become a first part, and its rows go into the index."""
        outcomes, groups = read_assignments(self._folder.path / ASSIGNMENTS_NAME)
        names, starts = _distinct(self.inputs), offsets_of([own.rows for own in self.inputs])
        self._files[_part(ASSIGNMENTS_NAME, 0)] = lambda path: write_assignments(
            path, names, starts, [(outcomes, groups, None)]
        )
        assert made.earlier is not None
        rule = next((own.rule for own in made.results if own.placement is made.placement), None)
        if rule and (name := rule.memory_name or "") in made.earlier.indexes:
            (segment,), count = made.earlier.indexes[name].segments, self.stored["groups"]
            rows = listed_rows(groups, sides := sides_of(outcomes), starts, 0)
            segment |= segment_of({"rows": taken(rows, rows["group"] < count)})
            on = codes_per_group(sides, np.where(groups < count, groups, -1), count + 1)
            for own in filter(None, (segment["groups"], made.earlier.touched[name]["groups"])):
                own["on"] = on[np.minimum(own["group"], count)]


def _part(folder: str, batch: int) -> str:
    return f"{folder}/part-{batch:06}.parquet"


def _distinct(inputs: Sequence[Input]) -> list[str]:
    """Their names, numbered where one is used again."""
    names: dict[str, None] = {}
    for number, own in enumerate(inputs, start=1):
        names[f"{own.name} ({number})" if own.name in names else own.name] = None
    return [*names]
