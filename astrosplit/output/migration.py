"""Releases before 0.3.0 misread some positions and times, and their folders remember that."""

from __future__ import annotations

import os
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from astrosplit._core.errors import AstrosplitError, DataError
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.positions import PositionColumns, read_positions
from astrosplit.kernels.arrays import Array
from astrosplit.output.assignments import ASSIGNMENTS_NAME
from astrosplit.output.recipe_file import RECIPE_NAME, read_recipe
from astrosplit.output.side_files import distinct_names
from astrosplit.parallel.tables import Tables, stacked_columns
from astrosplit.rules.sides import SIDES, TEST

_FORMER_WORDS = "pointing_ra, pointing_dec ("  # since then, the keywords follow after "from"


def with_files_read_again(folder: Path, sources: Tables) -> Tables:
    """A FITS file could be remembered at its plate's or tile's position. So each source is also
    remembered where the folder's files of it are now read to be."""
    formerly = any(own.startswith(_FORMER_WORDS) for own in _columns(folder).get("position", ()))
    if "places" not in sources or not formerly:
        return sources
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
    old, names = sources["places"], ["group", "ra", "dec", "side"]
    new = {
        name: np.array([own[i] for own in found], old[name].dtype)
        for i, name in enumerate(names)
        if name in old
    }
    return sources | {"places": stacked_columns([old, new])}


def check_times_read_alike(folder: Path, rows: Partitions, sides: Array) -> None:
    """Refuse to continue if a file is split again, and its times now put a row on another side."""
    before, now = _columns(folder).get("time"), rows.notes.columns.get("time")
    if not before or before == now:
        return
    old = pq.read_table(
        folder / ASSIGNMENTS_NAME, columns=["file", "split"], read_dictionary=["file", "split"]
    ).to_pandas()
    earlier = dict(iter(old["split"].groupby(old["file"].map(os.path.basename), observed=True)))
    for name, start, stop in zip(rows.files, rows.file_starts, rows.file_starts[1:], strict=False):
        had, has = earlier.get(os.path.basename(name), ()), sides[start:stop]
        if len(had) == len(has):
            codes = np.array([SIDES.index(own) for own in had.cat.categories])[had.cat.codes]
            if ((codes == TEST) != (has == TEST))[np.maximum(codes, has) <= TEST].any():
                raise DataError(
                    f"The release that wrote {folder} misread the times of {name}. With the "
                    "correct times, rows would move between the test and development.",
                    ("Split anew, and keep the ledger", "--replace"),
                )


def _columns(folder: Path) -> dict[str, list[str]]:
    """How the folder's run read its inputs."""
    with suppress(OSError, ValueError, KeyError):  # a damaged recipe is refused where it is read
        return dict(tomllib.loads((folder / RECIPE_NAME).read_text("utf-8"))["result"]["columns"])
    return {}


def _position(path: Path, columns: PositionColumns) -> list[tuple[float, float]]:
    """One, or none if the file gives none now."""
    with suppress(AstrosplitError):
        found = read_positions(Dataset([path], columns.fields, per_file=True), columns, "")
        if found is not None and not np.isnan(found.dec[0]):
            return [(found.ra[0], found.dec[0])]
    return []
