"""The command that carries out a recipe."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from astrosplit._core.errors import AstrosplitError, shell_word
from astrosplit.io.formats import is_table_name
from astrosplit.io.inputs import expand
from astrosplit.io.pictures import is_picture_name

Flag = tuple[str, Any]


def command(name: str, inputs: Sequence[str], flags: Sequence[Flag]) -> str:
    """Quoted for a POSIX shell."""
    paths = [f"./{path}" if path.startswith("-") else path for path in inputs]
    return " ".join(map(shell_word, ["astrosplit", name, *paths, *words_of(flags)]))


def words_of(flags: Sequence[Flag]) -> list[str]:
    """A table in memory stands as TABLE."""
    words: dict[tuple[str, ...], None] = {}
    for option, given in flags:
        for value in given if isinstance(given, tuple | list) else [given]:
            flag = f"--{option.replace('_', '-')}"
            text = str(value) if isinstance(value, str | int | float | Path) else "TABLE"
            if value is not None and value is not False:
                words[(flag,) if value is True else (flag, text)] = None
    return [word for pair in words for word in pair]


def shortest_inputs(items: Sequence[Any]) -> list[str]:
    """A pattern or folder that names exactly these files, else the files."""
    items = [Path(own) if isinstance(own, str | os.PathLike) else own for own in items]
    if len(items) > 3 and all(isinstance(item, Path) for item in items):
        with suppress(AstrosplitError, ValueError):
            folder = os.path.commonpath(items) or "."
            for short in (os.path.join(folder, f"*{items[0].suffix}"), folder):
                with suppress(AstrosplitError):
                    if expand(short, kinds=(is_table_name, is_picture_name)) == list(items):
                        return [short]
    return [str(item) if isinstance(item, Path) else "TABLE" for item in items]
