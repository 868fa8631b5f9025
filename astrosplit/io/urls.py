"""Fetches the inputs that URLs name, so that they are read as local files are."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.S)
_ARROW = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")  # these need no further package


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(_URL.fullmatch(source))


def fetch(url: str, folder: Path) -> Path:
    """A file, a folder or a pattern. The path that is returned is of the same kind."""
    import fsspec
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import FileSystem

    try:
        if url.partition(":")[0] in _ARROW:
            native, path = FileSystem.from_uri(url)
            system = ArrowFSWrapper(native)
        else:
            system, path = fsspec.core.url_to_fs(url)
        if "file" in system.protocol:
            return Path(path)
        is_file = system.isfile(path)
        names = [path] if is_file else system.find(path) or system.glob(path)
        if not (names := [own for own in names if system.isfile(own)]):
            raise FileNotFoundError("there is no such file")
        top = re.split(r"[*?\[]", path + "/" * system.isdir(path))[0].rpartition("/")[0]
        for name in names:
            parts = [own for own in name.removeprefix(top).split("/") if own not in ("", "..")]
            (local := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            system.get_file(name, str(local))
    except (OSError, ValueError, ImportError) as error:
        raise FileError(
            f"{url} cannot be read: {str(error).rstrip('.')}.",
            "Check the address and your access to it.",
        ) from error
    return local if is_file else folder
