import pickle

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table

import astrosplit as asp
from tests.oracles import labels, side

COLUMNS = {"star": np.arange(90) // 3, "ra": np.arange(90) // 3 * 2.0, "dec": np.zeros(90)}
SIDES = np.array([side(str(star), "0.2", "0.2") for star in COLUMNS["star"]])

MAKERS = {
    "astropy": Table,
    "quantities": lambda c: QTable(c, units={"ra": u.deg, "dec": u.rad}),
    "pandas": lambda c: pd.DataFrame(c, index=np.arange(90)[::-1]),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "structured": lambda c: Table(c).as_array().astype([(name, ">f8") for name in c]),
    "FITS rows": lambda c: fits.BinTableHDU(Table(c)).data,
    "dict": dict,
    "lists": lambda c: {name: values.tolist() for name, values in c.items()},
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_sides_are_of_the_type_that_came_in_and_can_be_written(make, tmp_path):
    table = make(COLUMNS)
    result = asp.split(table, asp.Sources(id="STAR"), validation=0.2)
    result.write(tmp_path / "out", html=False)
    assert labels(result) == SIDES.tolist() == list(asp.assign(table["star"], validation=0.2))
    for name in ("train", "validation", "test"):
        expected = COLUMNS["star"][name == SIDES].tolist()
        assert type(getattr(result, name)) is type(table)
        assert np.asarray(getattr(result, name)["star"]).tolist() == expected
        assert pd.read_parquet(tmp_path / f"out/{name}.parquet")["star"].tolist() == expected
    assert len(result.excluded["star"]) == 0
    assert asp.split(table, asp.Sources(radius=1 * u.arcsec)).report.groups == 30


def test_a_written_astropy_table_keeps_units_masks_and_meta(tmp_path):
    table = Table(COLUMNS, units={"ra": u.hourangle / 15}, meta={"survey": "simulated"})
    table["flag"] = MaskedColumn(np.full(90, 999999), mask=np.arange(90) % 2)
    table["dec"] = np.full(90, 0.5) * u.rad
    result = asp.split(table, asp.Sources(radius="1arcsec"))
    result.write(tmp_path / "out", html=False)
    written = Table.read(tmp_path / "out/train.parquet")
    assert (written.meta, written["dec"].unit) == (table.meta, u.rad)
    assert written["flag"].tolist() == result.train["flag"].tolist()
    again = asp.split(list((tmp_path / "out").glob("t*.parquet")), asp.Sources(radius="1arcsec"))
    assert again.report.sides["test"].rows == len(result.test)


def test_a_pandas_index_is_a_column_and_is_kept():
    frame = pd.DataFrame(COLUMNS).set_index("star")
    assert asp.split(frame, asp.Sources("star"), validation=0.2).test.equals(frame[SIDES == "test"])


def test_the_table_is_not_altered():
    table = {"id": np.array([1.0, np.nan, *range(30)]), "ra": np.r_[-999, np.arange(31.0)]}
    table["dec"] = np.zeros(32)
    before = pickle.dumps(table)
    asp.split(table, asp.Sources("id", "1arcsec"), buffer="2deg")
    assert pickle.dumps(table) == before


@pytest.mark.parametrize(
    "table",
    [
        np.arange(5),
        7,
        [],
        {"star": [1, 2], "x": [1]},
        {"star": np.ones((4, 2))},
        {"star": [[1], [2, 3]]},
    ],
)
def test_what_is_no_table_is_refused_by_an_error_that_pickles(table):
    with pytest.raises(asp.AstrosplitError) as caught:
        asp.split(table, asp.Sources("star"))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("format", ["parquet", "fits"])
@pytest.mark.parametrize("index", [None, "star"])
def test_a_frame_with_big_endian_columns(format, index, tmp_path):
    frame = pd.DataFrame({n: v.astype(v.dtype.newbyteorder(">")) for n, v in COLUMNS.items()})
    frame = frame.set_index(index) if index else frame
    result = asp.split(frame, asp.Sources("star"), validation=0.2)
    result.write(tmp_path / "out", html=False, format=format)
    assert labels(result) == SIDES.tolist()
    for rows in (result.train, asp.load(tmp_path / "out").train):
        assert list(rows["ra"]) == list(COLUMNS["ra"][SIDES == "train"])
    assert frame["ra"].dtype == ">f8"


def test_a_polars_query_runs_once_and_gives_lazy_sides(tmp_path):
    runs = []

    def shuffled(frame):
        runs.append(1)
        return frame.sample(fraction=1, shuffle=True, seed=len(runs))

    query = pl.LazyFrame(COLUMNS).map_batches(shuffled)
    result = asp.split(query, asp.Sources("star"), validation=0.2)
    result.write(tmp_path / "out", html=False)
    expected = sorted(COLUMNS["star"][SIDES == "test"])
    assert sorted(result.test.collect()["star"]) == expected
    assert sorted(pd.read_parquet(tmp_path / "out/test.parquet").star) == expected
    assert len(runs) == 1


def test_a_hugging_face_dataset_keeps_its_order_and_features(tmp_path):
    datasets = pytest.importorskip("datasets")
    columns = COLUMNS | {"kind": COLUMNS["star"] % 2, "curve": np.arange(180).reshape(90, 2)}
    whole = datasets.Dataset.from_dict(columns).cast_column(
        "kind", datasets.ClassLabel(names=["star", "galaxy"])
    )
    order = np.random.default_rng(0).permutation(90)[:80]
    result = asp.split(
        whole.select(order).with_format("numpy"), asp.Sources("star"), validation=0.2
    )
    assert labels(result) == SIDES[order].tolist()
    tested = order[SIDES[order] == "test"]
    assert np.array_equal(result.test[:]["curve"], columns["curve"][tested])
    result.write(tmp_path / "out", html=False)
    written = datasets.Dataset(pq.read_table(tmp_path / "out/test.parquet"))
    assert written.features == result.test.features == whole.features
    assert written[:]["star"] == COLUMNS["star"][tested].tolist()
    with pytest.raises(asp.RequestError, match="several tables"):
        asp.split(datasets.DatasetDict(train=whole), asp.Sources("star"))
