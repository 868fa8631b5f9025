"""Writes an assignment to an output folder, whole or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from astrosplit._core.errors import OutputError, counted
from astrosplit._core.progress import task
from astrosplit.auditing.commands import Flag, shortest_inputs
from astrosplit.auditing.remedies import Invocation
from astrosplit.kernels.threads import at_once
from astrosplit.output.assignments import (
    ASSIGNMENTS_NAME,
    LEAKS_NAME,
    write_assignments,
    write_leaks,
)
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import LEDGER_NAME, append_entry, read_history
from astrosplit.output.recipe_file import RECIPE_NAME, recipe_text
from astrosplit.output.run import Run
from astrosplit.output.side_files import SideFiles, WriteOptions
from astrosplit.output.succession import Succession, holds_split
from astrosplit.report.model import Report

REPORT_NAME, PAGE_NAME = "report.json", "report.html"


def check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse an unusable folder before any work is done."""
    with refusing(out):
        OutputFolder(out).check_inputs(inputs)


def write_split(
    run: Run, succession: Succession | None, out: Path, options: WriteOptions
) -> Report:
    """`succession` is that of `out`, if a split is there."""
    inputs = [] if options.labels_only else run.side_inputs(options)
    sides = SideFiles(run.side_items, inputs, options, run.whole_files)
    flags: list[Flag] = [
        ("aligned", ",".join(options.aligned or ()) or None),
        ("copy", options.copy),
        ("format", options.format),
    ]
    flags += [("previous", out), ("replace", True)] if run.continued else []
    examined = run.examine(Invocation(shortest_inputs(run.items), str(out), flags))
    examined.not_checked.extend(sides.not_checked)
    own = [*sides.names, *run.memory_names(), LEDGER_NAME, RECIPE_NAME]

    with _staged(out, run.paths, own, options) as staged:
        _check_unchanged(succession, out)
        _inherit_ledger(run, succession, staged)

        def write_records() -> Report:
            report = run.report(examined)
            report.findings.extend(sides.findings)
            (staged / RECIPE_NAME).write_text(recipe_text(run), "utf-8", "replace")
            at_once(
                partial(_write_records, run, report, staged, options),
                partial(run.write_memory, staged),
            )
            return report

        with task("Writing", run.rows) as advance:
            jobs = run.side_jobs(sides, staged, advance) if inputs else []
            report, *_ = at_once(write_records, *jobs)
        sides.finish(staged)
    assert isinstance(report, Report)
    return report


def _check_unchanged(succession: Succession | None, out: Path) -> None:
    """Under the lock: the split in `out` must be the one that this run took over from."""
    if holds_split(out) and not (succession and succession.is_still_in(out)):
        raise OutputError(
            f"Another run wrote to {out} while this one worked.", "Run this one again."
        )


def _inherit_ledger(run: Run, succession: Succession | None, staged: Path) -> None:
    if succession is not None:
        shutil.copyfile(succession.folder / LEDGER_NAME, staged / LEDGER_NAME)
    for exception in succession.exceptions if succession else ():
        append_entry(staged, run.digest, **exception)
    append_entry(staged, run.digest, "split", text=f"Split {counted(run.rows, 'row')}.")


def write_audit(run: Run, report: Report, out: Path, options: WriteOptions) -> None:
    with _staged(out, run.paths, [LEAKS_NAME], options) as staged:
        write_leaks(run, staged / LEAKS_NAME)
        _write_records(run, report, staged, options)


def _write_records(run: Run, report: Report, staged: Path, options: WriteOptions) -> None:
    write_assignments(run, staged / ASSIGNMENTS_NAME)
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
