"""How one rule's memory differs from another's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group
from astrosplit.releases.evidence import link
from astrosplit.releases.remembered import Remembered
from astrosplit.rules.sides import CODES, CONFLICT, TEST, TRAIN, VALIDATION

_MOST_NAMED = 10


@dataclass(frozen=True)
class Change:
    """What became of one rule's groups."""

    kept: int
    added: int
    forgotten: int
    conflicts: int
    moved: dict[str, int]  # as "test to train"
    examples: list[str]


def compare(old: Remembered, new: Remembered, radius_deg: float | None) -> Change:
    components, count = link(old.evidence, new.evidence, radius_deg)
    before, after = components[: len(old.sides)], components[len(old.sides) :]
    had, has = codes_per_group(old.sides, before, count), codes_per_group(new.sides, after, count)
    moved, any_move = {}, np.zeros(len(old.sides), bool)
    for start in (TRAIN, VALIDATION, TEST):
        for end in {TRAIN, VALIDATION, TEST} - {start}:
            if (own := (old.sides == start) & (has[before] & 1 << end > 0)).any():
                moved[f"{CODES[start]} to {CODES[end]}"] = int(own.sum())
                any_move |= own
    conflicts = (has[before] >= 1 << 7) & (old.sides != CONFLICT)
    gone = has[before] == 0
    return Change(
        kept=int((~(any_move | conflicts | gone)).sum()),
        added=int((had[after] == 0).sum()),
        forgotten=int(gone.sum()),
        conflicts=int(conflicts.sum()),
        moved=moved,
        examples=[name_of(old, group) for group in np.flatnonzero(any_move)[:_MOST_NAMED]],
    )


def name_of(remembered: Remembered, group: int) -> str:
    """An id of the group, else a position."""
    for names in names_of(remembered, group).values():
        return names[0]
    places = remembered.evidence.places
    own: Array = np.flatnonzero(places.groups == group)
    return f"{places.ra[own[0]]:.6f} {places.dec[own[0]]:+.6f}" if len(own) else f"group {group}"


def names_of(remembered: Remembered, group: int) -> dict[str, list[str]]:
    found = {
        space: sorted(own.text[np.flatnonzero(own.groups == group)].tolist())
        for space, own in remembered.evidence.names.items()
    }
    return {
        space: [n.replace("\x1f", "+") for n in names] for space, names in found.items() if names
    }
