"""Writes an assignment to an output folder, whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from astrosplit.columns.dataset import Dataset, Part
from astrosplit.errors import OutputError, listing
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.threads import in_parallel
from astrosplit.progress import task
from astrosplit.report.build import build_report
from astrosplit.report.model import Report
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import SIDES
from astrosplit.splitting import Assignment
from astrosplit.store.assignments import ASSIGNMENTS_NAME, write_assignments
from astrosplit.store.folder import OutputFolder
from astrosplit.store.recipe_file import RECIPE_NAME, read_recipe, recipe_text
from astrosplit.store.rerun import ANEW, check_no_source_moves

REPORT_NAME = "report.json"


def check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse an unusable folder before any work is done."""
    with _refusing(out):
        OutputFolder(out).check_inputs(inputs)


def recipe_in(out: Path, given: Recipe) -> Recipe:
    """The recipe of the split that is in `out`, which `given` must agree with; else `given`."""
    if RECIPE_NAME not in OutputFolder(out).our_files():
        return given
    return given.within(read_recipe(out).recipe, out, *ANEW)


def write_output(
    assignment: Assignment,
    folds: Array | None,
    out: Path,
    *,
    labels_only: bool,
    aligned: Sequence[str] | None,
    replace: bool,
) -> Report:
    data, folder = assignment.data, OutputFolder(out)
    parts = [] if labels_only else list(data)
    whole = dict.fromkeys(name for part in parts for name in part.table.align(aligned))
    unchecked = [f"What is in {listing(whole)}, copied whole to every side."] if whole else []
    side_files = _side_files(assignment, parts)
    names = [name for files in side_files for name in files.values()]
    names += [ASSIGNMENTS_NAME, RECIPE_NAME, REPORT_NAME]

    with _refusing(out), folder.locked():
        folder.check_inputs(data.paths)
        if not replace and RECIPE_NAME in folder.our_files():
            check_no_source_moves(assignment, out)
        staged = folder.stage(names, replace=replace)

        def write_records() -> Report:
            report = build_report(assignment, unchecked)
            write_assignments(assignment, folds, staged / ASSIGNMENTS_NAME)
            (staged / RECIPE_NAME).write_text(recipe_text(assignment), "utf-8", "replace")
            (staged / REPORT_NAME).write_text(report.to_json(), "utf-8")
            return report

        with task("Writing", sum(map(len, parts)) or None) as advance:
            jobs: list[Callable[[], object]] = [write_records]
            for part, files in zip(parts, side_files, strict=True):
                paths = {side: staged / name for side, name in files.items()}
                jobs.append(partial(part.table.write, assignment.sides[part.rows], paths, advance))
            report = in_parallel(lambda job: job(), jobs)[0]
        folder.commit(names)
    assert isinstance(report, Report)
    return report


def _side_files(assignment: Assignment, parts: Sequence[Part]) -> list[dict[int, str]]:
    """For each part, the file of each side on which it has rows."""
    data, files = assignment.data, []
    names = dict(zip(map(id, data.parts), _distinct_names(data), strict=True))
    for part in parts:
        ending = part.table.suffix if len(data.parts) == 1 else f"/{names[id(part)]}"
        present = np.flatnonzero(histogram(assignment.sides[part.rows], len(SIDES))).tolist()
        files.append({side: SIDES[side] + ending for side in present})
    return files


def _distinct_names(data: Dataset) -> list[str]:
    """Each input's file name, with its folders if two share a name."""
    tables = [part.table for part in data.parts]
    names = [t.filename or f"table-{i}{t.suffix}" for i, t in enumerate(tables)]
    if len({name.lower() for name in names}) == len(names):
        return names
    paths = {i: os.path.abspath(t.name) for i, t in enumerate(tables) if t.filename}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    return [
        Path(paths[i]).relative_to(root).as_posix() if i in paths else f"in-memory/{name}"
        for i, name in enumerate(names)
    ]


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
