"""Fingerprints of array columns. Python's own equality of the cells is the reference."""

import json

import astropy.units as u
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from astrosplit.io.inputs import open_tables

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 100, (12, 2, 3))[RNG.integers(0, 12, 40)]
CURVES = [np.arange(n % 5) * 0.5 + n % 3 for n in range(40)]


def prints(item, name="x"):
    table = open_tables(item, None)[0]
    table.read([], lambda size: None)
    found = table.array_prints(name)
    assert (found.dtype, len(found)) == (np.uint64, table.rows)
    return found.tolist()


def pattern(values):
    """Which are equal to which."""
    return [values.index(value) for value in values]


def objects(cells):
    return np.fromiter(cells, object, len(cells))


def by_astropy(format, **options):
    return lambda cells, path: Table({"x": cells}).write(str(path), format=format, **options)


def as_votable(encoding):
    def save(cells, path):
        cells = (
            objects([np.ma.array(c, mask=False) for c in cells]) if cells.dtype == object else cells
        )
        votable.from_table(Table({"x": cells})).to_xml(str(path), tabledata_format=encoding)

    return save


def as_datasets(cells, path):
    with h5py.File(path, "w") as root:
        root["id"] = np.arange(len(cells))
        kind = h5py.vlen_dtype(cells[1].dtype) if cells.dtype == object else cells.dtype
        root.create_dataset("x", data=cells, dtype=kind)


def lists(cells):
    return [cell.tolist() for cell in cells]


FILES = {
    "fits": by_astropy("fits"),
    "ecsv": by_astropy("ascii.ecsv"),
    "votable": as_votable("tabledata"),
    "votable binary2": as_votable("binary2"),
    "hdf5 group": as_datasets,
    "parquet": lambda c, path: pq.write_table(pa.table({"x": lists(c)}), path, row_group_size=7),
    "json": lambda cells, path: path.write_text(json.dumps([{"x": c} for c in lists(cells)])),
}
IN_MEMORY = {
    "astropy": lambda cells: Table({"x": cells}),
    "lists": lambda cells: {"x": lists(cells)},
    "pandas": lambda cells: pd.DataFrame({"x": list(cells)}),
    "pandas on Arrow": lambda c: pa.table({"x": lists(c)}).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda cells: pa.table({"x": lists([cells[0], *cells])}).slice(1),
    "polars": lambda cells: pl.DataFrame({"x": lists(cells)}),
}
CELLS = {
    **{kind: IMAGES.astype(kind) for kind in ("u1", ">i2", "<i8", ">f4", "<f8")},
    "flags": IMAGES[:, 0] > 50,
    "large ids": IMAGES[:, 0] + 2**62,
    "tenths": (IMAGES[:, 0] / 10).astype("f4"),
    "of any length": objects(CURVES),
}


@pytest.fixture(params=[50, 2**22])
def any_block(request, monkeypatch):
    for module in ("array_cells", "fits_rows", "hdf5", "parquet", "text_table", "votable_rows"):
        monkeypatch.setattr(f"astrosplit.io.{module}.BLOCK_BYTES", request.param)


@pytest.mark.parametrize("storage", [*FILES, *IN_MEMORY])
@pytest.mark.parametrize("cells", CELLS.values(), ids=CELLS)
def test_equal_values_have_equal_prints_in_every_storage(cells, storage, any_block, tmp_path):
    if storage in FILES:
        FILES[storage](cells, item := tmp_path / "table")
    else:
        item = IN_MEMORY[storage](cells)
    assert prints(item) == prints({"x": lists(cells)})
    assert pattern(prints(item)) == pattern(lists(cells))


VALUES = st.sampled_from([0, -0.0, 1, 1.0, True, 0.5, 2**53, 2**53 + 1, 2**64 - 1, -1, "a", "b"])


@given(st.lists(st.lists(VALUES, max_size=3), min_size=1))
def test_prints_are_equal_exactly_if_the_cells_are(cells):
    assert pattern(prints({"x": cells})) == pattern(cells)


def test_other_storages_of_the_same_images(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES)
    pq.write_table(pa.table({"x": tensors}), tmp_path / "tensors")
    pq.write_table(pa.table({"a": [{"x": x, "y": 1} for x in lists(IMAGES)]}), tmp_path / "nested")
    by_astropy("hdf5", path="data")(IMAGES, tmp_path / "records")
    by_astropy("fits")(IMAGES.astype("u2"), tmp_path / "unsigned")
    expected = prints({"x": IMAGES})
    for item in ("tensors", "records", "unsigned"):
        assert not open_tables(tmp_path / item, None)[0].is_scalar("x")
        assert prints(tmp_path / item) == expected
    assert prints(tmp_path / "nested", "a.x") == expected
    assert prints({"x": IMAGES * u.Jy}) == prints(Table({"x": IMAGES}).as_array()) == expected


@pytest.mark.parametrize("storage", ["fits", "ecsv", "votable", "parquet", "json"])
def test_a_missing_value_hides_what_lies_under_it(storage, tmp_path):
    cells = MaskedColumn([[1.0, 2, 3], [1, 5, 3], [1, 3, 7], [4, 4, 4]])
    cells.mask = [[0, 1, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]
    FILES[storage](cells, tmp_path / "table")
    found = prints(tmp_path / "table")
    assert found == prints({"x": cells}) == prints({"x": [[1, None, 3]] * 2 + [[1, 3], None]})
    assert (pattern(found), found[3]) == ([0, 0, 2, 3], 0)


def test_bits_complex_numbers_and_strings_in_fits(tmp_path):
    cells = {"3X": IMAGES[:, 0] > 50, "3M": IMAGES[:, 0] + 1j * IMAGES[:, 1]}
    for form, values in cells.items():
        fits.BinTableHDU.from_columns([fits.Column("x", form, array=values)]).writeto(
            tmp_path / form
        )
        assert prints(tmp_path / form) == prints({"x": values})
        assert pattern(prints(tmp_path / form)) == pattern(lists(values))
    by_astropy("fits")(IMAGES[:, 0].astype("U2"), tmp_path / "text")
    assert prints(tmp_path / "text") == prints(pa.table({"x": lists(IMAGES[:, 0].astype(str))}))


def test_lists_of_records():
    cells = [[{"mjd": n % 4 + 0.5, "band": "gr"[n % 2]}] * (n % 3) for n in range(24)]
    found = prints(pa.table({"x": cells}))
    assert pattern(found) == pattern(cells)
    assert found == prints({"x": cells})


@pytest.mark.parametrize("storage", ["fits", "ecsv", "hdf5 group", "parquet"])
@pytest.mark.parametrize("cells", [IMAGES, objects(CURVES)], ids=["fixed", "variable"])
def test_a_window_gives_its_own_rows(storage, cells, tmp_path, monkeypatch):
    monkeypatch.setattr("astrosplit.io.text_table.BLOCK_BYTES", 50)
    FILES[storage](cells, path := tmp_path / "table")
    windows, found = open_tables(path, None)[0].windows(9), []
    for window in windows:
        (table,) = open_tables(path, None)
        table.restrict(window)
        found += table.array_prints("x").tolist()
    assert len(windows) > 3
    assert found == prints({"x": cells})
