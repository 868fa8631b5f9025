"""A split from the call to its sides, after what earlier runs recorded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import (
    AstrosplitError,
    DataError,
    NoRowsError,
    OutputError,
    RequestError,
    counted,
)
from astrosplit.engine.advance import advance_entry, fate_of_test, with_later_cut
from astrosplit.engine.assign import Placement
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.decide import decide
from astrosplit.engine.follow import follow_main
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.recall import Earlier
from astrosplit.engine.scan import Scan, ScanOptions, closed_on_failure
from astrosplit.engine.search import indexes_of, searched
from astrosplit.engine.summarise import groups_by_side, overlap_of
from astrosplit.kernels.arrays import Array
from astrosplit.output.folder import refusing
from astrosplit.output.ledger_file import read_history
from astrosplit.output.migration import check_times_read_alike
from astrosplit.output.previous import (
    ANEW,
    PreviousRelease,
    follow,
    open_split,
    predecessor,
    start_anew,
)
from astrosplit.output.recipe_file import read_recipe
from astrosplit.releases.index import Index
from astrosplit.releases.memory import Memory
from astrosplit.report.history import SEALED
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import GAP, TEST, TRAIN


class ReleaseOptions(NamedTuple):
    """What a run takes from earlier ones. See `astrosplit.split`."""

    recipe: Path | None = None
    previous: Path | None = None
    all_new: bool = False
    fresh_test: bool = False
    replace: bool = False
    advance: bool = False
    append: bool = False


def run_split(
    sources: list[Any],
    recipe: Recipe,
    release: ReleaseOptions,
    options: ScanOptions,
    admit: Callable[[Scan], list[int]] | None = None,
) -> tuple[Assignment, PreviousRelease | None]:
    """`admit` gives the numbers of the inputs to keep."""
    digest = previous = None
    if release.recipe is not None:
        recorded, digest = read_recipe(release.recipe, to_repeat=True)
        recipe = recipe.within(recorded, release.recipe)
    if (release.fresh_test or release.advance) and (release.previous is None or release.replace):
        raise RequestError(
            f"{'A fresh test' if release.fresh_test else 'A later cut'} follows an earlier split.",
            ("Name it, without --replace", "--previous DIR"),
        )
    if release.previous is not None and release.replace:
        previous = start_anew(release.previous)
    elif release.previous is not None:
        recipe, previous = follow(
            release.previous, recipe, fresh_test=release.fresh_test, advance=release.advance
        )
    recipe, memory = recipe.completed(), previous and previous.memory

    options = options._replace(remembered_rows=memory.rows if memory else 0, at_once=release.append)
    scanned = open_inputs(sources, recipe, options)
    if admit and len(kept := admit(scanned)) < len(scanned.items):
        if not kept:
            raise NoRowsError("All of these rows were appended before.")
        whole, scanned = scanned, open_inputs([scanned.items[i] for i in kept], recipe, options)
        rows = replace(scanned.rows, files=[whole.rows.files[i] for i in kept])
        scanned = replace(scanned, rows=rows, sources=whole.sources, fetched=whole.fetched)
    with closed_on_failure(scanned):
        made = _decide_after(scanned, recipe, previous, release.append)
        made = replace(made, recipe_file=release.recipe)
        previous = previous and conclude(made, previous, all_new=release.all_new or release.append)
        if digest is not None:
            same = "is the one" if digest == made.digest else "differs from the one"
            made.rows.notes.findings.append(f"This assignment {same} that the recipe records.")
    return made, previous


def ask_sides(
    scanned: Scan, recipe: Recipe, memory: Memory, indexes: Mapping[str, Index] | None = None
) -> Assignment:
    """The sides that a memory gives these rows. Nothing is refused for being few."""
    earlier = Earlier(scanned.rows.executor, memory, asks_only=True)
    rows = scanned.partitions(recipe, True)
    if indexes is not None and not rows.executor.scratch:
        earlier = searched(earlier, indexes, rows, recipe)
    return decide(scanned, rows, recipe, earlier)


def take_over(
    made: Assignment, previous: PreviousRelease | None, out: Path, anew: bool
) -> tuple[Assignment, PreviousRelease | None]:
    """For sides that are decided already: a split in `out` must agree, or be replaced."""
    with refusing(out):
        folder = predecessor(out, previous.folder if previous else None)
    if folder is None or (previous and folder.resolve() == previous.folder.resolve()):
        return made, previous
    if anew:
        return made, conclude(made, start_anew(out), all_new=True)
    recipe, previous = follow(out, made.recipe)
    continued = _decide_after(made.scan, recipe, previous)
    if continued.digest != made.digest:
        raise OutputError(
            f"These sides contradict what {out} remembers.",
            ("To continue that split", f"--previous {out}"),
            *ANEW,
        )
    return continued, conclude(continued, previous, all_new=False)


def conclude(made: Assignment, previous: PreviousRelease, *, all_new: bool) -> PreviousRelease:
    """Say how today's rows relate to the earlier ones, in the notes and for the ledger."""
    notes, exceptions = made.rows.notes, list(previous.exceptions)
    if previous.memory and not (previous.memory.written_with or previous.fresh_test):
        check_times_read_alike(previous.folder.absolute(), made.rows, made.sides())
    for result in made.results:
        if not (result.remembered and result.placement):
            continue
        known, groups = result.placement.counts.known, result.placement.counts.total
        found = counted(groups, result.placement.groups.linker.noun)
        notes.findings.append(f"Recognised: {known:,} of {found} ({known / max(1, groups):.1%}).")
        if result.placement is made.sources and not (
            known or all_new or result.rule.report_only or made.recipe.first_seen
        ):
            raise DataError(
                f"None of the {groups:,} sources is known to {previous.folder}. "
                "If their ids or coordinates changed, they could now change side.",
                "Check the id column, the units and the radius,",
                ("or confirm that all are new", "--all-new"),
            )
    if previous.fresh_test and made.placement:
        text = _fresh_population(made, made.placement)
        exceptions.append({"event": "fresh-test", "text": text, "new_test": True})
    if previous.advances:
        exceptions.append(advance_entry(made, previous))
    if previous.memory is None:
        exceptions.append(_replacement(made, previous.folder))
    for exception in exceptions:
        notes.warn(exception["text"])
    return replace(previous, exceptions=exceptions)


