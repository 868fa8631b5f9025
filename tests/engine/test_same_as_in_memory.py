"""The run in memory is the reference here. Other tests compare it with brute force."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import astrosplit as asp
from tests.engine.surveys import assert_same, comparable, saved, survey
from tests.oracles import labels
from tests.partitioning import partitions_of

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

FEW = settings(phases=["generate"], max_examples=max(2, settings().max_examples // 30))
SEEDS, FILES, ROWS = st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([45, 130])

SKY = asp.Sources(radius="1arcsec")
BOTH = asp.Sources(["star", "other"], "1arcsec")
STARS = asp.Sources("star", trust_id=True)
ALIASES = {"a": ["s1", "s2", "x", "s9", "3"], "b": ["s2", "x", "s30", "y", "s40"]}
LINEAGE = {
    "product": [f"flat{i}" for i in range(80)],
    "input": [f"lamp{i // 4}" if i % 2 else f"frame{i % 3}-{i}" for i in range(80)],
}
RECIPES = {
    "sky": ([SKY], {"validation": 0.2, "folds": 2, "salt": "s"}),
    "wide radius": ([asp.Sources(radius="20arcsec", motion=False)], {"test": 0.4}),
    "ids and sky": ([BOTH], {"classes": "kind", "cover": "mag"}),
    "id, checked": ([asp.Sources("frame")], {}),
    "id": ([asp.Sources("star")], {"missing": "s3", "shared": "camera+kind"}),
    "two ids and aliases": ([asp.Sources(["star", "other"], aliases=ALIASES, trust_id=True)], {}),
    "balance": ([SKY], {"balance": True, "validation": 0.1}),
    "classes": ([STARS], {"stratify": "kind"}),
    "bins": ([BOTH], {"stratify": "mag"}),
    "buffer": ([STARS], {"buffer": "25arcsec", "validation": 0.2}),
    "crossed": (
        [SKY, asp.Periods("night", longitude=-70), asp.Categories("camera")],
        {"test": 0.5},
    ),
    "future": ([asp.Cut(future=True, gap="1d")], {"validation": 0.2}),
    "future by night": ([STARS, asp.Cut(future=True, longitude=-70)], {"test": 0.4}),
    "latest magnitudes": ([asp.Cut("mag", future=True)], {}),
    "holdout": ([asp.Holdout("camera", "a", "b"), asp.Sources("star", report_only=True)], {}),
    "purge": ([STARS], {"purge": "flat", "lineage": LINEAGE, "obs_id": "frame"}),
    "together": ([STARS], {"together": "flat", "lineage": LINEAGE, "obs_id": "frame"}),
    "together alone": ([], {"together": "flat", "lineage": LINEAGE, "obs_id": "frame"}),
    "separate": ([asp.Categories("flat")], {"lineage": LINEAGE, "obs_id": "frame", "folds": 3}),
    "digits": ([asp.Sources("other", by_digits=True, trust_id=True)], {"test": 0.5}),
    "balanced folds": ([SKY], {"stratify": "kind", "folds": 3, "buffer": "5arcsec"}),
    "folds in time": ([asp.Cut(future=True)], {"folds": 3}),
    "periods with a gap": ([asp.Periods("3d", gap="20h")], {"validation": 0.2, "test": 0.3}),
    "lineage": ([SKY], {"shared": "flat", "lineage": LINEAGE, "obs_id": "frame", "longitude": 20}),
}


def attempt(work):
    try:
        return work()
    except asp.DataError as error:
        return error.cause


@pytest.mark.parametrize("name", RECIPES)
@FEW
@given(seed=SEEDS, files=FILES, rows=ROWS)
def test_a_split(name, tmp_path_factory, seed, files, rows):
    (rules, options), paths = (
        RECIPES[name],
        saved(survey(seed), tmp_path_factory.mktemp("in"), files),
    )
    expected = attempt(lambda: asp.split(paths, *rules, **options))
    with partitions_of(rows):
        found = attempt(lambda: asp.split(paths, *rules, **options))
    if isinstance(expected, str):
        assert found == expected
    else:
        assert_same(found, expected)


@pytest.mark.parametrize(
    "name", ["sky", "ids and sky", "two ids and aliases", "classes", "buffer", "crossed", "purge"]
)
@FEW
@given(seed=SEEDS, rows=ROWS, ways=st.tuples(st.booleans(), st.booleans()), fresh=st.booleans())
def test_releases_whichever_way_the_earlier_ones_were_split(
    name, tmp_path_factory, seed, rows, ways, fresh
):
    (rules, options), folder, table = RECIPES[name], tmp_path_factory.mktemp("dr"), survey(seed)
    if name == "two ids and aliases":
        pd.DataFrame(ALIASES).to_csv(folder / "aliases.csv")
        rules = [asp.Sources(["star", "other"], aliases=folder / "aliases.csv", trust_id=True)]
    releases = [table[:170], table[100:260], table[200:]]
    for i, (release, partitioned) in enumerate(zip(releases, [*ways, True], strict=True)):
        paths = saved(release, folder / f"in{i}", 2)

        def split(chain, i=i, paths=paths):
            follows = (
                {"previous": folder / f"{chain}{i - 1}", "fresh_test": fresh and i == 1}
                if i
                else {}
            )
            result = asp.split(paths, *rules, **options, **follows)
            result.write(folder / f"{chain}{i}", html=False)
            return result

        expected = attempt(lambda: split("whole"))
        with partitions_of(rows if partitioned else None):
            found = attempt(lambda: split("mixed"))
        if isinstance(expected, str):
            assert found == expected
            return
        assert labels(found) == labels(expected)
    assert_same(found, expected)
    for change in asp.diff(folder / "whole2", folder / "mixed2").rules.values():
        assert (change.moved, change.added, change.forgotten, change.conflicts) == ({}, 0, 0, 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"id": "star", "future": True, "shared": "flat", "purge": "flat"},
        {"id": ["star", "other"], "radius": "1arcsec", "classes": "camera"},
    ],
    ids=["sky", "id", "both"],
)
@FEW
@given(seed=SEEDS, rows=ROWS, by_column=st.booleans())
def test_an_audit(options, tmp_path_factory, seed, rows, by_column):
    table, folder = survey(seed), tmp_path_factory.mktemp("audit")
    sides = {"train": table[:200], "validation": table[200:250], "test": table[245:]}
    given_sides = {
        s: saved(own, folder / s, 2, "csv" if s == "test" else "parquet")
        for s, own in sides.items()
    }
    if by_column:
        whole = pd.concat(own.assign(set=side) for side, own in sides.items())
        given_sides = {
            "table": saved(whole.reset_index(drop=True), folder, 3),
            "split_column": "set",
        }
    expected = attempt(
        lambda: asp.audit(**given_sides, **options, out=folder / "whole", html=False)
    )
    with partitions_of(rows):
        found = attempt(
            lambda: asp.audit(**given_sides, **options, out=folder / "parts", html=False)
        )
    if isinstance(expected, str):
        assert found == expected
        return
    assert comparable(found) == comparable(expected)
    assert found.leaks.kinds["identical-row"] == 5 or "purge" in options
    leaks = [pd.read_parquet(folder / out / "leaks.parquet") for out in ("whole", "parts")]
    pd.testing.assert_frame_equal(*leaks)


def test_one_chain_through_every_band_is_one_group(tmp_path):
    dec = np.random.default_rng(0).permutation(np.arange(600)) * 0.9 / 3600
    table = pd.DataFrame({"ra": 0.0, "dec": np.append(dec, np.arange(1, 41))})
    with partitions_of(40), pytest.warns(asp.AstrosplitWarning, match="600 of the 640 rows"):
        result = asp.split(saved(table, tmp_path, 4), SKY)
    assert (result.report.groups, len(set(result.groups[:600]))) == (41, 1)


ROW = np.arange(120)
GRID = pd.DataFrame({"id": ROW, "ra": ROW * 2.0, "dec": ROW / 2 - 30})
BLANK_START = ROW < 60


@pytest.mark.parametrize(
    ("table", "rule"),
    [
        (GRID, asp.Sources(radius="1arcsec", epoch="typo")),
        (GRID[["id"]], asp.Sources("id", "1arcsec")),
        (
            GRID.assign(time=pd.Series(2460000.5 + ROW).mask(BLANK_START)),
            asp.Cut("time", future=True),
        ),
        (
            GRID.assign(time=pd.Series(2460000.5 + ROW).mask(BLANK_START)),
            asp.Periods("week", "time"),
        ),
        (
            GRID.assign(date=pd.Series(["2020-01-01", "2021-01-01"] * 60).mask(BLANK_START)),
            asp.Cut("date", "2020-06-01"),
        ),
        (GRID.assign(**{"id.mask": BLANK_START}), asp.Sources("id")),
        (
            GRID.assign(id=["\xe9", *map(str, ROW[2:]), "e\N{COMBINING ACUTE ACCENT}"]),
            asp.Sources("id"),
        ),
        (
            pd.DataFrame(
                {
                    "RAh": 1,
                    "RAm": ROW / 2,
                    "DEd": np.where(BLANK_START, "", "-05"),
                    "DEm": 3,
                    "DEs": 1,
                }
            ),
            SKY,
        ),
    ],
    ids=[
        "epoch",
        "no position",
        "blank JD",
        "blank periods",
        "blank dates",
        "mask",
        "spellings",
        "parts",
    ],
)
def test_what_one_partition_cannot_tell_alone(table, rule):
    def outcome(given):
        try:
            return list(asp.split(given, rule).labels)
        except asp.AstrosplitError as error:
            return error.cause

    assert outcome(dd.from_pandas(table, 4)) == outcome(table)


def test_position_columns_that_only_one_file_has(tmp_path):
    GRID.to_parquet(tmp_path / "a.parquet")
    GRID.rename(columns={"ra": "x", "dec": "y"}).to_parquet(tmp_path / "b.parquet")
    with partitions_of(120):
        assert (
            asp.split(tmp_path, asp.Sources(radius="1arcsec", ra="x", dec="y")).report.groups == 120
        )
