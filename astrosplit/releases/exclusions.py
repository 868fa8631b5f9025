"""What was trained on cannot be unseen: buffers and purges exclude the newcomer."""

from __future__ import annotations

import numpy as np

from astrosplit.calibration.usage import Usage
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_grid import build_grid
from astrosplit.releases.evidence import Places
from astrosplit.releases.gathering import hashes_of
from astrosplit.releases.remembered import Exposure
from astrosplit.rules.sides import BUFFER, PURGED, TEST, TRAIN, VALIDATION

_OBSERVED = "\0"  # marks what a row was, as against what it used


def buffered_from_earlier(
    outcomes: Array, positions: Positions, earlier: Places, buffer_deg: float
) -> Array:
    """Exclude the rows that lie near a remembered row of any other side."""
    ra, dec = np.append(positions.ra, earlier.ra), np.append(positions.dec, earlier.dec)
    grid, outcomes, none = (
        build_grid(ra, dec, buffer_deg),
        outcomes.copy(),
        np.zeros(len(outcomes), bool),
    )
    for side in (TRAIN, VALIDATION, TEST):
        near = near_targets(grid, np.append(none, earlier.sides == side))[: len(outcomes)]
        outcomes[near & (outcomes != side) & (outcomes <= TEST)] = BUFFER
    return outcomes


def exposure_of(usage: Usage, sides: Array, earlier: Exposure | None) -> Exposure:
    found = []
    for i, rows in enumerate((sides < TEST, sides == TEST)):
        nodes = usage.nodes_of(usage.values.used_by(rows))
        if usage.related:
            nodes = [
                *usage.lineage.ancestors(nodes),
                *(_OBSERVED + n for n in usage.observed(rows)),
            ]
        hashes = hashes_of(nodes)
        found.append(np.union1d(hashes, earlier[i] if earlier else hashes))
    return Exposure(*found)


def purged_from_earlier(outcomes: Array, usage: Usage, earlier: Exposure) -> Array:
    """Exclude the rows that depend on what the other side has used or been, or are what it used."""
    outcomes = outcomes.copy()
    values = usage.nodes_of(np.ones(usage.values.count, bool))
    for known, own in ((earlier.development, outcomes == TEST), (earlier.test, outcomes < TEST)):
        if usage.related:
            nodes = list(usage.lineage.ancestors(values))
            touched = usage.lineage.descendants(
                _among(nodes, known) + _among(nodes, known, _OBSERVED)
            )
            rows = usage.values.rows_using(usage.codes_among(touched))
            rows |= usage.rows_among(_among(usage.observed(own), known))
        else:
            rows = usage.values.rows_using(usage.codes_among(_among(values, known)))
        outcomes[rows & own] = PURGED
    return outcomes


def _among(nodes: list[str], hashes: Array, mark: str = "") -> list[str]:
    found = np.isin(hashes_of([mark + node for node in nodes]), hashes)
    return [nodes[i] for i in np.flatnonzero(found)]