def _decide_after(
    scanned: Scan, recipe: Recipe, previous: PreviousRelease | None, is_batch: bool = False
) -> Assignment:
    memory, earlier = previous and previous.memory, None
    rows = scanned.partitions(recipe, is_batch or memory is not None)
    if previous and memory:
        redrawn = recipe if previous.redraws else None
        earlier = Earlier(rows.executor, memory, redrawn, previous.fresh_test)
        if previous.advances:
            recipe = with_later_cut(rows, recipe, previous)
            earlier = replace(earlier, advanced=True, old_test=fate_of_test(rows, recipe, previous))
        earlier = searched(earlier, indexes_of(earlier), rows, recipe) if is_batch else earlier
    elif is_batch:  # the first may lack values that the rules name, but no columns
        for rule in recipe.rules:
            rule.linker(scanned.partitions(recipe, False), recipe, None)
    made = decide(scanned, rows, recipe, earlier, is_batch)
    return replace(made, following=follow_main(made))


def _fresh_population(made: Assignment, placement: Placement) -> str:
    by_side, words = groups_by_side(made, placement), []
    for sides in (slice(TEST, TEST + 1), slice(TEST)):
        groups, rows = sum(by_side[sides]), made.counts[sides].sum()
        noun, each = placement.groups.linker.noun, rows / max(1, groups)
        words.append(f"{counted(groups, noun)} with {each:.3g} rows each")
    return (
        f"The old test became validation. The fresh test has only newcomers, which may be "
        f"another population: it has {words[0]}, and development has {words[1]}."
    )


def _replacement(made: Assignment, folder: Path) -> dict[str, Any]:
    """Count the new test's sources that the replaced split had in development."""
    history, seen, reused, forgets = read_history(folder), None, True, True
    text = "Any of the new test may have been development data."
    with suppress(AstrosplitError):  # the old recipe may not suit these rows
        seen, reused = _overlap_with(made, old := ask_sides(made.scan, *open_split(folder)))
        remembered = [own.placement for own in old.results if own.placement and own.remembered]
        forgets = any(not own["present"].all() for one in remembered for own in one.wholes)
        text = f"{counted(seen, 'source')} of the new test had been development data."
    return {
        "event": "replace",
        "text": f"The split was replaced. {text}",
        "new_test": True,
        # What is left of the old test is no fresher than it was.
        "spent": (seen != 0 and history.fits > 0) or (reused and history.test != SEALED),
        "test_sources_seen": seen,
        "overlaps": seen != 0 or reused,
        "forgets": forgets,
    }


def _overlap_with(made: Assignment, old: Assignment) -> tuple[int, bool]:
    """How many test groups were development data there, and whether any row was in its test."""
    by_source = [
        own
        for own in old.results
        if own.placement is old.sources and not own.rule.report_only and old.sources
    ]
    before = by_source[0].codes if by_source else old.outcomes  # whatever became of the row itself
    for result in (
        own for own in by_source or old.results if own.remembered and not own.rule.report_only
    ):
        assert result.placement is not None
        known = result.placement.spread(
            result.placement.groups.wholes.then(lambda own: own["sides"]), 0
        )
        before = before.then(lambda codes, sides: np.where(sides, codes, np.uint8(GAP)), known)

    def relabel(now: Array, then: Array) -> Array:
        """Of the new test: TRAIN if it was development data, and TEST if it was test."""
        return np.where(
            (now != TEST) | (then > TEST), GAP, np.where(then < TEST, TRAIN, TEST)
        ).astype(np.uint8)

    codes = made.rows.executor.map("Comparing", relabel, made.outcomes, before)
    groups = overlap_of(made.rows, made.groups, codes).groups_by_side
    return groups[TRAIN], groups[TEST] > 0
