"""The links that aliases and proper motions add to those of equal ids and near positions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from astrosplit._core.errors import counted, listing
from astrosplit.columns.aliases import Aliases
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import Keys
from astrosplit.columns.motions import Years
from astrosplit.columns.positions import Positions
from astrosplit.kernels.components import Labeling, merge_groups, relabeled
from astrosplit.kernels.sky_tracks import Tracks, join_along_tracks, joined_spans


def with_aliases(labeling: Labeling, ids: Sequence[Keys], aliases: Aliases) -> Labeling:
    """An alias matches in every id column. `ids` are without salt."""
    labels, count = labeling
    groups = np.concatenate([labels[keys.first_rows] for keys in ids])
    objects = np.concatenate([aliases.objects_of(keys.numbered[1]) for keys in ids])
    merged, notes = merge_groups(count, [(groups, (objects, aliases.count))]), ids[0].data.notes
    if named := np.count_nonzero(objects >= 0):
        notes.findings.append(
            f"The aliases name {counted(named, 'id')}, and make {merged[1]:,} groups of {count:,}."
        )
    else:
        notes.warn(f"No alias is a value of {listing(keys.name for keys in ids)}.")
    return relabeled(labels, merged)


def with_motions(
    labeling: Labeling,
    data: Dataset,
    positions: Positions,
    tracks: Tracks,
    years: Years,
    radius_deg: float,
) -> Labeling:
    """`labeling` links the positions as they stand."""
    labels, count = labeling
    span = joined_spans(years.span, data.earlier_span)
    merged = join_along_tracks(*positions, labeling, tracks.regrouped(labels), span, radius_deg)
    if span[1] > span[0]:
        data.notes.findings.append(
            f"Proper motions carry {counted(len(tracks.groups), 'row')} from {span[0]:.2f} to "
            f"{span[1]:.2f}, and make {merged[1]:,} groups of {count:,}."
        )
    warn_of_undated(data.notes, years.undated)
    return relabeled(labels, merged)


def warn_of_undated(notes: Notes, undated: Counter[str]) -> None:
    if undated:
        notes.warn(
            f"No epoch or time is known for {counted(undated.total(), 'row')} of "
            f"{listing(undated, 3)}, so a fast star there may not meet its track. "
            "Give --epoch YEAR."
        )
