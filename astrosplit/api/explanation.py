"""Why one source is on its side."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from astrosplit._core.errors import AstrosplitError, DataError, counted, listing, printable
from astrosplit.columns.keys import SEPARATOR, salt_prefix, typed_keys
from astrosplit.columns.positions import Positions, parse_position
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_cells import sky_cells
from astrosplit.kernels.sky_grid import build_grid
from astrosplit.kernels.text import Text
from astrosplit.output.assignments import ASSIGNMENTS_NAME
from astrosplit.parallel.tables import Tables, stacked_tables, taken
from astrosplit.releases.identifiers import NAMES, names_in
from astrosplit.releases.memory import USES, Memory
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, CONFLICT, TWIN


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` returns. It prints as a summary.

    Attributes
    ----------
    rule, side, reason : str
        The rule that placed the source, its side, and why.
    names : dict
        Its ids in each id column.
    positions : int
        The number of its remembered positions on the sky.
    key : str or None
        The text that was hashed.
    position : int
        The hash of the key, below ``2**64``.
    rows : dict
        Its rows on each side, in the latest release.
    """

    rule: str
    side: str
    names: dict[str, list[str]]
    positions: int
    key: str | None
    position: int
    reason: str
    rows: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        links = [f"{space} {listing(own)}" for space, own in self.names.items()]
        links += [counted(self.positions, "position")] * bool(self.positions)
        lines = [
            f"{self.side}, under the rule for {self.rule}",
            f"  linked: {'; '.join(links)}",
            f"  key: {self.key or 'of a row that is not remembered'}",
            f"  hash: {self.position}, or {self.position / 2**64:.6f} on a scale from 0 to 1",
            f"  why: {self.reason}",
        ]
        rows = ", ".join(f"{count:,} {name}" for name, count in self.rows.items())
        lines += [f"  rows in this release: {rows}"] * bool(rows)
        return "\n".join(map(printable, lines))


def explain_source(recipe: Recipe, memory: Memory, what: Any) -> Explanation:
    folder = memory.folder
    ruling = [rule for rule in memory.parts if rule not in (USES, "sources seen")]
    for i, rule in enumerate(sorted(ruling, key=lambda own: own != "sources")):
        found = ((part, _find(part, recipe, what)) for part in _parts(memory, rule))
        for part, group in ((part, group) for part, group in found if group is not None):
            number = int(part["groups"]["number"][group] if "number" in part["groups"] else group)
            own = stacked_tables([of_group(one, number) for one in _parts(memory, rule)])
            side, key = int(own["groups"]["side"][0]), int(own["groups"]["key"][0])
            return Explanation(
                rule,
                CODES[side],
                names_of(own),
                len(own.get("places", {}).get("ra", ())),
                _key(own, recipe, key),
                key,
                _reason(recipe, bool(np.any(own["groups"].get("rows", 0))), side, key),
                _rows(folder, number) if i == 0 and "sources seen" not in memory.parts else {},
            )
    raise DataError(
        f"{folder} has no source with the id or position {what!r}.",
        "Give an id, or for a split by radius a position in degrees, as '150.1 +2.2'.",
    )


def of_group(part: Tables, number: int) -> Tables:
    """All that one part of a memory has of a group."""
    own = (
        np.flatnonzero(part["groups"]["number"] == number)
        if "number" in part["groups"]
        else np.array([number])
    )
    return {
        name: taken(table, own if name == "groups" else np.isin(table["group"], own))
        for name, table in part.items()
        if name != "span"
    }


def _texts(tables: Tables) -> Tables:
    """A picture is known by its hash alone."""
    return {space: own for space, own in names_in(tables).items() if "text" in own}


def names_of(tables: Tables) -> dict[str, list[str]]:
    found = {space: sorted({*own["text"].tolist()}) for space, own in _texts(tables).items()}
    return {
        k.removeprefix(NAMES): [n.replace("\x1f", "+") for n in own]
        for k, own in found.items()
        if own
    }


def _parts(memory: Memory, rule: str) -> Iterator[Tables]:
    return (memory.read(rule, part) for part in range(len(memory.parts[rule])))


def _find(part: Tables, recipe: Recipe, what: Any) -> int | None:
    text = " ".join(map(str, what)) if isinstance(what, tuple | list) else str(what)
    spellings = [
        typed_keys([text]).item(0),
        chr(SEPARATOR).join(typed_keys(text.split("+")).tolist()),
    ]
    for names in _texts(part).values():
        wanted = [*spellings, f"{names['text'].item(0).partition(':')[0]}:{text}"]
        if (match := np.isin(names["hash"], md5_hashes(Text.of(wanted)))).any():
            return int(names["group"][match.argmax()])
    rule = recipe.sources
    if rule and "places" in part and (place := _as_position(text)):
        radius = rule.radius_deg or 1 / 3600
        close = taken(part["places"], np.abs(part["places"]["dec"] - place.dec[0]) <= 2 * radius)
        grid = build_grid(
            np.append(place.ra, close["ra"]), np.append(place.dec, close["dec"]), radius
        )
        near = near_targets(grid, np.arange(len(close["ra"]) + 1) == 0)[1:]
        return int(close["group"][near.argmax()]) if near.any() else None
    return None


def _as_position(text: str) -> Positions | None:
    words = re.split(r"[,;\s]+", text.strip())
    half = len(words) // 2
    with suppress(AstrosplitError):
        return parse_position(" ".join(words[:half]), " ".join(words[half:]))
    return None


def _key(own: Tables, recipe: Recipe, key: int) -> str | None:
    """Whichever of its names and cells has the hash that placed it."""
    texts = [text for names in _texts(own).values() for text in names["text"].tolist()]
    if recipe.sources and len((places := own.get("places", {})).get("ra", ())):
        order = recipe.sources.cell_order
        cells = sky_cells(places["ra"], places["dec"], order)
        texts += [f"hpx{order}:{cell}" for cell in np.unique(cells)]
    match = md5_hashes(Text.of(texts), salt_prefix(recipe.salt)) == np.uint64(key)
    return texts[match.argmax()].replace(chr(SEPARATOR), "+") if match.any() else None


def _reason(recipe: Recipe, balanced: bool, side: int, position: int) -> str:
    if side == CONFLICT:
        return "it joins sources that earlier releases had put on different sides"
    if side == TWIN:
        return "it lies within an arcsecond of a source with another id, which is on another side"
    if recipe.first_seen:
        return "the time at which it was first seen decides, and not the hash"
    if balanced:
        return "balancing chose its side (or its hash, in a later release), and that is remembered"
    if recipe.shares.by_hash(np.array([position], np.uint64))[0] != side:
        return "it is remembered there, from adopted sides, a fresh test or a new validation share"
    test, validation = float(recipe.shares.test), float(recipe.shares.validation)
    middle = f", validation below {test + validation:g}" if validation else ""
    return f"the hash gives test below {test:g}{middle}, and train above"


def _rows(folder: Path, group: int) -> dict[str, int]:
    """Groups that are only remembered number above those that have rows, as do rows with no key."""
    table = pq.read_table(
        folder.absolute() / ASSIGNMENTS_NAME,
        columns=["split", "reason"],
        filters=[("group", "=", group)],
    )
    outcomes = [reason or side for side, reason in zip(*table.to_pydict().values(), strict=True)]
    return {name: outcomes.count(name) for name in dict.fromkeys(outcomes) if name != "no-key"}
