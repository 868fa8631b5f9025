"""The rule that keeps all observations of a source on one side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from astrosplit._core.arguments import as_tuple, as_values
from astrosplit._core.errors import MissingColumnError, RequestError
from astrosplit.columns.aliases import Aliases, alias_source, read_aliases
from astrosplit.columns.angles import amount_text, degrees_in, parse_angle
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.footprints import footprint_groups
from astrosplit.columns.frames import frame_named
from astrosplit.columns.keys import Keys, read_keys
from astrosplit.columns.motions import (
    Years,
    epoch_fields,
    epoch_text,
    motion_fields,
    read_tracks,
    read_years,
)
from astrosplit.columns.names import find_composite, require_composite
from astrosplit.columns.position_names import no_position
from astrosplit.columns.positions import PositionColumns, Positions, read_positions
from astrosplit.io.table import Field, Table
from astrosplit.kernels.components import Labeling, merge_groups, merge_labelings, relabeled
from astrosplit.kernels.groupwise import minimum_per_group
from astrosplit.kernels.sky_grid import MAX_RADIUS_DEG, MIN_RADIUS_DEG
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import Tracks
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.source_checks import (
    count_placeholders,
    note_limits_of_positions,
    warn_of_placeholders,
    warn_of_scattered_ids,
)
from astrosplit.rules.source_keys import (
    DEFAULT_CELL_ORDER,
    NO_CELL,
    group_positions,
    smallest_cells,
)
from astrosplit.rules.source_links import with_aliases, with_motions


@dataclass(frozen=True)
class Sources:
    """Hold out whole sources: rows that a chain of equal ids or near positions joins.

    Parameters
    ----------
    id
        An id column, or several: each is its own namespace. `"field+number"` is a composite, and
        `"source_id|gaia_id"` takes whichever name a table has.
    radius
        Link rows at most this far apart: a Quantity, or text such as `"1arcsec"`.
    ra, dec
        The position columns, where UCDs and usual names do not settle them.
    angle_unit
        Their unit, where the table states none or a wrong one: `"deg"`, `"rad"` or `"hours"`.
    frame
        Their frame, likewise: `"icrs"`, `"galactic"`, `"fk4"`, or one such as `"fk5 J1975"`.
    aliases
        A table of two columns, or several: each line says that two ids name one object.
    epoch
        The Julian year of positions whose table states none, or a column of years.
    motion
        Follow proper motions over all epochs and times at hand.
    cell_order
        The HEALPix order of the cell that keys a group on the sky.
    trust_id
        Do not check ids against the table's positions.
    overlap
        Link images whose WCS footprints overlap.
    by_digits
        Place ids by their last two digits instead of their hash.
    report_only
        Decide no side; only report how many test rows are of sources that other rules trained on.

    Examples
    --------
    >>> Sources(id="oid", radius="1arcsec").description
    'sources, linked by oid and within 1arcsec'
    """

    id: str | Sequence[str] | None = None
    radius: Any = None
    _: KW_ONLY
    ra: str | None = None
    dec: str | None = None
    angle_unit: str | None = None
    frame: str | None = None
    aliases: Any = ()
    epoch: Any = None
    motion: bool = True
    cell_order: int = DEFAULT_CELL_ORDER
    trust_id: bool = False
    overlap: bool = False
    by_digits: bool = False
    report_only: bool = False

    kind: ClassVar[str] = "sources"
    noun: ClassVar[str] = "source"

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", self.ids or None)
        if self.radius is not None:
            object.__setattr__(self, "radius", amount_text(self.radius))
            parse_radius(self.radius, "radius")
        object.__setattr__(self, "aliases", tuple(map(alias_source, as_tuple(self.aliases))))
        for name, normalised in (("frame", frame_named), ("epoch", epoch_text)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, normalised(getattr(self, name)))
        # These alone may amend the rule of an earlier recipe.
        reading = self.ra, self.dec, self.angle_unit, self.frame, self.epoch, self.aliases
        if self.ids or self.on_sky or not (any(reading) or self.trust_id or not self.motion):
            self.check_links()
        if self.angle_unit is not None:
            object.__setattr__(self, "angle_unit", str(self.angle_unit))
            if degrees_in(str(self.angle_unit)) is None:
                raise RequestError(
                    f"{self.angle_unit!r} is not a unit of angle.",
                    ("Give deg, rad or hours", "--angle-unit rad"),
                )
        if self.cell_order not in range(30):
            raise RequestError(
                f"There is no HEALPix order {self.cell_order!r}.",
                ("Give a whole number from 0 to 29", f"--cell-order {DEFAULT_CELL_ORDER}"),
            )
        object.__setattr__(self, "cell_order", int(self.cell_order))
        if not self.on_sky and self.cell_order != DEFAULT_CELL_ORDER:
            raise RequestError(
                "Only groups that are linked on the sky have a cell as their key.",
                ("Add a radius", "--radius 1arcsec"),
            )
        if self.by_digits and (self.on_sky or self.aliases or len(self.ids) > 1):
            raise RequestError(
                "Last digits can place only a single id column, with no radius or aliases.",
                "Leave out --by-digits, or the other links.",
            )

    def check_links(self) -> None:
        if not (self.ids or self.on_sky):
            raise RequestError(
                "Nothing says which rows are one source. An id column is never guessed.",
                ("Name one", "--id COLUMN"),
                ("or link rows by position", "--radius 1arcsec"),
            )
        if self.aliases and not self.ids:
            raise RequestError("Aliases link ids.", ("Name their column", "--id COLUMN"))
        if self.epoch and not self.radius:
            raise RequestError(
                "An epoch serves to link moving stars.", ("Add a radius", "--radius 1arcsec")
            )

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(str, as_values(self.id))))

    @property
    def radius_deg(self) -> float | None:
        return None if self.radius is None else parse_radius(self.radius, "radius")

    @property
    def on_sky(self) -> bool:
        return self.radius is not None or self.overlap

    @property
    def position_columns(self) -> PositionColumns:
        return PositionColumns(self.ra, self.dec, self.angle_unit, self.frame)

    @property
    def description(self) -> str:
        links = [f"by {name}" for name in self.ids]
        links += ["by aliases"] if self.aliases else []
        links += [f"within {self.radius}"] if self.radius else []
        links += ["by overlap"] if self.overlap else []
        return f"sources, linked {' and '.join(links)}"

    def key_fields(self, table: Table) -> list[Field]:
        return [field for name in self.ids for field in find_composite(table, name) or []]

    def needs(self, table: Table) -> list[Field]:
        ids = self.key_fields(table)
        positions = self.position_columns.fields(table) if self.radius or not self.trust_id else []
        if self.overlap and not table.whole_files:
            raise MissingColumnError(
                f"Only images have footprints, and {table.name} was read as a table of rows.",
                ("For a catalogue, link by position", "--radius 1arcsec"),
            )
        if not (ids or self.overlap or (self.radius and positions)):
            if self.ids:
                require_composite(table, self.ids[0])
            raise no_position(table)
        moving = motion_fields(table) if self.radius and self.motion else []
        return ids + positions + (moving and moving + epoch_fields(table, self.epoch))

    def read_positions(self, data: Dataset) -> Positions:
        positions = read_positions(data, self.position_columns, "position")
        if positions is None:  # in a later release, ids alone can recognise sources
            data.lacks("a position", no_position(data.parts[0].table))
        return positions or Positions(*np.full((2, data.rows), np.nan))

    def read_aliases(self, data: Dataset) -> Aliases:
        return data.once(
            self.aliases, lambda: read_aliases(self.aliases, data.missing), lasting=True
        )

    def read_tracks(self, data: Dataset) -> Tracks:
        if not (self.radius and self.motion):
            return Tracks()
        columns = self.position_columns
        return data.once(
            (columns, "tracks", self.epoch),
            lambda: read_tracks(data, columns, self.read_positions(data), self.epoch),
            lasting=True,
        )

    def read_years(self, data: Dataset) -> Years:
        columns = self.position_columns
        return data.once(
            (columns, "years", self.epoch),
            lambda: read_years(data, columns, self.read_positions(data), self.epoch),
            lasting=True,
        )

    def sky_labeling(self, data: Dataset, radius_deg: float) -> Labeling:
        """The groups that positions and their motions make."""

        def link() -> Labeling:
            positions = self.read_positions(data)
            still = sky_groups(*positions, radius_deg)
            if not len((tracks := self.read_tracks(data)).groups):
                return still
            return with_motions(still, data, positions, tracks, self.read_years(data), radius_deg)

        moving = self.epoch, self.motion, str(data.earlier_span)
        return data.once((self.position_columns, "links", radius_deg, moving), link)

    def group(
        self, data: Dataset, salt: str | None, also: Mapping[str, Labeling] | None = None
    ) -> Grouping:
        """`also` are further links, which join sources but make none."""
        ids = [read_keys(data, name, salt, "id") for name in self.ids]
        for keys in ids:
            warn_of_placeholders(data.notes, keys.name, count_placeholders(keys, salt))

        describe = partial(self.describe_links, data, ids, together=bool(also))
        if len(ids) == 1 and not (self.on_sky or self.aliases or also):
            return Grouping(ids[0], self.noun, describe)
        state = self, str(data.earlier_span)
        labelings, positions = [keys.labeling for keys in ids], None
        if self.overlap:
            overlaps, positions = data.once("footprints", lambda: footprint_groups(data))
            labelings.insert(0, overlaps)
        if radius_deg := self.radius_deg:
            positions = self.read_positions(data).completed_by(positions)
            labelings.insert(0, self.sky_labeling(data, radius_deg))
            note_limits_of_positions(data, self.position_columns, radius_deg)
            for keys in ids:
                data.once(
                    (self, "scatter", keys.name),
                    partial(warn_of_scattered_ids, keys, positions, radius_deg),
                )
        labels, count = data.once((state, "links"), lambda: self._merged(data, labelings))
        cells = data.once(
            (state, "cells"), lambda: smallest_cells(labels, count, positions, self.cell_order)
        )
        if also:
            merged = data.once(
                (state, "together", *also),
                partial(merge_groups, count, [(labels, own) for own in also.values()]),
            )
            labels, cells = relabeled(labels, merged)[0], minimum_per_group(cells, *merged, NO_CELL)
        places = group_positions(labels, cells, self.cell_order, ids, salt)
        return Grouping((labels, places), self.noun, describe)

    def describe_links(
        self, data: Dataset, ids: Sequence[Keys], row: int, together: bool = False
    ) -> str:
        """What holds the group of a row together."""
        links = [f"{keys.name} {keys.label(row)!r}" for keys in ids if not keys.missing[row]]
        links += [f"separations of up to {self.radius}"] if self.radius else []
        links += ["aliases"] * bool(self.aliases)
        links += ["overlapping images"] * self.overlap + ["--together"] * together
        file, own = data.place(row)
        return f"{' and '.join(links)}, as in row {own} of {file}"

    def _merged(self, data: Dataset, labelings: Sequence[Labeling]) -> Labeling:
        merged = merge_labelings(labelings)
        if not self.aliases:
            return merged
        ids = [read_keys(data, name, None, "id") for name in self.ids]
        return with_aliases(merged, ids, self.read_aliases(data))


def parse_radius(text: str, option: str) -> float:
    radius_deg = parse_angle(text, option)
    if not MIN_RADIUS_DEG * (1 - 1e-9) <= radius_deg <= MAX_RADIUS_DEG:
        raise RequestError(
            f"The {option} {text} is not between 0.5mas and 180deg.",
            ("Give one in that range", f"--{option} 1arcsec"),
        )
    return radius_deg
