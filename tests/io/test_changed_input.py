"""The sides are those of the rows that were split, whatever happens to the input afterwards."""

import gzip
import os
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.io import stored
from astrosplit.io.inputs import open_tables
from astrosplit.io.stored import Stamp, StoredFile
from tests.oracles import side
from tests.samples import KINDS, catalogue, saved

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 60
STARS = np.arange(ROWS) // 2
NAMES = [f"s{star}" for star in STARS]


def columns(ids=STARS):
    return {"id": ids.copy(), "mag": np.random.default_rng(0).random(ROWS)}


def frame(dtype):
    return lambda: pd.DataFrame(columns(pd.array(NAMES, dtype)))


def by_mag(table):
    table.sort_values("mag", inplace=True)


def shared_with_arrow():
    ids = STARS.copy()
    return pa.table({"id": ids}), ids


EDITS = {
    "astropy sorted": (lambda: Table(columns()), lambda t: t.sort("mag")),
    "astropy text reversed": (lambda: Table(columns(np.array(NAMES))), lambda t: t.reverse()),
    "astropy row dropped": (lambda: Table(columns()), lambda t: t.remove_row(3)),
    "astropy row added": (lambda: Table(columns()), lambda t: t.add_row([1, 2])),
    "astropy id removed": (lambda: Table(columns()), lambda t: t.remove_column("id")),
    "astropy id masked": (
        lambda: Table(columns(MaskedColumn(STARS))),
        lambda t: t["id"].__setitem__(5, np.ma.masked),
    ),
    "pandas": (lambda: pd.DataFrame(columns()), by_mag),
    "pandas index": (lambda: pd.DataFrame(columns()).set_index("id"), by_mag),
    "pandas text": (frame("str"), by_mag),
    "pandas objects": (lambda: frame("str")().astype(object), by_mag),
    "pandas NA": (lambda: frame("str")().astype(object), lambda t: t.iloc.__setitem__(0, pd.NA)),
    "pandas categories": (frame("category"), by_mag),
    "polars": (lambda: pl.DataFrame(columns()), lambda t: t.__setitem__((0, "id"), 7)),
    "structured": (lambda: Table(columns()).as_array(), np.random.default_rng(0).shuffle),
    "dict": (columns, lambda t: t.update(id=t["id"][::-1])),
    "dict cut short": (columns, lambda t: t.update({n: v[:9] for n, v in t.items()})),
    "lists": (lambda: columns(NAMES), lambda t: random.Random(0).shuffle(t["id"])),
}


def assert_all_refused(result, out, phrase):
    for use in (
        lambda: result.test,
        lambda: result.write(out, html=False),
        lambda: result.write(out, html=False, format="ecsv"),
    ):
        with pytest.raises((asp.DataError, asp.FileError), match=phrase):
            use()
    assert not out.exists()


