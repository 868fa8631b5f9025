"""Partitioned Parquet, and HATS as LSDB writes and opens it."""

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest

import astrosplit as asp
from tests.oracles import side
from tests.partitioning import partitions_of

pytestmark = pytest.mark.filterwarnings("ignore")


def test_key_value_folders_are_columns_and_are_kept(tmp_path, split):
    table = pd.DataFrame(
        {"id": range(60), "band": ["g", "r/i", None] * 20, "year": [2020, 2021] * 30}
    )
    table.to_parquet(tmp_path / "in", partition_cols=["band", "year"])
    run = split(tmp_path / "in", "--id", "id")
    test = (
        ds.dataset(run.out / "test", partitioning="hive").to_table().to_pandas().sort_values("id")
    )
    expected = table[[side(str(i)) == "test" for i in table.id]]
    pd.testing.assert_frame_equal(
        test.reset_index(drop=True), expected.reset_index(drop=True), check_dtype=False
    )
    held = split(tmp_path / "in", "--hold-out", "band=r/i").report
    assert (held["sides"]["test"]["rows"], held["excluded"]) == (20, {"no-key": 20})


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """With a margin, and with position columns that only its properties name."""
    lsdb = pytest.importorskip("lsdb")
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("hats") / "survey"
    star = rng.integers(0, 150, 600)
    ra, dec = rng.uniform(0, 360, 150)[star], rng.uniform(-80, 80, 150)[star]
    table = pd.DataFrame({"row": range(600), "star": star, "x": ra, "y": dec})
    options = {"ra_column": "x", "dec_column": "y", "partition_rows": 60, "margin_threshold": 7200}
    lsdb.from_dataframe(table, **options, highest_order=3, catalog_name="survey").write_catalog(
        folder
    )
    assert list(folder.glob("*arcs/dataset/*/*/*.parquet"))
    return folder, table


@pytest.mark.parametrize("partitioned", [False, True])
def test_each_side_is_a_catalogue_that_lsdb_opens(collection, split, partitioned):
    lsdb = pytest.importorskip("lsdb")
    folder, table = collection
    with partitions_of(100) if partitioned else pytest.MonkeyPatch.context():
        run = split(folder, "--radius", "1arcsec", "--validation", 0.02)
    assert (run.report["rows"], run.report["groups"]) == (600, table.star.nunique())
    expected = asp.split(table, asp.Sources(radius="1arcsec", ra="x", dec="y"), validation=0.02)
    for name in ("train", "validation", "test"):
        catalogue, rows = lsdb.open_catalog(run.out / name), getattr(expected, name)
        assert len(catalogue) == len(rows)
        assert sorted(catalogue.compute()["row"]) == sorted(rows.row)
        near = catalogue.cone_search(rows.x.iloc[0], rows.y.iloc[0], 1).compute()
        assert set(near["star"]) == {rows.star.iloc[0]}
    assert sum(map(len, asp.load(run.out).train)) == len(expected.train)


def test_an_lsdb_catalogue_is_split_without_its_margin(collection):
    lsdb, (folder, table) = pytest.importorskip("lsdb"), collection
    rule = asp.Sources(radius="1arcsec", ra="x", dec="y")
    result = asp.split(lsdb.open_catalog(folder).query("row >= 100"), rule)
    assert sorted(result.test.compute()["row"]) == sorted(asp.split(table[100:], rule).test.row)


def test_the_simulated_sky_of_lincc(data, split):
    lsdb = pytest.importorskip("lsdb")
    run = split(data / "formats/hats_small_sky_source", "--id", "object_id")
    assert run.report["rows"] == 17161
    assert run.report["columns"]["position, to check the ids"][0].startswith("source_ra")
    train, test = (lsdb.open_catalog(run.out / name).compute() for name in ("train", "test"))
    assert len(train) + len(test) == 17161
    assert {side(str(i)) for i in test["object_id"]} == {"test"}


def test_a_collection_without_its_catalogue(csv, split, tmp_path):
    csv("hats_primary_table_url=gone\n", "hats/collection.properties")
    assert split(tmp_path / "hats", "--id", "id").refused("lacks its catalogue 'gone'")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_one_file_in_a_folder_with_an_equals_sign_gives_plain_sides(tmp_path, split, name):
    (path := tmp_path / "run=3" / name).parent.mkdir()
    getattr(pd.DataFrame({"id": range(30)}), f"to_{path.suffix[1:]}")(path)
    assert (split(path, "--id", "id").out / f"train{path.suffix}").is_file()
