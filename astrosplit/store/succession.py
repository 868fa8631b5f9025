"""What a run takes over from an earlier output folder: its recipe, its memory and its ledger."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.errors import AstrosplitError, DataError, OutputError, RequestError, counted
from astrosplit.kernels.arrays import Array
from astrosplit.ledger import SEALED
from astrosplit.memory.remembered import Memory, with_fresh_test, with_validation_redrawn
from astrosplit.provenance.dependencies import Dependencies
from astrosplit.rules.categories import Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import EXCLUDED, NEW, TEST, sides_of
from astrosplit.splitting import Assignment, assign_sides
from astrosplit.store.folder import OutputFolder, refusing
from astrosplit.store.ledger_file import read_entries, read_history
from astrosplit.store.memory_file import read_memory
from astrosplit.store.recipe_file import RECIPE_NAME, read_recipe

ANEW = (("To keep both splits", "--out NEW"), ("To start anew", "--replace"))


@dataclass(frozen=True)
class Succession:
    """The folder that a run follows, and the deliberate exceptions that it makes."""

    folder: Path
    releases: tuple[str, ...]  # as they were when it was read
    memory: Memory | None  # None if the run starts anew
    exceptions: list[dict[str, Any]] = field(default_factory=list)
    fresh_test: bool = False

    def is_still_in(self, folder: Path) -> bool:
        return (
            self.folder.resolve() == folder.resolve()
            and start_anew(folder).releases == self.releases
        )


def holds_split(folder: Path) -> bool:
    return folder.is_dir() and RECIPE_NAME in OutputFolder(folder).our_files()


def releases_in(folder: Path) -> tuple[str, ...]:
    return read_memory(folder, only_releases=True).releases


def require_split(folder: Path) -> None:
    if not (folder / RECIPE_NAME).is_file():
        raise RequestError(f"{folder} holds no split.", "Name the --out folder of an earlier run.")


def follow(folder: Path, given: Recipe, *, fresh_test: bool = False) -> tuple[Recipe, Succession]:
    """The recipe in `folder`, which `given` may contradict only in its validation share."""
    require_split(folder)
    memory, recorded, exceptions = read_memory(folder), read_recipe(folder).recipe, []
    read_history(folder)  # a ledger that cannot be inherited is refused before any work
    recipe = replace(given, validation=None).within(recorded, folder, *ANEW)
    if given.validation not in (None, recipe.validation):
        text = f"The validation share went from {recipe.validation} to {given.validation}."
        exceptions.append({"event": "new-validation", "text": text})
        rules = [
            replace(r, validation_from=None) if isinstance(r, Cut) and r.future else r
            for r in recipe.rules
        ]
        recipe = replace(recipe, rules=tuple(rules), validation=given.validation)
        memory = with_validation_redrawn(memory, recipe.shares)
    if fresh_test:
        if any(isinstance(rule, Cut | Holdout) for rule in recipe.rules):
            raise RequestError(
                "A fresh test is drawn by hash, and this recipe has a cut or a holdout.",
                ("Give a later cut or other values, and start anew", "--replace"),
            )
        memory = with_fresh_test(memory)
    return recipe, Succession(folder, memory.releases, memory, exceptions, fresh_test)


def start_anew(folder: Path) -> Succession:
    require_split(folder)
    try:
        return Succession(folder, releases_in(folder), None)
    except AstrosplitError:  # replacing is the way on from a damaged memory
        return Succession(folder, (), None)


def predecessor(out: Path, previous: Path | None) -> Path | None:
    """The folder to follow: `out` if a split is there, which must then descend from `previous`."""
    if not holds_split(out):
        return previous
    if previous is not None and previous.resolve() != out.resolve():
        require_split(previous)
        inherited = read_entries(out)[0]
        same_ledger = all(entry in inherited for entry in read_entries(previous)[0])
        if not (same_ledger and releases_in(previous)[-1] in releases_in(out)):
            raise OutputError(
                f"{out} holds a split that lacks part of the history of {previous}.",
                ("Write to a new folder", "--out NEW"),
            )
    return out


def take_over(
    assignment: Assignment, succession: Succession | None, out: Path, anew: bool
) -> tuple[Assignment, Succession | None]:
    """For sides that are decided already: a split in `out` must agree, or be replaced."""
    with refusing(out):
        folder = predecessor(out, succession.folder if succession else None)
    if folder is None or (succession and folder.resolve() == succession.folder.resolve()):
        return assignment, succession
    if anew:
        return assignment, conclude(assignment, start_anew(out), all_new=True)
    recipe, succession = follow(out, assignment.recipe)
    continued = assign_sides(assignment.data, recipe, assignment.dependencies, succession.memory)
    if continued.digest != assignment.digest:
        raise OutputError(
            f"These sides contradict what {out} remembers.",
            ("To continue that split", f"--previous {out}"),
            *ANEW,
        )
    return continued, conclude(continued, succession, all_new=False)


def conclude(assignment: Assignment, succession: Succession, *, all_new: bool) -> Succession:
    """Say how today's rows relate to the earlier ones, in the notes and for the ledger."""
    notes, exceptions = assignment.data.notes, list(succession.exceptions)
    for _, grouping, _, recall in assignment.placements:
        if recall is None:
            continue
        known = int(np.count_nonzero(recall.inherited[: recall.present] != NEW))
        notes.findings.append(
            f"Recognised: {known:,} of {counted(grouping.count, grouping.noun)} "
            f"({known / max(1, grouping.count):.1%})."
        )
        both = recall.evidence, recall.earlier.evidence
        undated = any(len(own.places.ra) and np.isnan(own.span[0]) for own in both)
        if undated and any(len(own.tracks.ra) for own in both):
            notes.warn(
                "One of the releases has no epoch or time, so a fast star in it may not meet its "
                "track in the other. Give that release's year as --epoch."
            )
        if grouping is assignment.sources and not (known or all_new):
            raise DataError(
                f"None of the {grouping.count:,} sources is known to {succession.folder}. "
                "If their ids or coordinates changed, they could now change side.",
                "Check the id column, the units and the radius,",
                ("or confirm that all are new", "--all-new"),
            )
    if succession.fresh_test:
        exceptions.append(
            {"event": "fresh-test", "text": _fresh_population(assignment), "new_test": True}
        )
    if succession.memory is None:
        exceptions.append(_replacement(assignment, succession.folder))
    for exception in exceptions:
        notes.warn(exception["text"])
    return replace(succession, exceptions=exceptions)


