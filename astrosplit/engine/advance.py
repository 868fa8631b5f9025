"""Moves the cut of an earlier release on, so that its test becomes development."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assignment import Assignment
from astrosplit.kernels.arrays import Array
from astrosplit.output.ledger_file import REPORT_NAME, read_history
from astrosplit.output.previous import PreviousRelease
from astrosplit.report.history import SEALED
from astrosplit.rules.cut import Cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import NEW, TEST, TRAIN, VALIDATION
from astrosplit.rules.timeline import edge_text, edge_value


def with_later_cut(rows: Partitions, recipe: Recipe, previous: PreviousRelease) -> Recipe:
    """A cut that `future` finds leaves all of the old test behind it."""
    assert previous.advances is not None
    number, old = previous.advances
    cut, rows = recipe.cuts[number], rows.aside()
    moved, sign = cut.resolved(rows, recipe, True), -1 if cut.descending else 1
    if cut.test_from is None and np.isfinite(end := _end_of_test(previous.folder, rows, cut)):
        if (first := _first_after(end, rows, cut)) == np.inf:
            raise RequestError(
                f"No row is later than the test of {previous.folder}.", "Add the newer rows."
            )
        if _first_after(-np.inf, rows, moved, rows.map("Reading times", moved.decide)) <= end:
            dated = any(rows.map("Reading times", lambda data: cut.timeline(data).dated))
            moved = replace(cut, test_from=edge_text(end, first, dated, False))

    def is_later(data: Dataset) -> bool:
        return all(
            sign * edge_value(own, moved.test_from) > sign * edge_value(own, old.test_from)
            for own in cut.timeline(data).filled
        )

    if not all(rows.map("Reading times", is_later)):
        raise RequestError(
            f"The cut at {moved.test_from} is no later than the one at {old.test_from}.",
            "Give a later one, or leave out --advance.",
        )
    return replace(recipe, rules=tuple(moved if own is cut else own for own in recipe.rules))


def fate_of_test(rows: Partitions, recipe: Recipe, previous: PreviousRelease) -> int:
    """The side that the old test's sources take.

    If some were first seen after the new cut too, and today's rows go back far enough to tell
    which, those rows decide anew.
    """
    assert previous.advances is not None
    (_, old), cut, rows = previous.advances, recipe.cuts[0], rows.aside()
    if not recipe.first_seen:
        return TEST
    first = _first_after(-np.inf, rows, cut, rows.map("Reading times", cut.decide))
    go_back = any(rows.map("Reading times", lambda data: (old.decide(data) < TEST).any()))
    if go_back and first <= _end_of_test(previous.folder, rows, cut):
        return NEW
    return VALIDATION if cut.names_validation else TRAIN


def advance_entry(made: Assignment, previous: PreviousRelease) -> dict[str, Any]:
    """For the ledger. What is left of the old test is no fresher than it was."""
    assert previous.advances is not None
    number, old = previous.advances
    cut, rows = made.recipe.cuts[number], made.rows.aside()
    end = _end_of_test(previous.folder, rows, cut)
    overlaps = _first_after(-np.inf, rows, cut, made.outcomes) <= end
    text = f"The cut moved from {old.test_from} to {cut.test_from}, and "
    text += "the new test has rows of the old one." if overlaps else "the old test is test no more."
    return {
        "event": "advance",
        "text": text,
        "new_test": True,
        "spent": overlaps and read_history(previous.folder).test != SEALED,
        "test_sources_seen": 0,
        "overlaps": overlaps,
    }


def _end_of_test(folder: Path, rows: Partitions, cut: Cut) -> float:
    """The last value that its report gives, negated if the cut descends. Infinite if unknown."""
    path = folder / REPORT_NAME
    name = rows.map("Reading times", lambda data: cut.timeline(data).order.name)[0]
    for own in json.loads(path.read_bytes())["coverage"] if path.exists() else ():
        if own["name"].lower() == name.lower():
            low, high = own["ranges"].get("test", (np.inf, -np.inf))
            return float(-low if cut.descending else high)
    return np.inf


def _first_after(limit: float, rows: Partitions, cut: Cut, outcomes: Any = None) -> float:
    """Among the test rows of these outcomes, or else among all rows."""

    def first(data: Dataset, codes: Array | None) -> float:
        values = cut.timeline(data).comparable() * (-1 if cut.descending else 1)
        return float(
            values[(values > limit) & (codes is None or codes == TEST)].min(initial=np.inf)
        )

    return min(rows.map("Reading times", first, outcomes))
