import astropy.units as u
import numpy as np
import pytest
from astropy_healpix import lonlat_to_healpix
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import (
    ARCSEC,
    components,
    labels,
    same_partition,
    scatter,
    separations,
    side,
    threads,
)

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


@given(st.integers(0, 2**32), st.integers(1, 4), st.sampled_from([None, "pepper"]), st.booleans())
def test_sides_follow_from_the_graph_and_its_keys(seed, count, salt, on_sky):
    rng, rows = np.random.default_rng(seed), 300
    ra, dec = scatter(rng, rng.uniform(0, 360), rng.uniform(-90, 90), 300 * ARCSEC, rows)
    ra[rng.random(rows) < 0.4] = np.nan
    ids = {name: np.where(rng.random(rows) < 0.4, rng.integers(0, 200, rows), -1) for name in "ab"}
    linked = (separations(ra, dec) <= 20 * ARCSEC) & on_sky
    for values in ids.values():
        linked |= (values[:, None] == values) & (values >= 0)
    groups = components(linked)

    expected = np.full(rows, "excluded", object)
    for own in (groups == group for group in set(groups)):
        placed = own & ~np.isnan(ra) & on_sky
        cells = lonlat_to_healpix(ra[placed] * u.deg, dec[placed] * u.deg, 2**13, order="nested")
        keys = [f"hpx13:{cells.min()}"] if placed.any() else []
        keys += [min(map(str, v[own & (v >= 0)])) for v in ids.values() if (v[own] >= 0).any()]
        if keys:
            expected[own] = side(f"{salt}\x1f{keys[0]}" if salt else keys[0], "0.3", "0.3")

    table = {"ra": ra, "dec": dec, **ids}
    parts = [
        {name: v[part] for name, v in table.items()} for part in np.split(np.arange(rows), [70])
    ]
    rule = asp.Sources(["a", "b"], 20 * u.arcsec if on_sky else None, trust_id=True)
    with threads(count, 50):
        result = asp.split(parts, rule, test=0.3, validation=0.3, salt=salt, missing=-1)
    assert labels(result) == expected.tolist()
    assert same_partition(result.groups, groups)


def test_adding_a_group_moves_no_other():
    before = labels(asp.split({"g": list("abcd")}, asp.Sources("g"), test=0.5))
    assert labels(asp.split({"g": list("abcde")}, asp.Sources("g"), test=0.5))[:4] == before


def test_ids_and_positions_are_one_graph_and_a_scattered_id_is_named():
    table = {"id": list("ABCC"), "ra": [10, 10.00005, 20, 21], "dec": [0.0] * 4}
    with pytest.warns(asp.AstrosplitWarning, match="'C' lie 1 deg apart"):
        result = asp.split(table, asp.Sources("id", "1arcsec"), balance=True)
    assert same_partition(result.groups, list("aabb"))


def test_a_nan_position_is_no_key_and_zero_is_a_position():
    table = {"ra": [10, np.nan, 10, 0, 0], "dec": [0.0] * 5}
    result = asp.split(table, asp.Sources(radius="1arcsec"), balance=True)
    assert same_partition(result.groups, list("axabb"))
    assert result.report.excluded == {"no-key": 1}


def test_id_zero_and_salt_zero_are_values():
    ids = list(range(40))
    assert labels(asp.split({"id": ids}, asp.Sources("id"), salt=0)) == [
        side(f"0\x1f{i}") for i in ids
    ]


def test_a_dominant_group_is_named_and_shares_show_in_rows_and_groups():
    with pytest.warns(asp.AstrosplitWarning, match="96 of the 100 rows.*'Vega'"):
        result = asp.split(
            {"star": ["Vega"] * 96 + list("abcd")}, asp.Sources("star"), balance=True
        )
    shares = {(own.row_share, own.group_share) for own in result.report.sides.values()}
    assert (0.96, 0.2) in shares


def test_files_may_name_their_columns_differently():
    ra = np.arange(40.0)
    first = {"Source_ID": np.arange(40), "ra": ra, "dec": ra}
    second = {"gaia": np.arange(20), "x": np.zeros(20)}
    third = {"RAJ2000": np.radians(ra) * u.rad, "DEJ2000": ra * u.deg}
    with pytest.raises(asp.ColumnError, match="--partial-id"):
        asp.split([first, second, third], asp.Sources("source_id|gaia", "1arcsec"))
    rule = asp.Sources("source_id|gaia", "1arcsec", partial_id=True)
    result = asp.split([first, second, third], rule)
    assert same_partition(result.groups, [*range(40), *range(20), *range(40)])


def twins(stars, paired):
    ra = np.repeat(np.linspace(0, 300, stars), 2)
    ids = np.repeat(np.arange(stars), 2)
    ids[1 : 2 * paired : 2] += stars
    return {"oid": ids, "ra": ra, "dec": np.tile([0, 0.4 * ARCSEC], stars)}


def test_ids_that_do_not_name_stars_stop_the_split():
    with pytest.raises(
        asp.DataError, match=r"(?s)6 of 103 ids.*--radius 1arcsec.*--trust-id"
    ) as caught:
        asp.split(twins(100, 3), asp.Sources("oid"))
    assert list(caught.value.rows) == list(range(6))
    assert asp.split(twins(100, 3), asp.Sources("oid", trust_id=True)).report.groups == 103


def test_a_few_twins_are_counted_where_they_part():
    parted = sum(side(str(i)) != side(str(i + 1000)) for i in range(20))
    with pytest.warns(asp.AstrosplitWarning, match=f"40 of 1,020 ids.*and {parted} such twins"):
        asp.split(twins(1000, 20), asp.Sources("oid"))


@pytest.mark.parametrize("width", [300, 0.01])
def test_every_row_is_checked_for_twins_in_any_size_of_field(width):
    rng = np.random.default_rng(1)
    table = {"ra": np.repeat(rng.uniform(0, width, 550_000), 2), "oid": np.arange(1_100_000)}
    with pytest.raises(asp.DataError, match="1,100,000 of 1,100,000 ids"):
        asp.split(table | {"dec": np.zeros(1_100_000)}, asp.Sources("oid"))


def test_by_digits():
    ids = np.random.default_rng(0).integers(-(10**9), 10**9, 2000)
    ids[:3] = 0, 7, -7
    result = asp.split({"id": ids}, asp.Sources("id", by_digits=True), validation=0.1)
    expected = np.select(
        [abs(ids) % 100 < 20, abs(ids) % 100 < 30], ["test", "validation"], "train"
    )
    assert labels(result) == expected.tolist()
    for bad, cause in ((ids * 100, "not random"), ([*ids, "m31"], "not whole")):
        with pytest.raises(asp.DataError, match=cause):
            asp.split({"id": bad}, asp.Sources("id", by_digits=True))


def test_cell_order_sets_the_key():
    ra, dec = scatter(np.random.default_rng(0), 50, 50, 10, 200)
    cells = lonlat_to_healpix(ra * u.deg, dec * u.deg, 2**4, order="nested")
    result = asp.split({"ra": ra, "dec": dec}, asp.Sources(radius="1mas", cell_order=4))
    assert labels(result) == [side(f"hpx4:{cell}") for cell in cells]
    assert (result.report.groups, result.report.keys) == (200, len(set(cells)))


def test_a_tiny_field_points_to_the_cell_order():
    ra, dec = scatter(np.random.default_rng(0), 50.001, 50.001, 0.3 * ARCSEC, 50)
    with pytest.raises(asp.DataError, match="--cell-order"):
        asp.split({"ra": ra, "dec": dec}, asp.Sources(radius="1mas"))
