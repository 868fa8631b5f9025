"""The protocol of a rule: all that the engine knows of it.

A rule either groups rows and leaves their sides to the hash (`linker`), or gives each row its side
itself (`decide`). Methods that take a Dataset see one partition, and may run on a worker.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.columns.extents import Extents
from astrosplit.columns.keys import Keys
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.positions import Positions
from astrosplit.columns.times import TimeOptions
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.sky_tracks import NO_SPAN, Span
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Columns, Tables
from astrosplit.rules.sides import BUFFER

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe

Flags = dict[str, Any]
FoldCodes = Callable[[int], Array]  # each row's code in a given fold: TRAIN, TEST, or a reason


@dataclass(frozen=True)
class Rule:
    """A frozen dataclass, whose fields are what `recipe.toml` records of it."""

    kind: ClassVar[str]  # its name in a recipe
    hashed: ClassVar[bool] = True  # if not, it has `decide`
    always_balanced: ClassVar[bool] = False
    report_only = False  # its groups are only counted

    @property
    def description(self) -> str:
        """What it holds out, for the report."""
        raise NotImplementedError

    def needs(self, table: Table) -> list[Field]:
        """The columns to read. Raises MissingColumnError if the table will not do."""
        raise NotImplementedError

    def linker(
        self, rows: Partitions, recipe: Recipe, remembered: Parts[Tables] | None
    ) -> Linker | None:
        """How to group rows, after a look at them all and at the groups of earlier releases."""
        return None

    def decide(self, data: Dataset) -> Array:
        """Each row's code, if the rule is not `hashed`."""
        raise NotImplementedError

    def resolved(self, rows: Partitions, recipe: Recipe, continues: bool) -> Self:
        """The same with all that was left to the data settled, so that it never moves again."""
        return self

    def check(self, rows: Partitions, recipe: Recipe, outcome: RuleOutcome) -> None:
        """Refuse the split, if the rule knows best why its own outcome is of no use."""

    @property
    def memory_name(self) -> str | None:
        """The name under which its groups are remembered."""
        return self.description if self.hashed else None

    @property
    def uses_shares(self) -> bool:
        return self.hashed

    @property
    def names_validation(self) -> bool:
        """Whether it has a validation side whatever the shares."""
        return False

    @property
    def dependency(self) -> str | None:
        """The column that the report must then examine as a dependency."""
        return None

    @property
    def time_column(self) -> tuple[str | None, TimeOptions] | None:
        """The column of times that it reads, and how."""
        return None

    def recorded(self) -> dict[str, Any]:
        """What `recipe.toml` holds of it."""
        return settings(self)

    def flags(self, before: Sequence[Rule]) -> Flags:
        """The flags that give it, after those of the rules `before` it."""
        return settings(self)

    def windows(
        self, rows: Partitions, k: int, window: str | None, among: Array
    ) -> FoldCodes | None:
        """The folds of a rule that is not `hashed`, if it makes any."""
        return None

    @property
    def final_test(self) -> Self | None:
        """Of a rule that is not `hashed`: the one that keeps rows out of all folds."""
        return self


class RuleOutcome(NamedTuple):
    """The rows of each code, and a way to count the groups of each, before any crossing."""

    rows: Array
    groups: Callable[[], Array]


@dataclass(frozen=True, kw_only=True)
class Linker:
    """Groups the rows of a partition, and says how its groups meet those of the others."""

    noun: str  # what a group is
    salt: str | None
    radius_deg: float | None = None  # within which the groups' places link them
    extents: Extents | None = None  # of discs round their places, which link them too
    checks_twins: bool = False  # by their places, which then do not link them
    checks_spellings: bool = False  # of their names
    keyed: bool = True  # if not, nobody will read the hashes of its groups
    has_one_name: bool = False  # which then is all that links a group
    span: Span = NO_SPAN  # the years along which tracks are followed
    margin_deg: float = 0  # rows this near to a more held-out row are excluded
    margin_reason: int = BUFFER
    some_decs: Array = field(default_factory=lambda: np.zeros(0))  # to cut the sky evenly

    @property
    def links_places(self) -> bool:
        return bool(self.radius_deg or self.extents)

    @property
    def reads_places(self) -> bool:
        return bool(self.links_places or self.margin_deg or self.checks_twins)

    def group(self, data: Dataset) -> Grouping:
        raise NotImplementedError

    def describe(self, data: Dataset, row: int) -> str:
        """What holds the group of a row together."""
        raise NotImplementedError

    def positions(self, data: Dataset) -> Positions:
        """Between which the margin is measured."""
        raise NotImplementedError


@dataclass(frozen=True)
class Grouping:
    """The groups of one partition.

    `known` is each row's group (-1 for none) and the hash of each group's key. Or it is the Keys of
    one column: a row's side then follows from its own hash, and groups are numbered only if asked.

    `names` and `places` give the tables by which other partitions and later releases know the
    groups: see `releases/identifiers.py`. Where groups merge, the least `rank` and then the least
    `text` of `precedence` decide whose key counts.
    """

    known: tuple[Array, Array] | Keys
    names: Callable[[], Tables]
    places: Callable[[], Tables] = dict
    precedence: Callable[[], Columns] = dict

    def identifiers(self) -> Tables:
        return self.names() | self.located

    @cached_property
    def located(self) -> Tables:
        return self.places()

    @property
    def labels(self) -> Array:
        return self._numbered[0]

    @property
    def hashes(self) -> Array:
        return self._numbered[1]

    @property
    def labeling(self) -> Labeling:
        return self.labels, len(self.hashes)

    @property
    def _numbered(self) -> tuple[Array, Array]:
        return self.known.numbered if isinstance(self.known, Keys) else self.known


def settings(given: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    values = {own.name: (getattr(given, own.name), own.default) for own in fields(given)}
    return {k: v for k, (v, default) in values.items() if default is MISSING or v != default}
