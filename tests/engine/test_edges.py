"""Links and buffers that reach from one part of the sky into the next, wherever the edges fall.

Each case is repeated up a staircase in Dec, to the north and to the south.
"""

import numpy as np
import pandas as pd
import pytest

import astrosplit as asp
from tests.engine.surveys import saved
from tests.oracles import ARCSEC, ids_on_sides, outcomes, same_partition
from tests.partitioning import partitions_of

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

CASES = np.arange(60)
NORTH = np.where(CASES % 2, 1, -1)


@pytest.fixture(params=[None, 30], ids=["in memory", "in partitions"])
def split(request, tmp_path):
    def run(pieces, *rules, out=None, **options):
        paths = saved(pd.concat(pieces), tmp_path / "in", 3)
        with partitions_of(request.param):
            result = asp.split(paths, *rules, **options)
            if out:
                result.write(out, html=False, labels_only=True)
        return result

    return run


def stairs(arcseconds, **columns):
    """A row for each case, so far along its direction. Cases are a degree apart in RA."""
    dec = 20 + (0.7 * CASES + NORTH * arcseconds) * ARCSEC
    return pd.DataFrame({"ra": 10.0 + CASES, "dec": dec, **columns})


def catalogue():
    """Its stars move an arcsecond a year."""
    return stairs(0, pmra=0.0, pmdec=1000.0 * NORTH, ref_epoch=2016.0)


def seen_after(years):
    """Nearly a radius beyond the end of the track."""
    return stairs(
        years + 0.95 * np.sign(years), pmra=np.nan, pmdec=np.nan, ref_epoch=2016.0 + years
    )


def test_a_chain_of_near_rows_is_one_source(split):
    pieces = [stairs(step) for step in (0, 0.99, 1.98, 3)]
    result = split(pieces, asp.Sources(radius="1arcsec"))
    assert same_partition(result.groups, [*CASES, *CASES, *CASES, *CASES + 100])


@pytest.mark.parametrize("years", [-15, 15])
def test_a_track_reaches_into_the_past_and_the_future(split, years):
    result = split([catalogue(), seen_after(years)], asp.Sources(radius="1arcsec"))
    assert same_partition(result.groups, [*CASES, *CASES])


@pytest.mark.parametrize("track_first", [True, False])
def test_a_track_reaches_the_rows_of_another_release(split, tmp_path, track_first):
    first, second = [catalogue(), seen_after(-15)][:: 1 if track_first else -1]
    before = split([first], asp.Sources(radius="1arcsec", cell_order=20), out=tmp_path / "1")
    assert outcomes(split([second], previous=tmp_path / "1")) == outcomes(before)


def test_a_track_keeps_the_epochs_of_all_releases(split, tmp_path):
    rule = asp.Sources(radius="1arcsec", cell_order=20)
    first = split([seen_after(-15)], rule, out=tmp_path / "1")
    split(
        [seen_after(0).assign(dec=-40.0)], previous=tmp_path / "1", all_new=True, out=tmp_path / "2"
    )
    assert outcomes(split([catalogue()], previous=tmp_path / "2")) == outcomes(first)


def test_a_bridge_between_two_sides_is_a_conflict_for_good(split, tmp_path):
    """The first release knows the two ends only by their ids."""
    train, _, test = ids_on_sides(70)
    ends = [stairs(0, id=train[:60]), stairs(1.8, id=test[:60])]
    rule = asp.Sources("id", "1arcsec")
    unplaced = pd.DataFrame({"id": train + test, "ra": np.nan, "dec": np.nan})
    split([unplaced], rule, out=tmp_path / "1")
    others = unplaced[~unplaced.id.isin(train[:60] + test[:60])]
    pieces = [*ends, stairs(0.9, id=10_000 + CASES), others]
    second = split(pieces, previous=tmp_path / "1", out=tmp_path / "2")
    assert outcomes(second) == ["conflict"] * 180 + ["train"] * 10 + ["test"] * 10
    third = split([unplaced], previous=tmp_path / "2")
    assert outcomes(third) == [
        *["conflict"] * 60,
        *["train"] * 10,
        *["conflict"] * 60,
        *["test"] * 10,
    ]


def test_a_validation_row_that_the_test_excludes_excludes_no_train_row(split):
    train, validation, test = ids_on_sides(120, validation="0.2")
    pieces = [stairs(0, id=train[:60]), stairs(1.9, id=validation[:60]), stairs(3.8, id=test[:60])]
    far = stairs(0, id=validation[60:]).assign(ra=200.0 + CASES)
    rule = asp.Sources("id", trust_id=True)
    result = split([*pieces, far], rule, validation=0.2, buffer="2arcsec")
    assert outcomes(result) == list(np.repeat(["train", "buffer", "test", "validation"], 60))


def test_a_buffer_reaches_the_rows_of_an_earlier_release(split, tmp_path):
    train, _, test = ids_on_sides(120)
    first = [stairs(0, id=train[:60]), stairs(-9, id=test[:60])]
    split(first, asp.Sources("id", trust_id=True), buffer="2arcsec", out=tmp_path / "1")
    result = split([*first, stairs(1.9, id=test[60:])], previous=tmp_path / "1")
    assert outcomes(result) == list(np.repeat(["train", "test", "buffer"], 60))
