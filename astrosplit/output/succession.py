"""What a run takes over from an earlier output folder: its recipe, its memory and its ledger."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from astrosplit._core.errors import AstrosplitError, DataError, OutputError, RequestError, counted
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import read_entries, read_history
from astrosplit.output.memory_file import read_contents, read_memory
from astrosplit.output.recipe_file import RECIPE_NAME, read_recipe
from astrosplit.output.run import Run
from astrosplit.releases.remembered import Memory, with_fresh_test, with_validation_redrawn
from astrosplit.report.history import SEALED
from astrosplit.rules.categories import Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import TEST, Shares

ANEW = (("To keep both splits", "--out NEW"), ("To start anew", "--replace"))


@dataclass(frozen=True)
class Succession:
    """The folder that a run follows, and the deliberate exceptions that it makes."""

    folder: Path
    releases: tuple[str, ...]  # as they were when it was read
    anew: bool = False
    exceptions: list[dict[str, Any]] = field(default_factory=list)
    redrawn: Shares | None = None  # under a new validation share
    fresh_test: bool = False

    @property
    def memory(self) -> Memory | None:
        """All of it, read anew each time; None if the run starts anew."""
        return None if self.anew else self.adjusted(read_memory(self.folder))

    def adjusted(self, memory: Memory) -> Memory:
        """A memory, or a part of one, after the exceptions."""
        memory = with_validation_redrawn(memory, self.redrawn) if self.redrawn else memory
        return with_fresh_test(memory) if self.fresh_test else memory

    def is_still_in(self, folder: Path) -> bool:
        return (
            self.folder.resolve() == folder.resolve()
            and start_anew(folder).releases == self.releases
        )


def holds_split(folder: Path) -> bool:
    return folder.is_dir() and RECIPE_NAME in OutputFolder(folder).our_files()


def releases_in(folder: Path) -> tuple[str, ...]:
    return read_contents(folder).releases


def require_split(folder: Path) -> None:
    if not (folder / RECIPE_NAME).is_file():
        raise RequestError(f"{folder} holds no split.", "Name the --out folder of an earlier run.")


def follow(folder: Path, given: Recipe, *, fresh_test: bool = False) -> tuple[Recipe, Succession]:
    """The recipe in `folder`, which `given` may contradict only in its validation share."""
    require_split(folder)
    releases, recorded, exceptions = releases_in(folder), read_recipe(folder).recipe, []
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
    if fresh_test and any(isinstance(rule, Cut | Holdout) for rule in recipe.rules):
        raise RequestError(
            "A fresh test is drawn by hash, and this recipe has a cut or a holdout.",
            ("Give a later cut or other values, and start anew", "--replace"),
        )
    redrawn = recipe.shares if exceptions else None
    return recipe, Succession(folder, releases, False, exceptions, redrawn, fresh_test)


def start_anew(folder: Path) -> Succession:
    require_split(folder)
    try:
        return Succession(folder, releases_in(folder), anew=True)
    except AstrosplitError:  # replacing is the way on from a damaged memory
        return Succession(folder, (), anew=True)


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
    run: Run, succession: Succession | None, out: Path, anew: bool
) -> tuple[Run, Succession | None]:
    """For sides that are decided already: a split in `out` must agree, or be replaced."""
    with refusing(out):
        folder = predecessor(out, succession.folder if succession else None)
    if folder is None or (succession and folder.resolve() == succession.folder.resolve()):
        return run, succession
    if anew:
        return run, conclude(run, start_anew(out), all_new=True)
    recipe, succession = follow(out, run.recipe)
    continued = run.again(recipe, succession)
    if continued.digest != run.digest:
        raise OutputError(
            f"These sides contradict what {out} remembers.",
            ("To continue that split", f"--previous {out}"),
            *ANEW,
        )
    return continued, conclude(continued, succession, all_new=False)


def conclude(run: Run, succession: Succession, *, all_new: bool) -> Succession:
    """Say how today's rows relate to the earlier ones, in the notes and for the ledger."""
    notes, exceptions = run.notes, list(succession.exceptions)
    for noun, of_sources, known, groups, lacks_dates in run.recognitions():
        notes.findings.append(
            f"Recognised: {known:,} of {counted(groups, noun)} ({known / max(1, groups):.1%})."
        )
        if lacks_dates:
            notes.warn(
                "One of the releases has no epoch or time, so a fast star in it may not meet its "
                "track in the other. Give that release's year as --epoch."
            )
        if of_sources and not (known or all_new):
            raise DataError(
                f"None of the {groups:,} sources is known to {succession.folder}. "
                "If their ids or coordinates changed, they could now change side.",
                "Check the id column, the units and the radius,",
                ("or confirm that all are new", "--all-new"),
            )
    if succession.fresh_test:
        exceptions.append({"event": "fresh-test", "text": _fresh_population(run), "new_test": True})
    if succession.anew:
        exceptions.append(_replacement(run, succession.folder))
    for exception in exceptions:
        notes.warn(exception["text"])
    return replace(succession, exceptions=exceptions)


def _fresh_population(run: Run) -> str:
    totals, words = run.totals(), []
    assert totals.groups and totals.groups_by_side  # noqa: PT018
    for sides in (slice(TEST, TEST + 1), slice(TEST)):
        groups, rows = sum(totals.groups_by_side[sides]), totals.outcomes[sides].sum()
        words.append(f"{counted(groups, totals.groups.noun)} with {rows / groups:.3g} rows each")
    return (
        f"The old test became validation. The fresh test has only newcomers, which may be "
        f"another population: it has {words[0]}, and development has {words[1]}."
    )


def _replacement(run: Run, folder: Path) -> dict[str, Any]:
    """Count the new test's sources that the replaced split had in development."""
    history, (seen, reused) = read_history(folder), run.overlap_with(folder)
    text = "Any of the new test may have been development data."
    if seen is not None:
        text = f"{counted(seen, 'source')} of the new test had been development data."
    return {
        "event": "replace",
        "text": f"The split was replaced. {text}",
        "new_test": True,
        # What is left of the old test is no fresher than it was.
        "spent": (seen != 0 and history.fits > 0) or (reused and history.test != SEALED),
        "test_sources_seen": seen,
    }
