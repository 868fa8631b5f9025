"""The rule that keeps all observations of a source on one side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from astrosplit._core.arguments import as_tuple, as_values
from astrosplit._core.errors import DataError, MissingColumnError, RequestError
from astrosplit.columns.aliases import alias_source, read_aliases
from astrosplit.columns.angles import amount_text, degrees_in, parse_angle
from astrosplit.columns.extents import Extents
from astrosplit.columns.frames import frame_named
from astrosplit.columns.motions import epoch_fields, epoch_text, motion_fields
from astrosplit.columns.names import find_composite, require_composite
from astrosplit.columns.observations import Observations
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.position_names import no_position
from astrosplit.columns.positions import PositionColumns
from astrosplit.io.table import Field, Table
from astrosplit.kernels.sky_cells import DEFAULT_CELL_ORDER
from astrosplit.kernels.sky_grid import MAX_RADIUS_DEG, MIN_RADIUS_DEG
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables
from astrosplit.rules.rule import Flags, Rule, RuleOutcome, settings
from astrosplit.rules.sides import SIDES
from astrosplit.rules.source_checks import surveyed
from astrosplit.rules.source_linker import USE_HASH, SourceLinker
from astrosplit.rules.together import Sharing

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe


@dataclass(frozen=True)
class Sources(Rule):
    """Test on new sources: keep all rows of each star or galaxy on one side.

    Two rows are linked if they have the same id or lie close together. Rows that a chain of links
    joins are one source. Give `id`, `radius` or both.

    Parameters
    ----------
    id : str or list of str, optional
        The id column. With several, equal values in any one of them link two rows.
        ``"field+number"`` is an id made of two columns. ``"source_id|gaia_id"`` takes whichever
        name each table has.
    radius : Quantity or str, optional
        Link rows that are at most this far apart, such as ``"1arcsec"``.
    extent : str or Quantity, optional
        A column or an angle that gives each row a size. Rows then link if their separation is at
        most `radius` plus both extents.
    extent_unit : str, optional
        The unit of that column. It may be any angle: ``"2arcmin"`` doubles a column in arcminutes.
    ra, dec : str, optional
        The position columns. By default they are found by their UCDs or usual names.
    angle_unit : str, optional
        ``"deg"``, ``"rad"`` or ``"hours"``, if the table states no unit or a wrong one.
        ``"a.csv=hours"`` sets it for one file.
    frame : str, optional
        ``"icrs"``, ``"galactic"``, ``"ecliptic"``, ``"fk4"``, or one such as ``"fk5 J1975"``.
    aliases : path, table or list of them, optional
        A table of two columns. Each line says that two ids name the same object.
    epoch : float or str, optional
        The Julian year of the positions, or a column of years. Proper motions need it.
    motion : bool, default True
        Follow proper motions over all epochs and times in the data.
    cell_order : int, default 13
        The HEALPix order of the sky cell whose hash gives a source its side.
    trust_id : bool, default False
        Do not check the ids against positions, or for other spellings and placeholders.
    partial_id : bool, default False
        Allow an input that lacks an id column which the others have.
    overlap : bool, default False
        Link FITS images whose WCS footprints overlap.
    by_digits : bool, default False
        Choose the side by the last two digits of the id, and not by its hash.
    report_only : bool, default False
        Let other rules decide the sides, and only count the sources that are on both.

    Examples
    --------
    >>> import astrosplit as asp
    >>> table = {"ra": [10, 10, 20, 30], "dec": [0, 0.0001, 0, 0]}  # two rows are 0.36" apart
    >>> asp.split(table, asp.Sources(radius="1arcsec"), test=0.5, balance=True).groups.tolist()
    [0, 0, 1, 2]
    """

    id: str | Sequence[str] | None = None
    radius: Any = None
    _: KW_ONLY
    extent: Any = None
    extent_unit: Any = None
    ra: str | None = None
    dec: str | None = None
    angle_unit: str | None = None
    frame: str | None = None
    aliases: Any = ()
    epoch: Any = None
    motion: bool = True
    cell_order: int = DEFAULT_CELL_ORDER
    trust_id: bool = False
    partial_id: bool = False
    overlap: bool = False
    by_digits: bool = False
    report_only: bool = False

    kind: ClassVar[str] = "sources"

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", self.ids or None)
        if self.radius is not None:
            object.__setattr__(self, "radius", amount_text(self.radius))
            parse_radius(self.radius, "radius")
        for name in ("extent", "extent_unit"):
            given = map(amount_text, as_tuple(getattr(self, name)))
            object.__setattr__(self, name, "|".join(given) or None)
        if self.extent_unit and not self.extents:
            raise RequestError("--extent-unit needs an extent.", ("Name one", "--extent COLUMN"))
        object.__setattr__(self, "aliases", tuple(map(alias_source, as_tuple(self.aliases))))
        for name, normalised in (("frame", frame_named), ("epoch", epoch_text)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, normalised(getattr(self, name)))
        # These alone may amend the rule of an earlier recipe.
        reading = self.ra, self.dec, self.angle_unit, self.frame, self.epoch, self.aliases
        waivers = self.trust_id, self.partial_id, not self.motion
        if self.ids or self.on_sky or not any(reading + waivers):
            self.check_links()
        if self.angle_unit is not None:
            object.__setattr__(self, "angle_unit", str(self.angle_unit))
            units = (own.rpartition("=")[2] for own in str(self.angle_unit).split(","))
            if None in map(degrees_in, units):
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
                "--cell-order applies only to a split by position.",
                ("Add a radius", "--radius 1arcsec"),
            )
        if self.by_digits and (self.on_sky or self.aliases or len(self.ids) > 1):
            raise RequestError(
                "--by-digits needs exactly one id column, and no radius or aliases.",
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
            raise RequestError("--aliases needs an id column.", ("Name it", "--id COLUMN"))
        if self.epoch and self.trust_id and not self.radius:
            raise RequestError(
                "--epoch applies only to a split by position.", ("Add a radius", "--radius 1arcsec")
            )

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(str, as_values(self.id))))

    @property
    def radius_deg(self) -> float | None:
        return None if self.radius is None else parse_radius(self.radius, "radius")

    @property
    def on_sky(self) -> bool:
        return self.radius is not None or self.overlap or bool(self.extents)

    @property
    def extents(self) -> Extents | None:
        return Extents(self.extent, self.extent_unit, self.radius_deg or 0) if self.extent else None

    @property
    def position_columns(self) -> PositionColumns:
        return PositionColumns(self.ra, self.dec, self.angle_unit, self.frame)

    @property
    def description(self) -> str:
        links = [f"by {name}" for name in self.ids]
        links += ["by aliases"] if self.aliases else []
        links += [f"within {self.radius}"] if self.radius else []
        links += [f"by the extent {self.extent}"] if self.extent else []
        links += ["by overlap"] if self.overlap else []
        return f"sources, linked {' and '.join(links)}"

    def key_fields(self, table: Table) -> list[Field]:
        return [field for name in self.ids for field in find_composite(table, name) or []]

    def needs(self, table: Table) -> list[Field]:
        ids = self.key_fields(table)
        placed = self.radius or self.extent
        positions = self.position_columns.fields(table) if placed or not self.trust_id else []
        if self.overlap and not isinstance(table, Observations):
            raise MissingColumnError(
                f"Only images with a FITS header have footprints, and {table.name} is none.",
                ("For a catalogue, link by position", "--radius 1arcsec"),
            )
        if not (ids or self.overlap or (placed and positions)):
            if self.ids:
                require_composite(table, self.ids[0])
            raise no_position(table)
        moving = motion_fields(table) if self.radius and self.motion else []
        positions += self.extents.fields(table) if self.extents else []
        return ids + positions + (moving and moving + epoch_fields(table, self.epoch))

    @property
    def memory_name(self) -> str:
        return "sources seen" if self.report_only else "sources"

    def recorded(self) -> dict[str, Any]:
        keyed = {"cell_order": self.cell_order} if self.on_sky else {}  # keys depend on it
        return settings(self) | keyed

    def flags(self, before: Sequence[Rule]) -> Flags:
        own = settings(self)
        own["no_motion"] = not own.pop("motion", True)
        return own

    def linker(
        self,
        rows: Partitions,
        recipe: Recipe,
        remembered: Parts[Tables] | None,
        guess: bool = False,
    ) -> SourceLinker:
        """With `guess`, a row's time stands in for its epoch, as it does in the check for twins."""
        together = () if self.report_only else recipe.together
        linker = SourceLinker(
            self,
            Sharing.of(rows, together, recipe.report_options),
            read_aliases(self.aliases, recipe.missing or ()) if self.aliases else None,
            guesses_epochs=guess or self.radius is None,
            noun="source",
            salt=recipe.salt,
            radius_deg=self.radius_deg,
            extents=self.extents,
            checks_twins=bool(self.ids) and not (self.radius or self.trust_id or self.report_only),
            margin_deg=recipe.buffer_deg,
        )
        if (
            linker.links_places
            and not linker.checks_twins
            and (self.radius_deg or 0) < 0.999 / 3600
        ):
            least = f"{self.radius} plus their extents" if self.extent else self.radius
            rows.notes.not_checked.append(
                f"Whether one star has rows between {least if self.radius else 'their extents'} "
                "and 1arcsec apart."
            )
        key = "survey", self, recipe.salt, recipe.buffer, guess, id(remembered)
        found = rows.once(key, lambda own: surveyed(own, linker, remembered))
        copies = {} if self.report_only or recipe.test is None else rows.copies(remembered)
        alone = len(self.ids) == 1 and not (
            self.on_sky or self.aliases or together or self.by_digits or copies
        )
        one_name = alone and not (found.checks_twins or found.checks_spellings or remembered)
        return replace(found, sharing=linker.sharing, copies=copies, has_one_name=one_name)

    def check(self, rows: Partitions, recipe: Recipe, outcome: RuleOutcome) -> None:
        if not self.by_digits:
            return
        if any((share * 100).denominator != 1 for share in recipe.shares.wanted.values()):
            raise RequestError("Two digits can give only whole percentages.", USE_HASH)
        groups = outcome.groups()
        for side, share in recipe.shares.wanted.items() if groups.any() else ():
            reached = groups[side] / groups.sum()
            chance = 3 * math.sqrt(share * (1 - share) / groups.sum())
            if abs(reached - share) > chance + min(share, 1 - share) / 4:
                raise DataError(
                    f"The last two digits of {self.ids[0]!r} are not random: they put "
                    f"{reached:.0%} of the ids in {SIDES[side]}, not {float(share):.0%}.",
                    USE_HASH,
                )


def parse_radius(text: str, option: str) -> float:
    radius_deg = parse_angle(text, option)
    if not MIN_RADIUS_DEG * (1 - 1e-9) <= radius_deg <= MAX_RADIUS_DEG:
        raise RequestError(
            f"The {option} {text} is not between 0.5mas and 180deg.",
            ("Give one in that range", f"--{option} 1arcsec"),
        )
    return radius_deg
