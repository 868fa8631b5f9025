from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import astrosplit as asp
from tests.oracles import side


@pytest.fixture
def table():
    rows = 500
    ids = [None if i % 50 == 0 else 2**62 + i // 3 for i in range(rows)]
    columns = {
        "id": pa.array(ids),
        "band": pa.array(["g", "r"] * (rows // 2)).dictionary_encode(),
        "nested": [{"flux": [1.0] * (i % 3), "note": None} for i in range(rows)],
        "when": pa.array(np.arange(rows), pa.timestamp("ns", "UTC")),
        "small": np.arange(rows, dtype="f4"),
    }
    return pa.table(columns, metadata={"origin": "simulated"})


@pytest.mark.parametrize("codec", ["zstd", "none", "lz4", "snappy"])
def test_rows_types_metadata_and_codec_survive(table, tmp_path, split, codec):
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=70, compression=codec)
    source = pq.ParquetFile(tmp_path / "in.parquet")
    with mock.patch("astrosplit.io.parquet._MOST_GROUP_ROWS", 111):
        run = split(tmp_path / "in.parquet", "--id", "id")
    sides = np.array(["excluded" if i is None else side(str(i)) for i in table["id"].to_pylist()])
    for name in set(sides):
        written = pq.ParquetFile(run.out / f"{name}.parquet")
        assert written.read().to_pylist() == source.read().filter(sides == name).to_pylist()
        assert written.schema_arrow.equals(source.schema_arrow, check_metadata=True)
        codecs = [f.metadata.row_group(0).column(0).compression for f in (written, source)]
        assert codecs[0] == codecs[1]


def test_a_truncated_file_and_a_nested_id_are_refused(table, tmp_path, split, csv):
    pq.write_table(table, tmp_path / "in.parquet")
    assert split(tmp_path / "in.parquet", "--id", "nested").refused("nested.flux, nested.note")
    cut = csv((tmp_path / "in.parquet").read_bytes()[:-100], "cut.parquet")
    assert split(cut, "--id", "id").refused("truncated")


def test_a_wide_table_is_copied_some_columns_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("astrosplit.io.parquet._GROUP_BYTES", 1000)
    rng = np.random.default_rng(0)
    columns = {
        f"flux.{i}": pa.array(rng.random(300), mask=rng.random(300) < 0.1) for i in range(70)
    }
    columns |= {"id": np.arange(300) // 3, "band": pa.array(["g", "r"] * 150).dictionary_encode()}
    table = pa.table(columns, metadata={"survey": "simulated"})
    pq.write_table(table, tmp_path / "wide.parquet", row_group_size=120)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    result = asp.split(tmp_path / "wide.parquet", asp.Sources("id"))
    result.write(tmp_path / "out", html=False)
    for name in ("train", "test"):
        written = pq.read_table(tmp_path / "out" / f"{name}.parquet")
        assert written.schema.equals(table.schema, check_metadata=True)
        assert written.to_pydict() == table.filter(np.asarray(result.labels == name)).to_pydict()


def test_a_column_of_just_over_a_read_buffer_is_copied(tmp_path):
    """Arrow's buffered reader took such a file for damaged, before Arrow 19."""
    table = pa.table({"id": np.arange(7500), "x": np.random.default_rng(0).random(7500)})
    pq.write_table(table, tmp_path / "a.parquet")
    asp.split(tmp_path / "a.parquet", asp.Sources("id")).write(tmp_path / "out", html=False)
    tested = table.filter([side(str(n)) == "test" for n in range(7500)])
    assert pq.read_table(tmp_path / "out/test.parquet").equals(tested)
