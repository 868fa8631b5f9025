"""Train, validation and test splits of astronomical data that mean what they claim.

>>> import astrosplit as asp
>>> result = asp.split({"star": list("aabbccddeeff")}, asp.Sources(id="star"), test=0.5)
>>> len(result.train["star"]) + len(result.test["star"])
12
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from astrosplit.archives.failures import ArchiveError
from astrosplit.errors import (
    AstrosplitError,
    AstrosplitWarning,
    ColumnError,
    DataError,
    FileError,
    OutputError,
    RequestError,
)

if TYPE_CHECKING:
    from astrosplit.api import assign, audit, folds, split
    from astrosplit.archives.mast import fetch_mast
    from astrosplit.archives.simbad import resolve
    from astrosplit.archives.tap import fetch_tap
    from astrosplit.archives.vizier import fetch_vizier
    from astrosplit.cross_validation import Folds
    from astrosplit.diffing import diff
    from astrosplit.radius_scan import RadiusScan, radii
    from astrosplit.report.model import Report
    from astrosplit.result import Split
    from astrosplit.rules.categories import Categories, Holdout
    from astrosplit.rules.cut import Cut
    from astrosplit.rules.periods import Periods
    from astrosplit.rules.sources import Sources
    from astrosplit.stored import StoredSplit, explain, load

__version__ = "0.2.0"

# Loaded on first use, so that `astrosplit --help` imports neither numpy nor numba.
_HOMES = {
    "assign": "api",
    "audit": "api",
    "folds": "api",
    "split": "api",
    "fetch_mast": "archives.mast",
    "fetch_tap": "archives.tap",
    "fetch_vizier": "archives.vizier",
    "resolve": "archives.simbad",
    "Folds": "cross_validation",
    "RadiusScan": "radius_scan",
    "radii": "radius_scan",
    "Report": "report.model",
    "Split": "result",
    "Categories": "rules.categories",
    "Cut": "rules.cut",
    "Holdout": "rules.categories",
    "Periods": "rules.periods",
    "Sources": "rules.sources",
    "StoredSplit": "stored",
    "diff": "diffing",
    "explain": "stored",
    "load": "stored",
}

__all__ = [
    "ArchiveError",
    "AstrosplitError",
    "AstrosplitWarning",
    "Categories",
    "ColumnError",
    "Cut",
    "DataError",
    "FileError",
    "Folds",
    "Holdout",
    "OutputError",
    "Periods",
    "RadiusScan",
    "Report",
    "RequestError",
    "Sources",
    "Split",
    "StoredSplit",
    "assign",
    "audit",
    "diff",
    "explain",
    "fetch_mast",
    "fetch_tap",
    "fetch_vizier",
    "folds",
    "load",
    "radii",
    "resolve",
    "split",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
