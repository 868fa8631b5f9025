"""Writes an assignment to an output folder, whole or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from astrosplit.auditing.commands import Flag, shortest_inputs
from astrosplit.auditing.examination import examine_assignment
from astrosplit.auditing.remedies import Invocation
from astrosplit.errors import OutputError, counted
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import at_once
from astrosplit.progress import task
from astrosplit.remembering import read_ahead, remember
from astrosplit.report.build import build_report
from astrosplit.report.model import Report
from astrosplit.splitting import Assignment
from astrosplit.store.assignments import (
    ASSIGNMENTS_NAME,
    LEAKS_NAME,
    write_assignments,
    write_leaks,
)
from astrosplit.store.folder import OutputFolder, refusing
from astrosplit.store.ledger_file import LEDGER_NAME, append_entry, read_history
from astrosplit.store.memory_file import MEMORY_NAME, write_memory
from astrosplit.store.recipe_file import RECIPE_NAME, recipe_text
from astrosplit.store.side_files import SideFiles, WriteOptions
from astrosplit.store.succession import Succession, holds_split

REPORT_NAME, PAGE_NAME = "report.json", "report.html"


def check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse an unusable folder before any work is done."""
    with refusing(out):
        OutputFolder(out).check_inputs(inputs)


def write_split(
    assignment: Assignment,
    folds: Array | None,
    succession: Succession | None,
    out: Path,
    options: WriteOptions,
) -> Report:
    """`succession` is that of `out`, if a split is there."""
    data, sides = assignment.data, SideFiles(assignment, options)
    flags: list[Flag] = [
        ("aligned", ",".join(options.aligned or ()) or None),
        ("copy", options.copy),
        ("format", options.format),
    ]
    flags += [("previous", out), ("replace", True)] if assignment.earlier else []
    examined = examine_assignment(
        assignment, Invocation(shortest_inputs(data.items), str(out), flags)
    )
    examined.not_checked.extend(sides.not_checked)
    read_ahead(assignment)

    with _staged(
        out, data.paths, [*sides.names, MEMORY_NAME, LEDGER_NAME, RECIPE_NAME], options
    ) as staged:
        _check_unchanged(succession, out)
        _inherit_ledger(assignment, succession, staged)

        def write_records() -> Report:
            report = build_report(assignment, examined)
            report.findings.extend(sides.findings)
            (staged / RECIPE_NAME).write_text(recipe_text(assignment), "utf-8", "replace")
            at_once(
                partial(_write_records, assignment, folds, report, staged, options),
                lambda: write_memory(remember(assignment), staged / MEMORY_NAME),
            )
            return report

        with task("Writing", data.rows) as advance:
            report, *_ = at_once(write_records, *sides.jobs(staged, advance))
    assert isinstance(report, Report)
    return report


def _check_unchanged(succession: Succession | None, out: Path) -> None:
    """Under the lock: the split in `out` must be the one that this run took over from."""
    if holds_split(out) and not (succession and succession.is_still_in(out)):
        raise OutputError(
            f"Another run wrote to {out} while this one worked.", "Run this one again."
        )


def _inherit_ledger(assignment: Assignment, succession: Succession | None, staged: Path) -> None:
    if succession is not None:
        shutil.copyfile(succession.folder / LEDGER_NAME, staged / LEDGER_NAME)
    for exception in succession.exceptions if succession else ():
        append_entry(staged, assignment.digest, **exception)
    append_entry(
        staged, assignment.digest, "split", text=f"Split {counted(assignment.data.rows, 'row')}."
    )


def write_audit(assignment: Assignment, report: Report, out: Path, options: WriteOptions) -> None:
    with _staged(out, assignment.data.paths, [LEAKS_NAME], options) as staged:
        write_leaks(assignment.data, report.offending, staged / LEAKS_NAME)
        _write_records(assignment, None, report, staged, options)


def _write_records(
    assignment: Assignment, folds: Array | None, report: Report, staged: Path, options: WriteOptions
) -> None:
    write_assignments(assignment, folds, staged / ASSIGNMENTS_NAME)
    (staged / REPORT_NAME).write_text(report.to_json(), "utf-8")
    if options.html:
        page = report.to_html()
        if not report.audit:
            from astrosplit.report.ledger_section import with_history

            page = with_history(page, read_history(staged))
        (staged / PAGE_NAME).write_text(page, "utf-8", "replace")


@contextmanager
def _staged(
    out: Path, inputs: Sequence[Path], own: list[str], options: WriteOptions
) -> Iterator[Path]:
    """A place for the common files and the command's `own`, of which the last marks it."""
    folder, names = (
        OutputFolder(out),
        [*own, ASSIGNMENTS_NAME, REPORT_NAME, *[PAGE_NAME] * options.html],
    )
    with refusing(out), folder.locked():
        folder.check_inputs(inputs)
        if (earlier := folder.our_files()) and own[-1] not in earlier:
            raise OutputError(
                f"{out} holds the output of another astrosplit command.",
                ("Write to a new folder", "--out NEW"),
            )
        yield folder.stage(names, (LEDGER_NAME, PAGE_NAME), replace=options.replace)
        folder.commit(names)
