"""What a user would write without astrosplit. `python peers.py NAME INPUT OUT` runs a file job."""

import sys
from pathlib import Path

import numpy as np

RADIUS = np.radians(1 / 3600)
IS_TEST = "md5({}) < '3333333333333333'"  # several times quicker than md5_number_lower


def unit_vectors(ra, dec):
    ra, dec = np.radians(ra), np.radians(dec)
    across = np.cos(dec)
    return np.column_stack([across * np.cos(ra), across * np.sin(ra), np.sin(dec)])


def scipy_groups(ra, dec):
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import cKDTree

    tree = cKDTree(unit_vectors(ra, dec), balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(2 * np.sin(RADIUS / 2), output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(ra), len(ra)))
    return connected_components(graph, directed=False)[1]


def kdcount_groups(ra, dec):
    from kdcount import KDTree

    return KDTree(unit_vectors(ra, dec)).root.fof(2 * np.sin(RADIUS / 2))


def scipy_buffer(ra, dec, is_test, arcsec):
    from scipy.spatial import cKDTree

    points = unit_vectors(ra, dec)
    tree = cKDTree(points[is_test], balanced_tree=False, compact_nodes=False)
    reach = 2 * np.sin(arcsec * RADIUS / 2)
    return np.isfinite(tree.query(points[~is_test], distance_upper_bound=reach, workers=-1)[0])


def group_shuffle_split(groups):
    from sklearn.model_selection import GroupShuffleSplit

    return next(GroupShuffleSplit(1, test_size=0.2, random_state=0).split(groups, groups=groups))


def duckdb_load(table):
    """Untimed: DuckDB is several times faster on a table of its own."""
    import duckdb

    connection = duckdb.connect().register("arrow", table)
    return connection.execute("CREATE TABLE rows AS FROM arrow")


def duckdb_md5(connection):
    query = f"SELECT {IS_TEST.format('id::VARCHAR')} AS test FROM rows"
    return connection.sql(query).fetchnumpy()["test"]


def pandas_nights(mjd, longitude):
    import pandas as pd

    night = np.floor(pd.Series(mjd) + longitude / 360 - 0.5)
    test = night.isin(night.drop_duplicates().sample(frac=0.2, random_state=0))
    return np.where(test, "test", "train")


def pandas_mjd(text):
    import pandas as pd

    return (pd.to_datetime(text, format="ISO8601") - pd.Timestamp("1858-11-17")) / pd.Timedelta(
        "1D"
    )


def pandas_cut(time, test_from, gap):
    import pandas as pd

    codes = np.select(
        [time >= test_from, time < test_from - gap], [np.int8(2), np.int8(0)], np.int8(1)
    )
    return pd.Categorical.from_codes(codes, ["train", "gap", "test"])


def astropy_by_id(path, out):
    from astropy.table import Table

    table = Table.read(path, memmap=True)
    write_sides(table, np.asarray(table["source_id"]) % 5 == 0, out, "fits")


def astropy_by_sky(path, out):
    from astropy.table import Table

    table = Table.read(path)
    groups = scipy_groups(np.asarray(table["ra"]), np.asarray(table["dec"]))
    test = (np.random.default_rng(0).random(groups.max() + 1) < 0.2)[groups]
    table[~test].write(f"{out}/train.fits")
    table[test].write(f"{out}/test.fits")


def write_sides(table, is_test, out, format):
    format = "ascii.ecsv" if format in ("ascii.mrt", "ascii.sextractor") else format
    options = {"path": "data", "serialize_meta": True} if format == "hdf5" else {}
    options |= {"orient": "records"} if format == "pandas.json" else {}
    for name, own in (("train", ~is_test), ("test", is_test)):
        table[own].write(f"{out}/{name}", format=format, **options)


def astropy_format(path, out, format):
    from astropy.table import Table

    table = Table.read(path, format=format)
    write_sides(table, np.asarray(table.columns[0]) % 5 == 0, out, format)


def astropy_positions(path, out, spelling):
    from astropy.coordinates import SkyCoord
    from astropy.table import Table

    table = Table.read(path, format="ascii.csv")
    axes = list(table.itercols())
    if spelling == "seven columns":
        h, m, s, sign, d, am, sec = axes
        axes = h + m / 60 + s / 3600, np.where(sign == "-", -1, 1) * (d + am / 60 + sec / 3600)
    frame = {"Galactic": "galactic", "B1950": "fk4"}.get(spelling, "icrs")
    unit = "deg" if spelling in ("degrees", "Galactic", "B1950") else ("hourangle", "deg")
    sky = SkyCoord(*axes, unit="rad" if spelling == "radians" else unit, frame=frame).icrs
    write_sides(table, sky.dec.deg > 37, out, "ascii.csv")


