"""The report's content. Its fields are those of report.json."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

REPORT_FORMAT = 1


@dataclass(frozen=True)
class Side:
    rows: int
    groups: int | None
    row_share: float
    group_share: float | None
    asked_share: float | None


@dataclass(frozen=True)
class RuleSummary:
    """One rule on its own, before any crossing."""

    description: str
    rows: dict[str, int]
    group_noun: str | None
    groups: int | None
    keys: int | None


@dataclass(frozen=True)
class GridCell:
    """The rows of which the rules say `allowed`, and what crossing makes of them."""

    allowed: list[str]
    outcome: str
    rows: int


@dataclass(frozen=True)
class Leaks:
    """`test_rows` have a source that also has a development row. None if no rule links sources."""

    test_rows: int | None
    test_sources: int | None


@dataclass(frozen=True, repr=False)
class Report:
    inputs: list[dict[str, Any]]
    rows: int
    groups: int | None
    keys: int | None
    group_noun: str | None
    columns: dict[str, list[str]]
    rules: list[RuleSummary]
    sides: dict[str, Side]
    excluded: dict[str, int]
    grid: list[GridCell]
    classes: dict[str, dict[str, int]]
    leaks: Leaks
    findings: list[str]
    warnings: list[str]
    not_checked: list[str]
    digest: str
    dependencies: list[Any] = field(default_factory=list)
    format: int = REPORT_FORMAT

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def __repr__(self) -> str:
        from astrosplit.report.terminal import as_text

        return as_text(self)
