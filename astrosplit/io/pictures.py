"""The pixels of a file: a PNG, JPEG or TIFF picture, a FITS image, or an array."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import AstrosplitError, FileError
from astrosplit._core.resources import require_memory
from astrosplit.io.headers import FitsFile
from astrosplit.io.stored import StoredFile, streamed

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
MOST_PIXELS = 2**26
NO_PIXELS = ("or do not look for copies", "--no-pixels")
_FITS_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
_MAPPED_BYTES, _BUFFER_BYTES = 2**18, 2**16


def is_picture_name(path: Path | str) -> bool:
    return str(path).lower().endswith(PICTURE_SUFFIXES)


def plane_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The two neighbouring axes that a turn moves, counted from the end. The rest are bands."""
    first = max(range(-2, -len(shape) - 1, -1), key=lambda at: min(shape[at], shape[at + 1]))
    return first, first + 1


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Around all threads that read pictures. It warns of sizes that are refused anyway."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


@contextmanager
def opened_pixels(file: Path | FitsFile | bytes) -> Iterator[Any]:
    """An array whose last axes are rows and columns; None if the file is of another kind.

    A large one is read only as far as it is sliced. A FITS file with no image gives the bytes of
    its first table, as one row.
    """
    path: Any = "A cell" if isinstance(file, bytes) else getattr(file, "path", file)
    try:
        if isinstance(file, bytes):
            yield _picture(io.BytesIO(file)) if file.startswith(_SIGNATURES) else None
            return
        if is_picture_name(path):
            with open(path, "rb", _BUFFER_BYTES) as stream:
                yield _picture(stream)
            return
        with streamed(path) as stream:
            start = stream.peek(9)
            if start.startswith(_SIGNATURES):
                yield _picture(stream)
            elif start.startswith(b"SIMPLE  ="):
                yield from _image(file if isinstance(file, FitsFile) else FitsFile(path), stream)
            elif start.startswith(b"\x93NUMPY"):
                cells = np.atleast_2d(np.load((kept := StoredFile(path)).plain_path, mmap_mode="r"))
                numbers = cells.dtype.kind in "biuf" and kept.size
                yield np.moveaxis(cells, plane_axes(cells.shape), (-2, -1)) if numbers else None
            else:
                yield None
    except MemoryError:
        raise
    except Exception as error:  # each codec has exceptions of its own
        cause = error.cause if isinstance(error, AstrosplitError) else f"{path}: {error}."
        raise FileError(
            f"A picture cannot be read. {cause}", "Download it again or leave it out,", NO_PIXELS
        ) from error


def _picture(stream: Any) -> Any:
    """The first frame. Colours that are all grey, and an alpha that hides nothing, are left out."""
    from PIL import Image, UnidentifiedImageError

    try:
        picture = Image.open(stream, formats=("PNG", "JPEG", "TIFF"))
    except UnidentifiedImageError:
        raise ValueError("Pillow does not know it as PNG, JPEG or TIFF") from None
    width, height = picture.size
    if width * height > MOST_PIXELS:
        raise ValueError(f"it claims {width:,} by {height:,} pixels; the limit is {MOST_PIXELS:,}")
    pixels = np.asarray(picture.convert("RGBA") if picture.mode == "P" else picture)
    if pixels.ndim == 2:
        return pixels
    bands = pixels.transpose(2, 0, 1)
    if picture.mode in ("P", "LA", "RGBA") and bands[-1].min() == 255:
        bands = bands[:-1]
    is_grey = len({*bands[:, height // 2, width // 2].tolist()}) == 1 and (bands == bands[0]).all()
    return bands[0] if is_grey else bands


def _image(file: FitsFile, stream: Any) -> Iterator[Any]:
    filled = [hdu for hdu in file.hdus if hdu.data_bytes]
    hdu = min(filled, key=lambda hdu: hdu.is_table, default=None)
    if hdu is None:
        yield None
    elif hdu.header.get("ZIMAGE"):
        from astropy.io import fits

        with fits.open(file.path, do_not_scale_image_data=True) as hdus:
            own = hdus[hdu.index]
            yield own.section if len(own.shape) > 1 else own.data[None]
    else:
        kind, shape = _FITS_TYPES[hdu.header.get("BITPIX")], (1, *hdu.axes[::-1])
        if hdu.is_table or 0 in shape:
            kind, shape = "u1", (1, hdu.data_bytes)
        if hdu.data_bytes > _MAPPED_BYTES and hasattr(stream, "raw"):
            yield np.memmap(stream, kind, "r", hdu.data_start, shape)
        else:
            require_memory(hdu.data_bytes, "Unpacking it", "")
            stream.seek(hdu.data_start)
            yield np.ndarray(shape, kind, stream.read(hdu.data_bytes))
