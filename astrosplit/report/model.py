"""The report's content. Its fields are those of report.json."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Any, cast, get_args, get_origin, get_type_hints

import numpy as np

from astrosplit import __version__
from astrosplit.auditing.comparison import Comparison
from astrosplit.auditing.coverage import Coverage, Neighbours, Sample
from astrosplit.auditing.leaks import Leaks
from astrosplit.auditing.sharing import Dependency
from astrosplit.kernels.arrays import Array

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


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """What a split or an audit found. It prints as a summary, and a notebook shows its page.

    Every field of ``report.json`` is an attribute. These are the main ones.

    Attributes
    ----------
    verdict : str
        The result, in words.
    leaked : bool
        Whether there is a leak.
    sides : dict
        The ``rows``, ``groups`` and shares of each side.
    dependencies : list
        The calibrations and other shared things, each with its ``name`` and ``status``.
    warnings, not_checked : list of str
        What may be wrong, and what astrosplit could not check.
    offending : dict
        For each kind of leak, the rows that leak, counted from 0 through all inputs.

    Examples
    --------
    >>> import astrosplit as asp
    >>> report = asp.audit(train={"star": [1, 2]}, test={"star": [2, 3]}, id="star")
    >>> report.leaked, report.sides["test"].rows, report.offending["same-id"].tolist()
    (True, 2, [2])
    """

    verdict: str
    leaked: bool
    audit: bool
    whole_files: bool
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
    dependencies: list[Dependency]
    coverage: list[Coverage]
    neighbours: Neighbours | None
    comparison: list[Comparison]
    findings: list[str]
    warnings: list[str]
    not_checked: list[str]
    digest: str
    offending: dict[str, Array]  # all leaking rows, counted through all inputs; not in the JSON
    sample: Sample  # nor is this
    batches: int | None = None  # that were appended
    format: int = REPORT_FORMAT
    pairs: list[dict[str, Any]] = field(default_factory=list)  # nor these: leaks with pictures

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Report:
        """From report.json, which has nothing to draw."""
        none = np.zeros(0, np.uint8)
        lacking = {"offending": {}, "sample": Sample(none, none, None, [], None)}
        return cast(Report, _built(cls, {"comparison": []} | stored | lacking))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of ``report.json``."""
        stored = asdict(replace(self, offending={}))
        return {
            name: value
            for name, value in stored.items()
            if name not in ("offending", "sample", "pairs")
        } | {"version": __version__}

    def to_json(self) -> str:
        """Return the text of ``report.json``."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """Return the report as one web page, which needs no other file."""
        from astrosplit.report.page import render

        return render(self)

    def _repr_html_(self) -> str:
        from astrosplit.report.page import render

        return render(self, whole_page=False)

    def __repr__(self) -> str:
        from astrosplit.report.terminal import as_text

        return as_text(self)


def _built(kind: Any, stored: Any) -> Any:
    """A value of an annotated type, from its JSON."""
    inner = get_args(kind)
    if isinstance(stored, list) and get_origin(kind) is list:
        return [_built(inner[0], own) for own in stored]
    if not isinstance(stored, dict):
        return stored
    if get_origin(kind) is dict:
        return {name: _built(inner[1], own) for name, own in stored.items()}
    if not is_dataclass(kind := inner[0] if inner else kind):
        return stored
    hints = get_type_hints(kind)
    return cast(Any, kind)(**{k: _built(hints[k], v) for k, v in stored.items() if k in hints})
