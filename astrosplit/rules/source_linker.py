"""Groups the rows of each source, by their ids, aliases, positions, motions and footprints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError
from astrosplit.columns.aliases import Aliases
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.footprints import footprint_groups, read_footprints
from astrosplit.columns.keys import Keys, read_keys, salt_prefix
from astrosplit.columns.motions import Motions, read_motions
from astrosplit.columns.position_names import no_position
from astrosplit.columns.positions import Positions, read_positions
from astrosplit.io.arrow import matching
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, merge_groups, merge_labelings, relabeled
from astrosplit.kernels.groupwise import look_up, minimum_per_group
from astrosplit.kernels.sky_cells import NO_CELL, cell_hashes, sky_cells
from astrosplit.kernels.sky_discs import disc_groups
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import join_along_tracks
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text, join, smallest_per_group
from astrosplit.parallel.tables import Columns, Tables, only, stacked_columns, taken
from astrosplit.rules.rule import Grouping, Linker
from astrosplit.rules.together import Sharing, shared_names

if TYPE_CHECKING:
    from astrosplit.rules.sources import Sources

USE_HASH = "Leave out --by-digits: the hash suits any id."
_DIGIT_HASHES = np.array([-(-digits * 2**64 // 100) for digits in range(100)], np.uint64)


@dataclass(frozen=True)
class SourceLinker(Linker):
    """A group's key is its smallest sky cell, else its smallest id."""

    rule: Sources
    sharing: Sharing  # further links, which join sources but make none
    aliases: Aliases | None = None
    unknown_ids: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # in each column
    unknown_positions: tuple[float, ...] = ()  # each stands for an RA and a Dec of that value
    guesses_epochs: bool = False
    copies: Tables = field(default_factory=dict)  # more such links: see `Partitions.copies`

    def ids(self, data: Dataset, salted: bool = True) -> list[Keys]:
        salt = self.salt if salted else None
        return [read_keys(data, n, salt, "id", self.unknown_ids.get(n, ())) for n in self.rule.ids]

    def positions(self, data: Dataset) -> Positions:
        found = self.stated_positions(data)
        if found is None or not self.unknown_positions:
            return found or Positions(*np.full((2, data.rows), np.nan))
        unknown = (found.ra == found.dec) & np.isin(found.dec, self.unknown_positions)
        return Positions(*np.where(unknown, np.nan, found))

    def stated_positions(self, data: Dataset) -> Positions | None:
        """As the files give them, if they do."""
        columns = self.rule.position_columns
        if self.rule.radius or self.extents or self.margin_deg:
            if (found := read_positions(data, columns, "position")) is None:
                data.lacks("a position", no_position(data.parts[0].table))
            return found
        try:
            return read_positions(data, columns, "position, to check the ids", any_pair=True)
        except AstrosplitError as error:
            skip = ("The positions serve only to check the ids. To skip that", "--trust-id")
            raise type(error)(error.cause, *error.remedies, skip, rows=error.rows) from error

    def motions(self, data: Dataset) -> Motions:
        rule, guess = self.rule, self.guesses_epochs
        if not (self.radius_deg or self.checks_twins):
            return Motions()

        def read() -> Motions:
            try:
                found = read_motions(
                    data,
                    rule.position_columns,
                    self.positions(data),
                    rule.epoch,
                    guess,
                    rule.motion,
                )
            except AstrosplitError as error:
                if self.radius_deg:
                    raise
                data.notes.not_checked.append(f"Twins along proper motions: {error.cause}")
                return Motions()
            return found

        key = "motions", rule.position_columns, rule.epoch, rule.motion, guess
        return data.once((key, self.unknown_positions), read)

    def on_the_sky(self, data: Dataset, radius_deg: float) -> Labeling:
        """The groups that positions and their motions make."""
        positions, tracks = self.positions(data), self.motions(data).tracks
        still = sky_groups(*positions, radius_deg)
        if not len(tracks.groups):
            return still
        tracks = tracks.regrouped(still[0])
        return relabeled(
            still[0], join_along_tracks(*positions, still, tracks, self.span, radius_deg)
        )

    def group(self, data: Dataset) -> Grouping:
        rule = self.rule
        data.load(rule.needs)
        ids, clusters = self.ids(data), self.sharing.clusters(data)
        if len(ids) == 1 and not (rule.on_sky or self.aliases or clusters or self.copies):
            keys = ids[0]
            return Grouping(
                (keys.numbered[0], _by_digits(keys)) if rule.by_digits else keys,
                lambda: self._names(data, keys.numbered[0]),
                lambda: self._places(data, keys.numbered[0]),
                lambda: self._precedence(keys.labeling, ids),
            )
        state = rule, str(self.span), self.guesses_epochs
        (labels, count), positions = data.once(state, lambda: self._linked(data, ids))
        cells = np.full(count * self.keyed, NO_CELL)
        if positions and self.keyed:  # kept, because each remedy that is tried needs them
            cells = data.once(
                (state, "cells"),
                lambda: minimum_per_group(
                    sky_cells(*positions, rule.cell_order), labels, count, NO_CELL
                ),
            )
        copies = {space: _in_partition(own, data, labels) for space, own in self.copies.items()}
        if clusters or copies:
            links = [(labels, own[:2]) for own in clusters.values()]
            for own in (own for own in copies.values() if "weak" not in own):
                codes, distinct = factorize(own["hash"])
                links.append((labels[own["row"]], (codes, len(distinct))))
            labels, count = relabeled(labels, merged := merge_groups(count, links))
            cells = minimum_per_group(cells, *merged, NO_CELL) if self.keyed else cells

        def names() -> Tables:
            shared = shared_names(self.sharing.usages(data), clusters, labels)
            for space, own in copies.items():
                shared[space] = only(own, "hash", "weak") | {"group": labels[own["row"]]}
            return self._names(data, labels) | shared

        places = partial(self._places, data, labels)
        if not self.keyed:
            return Grouping((labels, np.zeros(count, np.uint64)), names, places)
        hashes = cell_hashes(cells, rule.cell_order, salt_prefix(self.salt))
        for _, keys, groups, rows in _smallest_ids(labels, cells == NO_CELL, ids):
            hashes[groups] = (
                _by_digits(keys)[keys.numbered[0][rows]] if rule.by_digits else keys.hashes[rows]
            )
        return Grouping(
            (labels, hashes),
            names,
            places,
            lambda: {"rank": cells} | self._precedence((labels, count), ids, cells == NO_CELL),
        )

    def describe(self, data: Dataset, row: int) -> str:
        rule = self.rule
        links = [f"{k.name} {k.label(row)!r}" for k in self.ids(data) if not k.missing[row]]
        links += [f"separations of up to {rule.radius}"] if rule.radius else []
        links += (
            ["extents"] * bool(self.extents)
            + ["aliases"] * bool(rule.aliases)
            + ["overlapping images"] * rule.overlap
        )
        links += ["equal pictures or files (--no-pixels ignores pictures)"] * bool(self.copies)
        links += ["--together"] * bool(self.sharing.used)
        file, own = data.place(row)
        return f"{' and '.join(links)}, as in row {own} of {file}"

    def _linked(self, data: Dataset, ids: Sequence[Keys]) -> tuple[Labeling, Positions | None]:
        """The sources, and the positions that give their keys."""
        labelings, positions = [keys.labeling for keys in ids], None
        if self.rule.overlap:
            overlaps, positions = data.once("footprints", lambda: footprint_groups(data))
            labelings.insert(0, overlaps)
        if self.links_places:
            positions = self.positions(data).completed_by(positions)
        if self.extents:
            labelings.append(disc_groups(*self.positions(data), self.extents.read(data)))
        if self.radius_deg:
            moving = self.rule.epoch, self.rule.motion, self.guesses_epochs, str(self.span)
            key = self.rule.position_columns, "links", self.radius_deg, moving
            labelings.insert(0, data.once(key, partial(self.on_the_sky, data, self.radius_deg)))
        labels, count = labeling = merge_labelings(labelings)
        if aliases := self.aliases:  # which match in every id column
            plain = self.ids(data, salted=False)
            groups = np.concatenate([labels[keys.first_rows] for keys in plain])
            objects = np.concatenate([aliases.objects_of(keys.numbered[1]) for keys in plain])
            labeling = relabeled(labels, merge_groups(count, [(groups, (objects, aliases.count))]))
        return labeling, positions

    def _precedence(
        self, labeling: Labeling, ids: Sequence[Keys], unkeyed: Array | None = None
    ) -> Columns:
        """The text of each group's key, after a letter for its column."""
        further = self.aliases or self.checks_spellings or self.sharing.used or self.copies
        if len(ids) < 2 and not further:
            return {}  # groups that merge have one id, or a cell
        labels, count = labeling
        text = Text.of([""])[np.zeros(count, np.intp)]
        unkeyed = np.ones(count, bool) if unkeyed is None else unkeyed
        for column, keys, groups, rows in _smallest_ids(labels, unkeyed, ids):
            letters = Text.of([chr(ord("a") + column)])[np.zeros(len(rows), np.intp)]
            text = text.replaced(groups, join(letters, keys.text(rows), ord(":")))
        return {"text": text}

    def _names(self, data: Dataset, labels: Array) -> Tables:
        tables = {}
        for keys in self.ids(data, salted=False):
            names = tables[f"names {keys.name.lower()}"] = keys.names
            names["group"] = look_up(labels, names.pop("row"))
        if self.aliases:
            mates = _aliases_of(stacked_columns(list(tables.values())), self.aliases)
            tables = {space: stacked_columns([own, mates]) for space, own in tables.items()}
        return tables

    def _places(self, data: Dataset, labels: Array) -> Tables:
        tables = {}
        if self.reads_places:
            extents = {"extent": self.extents.read(data)} if self.extents else {}
            tables["places"] = places_of(self.positions(data), labels, **extents)
        tracks = self.motions(data).tracks
        if len(tracks.groups) and (self.radius_deg or self.span[1] > self.span[0]):
            own = tracks._asdict()
            own["group"] = look_up(labels, own.pop("groups"))
            tables["tracks"] = own if self.radius_deg else taken(own, own["group"] >= 0)
        if self.rule.overlap:
            rows, corners = read_footprints(data)
            tables["outlines"] = {"group": labels[rows], "corners": corners}
        return tables


