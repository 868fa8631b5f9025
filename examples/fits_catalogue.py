"""Splits a FITS catalogue that has no ids, at a radius that its own positions suggest.

Run it as `python examples/fits_catalogue.py FOLDER [CATALOGUE.fits [RADIUS]]`. With no catalogue,
it takes the simulated survey.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from astropy.table import Table

import astrosplit as asp


def choose_radius(catalogue):
    """The middle of the first plateau, on a logarithmic scale."""
    scan = asp.radii(catalogue)
    print(scan)
    if not scan.plateaus:
        sys.exit("Name a radius of several times the astrometric scatter, such as 1arcsec.")
    first, last = scan.plateaus[0]
    return f"{(first.radius_arcsec * last.radius_arcsec) ** 0.5:.2g}arcsec"


def split_catalogue(folder, catalogue, radius=None):
    stars = asp.Sources(radius=radius or choose_radius(catalogue))
    print(asp.split(catalogue, stars, validation=0.1).write(folder))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3, 4):
        sys.exit(__doc__)
    if sys.argv[2:]:
        split_catalogue(*sys.argv[1:])
    else:
        with TemporaryDirectory() as scratch:
            survey = Table.read(Path(__file__).with_name("survey.csv"))
            survey["ra", "dec", "mjd", "mag"].write(simulated := Path(scratch, "simulated.fits"))
            split_catalogue(sys.argv[1], simulated)
