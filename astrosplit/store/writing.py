"""Writes an assignment to an output folder, whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from astrosplit.auditing.commands import shortest_inputs
from astrosplit.auditing.examination import examine_assignment
from astrosplit.auditing.remedies import Invocation
from astrosplit.errors import OutputError
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import in_parallel
from astrosplit.progress import task
from astrosplit.report.build import build_report
from astrosplit.report.model import Report
from astrosplit.rules.recipe import Recipe
from astrosplit.splitting import Assignment
from astrosplit.store.assignments import (
    ASSIGNMENTS_NAME,
    LEAKS_NAME,
    write_assignments,
    write_leaks,
)
from astrosplit.store.folder import OutputFolder
from astrosplit.store.recipe_file import RECIPE_NAME, read_recipe, recipe_text
from astrosplit.store.rerun import ANEW, check_no_source_moves
from astrosplit.store.side_files import SideFiles, WriteOptions

REPORT_NAME, PAGE_NAME = "report.json", "report.html"


def check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse an unusable folder before any work is done."""
    with _refusing(out):
        OutputFolder(out).check_inputs(inputs)


def recipe_in(out: Path, given: Recipe) -> Recipe:
    """The recipe of the split that is in `out`, which `given` must agree with; else `given`."""
    if RECIPE_NAME not in OutputFolder(out).our_files():
        return given
    return given.within(read_recipe(out).recipe, out, *ANEW)


def write_split(
    assignment: Assignment, folds: Array | None, out: Path, options: WriteOptions
) -> Report:
    data, sides = assignment.data, SideFiles(assignment, options)
    flags = [("aligned", ",".join(options.aligned or ()) or None), ("copy", options.copy)]
    invocation = Invocation(shortest_inputs(data.items), str(out), flags)
    examined = examine_assignment(assignment, invocation)
    examined.not_checked.extend(sides.not_checked)
    data.release()

    with _staged(out, data.paths, [*sides.names, RECIPE_NAME], options) as staged:
        if not options.replace and (out / RECIPE_NAME).exists():
            check_no_source_moves(assignment, out)

        def write_records() -> Report:
            report = build_report(assignment, examined)
            report.findings.extend(sides.findings)
            (staged / RECIPE_NAME).write_text(recipe_text(assignment), "utf-8", "replace")
            _write_records(assignment, folds, report, staged, options)
            return report

        with task("Writing", data.rows) as advance:
            report = in_parallel(lambda job: job(), [write_records, *sides.jobs(staged, advance)])[
                0
            ]
    assert isinstance(report, Report)
    return report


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
        (staged / PAGE_NAME).write_text(report.to_html(), "utf-8", "replace")


@contextmanager
def _staged(
    out: Path, inputs: Sequence[Path], own: list[str], options: WriteOptions
) -> Iterator[Path]:
    """A place for the common files and the command's `own`, of which the last marks it."""
    folder, names = (
        OutputFolder(out),
        [*own, ASSIGNMENTS_NAME, REPORT_NAME, *[PAGE_NAME] * options.html],
    )
    with _refusing(out), folder.locked():
        folder.check_inputs(inputs)
        if (earlier := folder.our_files()) and own[-1] not in earlier:
            raise OutputError(
                f"{out} holds the output of another astrosplit command.",
                ("Write to a new folder", "--out NEW"),
            )
        yield folder.stage(names, replace=options.replace)
        folder.commit(names)


@contextmanager
def _refusing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise OutputError(
            f"{out} cannot be written: {cause}. What was there is unchanged.",
            "Free some disk space, or choose a folder that you may write to.",
            ("To write the labels without the rows", "--labels-only"),
        ) from error
