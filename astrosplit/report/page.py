"""The report as one HTML page, or as a fragment for a notebook."""

from __future__ import annotations

from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from astrosplit._core.errors import counted
from astrosplit.auditing.leaks import ALWAYS_TOLD, KINDS
from astrosplit.auditing.sharing import DERIVED, SHARED, UNIVERSAL, UNKNOWN, Dependency
from astrosplit.report import wording
from astrosplit.report.sky_map import sky_map
from astrosplit.report.svg import COLOURS
from astrosplit.report.timeline import timeline

if TYPE_CHECKING:
    from astrosplit.report.model import Report

_URGENCY = {DERIVED: 0, SHARED: 1, UNKNOWN: 2, UNIVERSAL: 3}


def render(report: Report, *, whole_page: bool = True) -> str:
    urgent = [own for own in report.dependencies if own.status in (DERIVED, SHARED)]
    leaks = report.leaks
    files = [str(own[k]) for own in leaks.examples for k in ("file", "match_file") if own[k]]
    levels = zip(*(own.split("/")[:-1] for own in files), strict=False)
    return fill(
        "page.html",
        folder="".join(f"{own[0]}/" for own in takewhile(lambda own: len({*own}) == 1, levels)),
        leak_kinds=[
            kind
            for kind, rows in leaks.kinds.items()
            if rows and (kind in ALWAYS_TOLD or rows != leaks.test_rows)
        ],
        report=report,
        whole_page=whole_page,
        sides=[name for name, side in report.sides.items() if side.rows],
        colours=COLOURS,
        kinds=KINDS,
        advice=list(wording.advice(report)),
        urgent=_by_kind(urgent),
        others=_by_kind([own for own in report.dependencies if own not in urgent]),
        sky_map=sky_map(report.sample),
        timeline=timeline(report.sample),
        sentences=list(wording.coverage_sentences(report)),
        methods=wording.methods(report.to_dict()),
    )


def fill(template: str, **content: Any) -> str:
    """A template of this folder."""
    return _templates().get_template(template).render(content)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # which would take longer than it saves
    )
    environment.filters |= {
        "n": lambda number: "" if number is None else f"{number:,}",
        "percent": lambda share: "" if share is None else f"{share:.1%}",
        "counted": counted,
        "price": wording.price,
    }
    return environment


def _by_kind(dependencies: list[Dependency]) -> dict[str, list[Dependency]]:
    """The gravest status first, and then the most test rows."""
    kinds: dict[str, list[Dependency]] = {}
    for own in sorted(
        dependencies, key=lambda d: (_URGENCY.get(d.status, len(_URGENCY)), -d.test_rows_exposed)
    ):
        kinds.setdefault(wording.kind_of(vars(own)), []).append(own)
    return kinds
