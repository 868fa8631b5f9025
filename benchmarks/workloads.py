"""Seeded, simulated inputs for the benchmarks. Rows are shuffled."""

import numpy as np

ARCSEC = 1 / 3600


def observe(rng, ra, dec, epochs, scatter=0.1 * ARCSEC):
    """`epochs` noisy positions of each source, and the source of each."""
    source = rng.permutation(np.repeat(np.arange(len(ra)), epochs))
    north, east = rng.normal(0, scatter, (2, len(source)))
    dec = np.clip(dec[source] + north, -90, 90)
    return (ra[source] + east / np.cos(np.radians(dec))) % 360, dec, source


def all_sky(rng, sources):
    return rng.uniform(0, 360, sources), np.degrees(np.arcsin(rng.uniform(-1, 1, sources)))


def field(rng, sources, per_square_arcsec):
    """Sources spread evenly over a square at RA 150, Dec 30."""
    east, north = rng.uniform(0, np.sqrt(sources / per_square_arcsec) * ARCSEC, (2, sources))
    return 150 + east / np.cos(np.radians(30 + north)), 30 + north


def sparse(rng, rows=10_000_000):
    return observe(rng, *all_sky(rng, rows // 5), 5)[:2]


def deep(rng, rows=2_000_000):
    return observe(rng, *field(rng, rows // 1000, 2000 / 3600**2), 1000)[:2]


def crowded(rng, rows=1_000_000):
    """One other source within 2 arcseconds, on average."""
    return observe(rng, *field(rng, rows // 5, 1 / (np.pi * 2**2)), 5)[:2]


def percolating(rng, rows=1_000_000):
    return field(rng, rows, 1.5)


def streaks(rng, rows=200_000):
    """Two dense diagonal lines, 1.02 arcseconds apart: close, but never linked."""
    along = rng.uniform(0, 60, rows)
    across = 1.02 * rng.integers(0, 2, rows)
    return 150 + (along + across) * ARCSEC / 2**0.5, (along - across) * ARCSEC / 2**0.5


def integer_ids(rng, rows=10_000_000):
    """Five rows for each 19-digit id, the length of Gaia's."""
    return rng.permutation(np.repeat(rng.integers(10**18, 7 * 10**18, rows // 5), 5))


def text_ids(rng, rows=10_000_000):
    """Five rows for each 12-character name, such as ZTF19abbsjqp."""
    names = rng.integers(ord("a"), ord("z") + 1, (rows // 5, 12), dtype=np.uint8)
    names[:, :5] = list(b"ZTF19")
    return rng.permutation(np.repeat(names.view("S12").ravel(), 5))


def catalogue(rng, rows=10_000_000):
    """Detections of 80 bytes each: an id, a position, a time and twelve measurements."""
    ra, dec, source = observe(rng, *all_sky(rng, rows // 5), 5)
    ids = rng.integers(10**18, 7 * 10**18, rows // 5)[source]
    columns = {"source_id": ids, "ra": ra, "dec": dec, "mjd": rng.uniform(58000, 61000, rows)}
    return columns | {f"flux_{i}": rng.random(rows, np.float32) for i in range(12)}


def night_times(rng, rows=10_000_000):
    """MJDs in the nights of eight years in Chile."""
    return rng.integers(58000, 61000, rows) + rng.uniform(0.0, 0.4, rows)


def save_images(rng, folder, count):
    """Small images with headers of 200 cards: 400 targets, 100 nights, and nightly calibrations."""
    from astropy.io import fits

    header = fits.Header([(f"CARD{i}", rng.random(), "a comment") for i in range(180)])
    image = fits.PrimaryHDU(rng.integers(0, 999, (64, 64), "i2"), header)
    ra, dec = all_sky(rng, 400)
    for i, (target, night) in enumerate(rng.integers(0, (400, 100), (count, 2)).tolist()):
        image.header.update(OBJECT=f"field {target}", RA=ra[target], DEC=dec[target], EXPTIME=60)
        image.header.update({"MJD-OBS": 60000.1 + night, "LONGITUD": -70.8, "FILTER": "r"})
        image.header.update(
            {f"L1ID{kind}": f"{kind}-{night}.fits" for kind in ("BIAS", "DARK", "FLAT")}
        )
        image.header["INSTRUME"] = "camera"
        image.data[:] = rng.integers(0, 999, image.shape)  # equal pictures would be linked
        image.writeto(folder / f"{i:05}.fits")
