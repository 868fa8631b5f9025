"""A run whose rows stay in their partitions."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.progress import Advance
from astrosplit.auditing.examination import Examination
from astrosplit.auditing.leaks import list_leaks
from astrosplit.auditing.remedies import Invocation
from astrosplit.auditing.totals import Grid, Totals
from astrosplit.columns.dataset import Notes
from astrosplit.io.inputs import is_lazy
from astrosplit.kernels.arrays import Array
from astrosplit.output.memory_file import MEMORY_NAME, write_memory
from astrosplit.output.run import RowValues, Run
from astrosplit.output.side_files import SideFiles, SideInput, WriteOptions
from astrosplit.output.succession import Succession
from astrosplit.partitioned.census import Census, groups_of, take_census
from astrosplit.partitioned.classes import ClassPlan, plan_classes
from astrosplit.partitioned.dependencies import MergedDependencies
from astrosplit.partitioned.examining import examine_partitions
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.lazy import LazyFrame
from astrosplit.partitioned.numbering import Numbering, number_rows, put_by_unit
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed
from astrosplit.partitioned.plan import is_task
from astrosplit.partitioned.remembering import write_parts
from astrosplit.partitioned.shelf import Shelf
from astrosplit.partitioned.side_writing import describe_units, unit_sides, whole_table, write_units
from astrosplit.releases.evidence import Evidence
from astrosplit.releases.exclusions import exposure_of
from astrosplit.releases.remembered import Memory, Recognition, Remembered
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import sides_of
from astrosplit.rules.verdict import GroupCount, RuleCount


@dataclass(frozen=True)
class Inputs:
    """What the user gave. It stays in this process."""

    items: list[Any]
    contents: Sequence[Any]  # of each unit


@dataclass
class PartitionedRun(Run):
    job: Job
    inputs: Inputs
    notes: Notes
    outcomes: Outcomes
    placed: Placed | None  # the sources, else the first rule that has groups
    groups: GroupCount | None
    rules: list[RuleCount] = field(default_factory=list)
    grid: Grid = field(default_factory=dict)
    remembered: dict[str, Placed] = field(default_factory=dict)  # by its name in the memory
    earlier: Memory | None = None  # its purges and releases only
    recognised: list[Recognition] = field(default_factory=list)
    classes: ClassPlan | None = None
    rerun: Callable[[Recipe, Succession], Run] | None = None
    offending: Mapping[str, Array] | None = None

    def __post_init__(self) -> None:
        self.plan, self.recipe, self.items = self.job.plan, self.job.plan.recipe, self.inputs.items
        self.continued = self.earlier is not None
        assert self.job.workers is not None
        self.workers = self.job.workers

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for partition in range(len(self.plan)):
            digest.update(self.outcomes.of(partition).data)
        return f"sha256:{digest.hexdigest()}"

    @cached_property
    def census(self) -> Census | None:
        if self.placed is None:
            return None
        if self._rule_alone_decides:
            return Census(self.placed.by_side, 0, 0, 0, 0, self.job)
        keep = self.offending is not None
        return take_census(self.job, self.outcomes, groups_of, self.placed, keep=keep)

    @property
    def side_items(self) -> list[Any]:
        return [unit.path for unit in self.plan.units]

    def files(self) -> tuple[list[str], Array]:
        firsts = np.searchsorted(
            [unit.given for unit in self.plan.units], range(len(self.items) + 1)
        )
        names = [str(item) if isinstance(item, Path) else "the table" for item in self.items]
        return names, self.plan.unit_starts[firsts]

    def row_values(self) -> Iterator[RowValues]:
        return (self._numbering.values(partition) for partition in range(len(self.plan)))

    def per_row(self, convert: Callable[[RowValues], Any]) -> Any:
        if len(self.items) == 1 and is_lazy(self.items[0]):
            return self._lazy(0).per_row(convert)
        parts = list(self.row_values())
        return convert(
            RowValues(
                np.concatenate([own.outcomes for own in parts]),
                lambda: np.concatenate([own.groups() for own in parts]),
                np.concatenate([own.folds for own in parts]) if self.recipe.folds else None,
            )
        )

    def take(self, side: int) -> list[Any]:
        tables = {}
        for i, (given, *_) in enumerate(self.plan.units):
            if not is_lazy(self.items[given]):
                table = whole_table(self.plan, i, self.inputs.contents[i])
                tables[given] = table.take(unit_sides(self.plan, self._sides, i) == side)
        return [
            tables[i] if i in tables else self._lazy(i).side(side) for i in range(len(self.items))
        ]

    def count_outcomes(self) -> Array:
        return self.outcomes.counts

    def totals(self) -> Totals:
        census, leaks = self.census, list_leaks(self.offending or {}, self._places)
        if census and self.recipe.sources:
            leaks = replace(
                leaks,
                test_rows=census.torn_test_rows,
                test_sources=census.torn_keys,
                validation_rows=census.tuned_rows,
            )
        by_side = census.keys_by_side if census else None
        return Totals(self.outcomes.counts, self.rules, self.grid, self.groups, by_side, leaks)

    def examine(self, invocation: Invocation) -> Examination:
        named = self.recipe.inspection.classes
        classes = plan_classes(self.job.section(), named, None) if named else self.classes
        return examine_partitions(
            self.job, self.outcomes, classes, invocation, self._places, self.continued
        )

    def again(self, recipe: Recipe, succession: Succession) -> Run:
        assert self.rerun is not None
        return self.rerun(recipe, succession)

    def recognitions(self) -> list[Recognition]:
        return self.recognised

    def overlap_with(self, folder: Path) -> tuple[int | None, bool]:
        """Not counted: that would take a second run, under the old recipe."""
        return None, True

    def side_inputs(self, options: WriteOptions) -> list[SideInput]:
        step = partial(describe_units, self.plan, self._sides, options, self._batches)
        return [
            own for batch in self.workers.map("Writing", step, len(self._batches)) for own in batch
        ]

    def side_jobs(
        self, files: SideFiles, folder: Path, advance: Advance
    ) -> list[Callable[[], object]]:
        names, contents = files.of_inputs, [self.inputs.contents[own[0]] for own in self._batches]
        step = partial(
            write_units,
            self.plan,
            self._sides,
            folder.absolute(),
            names,
            files.options,
            self._batches,
        )
        here = [i for i, own in enumerate(contents) if not (own is None or is_task(own))]
        there = [i for i, own in enumerate(contents) if own is None or is_task(own)]

        def write() -> None:
            for batch in here:
                step(batch, contents[batch])
            self.workers.map("Writing", step, there, [contents[batch] for batch in there])
            advance(self.rows)

        return [write]

    def memory_names(self) -> list[str]:
        return [MEMORY_NAME, *(name for names in self._memory_parts.values() for name in names)]

    def write_memory(self, folder: Path) -> None:
        earlier, none, keys, purges = self.earlier or Memory(), np.zeros(0, np.uint8), [], {}
        outcomes = None if self._rule_alone_decides else self.outcomes
        for rule, names in self._memory_parts.items():
            paths = [folder.absolute() / name for name in names]
            keys.append(write_parts(self.remembered[rule], outcomes, rule, paths))
        for name in self.recipe.purge:
            usage, codes, *_ = MergedDependencies(self.job, self.outcomes, name).cells(name)
            purges[name.lower()] = exposure_of(
                usage, sides_of(codes), earlier.purges.get(name.lower())
            )
        rules = {
            rule: Remembered(Evidence(0, span=placed.linking.span), none, none, none)
            for rule, placed in self.remembered.items()
        }
        memory = Memory(rules, purges, earlier.followed_by(self.digest, keys))
        moving = any(placed.linking.moving for placed in self.remembered.values())
        write_memory(memory, folder / MEMORY_NAME, parts=self._memory_parts, moving=moving)

    @property
    def _rule_alone_decides(self) -> bool:
        """Whether every row has the side of its group, so that nothing need be counted anew."""
        one = len(self.recipe.rules) == len(self.remembered) == 1
        return one and not (self.recipe.buffer_deg or self.recipe.purge)

    @property
    def _memory_parts(self) -> dict[str, list[str]]:
        return {
            rule: [f"memory/{i}-{shard}.npz" for shard in range(placed.linking.shards)]
            for i, (rule, placed) in enumerate(self.remembered.items())
        }

    @cached_property
    def _sides(self) -> Path:
        """A file with a byte for every row."""
        with self.job.shelf.writing("sides", 0) as stream:
            for partition in range(len(self.plan)):
                stream.write(self.outcomes.sides(partition).data)
        return self.job.shelf.path("sides")

    @cached_property
    def _batches(self) -> list[list[int]]:
        """The units that one task writes: files that start in one partition, or one table."""
        starts = np.searchsorted(self.plan.starts, self.plan.unit_starts[:-1], side="right")
        batches: dict[object, list[int]] = {}
        for i, (unit, start) in enumerate(zip(self.plan.units, starts, strict=True)):
            follows = unit.path and i and self.plan.units[i - 1].path and starts[i - 1] == start
            batches.setdefault(next(reversed(batches)) if follows else i, []).append(i)
        return list(batches.values())

    @cached_property
    def _numbering(self) -> Numbering:
        return number_rows(self.job, self.outcomes, self.placed)

    @cached_property
    def _lazy_shelf(self) -> Shelf:
        shelf = self.workers.lasting_shelf()
        self.job.over_partitions("Placing", put_by_unit, self._numbering, shelf)
        return shelf

    def _lazy(self, given: int) -> LazyFrame:
        units = [
            (i, self.inputs.contents[i]) for i, u in enumerate(self.plan.units) if u.given == given
        ]
        keys_only = replace(self.recipe, report=replace(self.recipe.report, lineage=()))
        return LazyFrame(self.items[given], units, self._lazy_shelf, keys_only)

    def _places(self, rows: Array) -> list[dict[str, object]]:
        names, starts = self.files()
        files = np.searchsorted(starts, rows, side="right") - 1
        return [
            {"file": names[f], "row": int(r - starts[f])} for f, r in zip(files, rows, strict=True)
        ]
