"""The evidence that today's rows give of their groups."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit.calibration.dependencies import Dependencies
from astrosplit.calibration.usage import Usage
from astrosplit.columns.aliases import Aliases
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.footprints import read_footprints
from astrosplit.columns.keys import Keys, read_keys
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.sky_tracks import NO_SPAN, Tracks
from astrosplit.kernels.text import Text, concatenate
from astrosplit.releases.evidence import Evidence, Names, Outlines, Places, in_row_order
from astrosplit.rules.categories import Categories
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import EXCLUDED
from astrosplit.rules.sources import Sources

GroupingRule = Sources | Periods | Categories | None  # None stands for --together on its own


def memory_name(rule: GroupingRule) -> str:
    if isinstance(rule, Categories):
        return f"values of {rule.column.lower()}"
    if isinstance(rule, Periods):
        return f"periods of {rule.key_prefix}"
    return "sources" if rule else "rows kept together"


def gather(
    rule: GroupingRule, grouping: Grouping, data: Dataset, recipe: Recipe, known: Dependencies
) -> Evidence:
    """Its places are the rows that `placed_rows` gives, and are on no side yet."""
    labels, names, clustered = grouping.labels, {}, list(recipe.together)
    places, outlines, tracks, span = Places(), Outlines(), Tracks(), NO_SPAN
    if isinstance(rule, Periods):
        text = grouping.key_texts
        assert text is not None
        names["period"] = Names(np.arange(len(text), dtype=np.int32), md5_positions(text), text)
        clustered = []
    elif isinstance(rule, Categories):
        plain = known.is_plain_column(rule.column)
        clustered = [] if plain else [rule.column]
        names = (
            {"value": _of_keys(read_keys(data, rule.column, None, "category"), labels)}
            if plain
            else {}
        )
    elif isinstance(rule, Sources):
        ids = [read_keys(data, name, None, "id") for name in rule.ids]
        names = {keys.name.lower(): _of_keys(keys, labels) for keys in ids}
        if rule.aliases:
            names = _with_aliases(names, ids, labels, rule.read_aliases(data))
        if rule.radius:
            tracks = rule.read_tracks(data).regrouped(labels)
            span = rule.read_years(data).span
        if rule.radius or recipe.buffer_deg:
            ra, dec = positions = rule.read_positions(data)
            rows = placed_rows(positions, labels)
            own = labels[rows]
            places = Places(own, ra[rows], dec[rows], np.full(len(own), EXCLUDED, np.uint8))
        if rule.overlap:
            rows, corners = read_footprints(data)
            outlines = Outlines(labels[rows], corners)
    for name in clustered:
        names[f"shared {name.lower()}"] = _of_usage(known.usage(name), labels)
    return Evidence(grouping.count, names, places, outlines, tracks, span)


def placed_rows(positions: Positions, labels: Array) -> Array | slice:
    usable = ~np.isnan(positions.dec) & (labels >= 0)
    return slice(None) if usable.all() else np.flatnonzero(usable)


def hashes_of(names: Sequence[str]) -> Array:
    return md5_positions(Text.of(names))


def _of_keys(keys: Keys, labels: Array) -> Names:
    rows = in_row_order(keys.first_rows, len(labels))
    return Names(labels[rows], keys.positions[rows], keys.text(rows))


def _with_aliases(
    names: dict[str, Names], ids: Sequence[Keys], labels: Array, aliases: Aliases
) -> dict[str, Names]:
    """Each group also goes by every alias of its ids, in every id column."""
    owners = np.full(aliases.count + 1, -1, np.int32)
    for keys in ids:
        owners[aliases.objects_of(keys.numbered[1])] = labels[keys.first_rows]
    groups, joined = owners[aliases.objects], {}
    for space, own in names.items():
        new = np.flatnonzero((groups >= 0) & ~np.isin(aliases.hashes, own.hashes))
        joined[space] = Names(
            np.append(own.groups, groups[new]),
            np.append(own.hashes, aliases.hashes[new]),
            concatenate([own.text, aliases.text[new]]),
        )
    return joined


def _of_usage(usage: Usage, labels: Array) -> Names:
    """Each value and ancestor, with the group of a row that depends on it."""
    codes = np.where(labels < 0, -1, usage.values.codes)
    rows = np.flatnonzero(codes >= 0)
    owners = dict(zip(codes[rows].tolist(), labels[rows].tolist(), strict=True))
    groups = {node: group for code, group in owners.items() for node in usage.nodes[code]}
    for node, user in (usage.lineage.ancestors(groups) if usage.related else {}).items():
        groups.setdefault(node, groups[user or node])
    return Names(np.array([*groups.values()], np.int32), hashes_of([*groups]), Text.of(groups))
