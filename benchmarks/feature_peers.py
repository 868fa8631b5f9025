"""The fastest way that we know to do each feature's job without astrosplit.

Each takes an Arrow table and gives a mask of the test rows. Most do less than we do: their sides
move as the data grow. `EXPRESSIONS` does the same jobs in Polars, on its own hash.
`python feature_peers.py NAME INPUT OUT` does one from files to files.
"""

import sys

import numpy as np
import peers


def _column(table, name):
    return table[name].to_numpy()


def _by_group(groups):
    return (np.random.default_rng(0).random(groups.max() + 1) < 0.2)[groups]


def md5(table, key="id::VARCHAR"):
    import duckdb

    query = f"SELECT {peers.IS_TEST.format(key)} AS test FROM rows"
    return duckdb.connect().register("rows", table).sql(query).fetchnumpy()["test"]


def md5_of_two(table):
    return md5(table, "field::VARCHAR || chr(31) || number::VARCHAR")


def shuffled_groups(table):
    is_test = np.zeros(len(table), bool)
    is_test[peers.group_shuffle_split(_column(table, "id"))[1]] = True
    return is_test


def balanced_groups(table):
    import pandas as pd

    codes = pd.factorize(_column(table, "id"))[0]
    sizes = np.bincount(codes)
    order, is_test = np.random.default_rng(0).permutation(len(sizes)), np.empty(len(sizes), bool)
    is_test[order] = np.cumsum(sizes[order]) <= len(codes) / 5
    return is_test[codes]


def first_seen(table):
    frame = table.to_pandas()
    return (frame.groupby("id")["mjd"].transform("min") >= 58200).to_numpy()


def group_folds(table):
    from sklearn.model_selection import GroupKFold

    ids, is_test = _column(table, "id"), np.zeros(len(table), bool)
    is_test[list(GroupKFold(5, shuffle=True).split(ids, groups=ids))[0][1]] = True  # noqa: RUF015
    return is_test


def stratified_groups(table):
    """StratifiedGroupKFold would take minutes, so this samples each class's groups in pandas."""
    frame = table.select(["id", "kind"]).to_pandas()
    chosen = frame.drop_duplicates("id").groupby("kind").sample(frac=0.2, random_state=0)
    return frame["id"].isin(chosen["id"]).to_numpy()


def _joined(first, second):
    """The components of rows that share a code in either."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    graph = coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), (size, size))
    return connected_components(graph, directed=False)[1][first]


def _codes(table, name):
    import pandas as pd

    return pd.factorize(_column(table, name))[0]


def two_ids(table):
    return _by_group(_joined(_codes(table, "id"), _codes(table, "other")))


def _sky(table):
    return peers.kdcount_groups(_column(table, "ra"), _column(table, "dec"))


def sky(table):
    return _by_group(_sky(table))


def id_and_sky(table):
    return _by_group(_joined(_codes(table, "id"), _sky(table)))


def moved_sky(table):
    """Every row is carried to one epoch, in the flat approximation."""
    ra, dec, east, north = (_column(table, name) for name in ("ra", "dec", "pmra", "pmdec"))
    years = (2016 - _column(table, "ref_epoch")) / 3.6e6
    ra = ra + east * years / np.cos(np.radians(dec))
    return _by_group(peers.kdcount_groups(ra, dec + north * years))


def buffered(table):
    is_test = md5(table)
    peers.scipy_buffer(_column(table, "ra"), _column(table, "dec"), is_test, 10)
    return is_test


def nights(table):
    return peers.pandas_nights(_column(table, "mjd"), -70.7) == "test"


def cut(table):
    return np.asarray(peers.pandas_cut(_column(table, "mjd"), 60200, 30) == "test")


def future(table):
    mjd = _column(table, "mjd")
    return np.asarray(peers.pandas_cut(mjd, np.quantile(mjd, 0.8), 0) == "test")


def instruments(table):
    cameras = table["camera"].to_pandas()
    return cameras.isin(cameras.drop_duplicates().sample(frac=0.2, random_state=0)).to_numpy()


def crossed(table):
    return shuffled_groups(table) & cut(table)


def shared(table):
    """It counts the exposed rows, and prices no remedy."""
    is_test, flats = shuffled_groups(table), table["flat"].to_pandas()
    flats[is_test].isin(flats[~is_test].unique()).sum()
    return is_test


def _fifth(cells):
    return cells.hash() % 5 == 0


EXPRESSIONS = {
    "shuffled_groups": lambda col: _fifth(col("id")),
    "md5": lambda col: _fifth(col("id")),
    "md5_of_two": lambda col: _fifth(col("field").hash() ^ col("number")),
    "group_folds": lambda col: _fifth(col("id")),
    "nights": lambda col: _fifth((col("mjd") - 70.7 / 360 - 0.5).floor()),
    "cut": lambda col: col("mjd") >= 60200,
    "future": lambda col: col("mjd") >= col("mjd").quantile(0.8),
    "instruments": lambda col: _fifth(col("camera")),
    "crossed": lambda col: _fifth(col("id")) & (col("mjd") >= 60200),
    "first_seen": lambda col: col("mjd").min().over("id") >= 58200,
}


def ways_of(name):
    return [name, *[f"polars {name}"] * (name in EXPRESSIONS)]


def mask(way, table):
    if way in globals():
        return globals()[way](table)
    import polars as pl

    return pl.from_arrow(table).select(EXPRESSIONS[way.split()[1]](pl.col)).to_series()


if __name__ == "__main__":
    way, path, out = sys.argv[1:]
    if way in globals():
        import pyarrow.parquet as pq

        is_test = mask(way, rows := pq.read_table(path))
        for side, own in (("train", ~is_test), ("test", is_test)):
            pq.write_table(rows.filter(own), f"{out}/{side}.parquet")
    else:
        import polars as pl

        peers.polars_sinks(
            pl.scan_parquet(path), EXPRESSIONS[way.split()[1]](pl.col), out, "parquet"
        )