def astropy_times(path, out, spelling):
    from astropy.table import Table
    from astropy.time import Time

    table = Table.read(path, format="ascii.csv")
    cells = np.asarray(table.columns[0])
    if spelling == "BTJD":
        time = Time(2457000, cells, format="jd", scale="tdb")
    elif "%" in spelling:
        time = Time.strptime(cells, spelling)
    else:
        time = Time(cells, format={"ISO": "isot"}.get(spelling, spelling.lower()))
    write_sides(table, time >= Time("2023-09-13"), out, "ascii.csv")


def astropy_headers(folder, out):
    """It only reads each image's target."""
    from astropy.io import fits

    assert all(fits.getheader(path)["OBJECT"] for path in Path(folder).glob("*.fits"))


def pandas_audit(train, test, dependencies):
    """Test rows that share an id, a position, all values, or each dependency."""
    from scipy.spatial import cKDTree

    tree = cKDTree(unit_vectors(train.ra, train.dec), balanced_tree=False, compact_nodes=False)
    reach = 2 * np.sin(RADIUS / 2)
    near = tree.query(unit_vectors(test.ra, test.dec), distance_upper_bound=reach, workers=-1)[0]
    found = {"same-id": test.id.isin(train.id).sum(), "near": np.isfinite(near).sum()}
    found["identical-row"] = len(test.merge(train))
    return found | {name: test[name].isin(train[name].unique()).sum() for name in dependencies}


def duckdb_by_id(path, out):
    import duckdb

    suffix, is_test = path.rpartition(".")[2], IS_TEST.format("source_id::VARCHAR")
    for name, rows in (("train", f"NOT {is_test}"), ("test", is_test)):
        duckdb.sql(f"COPY (FROM '{path}' WHERE {rows}) TO '{out}/{name}.{suffix}'")


def duckdb_in_one_pass(path, out):
    import duckdb

    rows = f"SELECT *, {IS_TEST.format('source_id::VARCHAR')} AS test FROM '{path}'"
    options = f"FORMAT {path.rpartition('.')[2]}, PARTITION_BY (test)"
    duckdb.sql(f"COPY ({rows}) TO '{out}/sides' ({options})")


def lsdb_self_match(path, address):
    """It only counts the pairs among each row's five nearest: it has no groups, and writes none."""
    import lsdb
    from distributed import Client

    with Client(address):
        rows = lsdb.open_catalog(path, columns=["ra", "dec"])
        options = {"suffixes": ("_a", "_b"), "suffix_method": "all_columns"}
        pairs = rows.crossmatch(rows, n_neighbors=5, radius_arcsec=1, **options)
        assert pairs.to_dask_dataframe().map_partitions(len).sum().compute() >= 4.9 * len(rows)


def polars_by_id(path, out):
    import polars as pl

    suffix = path.rpartition(".")[2]
    rows, test = getattr(pl, f"read_{suffix}")(path), pl.col("source_id").hash() % 5 == 0
    for name, own in (("train", ~test), ("test", test)):
        getattr(rows.filter(own), f"write_{suffix}")(f"{out}/{name}.{suffix}")


def polars_in_one_pass(path, out):
    import polars as pl

    suffix = path.rpartition(".")[2]
    polars_sinks(
        getattr(pl, f"scan_{suffix}")(path), pl.col("source_id").hash() % 5 == 0, out, suffix
    )


def polars_sinks(rows, is_test, out, suffix):
    import polars as pl

    pl.collect_all(
        getattr(rows.filter(own), f"sink_{suffix}")(f"{out}/{name}.{suffix}", lazy=True)
        for name, own in (("train", ~is_test), ("test", is_test))
    )


def polars_each_file(pattern, out):
    """Like us, it gives each side a file for each input."""
    import polars as pl

    for name in ("train", "test"):
        Path(out, name).mkdir()
    for path in Path(pattern).parent.glob(Path(pattern).name):
        rows, test = pl.read_parquet(path), pl.col("source_id").hash() % 5 == 0
        for name, own in (("train", ~test), ("test", test)):
            rows.filter(own).write_parquet(f"{out}/{name}/{path.name}")


def perceptual_hashes(folder):
    import imagehash
    from PIL import Image

    return {imagehash.phash(Image.open(path)) for path in Path(folder).rglob("*.png")}


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
