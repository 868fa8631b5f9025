"""Takes over sides that something else gave. They are handed to the stages as if remembered."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError, counted
from astrosplit.auditing.given_sides import GivenSides
from astrosplit.columns.dataset import Dataset
from astrosplit.engine.assign import INHERITED
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.audit import read_given_sides
from astrosplit.engine.decide import decide
from astrosplit.engine.follow import follow_main
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.group import SIDE_BITS
from astrosplit.engine.recall import Earlier
from astrosplit.engine.scan import ScanOptions, closed_on_failure
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import bits_per_group, histogram
from astrosplit.parallel.tables import Tables
from astrosplit.releases.memory import Memory
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import CODES, CONFLICT, TEST, TRAIN, TWIN, UNASSIGNED, VALIDATION

_DOUBT = "The sides were adopted, so what was done with the test before is not on record."


def run_adoption(
    sources: list[Any], recipe: Recipe, given: GivenSides, options: ScanOptions, unassigned: int
) -> Assignment:
    """Shares that the recipe lacks are those of the given rows.

    A source that has no row on a side is remembered as the code `unassigned`.
    """
    scanned = open_inputs(sources, recipe.completed(), options._replace(also=given.column))
    with closed_on_failure(scanned):
        rows = scanned.partitions(recipe, False)
        sides, counts = read_given_sides(scanned, rows, given)
        on_sides = counts[: TEST + 1].sum()
        test, validation = (f"{counts[side] / on_sides:.2g}" for side in (TEST, VALIDATION))
        recipe = replace(
            recipe, test=recipe.test or test, validation=recipe.validation or validation
        ).completed()
        assert recipe.sources is not None
        linker = recipe.sources.linker(rows.aside(), recipe, None)
        remembered = rows.aside().map("Adopting", _as_remembered, linker, sides, unassigned)
        memory = Memory(Path(), (), {}, rows.count, {})
        recalled = {recipe.sources.memory_name: remembered}
        earlier = Earlier(rows.executor, memory, asks_only=True, recalled=recalled)
        made = decide(scanned, rows, recipe, earlier)
        outcomes = made.outcomes.then(lambda own, old: np.where(old == UNASSIGNED, old, own), sides)
        counts = outcomes.then(histogram, len(CODES)).total()
        if lost := counts[CONFLICT] + counts[TWIN]:
            rows.notes.warn(
                f"The given sides leak, so {counted(lost, 'row')} of sources on two sides had to "
                "be excluded. `astrosplit audit` lists them."
            )
        if not (counts[TRAIN] and counts[TEST]):
            raise DataError(
                "Every source of one side is on another side too.",
                "Check the id and the radius, or draw new sides with `astrosplit split`.",
            )
        rows.notes.findings.append("These sides were adopted. New sources will be hashed.")
        made = replace(made, outcomes=outcomes, counts=counts, doubts=[_DOUBT])
        return replace(made, following=follow_main(made))


def _as_remembered(data: Dataset, linker: Linker, sides: Array, unassigned: int) -> Tables:
    groups = linker.group(data)
    bits = bits_per_group(SIDE_BITS[sides], *groups.labeling)
    codes = np.where(bits, INHERITED[bits], np.uint8(unassigned))
    return groups.identifiers() | {"groups": {"side": codes, "key": groups.hashes}}
