"""Each format, and each spelling of positions and times, beside astropy's read, mask and write."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import workloads
from harness import ASTROSPLIT, PEERS, in_child, print_row, time_call, time_commands

SIZES = (1_000, 1_000_000)
RULE = "-" * 80
CDS_HEADER = f"""Title: Simulated
{"=" * 80}
Byte-by-byte Description of file: table.dat
{RULE}
   Bytes Format Units   Label     Explanations
{RULE}
   1- 19  I19   ---     source_id Source
  21- 32  F12.7 deg     ra        Right ascension
  34- 45  F12.7 deg     dec       Declination
  47- 58  F12.5 d       mjd       Time
  60- 67  F8.5  Jy      flux_0    Flux
{RULE}
"""


def _fixed(table):
    rows = zip(*(column.tolist() for column in table.itercols()), strict=True)
    return "".join("{:19} {:12.7f} {:12.7f} {:12.5f} {:8.5f}\n".format(*row) for row in rows)


def _save(kind, table, path):
    from astropy.io import fits

    names = table.colnames
    if kind == "MRT":
        path.write_text(CDS_HEADER + _fixed(table))
    elif kind == "SExtractor":
        path.write_text(
            "".join(f"# {i:3} {n.upper()}\n" for i, n in enumerate(names, 1)) + _fixed(table)
        )
    elif kind == "White space":
        path.write_text(" ".join(names) + "\n" + _fixed(table))
    elif kind == "JSON":
        path.write_text(json.dumps(pa.table(dict(table.columns)).to_pylist()))
    elif kind == "FITS ASCII":
        forms = ["I19", "F12.7", "F12.7", "F12.5", "F8.5"]
        columns = [fits.Column(n, f, array=table[n]) for n, f in zip(names, forms, strict=True)]
        fits.TableHDU.from_columns(columns).writeto(path)
    elif kind == "VOTable BINARY2":
        table.write(path, format="votable", tabledata_format="binary2")
    elif kind == "HDF5":
        table.write(path, format="hdf5", path="data", serialize_meta=True)
    else:
        table.write(path, format=KINDS[kind])


# astropy's name for each. Its peer writes ECSV where astropy cannot write the format.
KINDS = {
    "FITS": "fits",
    "FITS ASCII": "fits",
    "VOTable": "votable",
    "VOTable BINARY2": "votable",
    "ECSV": "ascii.ecsv",
    "IPAC": "ascii.ipac",
    "HDF5": "hdf5",
    "Parquet": "parquet",
    "CSV": "ascii.csv",
    "White space": "ascii.basic",
    "MRT": "ascii.mrt",
    "SExtractor": "ascii.sextractor",
    "JSON": "pandas.json",
}


def _compare(title, make, flags, peer, rows):
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "table.dat"), Path(folder, "out")
        in_child(make, path)
        ours = time_commands([[*ASTROSPLIT, "split", path, *flags, "--out", out, "--no-html"]], out)
        theirs = time_commands([[*PEERS, peer[0], path, out, *peer[1:]]], out)
        print_row(f"{title}, {rows:,} rows", ours, {"astropy": theirs}, 1)


def formats(rng, scale):
    for rows in (SIZES[0], int(SIZES[1] * scale)):
        for kind, format in KINDS.items():

            def make(path, kind=kind, rows=rows):
                from astropy.table import Table

                columns = list(workloads.catalogue(rng, rows).items())[:5]
                _save(kind, Table(dict(columns)), path)

            _compare(kind, make, ["--id", "source_id"], ["astropy_format", format], rows)


def _parts(degrees):
    """The sign, and the whole, minutes and seconds as text."""
    ticks = np.round(np.abs(degrees) * 3_600_000).astype(np.int64)
    whole, minutes, seconds, thousandths = (
        pc.utf8_lpad(pa.array(part).cast("string"), width, "0")
        for part, width in zip(
            (ticks // 3_600_000, ticks // 60_000 % 60, ticks // 1000 % 60, ticks % 1000),
            (2, 2, 2, 3),
            strict=True,
        )
    )
    sign = pa.array(np.where(degrees < 0, "-", "+"))
    return sign, whole, minutes, _joined(seconds, ".", thousandths)


def _joined(*pieces):
    return pc.binary_join_element_wise(*pieces, "")


def position_columns(spelling, ra, dec):
    if spelling in ("degrees", "Galactic", "B1950"):
        names = {"degrees": "ra dec", "Galactic": "glon glat", "B1950": "ra1950 dec1950"}[spelling]
        return dict(zip(names.split(), (ra, dec), strict=True))
    if spelling == "radians":
        return {"ra_rad": np.radians(ra), "dec_rad": np.radians(dec)}
    if spelling == "hours":
        return {"ra_hours": ra / 15, "dec": dec}
    (_, h, m, s), (sign, d, am, sec) = _parts(ra / 15), _parts(dec)
    if spelling == "seven columns":
        return {"RAh": h, "RAm": m, "RAs": s, "DE-": sign, "DEd": d, "DEm": am, "DEs": sec}
    if spelling == "12h30m49s":
        return {
            "ra": _joined(h, "h", m, "m", s, "s"),
            "dec": _joined(sign, d, "d", am, "m", sec, "s"),
        }
    return {"ra": _joined(h, ":", m, ":", s), "dec": _joined(sign, d, ":", am, ":", sec)}


def time_column(spelling, mjd):
    instants = pa.array(((mjd - 40587) * 86_400).astype("M8[s]"))
    if spelling in ("MJD", "JD", "BTJD"):
        return mjd + {"MJD": 0, "JD": 2400000.5, "BTJD": -56999.5}[spelling]
    return pc.strftime(instants, "%Y-%m-%dT%H:%M:%S" if spelling == "ISO" else spelling)


def spellings(rng, scale):
    """In a CSV file. The peer's mask is a mere cut in Dec or time; we also link and hash."""
    positions = (
        "degrees",
        "radians",
        "hours",
        "12:30:49",
        "12h30m49s",
        "seven columns",
        "Galactic",
        "B1950",
    )
    for rows in (SIZES[0], int(SIZES[1] * scale)):
        ra, dec = workloads.sparse(rng, rows)
        for spelling in positions:

            def make(path, columns=position_columns(spelling, ra, dec)):  # noqa: B008
                pyarrow.csv.write_csv(pa.table(columns), path)

            peer = ["astropy_positions", spelling]
            _compare(f"Positions, {spelling}", make, ["--radius", "1arcsec"], peer, rows)
        mjd = workloads.night_times(rng, rows)
        for spelling in ("MJD", "JD", "BTJD", "ISO", "%d %b %Y %H:%M:%S", "%d/%m/%Y %H:%M"):
            name = spelling.lower() if spelling.endswith("JD") else "date"

            def make(path, columns={name: time_column(spelling, mjd), "x": mjd}):  # noqa: B006, B008
                pyarrow.csv.write_csv(pa.table(columns), path)

            flags = ["--test-from", "2023-09-13", *["--time-format", spelling] * ("/" in spelling)]
            _compare(f"Times, `{spelling}`", make, flags, ["astropy_times", spelling], rows)


def sexagesimal(rng, scale):
    from astropy.coordinates import SkyCoord

    import astrosplit as asp

    table = pa.table(position_columns("12:30:49", *workloads.sparse(rng, int(1e5 * scale))))
    cells = [column.to_numpy().astype(str) for column in table.columns]
    ours = time_call(lambda: asp.split(table, asp.Sources(radius="1arcsec")).labels)
    peer = time_call(lambda: SkyCoord(*cells, unit=("hourangle", "deg")))
    print_row(
        f"Sexagesimal in memory, {len(table):,} rows", ours, {"SkyCoord, parsing only": peer}, 10
    )