def places_of(positions: Positions, labels: Array, **more: Array) -> Columns:
    """Of the rows that have both a position and a group."""
    places = {"group": labels, "ra": positions.ra, "dec": positions.dec, **more}
    usable = ~np.isnan(positions.dec) & (labels >= 0)
    return places if usable.all() else taken(places, usable)


def _in_partition(names: Columns, data: Dataset, labels: Array) -> Columns:
    """Those whose `row` is here and has a source."""
    rows = names["row"] - data.first_row
    own = taken(names | {"row": rows}, (rows >= 0) & (rows < data.rows))
    return taken(own, labels[own["row"]] >= 0)


def _smallest_ids(
    labels: Array, unkeyed: Array, ids: Sequence[Keys]
) -> list[tuple[int, Keys, Array, Array]]:
    """For each id column, the `unkeyed` groups that it is the first to name, and a row of the
    smallest name of each. The rows ascend."""
    found = []
    for column, keys in enumerate(ids):
        if unkeyed.any():
            rows = np.sort(keys.first_rows[unkeyed[labels[keys.first_rows]]])
            smallest = smallest_per_group(keys.text(rows), labels[rows], len(unkeyed))
            rows = np.sort(rows[smallest[smallest >= 0]])
            found.append((column, keys, labels[rows], rows))
            unkeyed = unkeyed & (smallest < 0)
    return found


