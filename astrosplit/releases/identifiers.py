"""The tables by which groups are recognised, in another partition or in a later release.

| Table | Columns, besides `group` |
|---|---|
| `names SPACE` | `hash` without salt, and `text`: the ids of one column, periods, or values |
| `places` | `ra`, `dec`, any `extent`, and with a margin the `side` that rows there ended on |
| `tracks` | `ra`, `dec`, `east`, `north`, `epoch` |
| `outlines` | `corners` |

The table `groups` has a row for each group, and no column `group`.
"""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, merge_groups, relabeled
from astrosplit.kernels.footprint_links import overlap_groups
from astrosplit.kernels.groupwise import bits_per_group, first_row_per_group, look_up
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sky_discs import disc_groups
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import Span, Tracks, join_along_tracks
from astrosplit.kernels.sorting import count_keys, factorize
from astrosplit.kernels.spelling import loose_spellings
from astrosplit.parallel.tables import Columns, Tables, length, only, stacked_columns, taken

NAMES = "names "
_MANY_PLACES = 2**18
_STORED = ("group", "hash", "text", "weak", "side", "corners", "extent", *Tracks._fields[1:])


def names_in(tables: Tables) -> Tables:
    return {space: own for space, own in tables.items() if space.startswith(NAMES)}


def other_spellings(tables: Tables) -> Tables:
    """More names, by which the spellings of one id meet. `weak` ones are what follows a prefix."""
    found = {}
    for space, own in names_in(tables).items():
        if "text" in own and "+" not in space and not space.startswith(f"{NAMES}shared "):
            whole, stem, alone = loose_spellings(own["text"])
            stems = {"group": own["group"], "hash": stem, "weak": (~alone).view(np.uint8)}
            pieces = [{"group": own["group"], "hash": whole}, taken(stems, stem != 0)]
            found[f"{space} spelt loosely"] = stacked_columns(pieces)
    return found


def by_name(names: Columns) -> Labeling:
    """Equal names link, unless all are weak: `HD 1` and `HIP 1` meet only through a bare `1`."""
    labels, distinct = factorize(names["hash"])
    if "weak" in names:
        strong = bits_per_group(names["weak"] ^ 1, labels, len(distinct))
        labels = np.where(look_up(strong, labels), labels, np.int32(-1))
    return labels, len(distinct)


def link(
    tables: Tables, names: dict[str, Labeling], radius_deg: float | None, span: Span
) -> Labeling:
    """The larger group that each group is part of. `names` has `by_name` of each such table.

    Larger groups are numbered in the order of their first parts.
    """
    links = [(tables[space]["group"], labeling) for space, labeling in names.items()]
    if "outlines" in tables:
        links.append((tables["outlines"]["group"], overlap_groups(tables["outlines"]["corners"])))
    if "extent" in (discs := tables.get("places", {})):
        links.append((discs["group"], disc_groups(discs["ra"], discs["dec"], discs["extent"])))
    if radius_deg and "places" in tables:
        places, clumps = on_the_sky(tables, radius_deg, span)
        links.append((places["group"], clumps))
    return merge_groups(length(tables["groups"]), links)


def on_the_sky(tables: Tables, radius_deg: float, span: Span) -> tuple[Columns, Labeling]:
    """The places and the starts of the tracks, and the clumps that they make."""
    moving = "tracks" in tables and span[1] > span[0]
    kinds = ["places", "tracks"] if moving else ["places"]
    points = stacked_columns([only(tables[kind], "group", "ra", "dec") for kind in kinds])
    still = sky_groups(points["ra"], points["dec"], radius_deg)
    if not moving:
        return points, still
    own = (tables["tracks"][name] for name in Tracks._fields[1:])
    tracks = Tracks(still[0][length(tables["places"]) :], *own)
    merged = join_along_tracks(points["ra"], points["dec"], still, tracks, span, radius_deg)
    return points, relabeled(still[0], merged)


def regrouped(tables: Tables, groups: Array) -> Tables:
    """All but `groups`, given the new group of each old one."""
    return {
        name: own | {"group": look_up(groups, own["group"])}
        for name, own in tables.items()
        if name != "groups"
    }


def distinct(columns: Columns) -> Columns:
    """What a memory stores of a table, with nothing twice but a few of many places."""
    own = only(columns, *_STORED)
    if "corners" in own:
        return taken(own, np.unique(own["corners"].reshape(-1, 12), axis=0, return_index=True)[1])
    values = [*only(own, "hash", "extent", *Tracks._fields[1:]).values()]
    some = values
    if len(own.get("dec", ())) > _MANY_PLACES:
        # A repeated place costs only room, so it is enough to look among a sixteenth of the Decs.
        rows = np.flatnonzero(own["dec"].view(np.uint64).astype(np.uint8) < 16)
        some = [column[rows] for column in values] if 32 * len(rows) > length(own) else values
    if count_keys(mixed(*some)) == len(some[0]):
        return own
    codes, keys = factorize(
        mixed(*values, own["group"].astype(np.int64) * 4 + own.get("side", own.get("weak", 0)))
    )
    return taken(own, np.sort(first_row_per_group(codes, len(keys))))