def _fresh_population(assignment: Assignment) -> str:
    grouping, words = assignment.placements[0].grouping, []
    for rows in (assignment.sides == TEST, assignment.sides < TEST):
        groups = np.count_nonzero(np.bincount(grouping.labels[rows]))
        words.append(f"{counted(groups, grouping.noun)} with {rows.sum() / groups:.3g} rows each")
    return (
        f"The old test became validation. The fresh test has only newcomers, which may be "
        f"another population: it has {words[0]}, and development has {words[1]}."
    )


def _replacement(assignment: Assignment, folder: Path) -> dict[str, Any]:
    """Count the new test's sources that the replaced split had in development."""
    history, test = read_history(folder), assignment.sides == TEST
    try:
        before = _earlier_sides(assignment.data.aside(), folder)
        seen = len(np.unique(assignment.groups[test & (before < TEST)]))
        text = f"{counted(seen, 'source')} of the new test had been development data."
        reused = bool((test & (before == TEST)).any())
    except AstrosplitError:
        seen, reused, text = None, True, "Any of the new test may have been development data."
    return {
        "event": "replace",
        "text": f"The split was replaced. {text}",
        "new_test": True,
        # What is left of the old test is no fresher than it was.
        "spent": (seen != 0 and history.fits > 0) or (reused and history.test != SEALED),
        "test_sources_seen": seen,
    }


def _earlier_sides(data: Dataset, folder: Path) -> Array:
    """The side that each row's group had there; EXCLUDED if it was unknown."""
    recipe, memory = read_recipe(folder).recipe, read_memory(folder)
    old = assign_sides(data, recipe, Dependencies(data, recipe.inspection), memory, checked=False)
    if old.sources is None:
        sides = old.sides.copy()
    else:  # a source counts, whatever became of this row of it
        sides = sides_of(
            next((p.codes for p in old.placements if p.grouping is old.sources), old.outcomes)
        )
    for _, grouping, _, recall in old.placements:
        if recall is not None and (old.sources is None or old.sources is grouping):
            known = np.append(recall.inherited[: recall.present] != NEW, False)
            sides[~known[grouping.labels]] = EXCLUDED
    return sides
