"""What astrosplit reads from FITS files that are taken whole."""

from astropy.coordinates import SkyCoord
from astropy.io import fits

from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import PositionColumns, read_positions
from astrosplit.io.inputs import expand
from astrosplit.io.table import Field
from tests.oracles import header_of


def _opened(files):
    return Dataset(expand(files), lambda table: [], per_file=True)


def positions(files, **options):
    return SkyCoord(*read_positions(_opened(files), PositionColumns(**options), ""), unit="deg")


def spans(files):
    (part,) = _opened(files)
    return [part.column(Field(name)).values for name in ("start_mjd", "end_mjd")]


def nights(files):
    (part,) = _opened(files)
    return part.column(Field("night")).values.tolist()


def extension(pixels=None, **keywords):
    return fits.ImageHDU(pixels, header_of(keywords))
