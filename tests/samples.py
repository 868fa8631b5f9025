"""One simulated catalogue, saved in every format by astropy, pandas or plain Python."""

import json

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table

CDS_COLUMNS = """Byte-by-byte Description of file: table.dat
{rule}
   Bytes Format Units   Label     Explanations
{rule}
   1- 19  I19   ---     id        ?=-1 Source
  21- 28  A8    ---     name      Name, which the description
                                  takes 2 lines to explain
  30- 42  F13.8 deg     ra        Right ascension
  44- 56  F13.8 deg     dec       Declination
  58- 62  F5.2  mag     mag       Brightness
{rule}
""".format(rule="-" * 80)


def catalogue(stars=30, seed=0):
    """Three rows a star, with ids beyond 2**53, one of them masked."""
    rng = np.random.default_rng(seed)
    star = rng.permutation(np.repeat(np.arange(stars), 3))
    return Table(
        {
            "id": MaskedColumn(5853498713190525696 + star, mask=np.arange(len(star)) == 4),
            "name": [f"M&M<{s}" for s in star],
            "ra": rng.uniform(0, 360, stars).round(6)[star],
            "dec": rng.uniform(-80, 80, stars).round(6)[star],
            "mag": rng.uniform(10, 20, len(star)).round(2),
        },
        units={"ra": "deg", "dec": "deg", "mag": "mag"},
        meta={"SURVEY": "simulated"},
    )


def _frame(table):
    """Older astropy rounds masked integers on the way."""
    frame = table.to_pandas()
    frame["id"] = pd.array(table["id"].tolist())
    return frame


def _records(table):
    return json.loads(_frame(table).to_json(orient="records"))


def _fixed_rows(table):
    rows = table.filled(-1).iterrows()
    return "".join(f"{i:19} {n:8} {x:13.8f} {y:13.8f} {m:5.2f}\n" for i, n, x, y, m in rows)


def _mrt(table, path):
    path.write_text(f"Title: Simulated\n{'=' * 80}\n{CDS_COLUMNS}{_fixed_rows(table)}")


def _cds(table, path):
    path.with_name("ReadMe").write_text(f"J/X/1 Simulated\n{'=' * 80}\n{CDS_COLUMNS}\n(End)\n")
    path.write_text(_fixed_rows(table))


def _sextractor(table, path):
    header = (
        f"# {i:3} {c.name.upper():20} A column [{c.unit or 'ct'}]\n"
        for i, c in enumerate(table.itercols(), 1)
    )
    rows = _frame(table).to_csv(sep=" ", header=False, index=False, na_rep="nan")
    path.write_text("".join(header) + rows.replace(" ", "   "))


def _votable(encoding):
    return lambda table, path: votable.from_table(table).to_xml(
        str(path), tabledata_format=encoding
    )


def _hdf5_group(table, path):
    with h5py.File(path, "w") as root:
        for name, column in table.filled(-1).columns.items():
            values = column.astype("S") if column.dtype.kind == "U" else column
            root.create_dataset(f"survey/{name}", data=values, compression="gzip")
        root["survey/id.mask"] = table["id"].mask


def _fits_ascii(table, path):
    forms = {"id": "I19", "name": "A8", "ra": "D25.17", "dec": "D25.17", "mag": "F5.2"}
    columns = [
        fits.Column(n, f, array=table.filled(-1)[n], null="-1" if n == "id" else None, ascii=True)
        for n, f in forms.items()
    ]
    fits.TableHDU.from_columns(columns).writeto(path)


def _nested_parquet(table, path):
    flat = pa.Table.from_pandas(_frame(table))
    inner = flat.select(["ra", "dec", "mag"]).to_struct_array()
    pq.write_table(pa.table({"id": flat["id"], "name": flat["name"], "candidate": inner}), path)


def _by_astropy(format, **options):
    return lambda table, path: table.write(path, format=format, **options)


def _read(format, **options):
    return lambda path: Table.read(path, format=format, **options)


def _read_group(path):
    with h5py.File(path) as root:
        return Table({name: dataset[:] for name, dataset in root["survey"].items()})


# For each kind of file: its name, how to save it, and how to read it without astrosplit.
KINDS = {
    "fits": ("table.fits", _by_astropy("fits"), _read("fits")),
    "fits ascii": ("table.fits", _fits_ascii, lambda path: Table(fits.getdata(path))),
    "votable": ("table.vot", _votable("tabledata"), _read("votable")),
    "votable binary2": ("table.xml", _votable("binary2"), _read("votable")),
    "ecsv": ("table.ecsv", _by_astropy("ascii.ecsv"), _read("ascii.ecsv")),
    "ecsv with commas and masks": (
        "table.ecsv",
        _by_astropy("ascii.ecsv", delimiter=",", serialize_method="data_mask"),
        _read("ascii.ecsv"),
    ),
    "ipac": ("table.tbl", _by_astropy("ascii.ipac"), _read("ascii.ipac")),
    "hdf5": ("table.h5", _by_astropy("hdf5", path="a/b", serialize_meta=True), _read("hdf5")),
    "hdf5 group": ("table.hdf5", _hdf5_group, _read_group),
    "parquet": ("table.parquet", _by_astropy("parquet"), _read("parquet")),
    "nested parquet": (
        "table.parquet",
        _nested_parquet,
        lambda path: Table(pq.read_table(path).flatten().to_pydict()),
    ),
    "mrt": ("table.txt", _mrt, _read("ascii.mrt")),
    "cds": ("table.dat", _cds, _read("ascii.mrt")),
    "sextractor": ("table.cat", _sextractor, _read("ascii.sextractor")),
    "csv": ("table.csv", _by_astropy("ascii.csv"), _read("ascii.csv")),
    "white space": (
        "table.txt",
        lambda t, path: path.write_text(
            "# " + _frame(t).to_csv(sep=" ", index=False, na_rep="nan").replace(" ", " \t ")
        ),
        _read("ascii.commented_header", delimiter=r"\s"),
    ),
    "json": (
        "table.json",
        lambda t, path: path.write_text(json.dumps(_records(t), indent=2)),
        lambda path: Table(json.loads(path.read_text())),
    ),
    "json lines": (
        "table.jsonl",
        lambda t, path: path.write_text("".join(json.dumps(row) + "\n" for row in _records(t))),
        lambda path: Table(list(map(json.loads, path.read_text().splitlines()))),
    ),
}


def saved(kind, folder, table=None):
    name, save, _ = KINDS[kind]
    save(catalogue() if table is None else table, folder / name)
    return folder / name


def column(table, name):
    """A column, whatever the format did to its name's letter case or nesting."""
    own = next(n for n in table.columns if n.lower().removeprefix("candidate.") == name)
    return [cell.strip() if isinstance(cell, str) else cell for cell in table[own].tolist()]
