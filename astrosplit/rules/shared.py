"""What rules can do about a shared dependency: keep its users together, or purge them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.calibration.usage import Usage
from astrosplit.columns.keys import salt_prefix
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import merge_labelings
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.text import Text
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import CODES, PURGED, TEST, TRAIN, VALIDATION


def cluster_grouping(
    dependencies: Dependencies, names: Sequence[str], salt: str | None
) -> Grouping:
    """Rows that share a value or an ancestor. A group's position is the least of its values'."""
    usages = [dependencies.usage(name) for name in names]
    labels, count = merge_labelings([usage.clusters for usage in usages])
    positions = np.full(count, 2**64 - 1, np.uint64)
    for values in (usage.values for usage in usages):
        own = md5_positions(Text.of("\x1f".join(n) for n in values.names), salt_prefix(salt))
        rows = values.codes >= 0
        np.minimum.at(positions, labels[rows], own[values.codes[rows]])
    name = " and ".join(names)
    return Grouping((labels, positions), f"{name} value", lambda row: f"what they share of {name}")


def purged(outcomes: Array, usages: Iterable[Usage], checked: bool = True) -> Array:
    """Exclude the development rows that use, or are, anything that a test row depends on."""
    for usage in usages:
        test = outcomes == TEST
        used = usage.values.used_by(test)
        rows = usage.values.rows_using(usage.sharing_with(test, used))
        if usage.related:
            rows |= usage.rows_among(usage.lineage.ancestors(usage.nodes_of(used)))
        for side in (TRAIN, VALIDATION) if checked else ():
            if (own := outcomes == side).any() and not (own & ~rows).any():
                raise DataError(
                    f"The {CODES[side]} side came out empty: "
                    f"all of its rows share {usage.calibration.name} with the test.",
                    ("Cross by it instead", f"--separate {usage.calibration.name}"),
                )
        outcomes = outcomes.copy()
        outcomes[rows & (outcomes < TEST)] = PURGED
    return outcomes
