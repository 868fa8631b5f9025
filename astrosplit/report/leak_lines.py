"""An audit's leaks in the terminal: some rows beside their matches, and the way to mend them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from astrosplit.auditing.leaks import ALWAYS_TOLD

if TYPE_CHECKING:
    from astrosplit.report.model import Report

_MOST_OF_A_KIND = 5


def leak_lines(report: Report) -> Iterator[str]:
    def place(file: Any, row: Any) -> str:
        return str(file) if report.whole_files else f"row {row} of {file}"

    leaks = report.leaks
    for kind in (kind for kind in leaks.kinds if kind in ALWAYS_TOLD):
        for own in [own for own in leaks.examples if own["kind"] == kind][:_MOST_OF_A_KIND]:
            words, arcsec = f"  {kind}: {place(own['file'], own['row'])}", own["separation_arcsec"]
            words += f", like {place(own['match_file'], own['match_row'])}" * bool(
                own["match_file"]
            )
            yield words + ("" if arcsec is None else f', {arcsec:.2f}" away')
    if leaks.test_share:
        yield f"{leaks.test_share:.1%} of the test leaks. This splits the same data anew:"
        yield f"  {leaks.command}"
