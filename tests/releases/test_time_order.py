"""Sources that are first seen after a cut, and cuts that move on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import outcomes
from tests.partitioning import partitions_of

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
BY_STAR = asp.Sources("star")


def transients(seed=0, days=300):
    """Simulated: each is seen a few times in the 40 days after it appears."""
    rng = np.random.default_rng(seed)
    star = rng.integers(0, 150, 700)
    mjd = 60000 + rng.integers(0, days, 150)[star] + rng.integers(0, 40, 700) + 0.25
    return pd.DataFrame({"star": star, "ra": 100 + star / 50, "dec": 10.0, "mjd": mjd})


def expected(rows, test, validation=np.inf, gap=0):
    def side(mjd):
        return np.select([mjd >= test, mjd >= validation], ["test", "validation"], "train")

    first, own = side(rows.groupby("star").mjd.transform("min")), side(rows.mjd)
    in_gap = np.any([rows.mjd.between(c - gap, c, "left") for c in (test, validation)], axis=0)
    return [*np.select([in_gap, first != own], ["gap", "crossed"], own)]


@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.sampled_from([BY_STAR, asp.Sources(radius="1arcsec"), asp.Sources("star", trust_id=True)]),
    st.sampled_from([None, 60120]),
    st.sampled_from([0, 10]),
    st.sampled_from([None, 150]),
)
def test_the_first_row_decides(tmp_path_factory, seed, rule, validation, gap, partition_rows):
    rows, path = transients(seed), tmp_path_factory.mktemp("first") / "rows.parquet"
    rows.to_parquet(path, row_group_size=50)
    with partitions_of(partition_rows):
        result = asp.split(path, rule, asp.Cut("mjd", 60220, validation, gap), first_seen=True)
    assert outcomes(result) == expected(rows, 60220, validation or np.inf, gap)
    assert not result.report.leaked
    assert not any("share" in own or "of the rows" in own for own in result.report.warnings)


@pytest.mark.parametrize("flags", [[], ["--append"]])
def test_a_source_of_an_earlier_release_is_not_first_seen_again(split, csv, tmp_path, flags):
    rows, rule = transients(), ["--id", "star", "--test-from", "60150", "--first-seen"]
    early, late = rows[rows.mjd < 60165], rows[rows.mjd >= 60165]
    split(csv(early.to_dict(), "a.csv"), *rule, out=tmp_path / "out")
    late = late if flags else pd.concat([late, early.nsmallest(1, "mjd")])
    found = split(csv(late.to_dict(), "b.csv"), *flags, out=tmp_path / "out").assignments
    wanted = pd.Series(expected(rows, 60150))[late.index]
    assert [*found.reason.fillna(found.split)[-len(late) :]] == [*wanted]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--id star", "one cut"),
        ("--future", "rule on sources"),
        ("--id star --future --balance", "Leave out"),
    ],
)
def test_first_seen_needs_sources_and_a_cut(split, csv, flags, words):
    assert split(csv(transients().to_dict()), *flags.split(), "--first-seen").refused(words)


@pytest.fixture
def season(split, csv):
    """Splits the rows before a date."""
    rows = transients()
    return lambda end, flags, **more: split(
        csv(rows[rows.mjd < end].to_dict(), f"{end}.csv"), *flags.split(), **more
    )


def state(run):
    return asp.load(run.out).ledger.show().test


@pytest.mark.parametrize(
    ("flags", "opened", "after"),
    [
        ("--test-from 60200", True, "sealed"),
        ("--test-from 60180", False, "sealed"),
        ("--test-from 60180", True, "spent"),
        ("--future", True, "sealed"),
    ],
)
def test_a_cut_moves_on(season, flags, opened, after):
    old = season(60200, "--test-from 60150")
    asp.load(old.out).ledger.fit("forest")
    assert not opened or len(asp.load(old.out).test)
    new = season(60215, f"{flags} --advance --previous {old.out}")
    assert new.status == 0, new.stderr
    start, stored = 60180 if "60180" in flags else 60200, asp.load(new.out)
    assert state(new) == after
    assert stored.train.mjd.max() < start <= stored.test.mjd.min()
    assert [own.partition(".")[0] for own in asp.diff(old.out, new.out).exceptions] == ["advance"]
    assert season(60250, f"--previous {new.out}").report["sides"]["train"]["rows"] == len(
        stored.train
    )


@pytest.mark.parametrize("end", [60200, 60260], ids=["after the old test", "inside it"])
def test_the_old_test_becomes_validation_if_there_was_one(season, end):
    old = season(end, "--id star --first-seen --validation-from 60100 --test-from 60150")
    new = season(70000, "--test-from 60200 --advance", out=old.out).assignments
    assert [*new.reason.fillna(new.split)] == expected(transients(), 60200, 60150)


def test_a_source_of_the_old_test_is_not_first_seen_in_the_new_season(tmp_path):
    rows = transients()
    old, new = rows[rows.mjd < 60200], rows[rows.mjd >= 60200]
    asp.split(old, BY_STAR, asp.Cut("mjd", 60150), first_seen=True).write(tmp_path)
    result = asp.split(new, asp.Cut("mjd", 60200), previous=tmp_path, advance=True, append=True)
    assert {*result.test.star} == {*new.star} - {*old.star}


def test_what_the_old_test_used_counts_as_trained_on(tmp_path):
    rows = pd.DataFrame({"mjd": 60000.0 + np.arange(30), "flat": [*"a" * 10, *"b" * 10, *"cb" * 5]})
    asp.split(rows[:20], asp.Cut("mjd", 60010), shared="flat").write(tmp_path / "old")
    later = rows[(rows.index < 5) | (rows.index >= 20)]
    result = asp.split(later, asp.Cut("mjd", 60020), previous=tmp_path / "old", advance=True)
    (flat,) = (own for own in result.report.dependencies if own.name == "flat")
    assert (flat.status, flat.test_rows_exposed) == ("shared", 5)


@pytest.mark.parametrize(
    ("first", "flags", "words"),
    [
        ("--test-from 60150", "--test-from 60100 --advance", "no later than"),
        ("--test-from 60150", "--test-from 60170", "--advance"),
        ("--test-from 60150", "--advance", "--test-from DATE"),
        ("--future", "--advance", "No row is later"),
        ("--id star", "--future --advance", "must have a cut"),
    ],
)
def test_a_cut_moves_only_forwards_and_when_asked(season, first, flags, words):
    assert season(60200, f"{flags} --previous {season(60200, first).out}").refused(words)
