import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_discs import disc_groups
from astrosplit.kernels.sky_geometry import nearest_separations, unit_vectors
from astrosplit.kernels.sky_grid import MIN_RADIUS_DEG, build_grid
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_sieve import near_other_ids
from tests.oracles import ARCSEC, components, same_partition, scatter, separations, threads

many = settings(max_examples=5 * settings.default.max_examples)


@st.composite
def fields(draw):
    """Clumps about as far apart as the radius, anywhere, and often on a pole or the RA seam."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    radius = float(np.exp(rng.uniform(np.log(MIN_RADIUS_DEG), np.log(120))))
    centre = draw(st.sampled_from([0, 360, 180]) | st.floats(0, 360))
    height = draw(st.sampled_from([90, -90, 0, 90 - 2 * radius % 180]) | st.floats(-90, 90))
    sources, epochs = draw(st.sampled_from([(250, 1), (60, 4), (12, 30), (4, 100), (2, 1)]))
    spread = radius * sources**0.5 * rng.uniform(0.15, 0.7)
    blur = radius * draw(st.sampled_from([0, 0.01, 0.1, 0.3]))
    centres = zip(*scatter(rng, centre, height, spread, sources), strict=True)
    ra, dec = np.hstack([scatter(rng, *place, blur, epochs) for place in centres])
    ra = np.where(rng.random(len(ra)) < 0.2, ra - 360, ra)
    apart = separations(ra, dec)
    assume(not (abs(apart - radius) < 1e-12).any())
    return ra, dec, radius, apart <= radius, rng


@many
@given(fields(), st.integers(1, 6))
def test_groups_equal_brute_force_in_any_order_on_any_threads(field, count):
    ra, dec, radius, linked, rng = field
    groups, total = sky_groups(ra, dec, radius)
    assert same_partition(groups, components(linked))
    assert total == len(set(groups))
    order = rng.permutation(len(ra))
    with threads(count, 3):
        assert (sky_groups(ra[order], dec[order], radius)[0] == groups[order]).all()


@many
@given(fields(), st.integers(1, 6), st.booleans())
def test_near_targets_equals_brute_force(field, count, by_place):
    ra, dec, radius, linked, rng = field
    targets = np.arange(len(ra)) < len(ra) / 3 if by_place else rng.random(len(ra)) < 0.05
    with threads(count, 3):
        grid = build_grid(ra, dec, radius)
        for chosen in (targets, ~targets):  # a grid can be searched again
            assert (near_targets(grid, chosen) == linked[:, chosen].any(axis=1)).all()


@pytest.mark.parametrize("dec", [0, 30.123456, -75.5, 89.9])
def test_rows_exactly_a_radius_apart_link(dec):
    chain = dec + np.arange(200) * ARCSEC
    assert sky_groups(np.full(200, 359.9), chain, ARCSEC)[1] == 1
    assert sky_groups(np.full(200, 359.9), chain, ARCSEC * (1 - 1e-6))[1] == 200


def test_all_longitudes_meet_at_a_pole_and_360_is_0():
    ra = np.array([0, 77, 360, -360, 0, 360, -360, -1e-30])
    dec = np.array([90, 90, 90, -90, 5, 5, 5, 5.0])
    assert same_partition(sky_groups(ra, dec, MIN_RADIUS_DEG)[0], list("aaabcccc"))


def test_rows_with_no_position_get_no_group():
    nan = np.nan
    groups, count = sky_groups(np.array([10, nan, 10, nan]), np.array([0, nan, 0, nan]), ARCSEC)
    assert (groups.tolist(), count) == ([0, -1, 0, -1], 1)
    assert sky_groups(np.array([nan]), np.array([nan]), ARCSEC)[1] == 0


@pytest.mark.parametrize(("distance", "expected"), [(1.0001, 2), (0.9999, 1)])
def test_dense_streaks_with_ten_billion_pairs(distance, expected):
    rng = np.random.default_rng(0)
    along, across = rng.uniform(0, 3, 200_000), distance * rng.integers(0, 2, 200_000)
    ra, dec = (along + across) * ARCSEC / 2**0.5, (along - across) * ARCSEC / 2**0.5
    assert sky_groups(ra, dec, ARCSEC)[1] == expected


@many
@given(fields(), st.integers(1, 4))
def test_discs_equal_brute_force(field, count):
    ra, dec, radius, _, rng = field
    radii = radius * rng.choice([0, 0.1, 0.5, 3], len(ra), p=[0.4, 0.4, 0.19, 0.01]).clip(0, 180)
    dec[rng.random(len(ra)) < 0.05] = np.nan
    with threads(count, 16):
        groups, total = disc_groups(ra, dec, radii)
    placed = ~np.isnan(dec)
    linked = separations(ra, dec) <= radii + radii[:, None] + 1e-13
    assert same_partition(groups[placed], components(linked)[placed])
    assert (groups[~placed] == -1).all()
    assert total == len(set(groups[placed]))


@pytest.mark.parametrize("dec", [90, -90, 89.995, 60, 0, -89.9])
@pytest.mark.parametrize("ra", [0, 123.4])
def test_the_sieve_passes_every_row_near_another_id(ra, dec):
    rng = np.random.default_rng(5)
    ra, dec = scatter(rng, ra, dec, 0.1, 700)
    mates = [scatter(rng, *place, 0.5 * ARCSEC, 1) for place in zip(ra, dec, strict=True)]
    ra, dec = np.hstack([[ra, dec], *mates])
    ra, ids = np.where(rng.random(1400) < 0.3, ra - 360, ra), np.arange(1400)
    ids[700:1000] = ids[:300]
    near = ((separations(ra, dec) <= ARCSEC) & (ids != ids[:, None])).any(axis=1)
    passed = near_other_ids(ra, dec, ids)
    assert set(np.flatnonzero(near)) <= set(passed)
    assert near.sum() > 500
    assert len(passed) < 1200


@given(fields())
def test_nearest_separations_match_brute_force(field):
    ra, dec = (own[~np.isnan(field[1])] for own in field[:2])
    assume(len(ra) > 3)
    found = nearest_separations(unit_vectors(ra[:3], dec[:3]), unit_vectors(ra[3:], dec[3:]))
    assert found == pytest.approx(separations(ra, dec)[:3, 3:].min(axis=1), abs=1e-6)
