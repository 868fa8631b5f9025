"""Simulated pictures, and a comparison of them by brute force."""

import numpy as np
from astropy.io import fits
from PIL import Image


def turns(picture):
    """All eight, of the first two axes."""
    return [np.rot90(own, k) for own in (picture, picture[::-1]) for k in range(4)]


def are_copies(a, b):
    return a.min() < a.max() and any(np.array_equal(own, b) for own in turns(a))


def noise(count, shape=(8, 8), seed=0):
    return np.random.default_rng(seed).integers(0, 255, (count, *shape), np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".fits":
        fits.writeto(path, pixels)
    elif path.suffix == ".npy":
        np.save(path, pixels)
    else:
        Image.fromarray(pixels).save(path)
    return path


def files_in(folder):
    return sorted(own.relative_to(folder).as_posix() for own in folder.rglob("*") if own.is_file())
