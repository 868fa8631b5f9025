"""The one status of each dependency."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from astrosplit.calibration.lineage import trail
from astrosplit.calibration.usage import Usage
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import rows_by_side
from astrosplit.rules.sides import SIDES, TEST

# The first that applies.
DERIVED, UNIVERSAL, SHARED, UNKNOWN, SEPARATE = STATUSES = (
    "derived-from-test",
    "universal",
    "shared",
    "unknown",
    "separate",
)


@dataclass(frozen=True)
class Remedy:
    """What `command` gives, or why it is refused; neither, if it was not tried."""

    kind: str
    command: str
    rows: dict[str, int] | None
    status: str | None
    refused: str | None = None


@dataclass(frozen=True)
class Dependency:
    name: str
    kind: str
    pipeline: str | None
    proxy: bool
    status: str
    values: int
    test_rows_exposed: int
    rows_without_value: int
    meaning: str
    example: str | None
    remedies: list[Remedy] = field(default_factory=list)


def examine(
    usage: Usage, sides: Array, hidden_errors: str, weights: Array | None = None
) -> Dependency:
    """`hidden_errors` are those that a test cannot reveal while it shares this kind.

    With `weights`, each of the usage's rows stands for so many.
    """
    values, calibration = usage.values, usage.calibration
    rows = rows_by_side(values.codes, values.count, sides, len(SIDES), weights)
    without, rows = int(rows[-1, : TEST + 1].sum()), rows[:-1]
    in_development, in_test = rows[:, :TEST].sum(axis=1) > 0, rows[:, TEST] > 0
    exposed = in_test & usage.sharing_with(sides < TEST, in_development)
    distinct = int(np.count_nonzero(in_development | in_test))

    example = _derivation(usage, sides, in_development)
    if example is not None:
        status = DERIVED
    elif exposed.any():
        status = UNIVERSAL if distinct == 1 and in_development.any() else SHARED
        example = _common_ground(
            usage, sides, int((rows[:, TEST] * exposed).argmax()), in_development
        )
    else:
        status = UNKNOWN if without else SEPARATE
    return Dependency(
        calibration.name,
        calibration.kind,
        calibration.pipeline,
        calibration.proxy,
        status,
        distinct,
        int(rows[exposed, TEST].sum()),
        without,
        _MEANINGS[status].format(hidden_errors),
        example,
    )


_MEANINGS = {
    DERIVED: "A calibration of development rows was built from a test observation.",
    UNIVERSAL: "No split of these data can reveal {}.",
    SHARED: "The exposed test rows cannot reveal {}.",
    UNKNOWN: "Where its provenance is known, the test can reveal {}.",
    SEPARATE: "The test can reveal {}.",
}


def _derivation(usage: Usage, sides: Array, in_development: Array) -> str | None:
    """A path from a development row's calibration to a test observation, if there is one."""
    if not usage.related:
        return None
    tainted = usage.lineage.descendants(usage.observed(sides == TEST))
    used = next((node for node in usage.nodes_of(in_development) if node in tainted), None)
    return used and f"development uses {' <- '.join(trail(tainted, used))}, a test observation"


def _common_ground(usage: Usage, sides: Array, code: int, in_development: Array) -> str:
    if in_development[code]:
        return f"test and development both use {usage.values.show(code)}"
    theirs = usage.lineage.ancestors(usage.nodes_of(in_development))
    observed = set(usage.observed(sides < TEST))
    own = usage.lineage.ancestors(usage.nodes[code])
    common = next(node for node in own if node in theirs or node in observed)
    start = f"test uses {' <- '.join(trail(own, common)[::-1])}"
    if common in observed:
        return f"{start}, a development observation"
    return f"{start}; development uses {' <- '.join(trail(theirs, common)[::-1])}"