def _aliases_of(names: Columns, aliases: Aliases) -> Columns:
    """Every name of the objects that these name, so that later releases know them too."""
    owners = np.full(aliases.count + 1, -1, np.int32)
    owners[aliases.objects_of(names["hash"])] = names["group"]
    mates: Columns = {
        "group": owners[aliases.objects],
        "hash": aliases.hashes,
        "text": aliases.text,
    }
    return taken(mates, mates["group"] >= 0)


def _by_digits(keys: Keys) -> Array:
    """For each id, a hash that rises with its last two digits."""
    (labels, count), names = keys.labeling, keys.names
    rows, text = names["row"], names["text"]
    if not (whole := matching(text, r"^-?\d+$")).all():
        raise DataError(
            f"{keys.name!r} holds ids that are not whole numbers, such as "
            f"{keys.label(rows[whole.argmin()])!r}.",
            USE_HASH,
            rows=np.flatnonzero(np.isin(labels, labels[rows[~whole]])) + keys.data.first_row,
        )
    ends = text.offsets[1:]
    units, tens = (text.data[np.maximum(ends - k, 0)].astype(int) - ord("0") for k in (1, 2))
    tens = np.where((np.diff(text.offsets) > 1) & (tens >= 0), tens, 0)
    hashes = np.empty(count, np.uint64)
    hashes[labels[rows]] = _DIGIT_HASHES[10 * tens + units]
    return hashes
