"""The rule that holds out some instruments, CCDs, sites or other categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from astrosplit.columns.partitions import Partitions
from astrosplit.io.table import Field, Table
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables
from astrosplit.rules.rule import Flags, Linker, Rule
from astrosplit.rules.together import Sharing, SharingLinker

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe


@dataclass(frozen=True)
class Categories(Rule):
    """Test on other instruments: keep each value of a column on one side.

    astrosplit chooses values that fill the shares. To name them yourself, use `Holdout`.

    Parameters
    ----------
    column : str
        The column or header keyword. ``"camera+ccd"`` combines two.

    Examples
    --------
    >>> import astrosplit as asp
    >>> asp.split({"ccd": [1, 2, 3, 4, 5] * 10}, asp.Categories("ccd"))
    <Split of 50 rows: 40 train, 10 test>
    """

    column: str
    kind: ClassVar[str] = "categories"
    always_balanced: ClassVar[bool] = True  # a hash of three values often leaves a side empty

    @property
    def description(self) -> str:
        return f"values of {self.column}"

    @property
    def memory_name(self) -> str:
        return self.description.lower()

    @property
    def dependency(self) -> str:
        return self.column

    def needs(self, table: Table) -> list[Field]:
        return []  # it is a dependency, which may be a keyword or a night

    def flags(self, before: Sequence[Rule]) -> Flags:
        return {"separate": self.column}

    def linker(self, rows: Partitions, recipe: Recipe, remembered: Parts[Tables] | None) -> Linker:
        sharing = Sharing.of(rows, [self.column], recipe.report_options)
        return SharingLinker(sharing, self.column, noun=f"{self.column} value", salt=recipe.salt)
