import datetime
import tomllib

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Column, Table
from astropy.time import Time
from hypothesis import example, given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.parallel.executor import Executor, Parts
from astrosplit.parallel.reductions import Runs, value_runs
from astrosplit.rules.timeline import PAUSE_DAYS, Order, choose_edges, pause_reach
from tests.oracles import labels, side


def outcomes(result):
    return np.where(result.reasons.isna(), result.labels, result.reasons).tolist()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12))), st.integers(0, 4))
@example([(5, 12)], 4)  # over one cut, and into the gap before the next
def test_sides_gaps_and_intervals(rows, gap):
    def expected(start, end):
        if start >= 20:
            return "test"
        cut, own = (20, "validation") if start >= 10 else (10, "train")
        return "spans-cut" if end > cut else "gap" if start >= cut - gap or end > cut - gap else own

    spans = [(start, start + length) for start, length in [(0, 0), (10, 0), (20, 0), *rows]]
    table = dict(zip(("mjd", "end"), 60000 + np.array(spans).T, strict=True))
    result = asp.split(table, asp.Cut("mjd", 60020, 60010, gap * u.day, time_end="end"))
    assert outcomes(result) == [expected(*span) for span in spans]


@pytest.mark.parametrize(
    "edge",
    [
        60200, "60200", "2023-09-13", "2023-09-13T02:00:00+02:00", "MJD 60200", "JD 2460200.5",
        "13 Sep 2023", datetime.date(2023, 9, 13), np.datetime64("2023-09-13"), Time("2023-09-13"),
    ],
    ids=repr,
)  # fmt: skip
@pytest.mark.parametrize("gap", ["1d", 24 * u.h, datetime.timedelta(1), 1])
def test_a_cut_in_any_spelling_includes_its_instant(edge, gap):
    mjd = np.array([60198.999, 60199, 60199.999, 60200, 60201])
    for table in ({"mjd": mjd}, {"date": Time(mjd, format="mjd").isot}):
        result = asp.split(table, asp.Cut(test_from=edge, gap=gap))
        assert outcomes(result) == ["train", "gap", "gap", "test", "test"]


def test_with_a_longitude_a_date_starts_at_local_noon():
    table = {"mjd": [60200.1, 60200.69, 60200.70]}
    result = asp.split(table, asp.Cut("mjd", "2023-09-13", longitude=-70.7))
    assert labels(result) == ["train", "train", "test"]


def test_inputs_on_different_clocks_take_a_date_but_not_a_bare_number():
    tables = [{"mjd": [60100, 60300]}, {"jd": [2460100.5, 2460300.5]}]
    assert labels(asp.split(tables, asp.Cut(test_from="2023-09-13"))) == ["train", "test"] * 2
    with pytest.raises(asp.RequestError, match="count time differently"):
        asp.split(tables, asp.Cut(test_from=60200))


def test_a_cut_outside_the_data_prints_both_as_dates():
    table = Table(
        [Column([1400.0, 1500.0], "TIME", unit=u.UnrecognizedUnit("BJD - 2457000, days"))]
    )
    with pytest.raises(asp.DataError, match=r"58450 \(2174-12-19.*1400 \(2018-10-08"):
        asp.split(table, asp.Cut(test_from=58450))


@given(st.permutations([1, 1, 1, 2, 2, 2, 2, 2]))
def test_equal_times_stay_together(times):
    result = asp.split({"t": times}, asp.Cut("t", future=True))
    assert labels(result) == ["test" if t == 2 else "train" for t in times]


@given(st.integers(0, 2**32), st.sampled_from([None, 20.81]))
def test_the_future_is_cut_between_nights_near_its_share(seed, longitude):
    rng = np.random.default_rng(seed)
    night = rng.integers(60000, 60100, 3000)
    table = {"mjd": night + rng.uniform(0.75, 1.15, 3000)}
    result = asp.split(table, asp.Cut(future=True, longitude=longitude), validation=0.1)
    nights = [night[result.labels == name] for name in ("train", "validation", "test")]
    assert nights[0].max() < nights[1].min() <= nights[1].max() < nights[2].min()
    assert abs(len(nights[2]) / 3000 - 0.2) < 0.015
    assert abs(len(nights[1]) / 3000 - 0.1) < 0.02


def test_the_future_records_its_date_so_that_it_never_moves(csv, split):
    first = split(csv({"mjd": np.arange(60000, 60100) + 0.2}), "--future")
    recipe = tomllib.loads((first.out / "recipe.toml").read_text())
    assert recipe["rules"][0]["test_from"].startswith("2023-05-15")
    later = split(csv({"mjd": np.arange(60000, 60300) + 0.2}), "--future", out=first.out)
    assert list(later.assignments.split) == ["train"] * 80 + ["test"] * 220


def test_regimes_compare_as_the_column_was_rounded(csv, split):
    z = np.array([0.1, 0.69, 0.7, 0.8, np.nan, -99], "f4")
    assert outcomes(asp.split({"z": z}, asp.Cut("z", 0.7), missing=-99)) == [
        *["train", "train", "test", "test", "no-key", "no-key"]
    ]
    run = split(csv({"mag": range(10)}), "--regime", "mag <= 2", "--validation-from", 5, "--gap", 1)
    expected = ["test"] * 3 + ["excluded", "validation", "validation", "excluded"] + ["train"] * 3
    assert list(run.assignments.split) == expected
    distances = {"d": [500, 1500] * u.pc}
    assert labels(asp.split(distances, asp.Cut("d", 1 * u.kpc))) == ["train", "test"]


def test_new_stars_at_later_times():
    old, new = (next(n for n in "abcdefghijklmn" if side(n) == s) for s in ("train", "test"))
    table = {"star": [old, old, new, new], "t": [1, 9, 1, 9]}
    crossed = asp.split(table, asp.Sources("star"), asp.Cut("t", test_from=5, gap=0))
    assert outcomes(crossed) == ["train", "crossed", "crossed", "test"]

    alone = asp.split(table, asp.Sources("star", report_only=True), asp.Cut("t", test_from=5))
    assert labels(alone) == ["train", "test"] * 2
    assert alone.report.leaks.test_rows == 2
    assert "2 of 2 test sources were seen" in str(alone.report)


@pytest.mark.parametrize("nights", [3, 40, 3000])
@pytest.mark.parametrize("descending", [False, True])
def test_edges_of_many_rows_are_those_of_a_full_sort(nights, descending):
    rng = np.random.default_rng(nights)
    mjd = np.append(60000 + rng.integers(0, nights, 90_000) + rng.uniform(0, 0.3, 90_000), np.nan)
    for dated, levels in [(True, [0.8]), (False, [0.8]), (True, [0.7, 0.9])]:
        order = Order("mjd", dated, False, False)
        values, counts = np.unique(mjd[~np.isnan(mjd)], return_counts=True)
        every = Runs(values, values, np.append(0, counts.cumsum()))
        rising = [1 - level for level in levels[::-1]] if descending else levels
        parts, widest = Parts.of(np.array_split(mjd, 3)), 0.9 * PAUSE_DAYS if dated else None
        near = value_runs(Executor(), parts, rising, pause_reach(levels), widest)
        found, expected = (choose_edges(runs, levels, order, descending) for runs in (near, every))
        assert found == expected
