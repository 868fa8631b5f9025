"""Train, validation and test splits of astronomical data, without leakage.

>>> import astrosplit as asp
>>> result = asp.split({"star": list("aabbccddeeff")}, asp.Sources(id="star"), test=0.5)
>>> len(result.train["star"]) + len(result.test["star"])
12
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from astrosplit._core.errors import (
    AstrosplitError,
    AstrosplitWarning,
    ColumnError,
    DataError,
    FileError,
    OutputError,
    RequestError,
    needing_extra,
)
from astrosplit.archives.failures import ArchiveError

if TYPE_CHECKING:
    from astrosplit.api.difference import diff
    from astrosplit.api.functions import assign, audit, folds, split
    from astrosplit.api.ladder import Optimism, optimism
    from astrosplit.api.publish import adopt, export
    from astrosplit.api.radius_scan import RadiusScan, radii
    from astrosplit.api.result import Split
    from astrosplit.api.stored import StoredSplit, explain, load
    from astrosplit.archives.mast import fetch_mast
    from astrosplit.archives.simbad import resolve
    from astrosplit.archives.tap import fetch_tap
    from astrosplit.archives.vizier import fetch_vizier
    from astrosplit.engine.folds import Folds
    from astrosplit.report.model import Report
    from astrosplit.rules.categories import Categories
    from astrosplit.rules.cut import Cut
    from astrosplit.rules.holdout import Holdout
    from astrosplit.rules.periods import Periods
    from astrosplit.rules.sources import Sources

__version__ = "0.3.0"

# Loaded on first use, so that `astrosplit --help` imports neither numpy nor numba.
_HOMES = {
    "adopt": "api.publish",
    "export": "api.publish",
    "assign": "api.functions",
    "audit": "api.functions",
    "folds": "api.functions",
    "split": "api.functions",
    "fetch_mast": "archives.mast",
    "fetch_tap": "archives.tap",
    "fetch_vizier": "archives.vizier",
    "resolve": "archives.simbad",
    "Optimism": "api.ladder",
    "optimism": "api.ladder",
    "Folds": "engine.folds",
    "RadiusScan": "api.radius_scan",
    "radii": "api.radius_scan",
    "Report": "report.model",
    "Split": "api.result",
    "Categories": "rules.categories",
    "Cut": "rules.cut",
    "Holdout": "rules.holdout",
    "Periods": "rules.periods",
    "Sources": "rules.sources",
    "StoredSplit": "api.stored",
    "diff": "api.difference",
    "explain": "api.stored",
    "load": "api.stored",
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
    "Optimism",
    "OutputError",
    "Periods",
    "RadiusScan",
    "Report",
    "RequestError",
    "Sources",
    "Split",
    "StoredSplit",
    "adopt",
    "assign",
    "audit",
    "diff",
    "explain",
    "export",
    "fetch_mast",
    "fetch_tap",
    "fetch_vizier",
    "folds",
    "load",
    "optimism",
    "radii",
    "resolve",
    "split",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError:
        if not _HOMES[name].startswith("archives."):
            raise

    def unavailable(*arguments: Any, **keywords: Any) -> Any:
        """Refuses only when it is called, so that `import *` and `help` work without the extra."""
        with needing_extra("archives", name):
            module = import_module(f"{__name__}.{_HOMES[name]}")
        return getattr(module, name)(*arguments, **keywords)

    return unavailable


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
