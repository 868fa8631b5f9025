"""What a run takes over from an earlier output folder: its recipe, its memory and its ledger."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from astrosplit._core.errors import AstrosplitError, FileError, OutputError, RequestError, counted
from astrosplit.output.folder import OutputFolder
from astrosplit.output.ledger_file import (
    LEDGER_NAME,
    REPORT_NAME,
    append_entry,
    bookmark,
    findings,
    read_entries,
    read_history,
)
from astrosplit.output.migration import with_files_read_again
from astrosplit.output.recipe_file import RECIPE_NAME, read_recipe
from astrosplit.releases.memory import MEMORY_NAME, RESTORE, Memory
from astrosplit.report.history import SEALED
from astrosplit.report.model import Report
from astrosplit.rules.cut import Cut
from astrosplit.rules.recipe import Recipe

ANEW = (("To keep both splits", "--out NEW"), ("To start anew", "--replace"))


@dataclass(frozen=True)
class PreviousRelease:
    """The folder that a run follows, and the deliberate exceptions that it makes."""

    folder: Path
    releases: tuple[str, ...]  # as they were when it was read
    memory: Memory | None = None  # None if the run starts anew
    exceptions: list[dict[str, Any]] = field(default_factory=list)
    redraws: bool = False  # the validation side
    fresh_test: bool = False
    advances: tuple[int, Cut] | None = None  # which of the cuts moves, and what it was

    def is_still_in(self, folder: Path) -> bool:
        same = self.folder.resolve() == folder.resolve()
        return same and start_anew(folder).releases == self.releases


def holds_split(folder: Path) -> bool:
    return folder.is_dir() and RECIPE_NAME in OutputFolder(folder).our_files()


def releases_in(folder: Path) -> tuple[str, ...]:
    return Memory.open(folder).releases


def require_split(folder: Path) -> None:
    if not (folder / RECIPE_NAME).is_file():
        raise RequestError(f"{folder} holds no split.", "Name the --out folder of an earlier run.")


def open_split(folder: Path) -> tuple[Recipe, Memory]:
    """Its recipe and its memory, which must have been written together."""
    require_split(folder)
    memory, (recipe, digest) = Memory.open(folder), read_recipe(folder)
    if written := memory.written_with:
        same_run, same_rules = written["digest"] == digest, written["recipe"] == recipe.essentials()
    else:  # before format 3, only the other files can tell
        size = OutputFolder(folder).our_files().get(MEMORY_NAME)
        same_run = size in (None, (folder / MEMORY_NAME).stat().st_size)
        reported = (
            json.loads(path.read_bytes())["rules"]
            if (path := folder / REPORT_NAME).exists()
            else []
        )
        same_rules = all(
            own["description"].replace(" and by aliases", "")
            == rule.description.replace(" and by aliases", "")
            for own, rule in zip(reported, recipe.deciding, strict=False)
        )
    if not same_run:
        raise FileError(
            f"The {MEMORY_NAME} in {folder} was written by another run than its {RECIPE_NAME}.",
            "With it, sources could change side.",
            *RESTORE,
        )
    if not same_rules:
        raise FileError(
            f"The {RECIPE_NAME} in {folder} was edited, and no longer fits its {MEMORY_NAME}.",
            "Under other rules, sources could change side.",
            *RESTORE,
        )
    return recipe, replace(memory, migrated=partial(with_files_read_again, memory.folder))


def follow(
    folder: Path, given: Recipe, *, fresh_test: bool = False, advance: bool = False
) -> tuple[Recipe, PreviousRelease]:
    """The recipe in `folder`, which `given` may contradict only in its validation share."""
    (recorded, memory), exceptions = open_split(folder), []
    read_entries(folder)  # a ledger that cannot be inherited is refused before any work
    recorded, advances = _moved(given, recorded) if advance else (recorded, None)
    later = [("To move a cut on", "--advance")] * bool(given.cuts and recorded.cuts and not advance)
    recipe = replace(given, validation=None).within(recorded, folder, *later, *ANEW)
    if given.validation not in (None, recipe.validation):
        text = f"The validation share went from {recipe.validation} to {given.validation}."
        exceptions.append({"event": "new-validation", "text": text})
        recipe = recipe.with_validation(given.validation)
    if fresh_test and not all(rule.hashed for rule in recipe.rules):
        raise RequestError(
            "A fresh test is drawn by hash, and this recipe has a cut or a holdout.",
            ("Give a later cut", "--advance"),
            ("or other values, and start anew", "--replace"),
        )
    redraws = bool(exceptions) and not recipe.first_seen
    return recipe, PreviousRelease(
        folder, memory.releases, memory, exceptions, redraws, fresh_test, advances
    )


def _moved(given: Recipe, recorded: Recipe) -> tuple[Recipe, tuple[int, Cut]]:
    """With the new edges. If none is given for validation, it takes the old test's."""
    new = next(iter(given.cuts), Cut(future=True))
    columns = [(own.column or new.column or "").lower() for own in recorded.cuts]
    number = columns.index(name) if (name := (new.column or "").lower()) in columns else 0
    if not recorded.cuts or not (given.cuts or recorded.cuts[0].future):
        raise RequestError(
            "To advance, the earlier split must have a cut, and this run must say where it goes.",
            ("Give a later date", "--test-from DATE"),
            ("or take the latest share of the rows", "--future"),
        )
    old = recorded.cuts[number]
    rolled = old.test_from if old.validation_from and not new.future else None
    start = new.validation_from or rolled
    moved = replace(old, test_from=new.test_from, validation_from=start, future=new.future)
    rules = tuple(moved if own is old else own for own in recorded.rules)
    return replace(recorded, rules=rules), (number, old)


