"""Answers worked out without astrosplit, and small helpers for comparing with them."""

import hashlib
import os
import re
import zlib
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from unittest import mock

import numpy as np
import pandas as pd
from astropy.coordinates import angular_separation
from astropy.io import fits
from scipy.sparse.csgraph import connected_components

ARCSEC = 1 / 3600


def position(text):
    raw = text if isinstance(text, bytes) else text.encode()
    return int.from_bytes(hashlib.md5(raw).digest()[8:], "little")


def side(text, test="0.2", validation="0"):
    return side_at(position(text), test, validation)


def side_at(place, test, validation):
    test = Fraction(test)
    if place < int(test * 2**64):
        return "test"
    return "validation" if place < int((test + Fraction(validation)) * 2**64) else "train"


def ids_on_sides(count, test="0.2", validation="0"):
    """So many integer ids that hash to train, as many to validation, and as many to test."""
    ids = {"train": [], "validation": [], "test": []}
    for number in range(20 * count + 50):
        ids[side(str(number), test, validation)].append(number)
    return [own[:count] for own in ids.values()]


def canonical(text):
    text = re.sub(r"[ \t\n\r\v\f\0]", "", text).encode().lower().decode()
    if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)", text):
        plain = format(Decimal(text), "f")
        plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
        return "0" if plain == "-0" else plain
    return "" if text == "nan" else text


def separations(ra, dec):
    """Degrees between all pairs, by astropy's Vincenty formula."""
    lon, lat = np.radians(ra), np.radians(dec)
    return np.degrees(angular_separation(lon[:, None], lat[:, None], lon, lat))


def components(linked):
    return connected_components(linked, directed=False)[1]


def same_partition(first, second):
    return (pd.factorize(np.asarray(first))[0] == pd.factorize(np.asarray(second))[0]).all()


def labels(result):
    return np.asarray(result.labels).tolist()


def outcomes(result):
    """Each row's side, or its reason to be excluded."""
    reasons = np.asarray(result.reasons, object)
    return np.where(pd.isna(reasons), labels(result), reasons).tolist()


@contextmanager
def threads(count, block_rows=7):
    """Cut even a small input into many blocks, over `count` threads."""
    with (
        mock.patch.dict(os.environ, ASTROSPLIT_THREADS=str(count)),
        mock.patch("astrosplit.kernels.threads.BLOCK_ROWS", block_rows),
    ):
        yield


def scatter(rng, ra, dec, width, rows):
    """Points around a centre, in degrees, by rotating vectors: sound at the poles too."""
    lon, lat = np.radians([ra, dec])
    centre = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    x, y, z = (centre + rng.normal(0, np.radians(width), (rows, 3))).T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def header_of(keywords):
    """A value may be a pair with its comment."""
    header = fits.Header()
    header.update(keywords)
    return header


def image(path, pixels=None, extensions=(), **keywords):
    """Save a small FITS image. A keyword with underscores for spaces starts with `H_`."""
    named = {
        f"HIERARCH {k[2:].replace('_', ' ')}" if k.startswith("H_") else k: v
        for k, v in keywords.items()
    }
    seed = zlib.crc32(path.name.encode())
    pixels = (
        np.random.default_rng(seed).integers(0, 999, (10, 10), "i2") if pixels is None else pixels
    )
    path.parent.mkdir(exist_ok=True)
    fits.HDUList([fits.PrimaryHDU(pixels, header_of(named)), *extensions]).writeto(path)
    return path
