"""The report as one HTML page, or as a fragment for a notebook."""

from __future__ import annotations

from pathlib import Path

import jinja2

from astrosplit._core.errors import counted
from astrosplit.auditing.leaks import KINDS
from astrosplit.report import plots, wording
from astrosplit.report.model import Report


def render(report: Report, *, whole_page: bool = True) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "n": lambda number: "" if number is None else f"{number:,}",
        "percent": lambda share: "" if share is None else f"{share:.1%}",
        "counted": counted,
        "price": wording.price,
    }
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.render(
        report=report,
        whole_page=whole_page,
        sides=[name for name, side in report.sides.items() if side.rows],
        colours=plots.COLOURS,
        kinds=KINDS,
        sky_map=plots.sky_map(report.sample),
        timeline=plots.timeline(report.sample),
        sentences=list(wording.coverage_sentences(report)),
        methods=wording.methods(report),
    )
