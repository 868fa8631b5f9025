"""A split or an audit whose sides are decided, whether in memory or in partitions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from astrosplit._core.progress import Advance, log
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.rules.recipe import Recipe

if TYPE_CHECKING:
    from astrosplit.auditing.examination import Examination
    from astrosplit.auditing.remedies import Invocation
    from astrosplit.auditing.totals import Totals
    from astrosplit.output.side_files import SideFiles, SideInput, WriteOptions
    from astrosplit.output.succession import Succession
    from astrosplit.releases.remembered import Recognition
    from astrosplit.report.model import Report


class RowValues(NamedTuple):
    """What was decided of consecutive rows."""

    outcomes: Array
    groups: Callable[[], Array]  # numbering them may be work
    folds: Array | None


class Run(ABC):
    recipe: Recipe  # with all that was left to the data resolved
    notes: Notes
    items: list[Any]  # the inputs: paths and tables
    continued: bool  # under the memory of an earlier release
    whole_files = False
    offending: Mapping[str, Array] | None = None  # of an audit: the leaking rows of each kind

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @abstractmethod
    def files(self) -> tuple[list[str], Array]:
        """The inputs' names, and where the rows of each start, with the total last."""

    @abstractmethod
    def row_values(self) -> Iterator[RowValues]:
        """Of all rows, in order."""

    @abstractmethod
    def per_row(self, convert: Callable[[RowValues], Any]) -> Any:
        """A value for each row, for the user."""

    @abstractmethod
    def take(self, side: int) -> list[Any]:
        """Each input's rows on that side, in its own type."""

    @abstractmethod
    def count_outcomes(self) -> Array: ...

    @abstractmethod
    def totals(self) -> Totals: ...

    @abstractmethod
    def examine(self, invocation: Invocation) -> Examination: ...

    @abstractmethod
    def again(self, recipe: Recipe, succession: Succession) -> Run:
        """The same data under another recipe and a memory."""

    @abstractmethod
    def recognitions(self) -> list[Recognition]:
        """For each rule that had a memory."""

    @abstractmethod
    def overlap_with(self, folder: Path) -> tuple[int | None, bool]:
        """How many test sources were development data there, and whether any was in its test."""

    @abstractmethod
    def side_inputs(self, options: WriteOptions) -> list[SideInput]: ...

    @abstractmethod
    def side_jobs(
        self, files: SideFiles, folder: Path, advance: Advance
    ) -> list[Callable[[], object]]:
        """The work of writing the sides."""

    @abstractmethod
    def memory_names(self) -> list[str]:
        """The files that `write_memory` makes. Whatever it does not need may now be freed."""

    @abstractmethod
    def write_memory(self, folder: Path) -> None: ...

    @property
    def rows(self) -> int:
        return int(self.files()[1][-1])

    @property
    def side_items(self) -> list[Any]:
        """The inputs, or their partitions, that each give the sides a file."""
        return self.items

    @property
    def paths(self) -> list[Path]:
        return [item for item in self.items if isinstance(item, Path)]

    def report(self, examined: Examination) -> Report:
        from astrosplit.report.build import Subject, build_report

        subject = Subject(
            *self.files(), self.whole_files, self.recipe, self.notes, self.digest, self.offending
        )
        report = build_report(subject, self.totals(), examined)
        log.info("%s", report.verdict)
        return report