@pytest.mark.parametrize(("make", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_in_place_is_refused(make, edit, tmp_path):
    table = make()
    result, (opened,) = asp.split(table, asp.Sources("id")), open_tables(table, None)
    opened.read(["id"], print)
    opened.check_unchanged()
    edit(table)
    assert_all_refused(result, tmp_path / "out", "changed after it was read")
    with pytest.raises(asp.DataError):
        opened.read(["mag"], print)


def test_an_arrow_table_changes_with_the_array_that_it_shares():
    table, ids = shared_with_arrow()
    result = asp.split(table, asp.Sources("id"))
    ids[:] = ids[::-1].copy()
    with pytest.raises(asp.DataError, match="'id' was sorted"):
        _ = result.test


@given(st.lists(st.integers(0, 3), min_size=2, max_size=9), st.randoms(), st.sampled_from("iUO"))
def test_a_shuffle_is_noticed_exactly_if_it_moves_a_value(ids, random, kind):
    table = {"id": np.array(ids).astype(kind)}
    (opened,) = open_tables(table, None)
    opened.read(["id"], print)
    order = random.sample(range(len(ids)), len(ids))
    table["id"][:] = table["id"][order]
    if [ids[i] for i in order] == ids:
        assert len(opened.take(np.ones(len(ids), bool))["id"]) == len(ids)
    else:
        with pytest.raises(asp.DataError):
            opened.check_unchanged()


@pytest.mark.parametrize("make", [Table, pd.DataFrame, dict])
@pytest.mark.parametrize("format", ["parquet", "ecsv"])
def test_other_columns_may_be_edited_added_and_removed(make, format, tmp_path):
    table = make(columns() | {"spare": STARS * 0})
    result = asp.split(table, asp.Sources("id"))
    table["mag"], table["colour"] = STARS * 2.0, STARS * 3.0
    del table["spare"]
    result.write(tmp_path / "out", html=False, format=format)
    expected = [star for star in STARS if side(str(star)) == "test"]
    for rows in (result.test, Table.read(tmp_path / "out" / f"test.{format}")):
        assert list(rows["id"]) == expected == list(rows["mag"] / 2) == list(rows["colour"] / 3)


def rewrite(path, content):
    """In place, and with the date that it had."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large file has no checksum."""
    if request.param == "large":
        monkeypatch.setattr(Stamp.of.__func__, "__defaults__", (0,))


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_equal_size_and_date_is_refused_and_a_deleted_one_named(kind, any_size, tmp_path):
    path = saved(kind, tmp_path)
    result = asp.split(path, asp.Sources("name"))
    rewrite(path, path.read_bytes()[::-1])
    assert_all_refused(result, tmp_path / "out", f"{path.name} changed after it was read")
    path.unlink()
    assert_all_refused(result, tmp_path / "out", f"{path.name} was deleted")


def test_a_compressed_file_is_watched_too(any_size, csv, tmp_path):
    def packed(ids):
        return gzip.compress(pd.DataFrame({"id": ids}).to_csv(index=False).encode(), 0, mtime=0)

    path = csv(packed(STARS), "table.csv.gz")
    result = asp.split(path, asp.Sources("id"))
    rewrite(path, packed(STARS[::-1]))
    assert_all_refused(result, tmp_path / "out", "changed after it was read")


@pytest.mark.parametrize("pixels", [4, 200])
@pytest.mark.parametrize("copy", [False, True])
def test_rewritten_images_are_refused(pixels, copy, tmp_path):
    paths = [tmp_path / f"{i}.fits" for i in range(20)]
    for i, path in enumerate(paths):
        fits.writeto(path, np.full((pixels, pixels), i), fits.Header({"OBJECT": f"star {i}"}))
    result = asp.split(paths, asp.Sources("OBJECT"))
    rewrite(paths[3], paths[4].read_bytes())
    with pytest.raises(asp.FileError, match=r"3\.fits changed"):
        result.write(tmp_path / "out", html=False, copy=copy)
    with pytest.raises(asp.FileError, match=r"3\.fits changed"):
        _ = result.test
    assert not (tmp_path / "out").exists()


def test_a_small_file_may_be_touched_linked_and_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_CLOCK_TICK_NS", 0)
    monkeypatch.chdir(tmp_path)
    path = saved("fits", tmp_path)
    result, stamp = asp.split(path.name, asp.Sources("name")), StoredFile(path).stamp
    path.touch()
    path.chmod(0o400)
    os.link(path, tmp_path / "backup")
    monkeypatch.chdir(tmp_path.parent)
    assert list(result.test["name"]) == list(
        asp.split(catalogue(), asp.Sources("name")).test["name"]
    )
    assert pickle.loads(pickle.dumps(stamp)) == StoredFile(path).stamp


def test_a_stamp_crosses_to_another_process(any_size, csv):
    path = csv("id\n1\n")
    stamp = pickle.loads(pickle.dumps(StoredFile(path).stamp))
    assert stamp == StoredFile(path).stamp
    path.write_text("id\n12\n")
    assert stamp != StoredFile(path).stamp
