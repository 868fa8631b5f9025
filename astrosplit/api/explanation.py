"""Why one source is on its side."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from astrosplit._core.errors import AstrosplitError, DataError, counted, listing, printable
from astrosplit.columns.keys import SEPARATOR, salt_prefix, typed_keys
from astrosplit.columns.positions import Positions, parse_position
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_grid import build_grid
from astrosplit.kernels.text import Text
from astrosplit.output.assignments import ASSIGNMENTS_NAME
from astrosplit.releases.comparison import names_of
from astrosplit.releases.remembered import Memory, Remembered
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, CONFLICT
from astrosplit.rules.source_keys import sky_cells


@dataclass(frozen=True, repr=False)
class Explanation:
    rule: str
    side: str
    names: dict[str, list[str]]
    positions: int
    key: str | None
    position: int  # of the key, below 2**64
    reason: str
    rows: dict[str, int]  # in the latest release, after crossing

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        links = [f"{space} {listing(own)}" for space, own in self.names.items()]
        links += [counted(self.positions, "position")] * bool(self.positions)
        lines = [
            f"{self.side}, under the rule for {self.rule}",
            f"  linked: {'; '.join(links)}",
            f"  key: {self.key or 'of a row that is not remembered'}, at {self.position}, "
            f"which is {self.position / 2**64:.6f} of the way",
            f"  why: {self.reason}",
        ]
        rows = ", ".join(f"{count:,} {name}" for name, count in self.rows.items())
        lines += [f"  rows in this release: {rows}"] * bool(rows)
        return "\n".join(map(printable, lines))


def explain_source(folder: Path, recipe: Recipe, memory: Memory, what: Any) -> Explanation:
    found = [(name, own, _find(own, recipe, what)) for name, own in memory.rules.items()]
    found.sort(key=lambda one: one[0] != "sources")
    for i, (name, own, group) in enumerate(found):
        if group is not None:
            side, position = int(own.sides[group]), int(own.keys[group])
            places = own.evidence.places.groups == group
            return Explanation(
                name,
                CODES[side],
                names_of(own, group),
                int(places.sum()),
                _key(own, recipe, group),
                position,
                _reason(recipe, bool(own.rows.any()), side, position),
                _rows(folder, group) if i == 0 else {},
            )
    raise DataError(
        f"{folder} remembers nothing that is {what!r}.",
        "Give an id, or for a split by radius a position in degrees, as '150.1 +2.2'.",
    )


def _find(own: Remembered, recipe: Recipe, what: Any) -> int | None:
    text = " ".join(map(str, what)) if isinstance(what, tuple | list) else str(what)
    spellings = [
        typed_keys([text]).item(0),
        chr(SEPARATOR).join(typed_keys(text.split("+")).tolist()),
    ]
    for names in own.evidence.names.values():
        wanted = (
            [*spellings, f"{names.text.item(0).partition(':')[0]}:{text}"]
            if len(names.text)
            else []
        )
        if (match := np.isin(names.hashes, md5_positions(Text.of(wanted)))).any():
            return int(names.groups[match.argmax()])
    places, rule = own.evidence.places, recipe.sources
    if rule and rule.radius_deg and len(places.ra) and (place := _as_position(text)):
        close = np.flatnonzero(np.abs(places.dec - place.dec[0]) <= 2 * rule.radius_deg)
        grid = build_grid(
            np.append(place.ra, places.ra[close]),
            np.append(place.dec, places.dec[close]),
            rule.radius_deg,
        )
        near = near_targets(grid, np.arange(len(close) + 1) == 0)[1:]
        return int(places.groups[close[near.argmax()]]) if near.any() else None
    return None


def _as_position(text: str) -> Positions | None:
    words = re.split(r"[,;\s]+", text.strip())
    half = len(words) // 2
    with suppress(AstrosplitError):
        return parse_position(" ".join(words[:half]), " ".join(words[half:]))
    return None


def _key(own: Remembered, recipe: Recipe, group: int) -> str | None:
    """Whichever of its names and cells hashes to the position that placed it."""
    texts = [
        t
        for n in own.evidence.names.values()
        for t in n.text[np.flatnonzero(n.groups == group)].tolist()
    ]
    places = own.evidence.places
    if recipe.sources and (mine := places.groups == group).any():
        order = recipe.sources.cell_order
        cells = sky_cells(Positions(places.ra[mine], places.dec[mine]), order)
        texts += [f"hpx{order}:{cell}" for cell in np.unique(cells)]
    match = md5_positions(Text.of(texts), salt_prefix(recipe.salt)) == own.keys[group]
    return texts[match.argmax()].replace(chr(SEPARATOR), "+") if match.any() else None


def _reason(recipe: Recipe, balanced: bool, side: int, position: int) -> str:
    if side == CONFLICT:
        return "it joins sources that earlier releases had put on different sides"
    if balanced:
        return "keys were taken in hash order to fill the shares, and it has been remembered since"
    if recipe.shares.by_position(np.array([position], np.uint64))[0] != side:
        return "it is remembered there: a fresh test or a new validation share overrode the hash"
    test, validation = float(recipe.shares.test), float(recipe.shares.validation)
    middle = f", validation below {test + validation:g}" if validation else ""
    return f"the hash gives test below {test:g}{middle}, and train above"


def _rows(folder: Path, group: int) -> dict[str, int]:
    """Groups that are only remembered number above those that have rows, as do rows with no key."""
    table = pq.read_table(
        folder / ASSIGNMENTS_NAME, columns=["split", "reason"], filters=[("group", "=", group)]
    )
    outcomes = [reason or side for side, reason in zip(*table.to_pydict().values(), strict=True)]
    return {name: outcomes.count(name) for name in dict.fromkeys(outcomes) if name != "no-key"}
