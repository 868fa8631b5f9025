"""Checks that ids and positions tell the same story."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError, counted
from astrosplit.columns.angles import show_angle
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import Keys, salt_prefix
from astrosplit.columns.positions import PositionColumns, Positions, read_positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, count_each, first_row_per_group
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.sky_geometry import farthest_from_first
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_sample import sample_sky
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text
from astrosplit.rules.grouping import Grouping

TWIN_RADIUS_DEG = 0.5 / 3600
MOST_TWINS = 0.05
MOST_ROWS_CHECKED = 1_000_000
SAMPLE_ROWS = 200_000
IDS_TRUSTED = "Whether one star has several ids: the ids were trusted."
_PLACEHOLDERS = ("na", "n/a", "null", "none", "--", "-1", "-99", "-999", "-9999")


class TwinSample(NamedTuple):
    """The rows on which ids are compared with positions."""

    rows: Array
    ra: Array
    dec: Array
    identities: Array  # equal within a source
    codes: Array


def check_ids_name_stars(
    data: Dataset, grouping: Grouping, codes: Array, columns: PositionColumns, name: str
) -> None:
    if (positions := positions_to_check(data, columns)) is not None:
        sampled = data.rows > MOST_ROWS_CHECKED
        rows = sample_sky(*positions, SAMPLE_ROWS) if sampled else np.arange(data.rows)
        identities, keyless = grouping.identities(rows)
        usable = ~keyless & ~np.isnan(positions.dec[rows])
        rows = rows[usable]
        sample = TwinSample(
            rows, positions.ra[rows], positions.dec[rows], identities[usable], codes[rows]
        )
        judge_twins(data.notes, name, sample, sampled)


def positions_to_check(data: Dataset, columns: PositionColumns) -> Positions | None:
    try:
        positions = read_positions(data, columns, "position, to check the ids", any_pair=True)
    except AstrosplitError as error:
        skip = ("The positions serve only to check the ids. To skip that", "--trust-id")
        raise type(error)(error.cause, *error.remedies, skip, rows=error.rows) from error
    if positions is None:
        data.notes.not_checked.append("Whether one star has several ids: no positions were found.")
    return positions


def judge_twins(notes: Notes, name: str, sample: TwinSample, sampled: bool) -> None:
    """Stop if many ids share a place on the sky; else count the twins that the codes part."""
    ids, distinct = factorize(sample.identities)
    clumps, count = sky_groups(sample.ra, sample.dec, TWIN_RADIUS_DEG)

    # Each id in a clump of several ids has a row within the radius of another id's.
    mixed = np.zeros(count, bool)
    mixed[clumps[ids != ids[first_row_per_group(clumps, count)][clumps]]] = True
    twins = len(np.unique(ids[mixed[clumps]]))
    among = f"{twins:,} of {len(distinct):,} ids" + (" in a sample of the sky" if sampled else "")
    if twins > MOST_TWINS * len(distinct):
        raise DataError(
            f'{name!r} does not name one star: {among} lie within 0.5" of another id.',
            ("Link them by position", "--radius 1arcsec"),
            ("or use the ids as they are", "--trust-id"),
            rows=sample.rows[mixed[clumps]],
        )
    torn = mixed & (np.bitwise_count(codes_per_group(sample.codes, clumps, count)) > 1)
    parted = len(np.unique(ids[torn[clumps]]))
    finding = f'{among} lie within 0.5" of another id'
    if parted:
        notes.warn(
            f"{finding}, and {parted:,} of these twins fell on different sides. "
            "--radius 1arcsec would keep them together."
        )
    else:
        notes.findings.append(finding + ("; none fell on different sides." if twins else "."))


def count_placeholders(keys: Keys, salt: str | None) -> Counter[str]:
    """The rows of each id such as NA: it is an ordinary one, which users may not expect."""
    words = md5_positions(Text.of(_PLACEHOLDERS), salt_prefix(salt))
    found = zip(words, count_each(keys.positions, words).tolist(), strict=True)
    return Counter({keys.label(int((keys.positions == w).argmax())): n for w, n in found if n})


def warn_of_placeholders(notes: Notes, name: str, counts: Counter[str]) -> None:
    for label, rows in counts.items():
        if rows > 1:
            notes.warn(
                f"{rows:,} rows have the {name} {label!r}, and were taken for one source. "
                f"If it means 'unknown', give --missing {label}"
            )


def warn_of_scattered_ids(keys: Keys, positions: Positions, radius_deg: float) -> None:
    codes, distinct = keys.numbered
    limit = max(10 * radius_deg, 1 / 60)
    reach = farthest_from_first(*positions, codes, len(distinct), limit)
    scattered = np.count_nonzero(reach > limit)
    if scattered:
        row = int((codes == reach.argmax()).argmax())
        keys.data.notes.warn(
            f"Rows of {keys.name} {keys.label(row)!r} lie {show_angle(reach.max())} apart, and "
            f"were kept together ({counted(scattered, 'id')} in all so scattered). If an id "
            "restarts in each file or field, make it a composite; if it means 'unknown', "
            "give it to --missing."
        )


def note_limits_of_positions(data: Dataset, columns: PositionColumns, radius_deg: float) -> None:
    for part in data:
        pairs = columns.candidates(part.table)
        if not pairs:
            data.notes.warn(f"No position was found in {part.table.name}: only ids link its rows.")
            continue
        stored = part.column(pairs[0].ra[0]).values
        if not isinstance(stored, Text) and stored.dtype == np.float32 and radius_deg < 0.3 / 3600:
            data.notes.warn(
                f"{pairs[0].ra[0].name!r} is stored as float32, in steps of up to 0.11 arcsec: "
                "too coarse for this radius."
            )
