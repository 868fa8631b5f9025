"""Keeps a recipe's aliases, lineage and keywords in the output folder, so that it can be moved.

The recipe names each copy, and then the files that it came from, by relative paths. Those are read
too for as long as they are there, so a table that grows is followed.
"""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from astrosplit.calibration.keywords import load_vocabulary
from astrosplit.calibration.lineage import edges_in
from astrosplit.columns.aliases import read_aliases
from astrosplit.io.arrow import to_arrow
from astrosplit.io.inputs import OWN_FOLDER
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.text import Text
from astrosplit.rules.recipe import Recipe

_KEPT = "links/"


def link_files(recipe: Recipe, out: Path) -> tuple[dict[str, bytes], dict[str, list[str]]]:
    """The content of each copy, and the paths that the recipe records for each setting."""
    report, files, paths = recipe.report, {}, {}

    def keep(setting: str, copies: dict[str, bytes], given: Sequence[Any]) -> None:
        files.update({_KEPT + name: content for name, content in copies.items()})
        origins = (own for own in given if isinstance(own, str) and not _is_copy(Path(own)))
        paths[setting] = [_KEPT + name for name in copies]
        paths[setting] += (os.path.relpath(own, out.resolve()) for own in origins)

    if given := recipe.sources and recipe.sources.aliases:
        own = read_aliases(given, recipe.missing or ())
        firsts = own.text[first_row_per_group(own.objects, own.count)[own.objects]]
        keep("aliases", {"aliases.parquet": _parquet(name=own.text, main_id=firsts)}, given)
    if report.lineage:
        edges = dict.fromkeys(edges_in(report.lineage, load_vocabulary(report.calibrations), []))
        product, source = (Text.of([edge[end] for edge in edges]) for end in (0, 1))
        copies = {"lineage.parquet": _parquet(product=product, input=source)} if edges else {}
        keep("lineage", copies, report.lineage)
    if report.calibrations:
        contents = (Path(own).read_bytes() for own in report.calibrations)
        names = {f"keywords-{hashlib.sha256(own).hexdigest()[:8]}.toml": own for own in contents}
        keep("calibrations", names, report.calibrations)
    return files, paths


def located(paths: Iterable[str], folder: Path) -> list[str]:
    """What a recipe in `folder` records, without the origins that are gone."""
    paths, folder = list(paths), folder.resolve()
    if not any(own.startswith(_KEPT) for own in map(str, paths)):
        return paths
    found = {own: os.path.normpath(folder / str(own)) for own in paths}
    return [
        path
        for own, path in found.items()
        if own.startswith(_KEPT) or glob.glob(path) or os.path.exists(path)
    ]


def _is_copy(path: Path) -> bool:
    return f"{path.parent.name}/" == _KEPT and (path.parent.parent / OWN_FOLDER).exists()


def _parquet(**columns: Text) -> bytes:
    stream = pa.BufferOutputStream()
    pq.write_table(pa.table({name: to_arrow(own) for name, own in columns.items()}), stream)
    return bytes(stream.getvalue())
