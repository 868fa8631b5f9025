"""The memory that a split leaves: all that it and its predecessors saw."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.engine.assign import Placement
from astrosplit.engine.assignment import Assignment
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import bits_per_group, codes_per_group
from astrosplit.parallel.executor import Executor, Parts
from astrosplit.parallel.tables import Columns, Tables, length, only, taken
from astrosplit.releases.identifiers import NAMES, distinct
from astrosplit.releases.memory import MEMORY_NAME, USES, write_memory
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import sides_of
from astrosplit.rules.source_linker import places_of


@dataclass(frozen=True)
class NewMemory:
    executor: Executor
    rules: Mapping[str, Parts[Tables]]
    contents: Mapping[str, Any]

    @property
    def parts(self) -> dict[str, list[str]]:
        """A run in partitions leaves a file for each shard of each rule."""
        return {
            rule: [f"memory/{i}-{shard}.npz" for shard in range(len(own))]
            for i, (rule, own) in enumerate(self.rules.items())
            if self.executor.scratch
        }

    @property
    def names(self) -> list[str]:
        return [MEMORY_NAME, *(name for names in self.parts.values() for name in names)]

    def write(self, folder: Path) -> None:
        marks = {"releases": self.contents["releases"]}
        for rule, names in self.parts.items():
            paths = Parts.of([folder.absolute() / name for name in names])
            self.executor.map(
                "Remembering",
                lambda path, own, rule=rule: write_memory(path, {rule: own}, **marks),
                paths,
                self.rules[rule],
            )
        whole = {rule: {} if self.parts else own[0] for rule, own in self.rules.items()}
        write_memory(folder / MEMORY_NAME, whole, parts=self.parts, **self.contents)


def remember(assignment: Assignment, uses: Parts[Tables] | None) -> NewMemory:
    """`uses` has what each side has used of each dependency."""
    recipe, rules = assignment.recipe, {}
    before = assignment.earlier.memory.releases if assignment.earlier else ()
    written_with = {"digest": assignment.digest, "recipe": recipe.essentials()}
    mark = hashlib.sha256(repr((before, written_with)).encode())
    kept = [
        (name, own.rule, placement, _how_rows_ended(assignment, placement, own.rule.report_only))
        for own in assignment.results
        if (name := own.rule.memory_name) and (placement := own.placement)
    ]
    if held := assignment.scan.reader.held:  # the names will need the room of the other columns
        _ = [own.groups.alone.located for _, _, own, _ in kept if own.groups.alone]
        held.release(but=recipe.needs)
    for name, rule, placement, ended in kept:
        weighed = recipe.balances(rule) and not rule.report_only
        linker, parted = placement.groups.linker, bool(assignment.rows.executor.scratch)
        rules[name] = placement.groups.pieces.then(
            _stored, placement.pieces, ended, linker, weighed, parted, len(assignment.rows)
        )
        if not parted:  # now, so that the columns can be freed
            rules[name] = Parts.of([*rules[name]])
        mark.update(repr(placement.counts.hashes).encode())
    contents = {"releases": (*before, mark.hexdigest()[:16]), "written_with": written_with}
    return NewMemory(assignment.rows.executor, rules | ({USES: uses} if uses else {}), contents)


def _how_rows_ended(
    assignment: Assignment, placement: Placement, reports: bool
) -> Parts[Tables] | None:
    """The sides on which each piece was `seen`, and the `side` of each of today's places."""
    groups, rows = placement.groups, assignment.rows
    linker, merge = groups.linker, groups.into_pieces
    if not (reports or linker.margin_deg):
        return None

    def of_partition(
        data: Dataset, labels: Array, outcomes: Array, home: Columns
    ) -> tuple[Tables, None]:
        sides, home = sides_of(outcomes), {"to": home["home"]}
        tables = (
            {"groups": home | {"seen": codes_per_group(sides, labels, length(home))}}
            if reports
            else {}
        )
        if linker.margin_deg:
            places = places_of(linker.positions(data.aside()), labels, side=sides)
            tables["places"] = taken(home, places["group"]) | only(places, "side")
        return tables, None

    homes = groups.to_local(
        placement.pieces.then(
            lambda own, at: {"home": np.full(length(own), at, np.int32)}, placement.pieces.numbers
        )
    )
    sent = rows.data.then(of_partition, groups.labels, assignment.outcomes, homes)
    ended, _ = rows.executor.shuffle("Remembering", sent, lambda own, *_: own, len(groups.pieces))
    return ended.then(_with_labels, merge.links) if merge and reports else ended


def _with_labels(ended: Tables, links: Columns) -> Tables:
    return ended | {"groups": ended["groups"] | only(links, "label")}


def _stored(
    tables: Tables,
    placed: Columns,
    ended: Tables | None,
    linker: Linker,
    weighed: bool,
    parted: bool,
    partitions: int,
) -> Tables:
    """One shard's pieces, as the memory holds them."""
    summary, count = tables["groups"], length(placed)
    groups = {"side": placed["code"], "key": placed["hash"]} | only(placed, *["number"] * parted)
    if weighed:
        groups["rows"] = np.where(
            placed.get("present", 1), summary["rows"], summary.get("old_rows", 0)
        )
    if ended and "groups" in ended:
        own = ended["groups"]
        seen = bits_per_group(own["seen"], own["label"], count) if "label" in own else own["seen"]
        groups["seen"] = seen | summary.get("seen", np.uint8(0))
    stored = {"groups": groups, "span": {"span": np.array(linker.span)}}
    for name, own in tables.items():
        if (
            name == "groups"
            or name.startswith(f"{NAMES}#")
            or (name == "tracks" and not linker.radius_deg)
        ):
            continue
        own = taken(own, own["copy"] == 0) if "copy" in own else own
        if name == "places" and ended and "places" in ended:
            sides = own.get("side", np.zeros(length(own), np.uint8)).copy()
            sides[own["sender"] < partitions if "sender" in own else slice(None)] = ended["places"][
                "side"
            ]
            own = own | {"side": sides}
        stored[name] = distinct({k: v for k, v in own.items() if k != "side" or linker.margin_deg})
    return stored
