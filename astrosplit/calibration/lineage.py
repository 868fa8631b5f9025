"""What each calibration product was built from, to any depth."""

from __future__ import annotations

import graphlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.calibration.keywords import Vocabulary
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import typed_keys
from astrosplit.columns.names import require_field
from astrosplit.io.arrow import replaced
from astrosplit.io.fits_header import Hdu
from astrosplit.io.headers import FitsFile, HeaderTable, is_fits
from astrosplit.io.inputs import expand
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text

Edges = Iterable[tuple[str, str]]

# Each pattern, and what is left of it.
_DECORATIONS = (r"^(crds://|\w+\$|\./)", ""), (r"\.(?:fits?|fts)(?:\.(?:gz|fz|bz2))?($|\[)", r"\1")
_DATE = r"^(\d{4})[-/.](\d\d)[-/.](\d\d)$", r"\1\2\3"


def product_names(texts: Sequence[str]) -> list[str]:
    """Names as they are compared: as ids, and without `jref$`, `crds://` or `.fits`."""
    return _without(typed_keys(texts), *_DECORATIONS).tolist()


def product_hashes(names: Text | Iterable[str]) -> Array:
    """The same from canonical text, as hashes. `2023-09-13` has that of `20230913`."""
    text = names if isinstance(names, Text) else Text.of(names)
    return md5_hashes(_without(text, *_DECORATIONS, _DATE))


def _without(text: Text, *changes: tuple[str, str]) -> Text:
    return replaced(text, *changes) if np.isin(text.content, list(b"./$-")).any() else text


def _bare(name: str) -> str:
    return name.rpartition("/")[2].partition("[")[0]


class Lineage:
    """A graph from products to their inputs. A name matches with or without its folder."""

    def __init__(self, edges: Edges) -> None:
        self.inputs: dict[str, list[str]] = {}
        for product, source in dict.fromkeys(edges):
            self.inputs.setdefault(product, []).append(source)
        self._spellings = defaultdict(list)
        nodes = dict.fromkeys([*self.inputs, *(i for own in self.inputs.values() for i in own)])
        for node in nodes:
            self._spellings[_bare(node)].append(node)
        for leaf in [node for node in nodes if node not in self.inputs]:
            if same := [other for other in self.matches(leaf) if other in self.inputs]:
                self.inputs[leaf] = same
        self.users = defaultdict(list)
        for product, sources in self.inputs.items():
            for source in sources:
                self.users[source].append(product)
        try:
            graphlib.TopologicalSorter(self.inputs).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            shown = cycle if len(cycle) < 12 else [*cycle[:8], "...", cycle[-1]]
            raise DataError(
                f"The lineage has a cycle: {' <- '.join(shown)}.",
                "Nothing is built from itself. Give a raw frame and its product different names.",
            ) from error

    def __contains__(self, node: str) -> bool:
        return node in self.inputs or node in self.users

    def __bool__(self) -> bool:
        return bool(self.inputs)

    def matches(self, name: str) -> list[str]:
        """The nodes that a name may mean: one of the two must end as the other does."""
        bare = _bare(name)
        return [
            node
            for node in self._spellings.get(bare, ())
            if bare in (node, name) or f"/{node}".endswith(f"/{name}") or name.endswith(f"/{node}")
        ]

    def ancestors(self, nodes: Iterable[str]) -> dict[str, str | None]:
        """These nodes and all that they were built from, each with the node that led to it."""
        return _walk(self.inputs, nodes)

    def descendants(self, nodes: Iterable[str]) -> dict[str, str | None]:
        return _walk(self.users, nodes)


def trail(walked: Mapping[str, str | None], node: str) -> list[str]:
    """From a node of a walk back to where the walk began."""
    path = [node]
    while (before := walked[path[-1]]) is not None:
        path.append(before)
    return path


def read_lineage(data: Dataset, sources: Sequence[Any], vocabulary: Vocabulary) -> Lineage:
    """From tables of `product` and `input`, and from the headers of master frames.

    Master frames are those among `sources`, and those among the data themselves.
    """
    table = data.parts[0].table
    if isinstance(table, HeaderTable) and _input_keywords(table.keywords, vocabulary):
        return Lineage(edges_in(sources, vocabulary, [*table.files]))
    return Lineage(edges_in(sources, vocabulary, []))


def edges_in(
    sources: Sequence[Any], vocabulary: Vocabulary, masters: list[FitsFile]
) -> Iterator[tuple[str, str]]:
    for item in expand(list(sources), repeats=True) if sources else ():
        file = FitsFile(item) if isinstance(item, Path) and is_fits(item) else None
        if file and not any(map(_lists_edges, file.hdus)):
            masters.append(file)
        else:
            yield from _table_edges(item)
    for master in masters:
        yield from _header_edges(master, vocabulary)


def _walk(links: Mapping[str, list[str]], nodes: Iterable[str]) -> dict[str, str | None]:
    reached: dict[str, str | None] = dict.fromkeys(nodes)
    waiting = deque(reached)
    while waiting:
        node = waiting.popleft()
        for other in links.get(node, ()):
            if other not in reached:
                reached[other] = node
                waiting.append(other)
    return reached


def _lists_edges(hdu: Hdu) -> bool:
    names = (hdu.header.get(k) for k in hdu.header.keywords if k.startswith("TTYPE"))
    return "product" in (str(name).lower() for name in names)


def _table_edges(item: Any) -> Iterator[tuple[str, str]]:
    def needs(table: Any) -> list[Any]:
        return [require_field(table, "product"), require_field(table, "input")]

    part = Dataset([item], needs, per_file=False).parts[0]
    columns = []
    for field in needs(part.table):
        text, rounded = key_text(part.column(field))
        if rounded is not None and np.any(rounded):
            raise part.refuse(field, rounded, "rounded ids", "Export them as integers or text.")
        columns.append(product_names(text.tolist()))
    return (edge for edge in zip(*columns, strict=True) if all(edge))


def _input_keywords(keywords: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    patterns = vocabulary.input_patterns
    return sorted(k for k in keywords if any(fnmatchcase(k, word) for word in patterns))


def _header_edges(file: FitsFile, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """A master's combined frames, and the calibrations that were applied to it."""
    inputs = [v for k in _input_keywords(file.keywords, vocabulary) for v in file.get_all(k)]
    if not inputs:
        return
    for calibration in vocabulary.recognise(HeaderTable([file]), lambda k: {*file.get_all(k)}):
        if calibration.extract and calibration.kind != "pipeline version":
            inputs += calibration.extract(file.get_all)
    product, *names = product_names([file.path.name, *filter(vocabulary.names_something, inputs)])
    yield from ((product, name) for name in names if _bare(name) != product)
