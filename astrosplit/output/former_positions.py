"""Before 0.3.0 a FITS file could be remembered at its plate's or tile's position, not its own."""

from __future__ import annotations

import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from astrosplit._core.errors import AstrosplitError
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import PositionColumns, read_positions
from astrosplit.output.assignments import ASSIGNMENTS_NAME
from astrosplit.output.recipe_file import RECIPE_NAME, read_recipe
from astrosplit.output.side_files import distinct_names
from astrosplit.releases.evidence import Places
from astrosplit.releases.remembered import Memory
from astrosplit.rules.sides import SIDES

_FORMER_WORDS = "pointing_ra, pointing_dec ("  # since then, the keywords follow after "from"


def with_files_read_again(memory: Memory, folder: Path) -> Memory:
    """Each source is also remembered where the folder's files of it are now read to be."""
    sources = memory.rules.get("sources")
    if sources is None or not len(sources.evidence.places.ra) or not _was_read_formerly(folder):
        return memory
    recipe = read_recipe(folder).recipe
    assert recipe.sources is not None
    rows = pq.read_table(folder / ASSIGNMENTS_NAME).to_pydict()
    names = distinct_names(list(map(Path, rows["file"])))
    found = []
    for file, name, side, group in zip(
        rows["file"], names, rows["split"], rows["group"], strict=True
    ):
        # With --labels-only, the folder has no link to the file.
        path = next((own for own in (folder / side / name, Path(file)) if own.is_file()), None)
        if path is not None and group >= 0:
            found += [
                (group, *own, SIDES.index(side))
                for own in _position(path, recipe.sources.position_columns)
            ]
    if not found:
        return memory
    pairs = zip(sources.evidence.places, zip(*found, strict=True), strict=True)
    places = Places(*(np.append(old, np.array(new, old.dtype)) for old, new in pairs))
    sources = replace(sources, evidence=replace(sources.evidence, places=places))
    return replace(memory, rules=memory.rules | {"sources": sources})


def _was_read_formerly(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError):  # a damaged recipe is refused where it is read
        columns = tomllib.loads((folder / RECIPE_NAME).read_text("utf-8"))["result"]["columns"]
        return any(words.startswith(_FORMER_WORDS) for words in columns["position"])
    return False


def _position(path: Path, columns: PositionColumns) -> list[tuple[float, float]]:
    """One, or none if the file gives none now."""
    with suppress(AstrosplitError):
        found = read_positions(Dataset([path], columns.fields, per_file=True), columns, "")
        if found is not None and not np.isnan(found.dec[0]):
            return [(found.ra[0], found.dec[0])]
    return []