def start_anew(folder: Path) -> PreviousRelease:
    require_split(folder)
    try:
        return PreviousRelease(folder, releases_in(folder))
    except AstrosplitError:  # replacing is the way on from a damaged memory
        return PreviousRelease(folder, ())


def predecessor(out: Path, previous: Path | None) -> Path | None:
    """The folder to follow: `out` if a split is there, which must then descend from `previous`."""
    if not holds_split(out):
        return previous
    if previous is not None and previous.resolve() != out.resolve():
        require_split(previous)
        inherited = set(map(json.dumps, read_entries(out)))
        same_ledger = inherited.issuperset(map(json.dumps, read_entries(previous)))
        if not (same_ledger and releases_in(previous)[-1] in releases_in(out)):
            raise OutputError(
                f"{out} holds a split that lacks part of the history of {previous}.",
                ("Write to a new folder", "--out NEW"),
            )
    return out


def start_ledger(
    staged: Path,
    out: Path,
    report: Report,
    previous: PreviousRelease | None,
    recipe: Path | None,
    doubts: Sequence[str],
) -> None:
    """Copy the ledger that the split inherits, and add its exceptions and its own entry.

    While the test has rows of another folder's, what is later recorded there counts here too.
    """
    source, exceptions = (previous.folder, previous.exceptions) if previous else (None, [])
    entry = {"text": f"Split {counted(report.rows, 'row')}.", **findings(vars(report))}
    entry |= {"doubts": [*doubts]} if doubts else {}
    if recipe and (digest := read_recipe(recipe).digest):
        origin, is_same = (recipe if recipe.is_dir() else recipe.parent), digest == report.digest
        is_there = (origin / LEDGER_NAME).exists() and (origin / RECIPE_NAME).exists()
        is_there = is_there and read_recipe(origin).digest == digest
        if is_there and is_same and source is None:
            source = origin
            entry["text"] += f" This assignment has a history in {origin}, which it takes over."
        elif is_there and source and origin.resolve() in (source.resolve(), out.resolve()):
            pass
        elif read_history(origin).test != SEALED if is_there else is_same:
            what = "This assignment" if is_same else "Its recipe"
            entry["doubts"] = [f"{what} has a history that is not here: see {recipe}."]
    if source is not None:
        (staged / LEDGER_NAME).write_bytes(content := (source / LEDGER_NAME).read_bytes())
        starts = [own for own in exceptions if own.get("new_test")]
        if source.resolve() != out.resolve() and all(own.get("overlaps") for own in starts):
            mixed = any(own["test_sources_seen"] != 0 for own in starts)  # with its development
            link = {"home": str(out.resolve()), "mixed": mixed, **bookmark(content)}
            entry["follows"] = {str(source.resolve()): link}
        if (report.batches or 0) > 1 and not exceptions and _repeats(content, entry):
            return
    for exception in exceptions:
        append_entry(staged, report.digest, **exception)
    append_entry(staged, report.digest, "split", **entry)


def _repeats(ledger: bytes, entry: dict[str, Any]) -> bool:
    """One entry stands for all batches between which nothing else happened."""
    with suppress(ValueError, AttributeError):
        last = json.loads(ledger.rstrip().rpartition(b"\n")[2])
        return all(last.get(name, "") == own for name, own in entry.items() if name != "text")
    return False
