"""Stage 7: writes an assignment to an output folder, whole or not at all."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import OutputError
from astrosplit._core.progress import Advance, task
from astrosplit.auditing.commands import Flag, shortest_inputs
from astrosplit.auditing.remedies import Invocation
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.attachments import Attachments
from astrosplit.engine.remember import NewMemory, remember
from astrosplit.engine.scan import Reader, Scan, is_held
from astrosplit.engine.summarise import summarise
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import at_once
from astrosplit.output.assignments import (
    ASSIGNMENTS_NAME,
    LEAKS_NAME,
    write_assignments,
    write_leaks,
)
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import LEDGER_NAME, PAGE_NAME, REPORT_NAME, read_history
from astrosplit.output.link_files import link_files
from astrosplit.output.previous import PreviousRelease, holds_split, start_ledger
from astrosplit.output.recipe_file import RECIPE_NAME, recipe_text
from astrosplit.output.side_files import (
    LAYOUT_NAME,
    Edits,
    SideFiles,
    SideInput,
    WriteOptions,
    write_sides,
)
from astrosplit.report.model import Report


class Records(NamedTuple):
    """The report, and the files of the memory and the assignments."""

    report: Report
    names: list[str]
    write: Callable[[Path], Any]
    kept: Sequence[str] = ()  # the folder's files that stay


def whole_records(
    made: Assignment, report: Report, memory: NewMemory, on_sides: Sequence[str]
) -> Records:
    def write(staged: Path) -> None:
        at_once(partial(_write_assignments, made, staged), partial(memory.write, staged))

    return Records(report, [*memory.names, ASSIGNMENTS_NAME], write)


def write_split(
    made: Assignment,
    previous: PreviousRelease | None,
    folder: OutputFolder,
    options: WriteOptions,
    records_of: Callable[..., Records] = whole_records,
) -> Report:
    """`previous` is the split in the folder, if one is there."""
    scan, rows, out = made.scan, made.rows, folder.path
    is_batch = options.taken is not None
    old = previous.memory if previous and not (is_batch or options.replace) else None
    if old and old.appended and old.folder.resolve() == out.resolve():
        raise OutputError(
            f"{out} holds rows that were appended, and this run would replace them.",
            ("To add these rows", "--append"),
            ("To make a release of these rows alone", f"--previous {out} --out NEW"),
        )
    attached = Attachments(made, options)
    inputs = [] if options.labels_only or rows.whole_files else _describe_inputs(made, options)
    sides = SideFiles(
        scan.reader.parts[: len(inputs)], inputs, options, attached.table_names, attached.edits
    )
    attached.add_tables(sides)
    flags: list[Flag] = [("aligned", ",".join(options.aligned or ()) or None)]
    flags += [("copy", options.copy), ("format", options.format)]
    flags += [("previous", out), ("replace", True)] if made.earlier else []
    report, uses = summarise(made, None if is_batch else invocation_of(scan, str(out), flags))
    report.not_checked.extend([*sides.not_checked, *attached.not_checked])
    report.findings.extend([*sides.findings, *attached.findings])
    on_sides = [name for name, own in zip(sides.table_names, inputs, strict=True) if own.sides]
    records = records_of(made, report, remember(made, uses), attached.file_names or on_sides)
    report, (links, paths) = records.report, link_files(made.recipe, out)
    made.rows.forget()
    if scan.reader.held:  # copying the rows takes room of its own
        scan.reader.held.release()

    names = [*records.names, *sides.names, *attached.names, *[LAYOUT_NAME] * bool(attached.record)]
    names += [*links, LEDGER_NAME, RECIPE_NAME]
    with _staged(folder, scan.paths, names, options, records.kept) as staged:
        if holds_split(out) and not (previous and previous.is_still_in(out)):
            raise OutputError(
                f"Another run wrote to {out} while this one worked.", "Run this one again."
            )
        start_ledger(staged, out, report, previous, made.recipe_file, made.doubts)
        result = {"rows": report.rows, "digest": made.digest, "columns": rows.notes.columns}
        if attached.record:
            (staged / LAYOUT_NAME).write_text(json.dumps(attached.record, indent=1), "utf-8")
        for name, content in links.items():
            (staged / name).write_bytes(content)
        text = recipe_text(made.recipe, result, paths)
        (staged / RECIPE_NAME).write_text(text, "utf-8", "replace")
        with task("Writing", rows.count) as advance:
            jobs: list[Any] = [partial(_write_sides, made, sides, staged, advance)] * bool(inputs)
            jobs += [partial(attached.write, staged, advance)] * bool(attached.names)
            at_once(
                *jobs,
                partial(records.write, staged),
                partial(_write_report, report, staged, out, options),
            )
        sides.finish(staged)
        scan.check_unchanged()
    return report


def write_audit(made: Assignment, report: Report, out: Path, options: WriteOptions) -> None:
    with _staged(
        OutputFolder(out), made.scan.paths, [ASSIGNMENTS_NAME, LEAKS_NAME], options
    ) as staged:
        assert made.matches is not None
        leaks = ((kind, own, *made.matches.of(kind, own)) for kind, own in made.offending.items())
        write_leaks(staged / LEAKS_NAME, made.rows.files, made.rows.file_starts, leaks)
        _write_assignments(made, staged)
        _write_report(report, staged, out, options)


def invocation_of(scan: Scan, out: str = "split", flags: Sequence[Flag] = ()) -> Invocation:
    companions = shortest_inputs(scan.companions)
    return Invocation(
        scan.urls or shortest_inputs(scan.sources), out, [*flags, ("with", companions)]
    )


def _batches(made: Assignment) -> list[list[int]]:
    """The parts that one task takes: files that start in one partition, or else a single part."""
    reader = made.scan.reader
    starts = np.searchsorted(made.rows.starts, reader.starts[:-1], side="right")
    together = [
        starts[i] if own.path and not reader.held else ~i
        for i, own in enumerate(reader.parts)
        if own.given < made.scan.mains
    ]
    return [list(own) for _, own in groupby(range(len(together)), together.__getitem__)]


def _describe_inputs(made: Assignment, options: WriteOptions) -> list[SideInput]:
    reader, sides = made.scan.reader, made.sides

    def describe(parts: list[int]) -> list[SideInput]:
        return [SideInput.of(reader.table(i), _sides_of(reader, sides, i), options) for i in parts]

    return [
        own
        for some in made.rows.executor.run("Writing", describe, [*zip(_batches(made))])
        for own in some
    ]


def _write_sides(made: Assignment, files: SideFiles, folder: Path, advance: Advance) -> None:
    reader, contents = made.scan.reader, made.scan.contents
    tell = advance if reader.held else _tell_nobody
    step = partial(
        _write_parts, reader, made.sides, folder, files.of_inputs, files.edits, files.options, tell
    )
    calls = [(batch, contents[batch[0]]) for batch in _batches(made)]
    for call in (call for call in calls if is_held(call[1])):
        step(*call)
    made.rows.executor.run("Writing", step, [call for call in calls if not is_held(call[1])])
    return None


def _write_parts(
    reader: Reader,
    sides: Callable[[], Array],
    folder: Path,
    names: Sequence[Mapping[int, str]],
    edits: Edits,
    options: WriteOptions,
    advance: Advance,
    parts: list[int],
    content: Any,
) -> None:
    for part in (part for part in parts if names[part]):
        table, own = reader.table(part, content), _sides_of(reader, sides, part)
        if not reader.held:
            SideInput.of(table, own, options)  # which aligns the table that was opened anew
            for name in names[part].values():
                (folder / name).unlink(missing_ok=True)  # what a worker left when it died
        given, _, _, first, _ = reader.parts[part]
        changed = {name: cells[first:][: len(own)] for name, cells in edits.get(given, {}).items()}
        write_sides(table, own, folder, names[part], changed, options, advance)


def _sides_of(reader: Reader, sides: Callable[[], Array], part: int) -> Array:
    return sides()[reader.starts[part] : reader.starts[part + 1]]


def _tell_nobody(rows: int) -> None:
    """A worker cannot reach the progress bar."""


def _write_assignments(made: Assignment, staged: Path) -> None:
    partitions = zip(made.outcomes, made.groups, made.folds or repeat(None), strict=False)
    mains = made.scan.mains
    files, starts = made.rows.files[:mains], made.rows.file_starts[: mains + 1]
    write_assignments(staged / ASSIGNMENTS_NAME, files, starts, partitions)


def _write_report(report: Report, staged: Path, out: Path, options: WriteOptions) -> None:
    (staged / REPORT_NAME).write_text(report.to_json(), "utf-8")
    if options.html:
        page = report.to_html()
        if not report.audit:
            from astrosplit.report.ledger_section import with_history

            page = with_history(page, read_history(staged, out))
        (staged / PAGE_NAME).write_text(page, "utf-8", "replace")


@contextmanager
def _staged(
    folder: OutputFolder,
    inputs: Sequence[Path],
    own: list[str],
    options: WriteOptions,
    kept: Sequence[str] = (),
) -> Iterator[Path]:
    """A place for the common files and the command's `own`, of which the last marks it."""
    out, names = folder.path, [*own, REPORT_NAME, *[PAGE_NAME] * options.html]
    has_rows = own[-1] == RECIPE_NAME and not options.labels_only
    smaller = [("To write the labels without the rows", "--labels-only")] * has_rows
    with refusing(out, *smaller), folder.locked():
        folder.check_inputs(inputs)
        if (earlier := folder.our_files()) and own[-1] not in earlier:
            raise OutputError(
                f"{out} holds the output of another astrosplit command.",
                ("Write to a new folder", "--out NEW"),
            )
        yield folder.stage(names, {LEDGER_NAME, PAGE_NAME, *kept}, replace=options.replace)
        folder.commit(names, kept)
