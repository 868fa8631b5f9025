import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from astrosplit.kernels.arrays import readonly
from astrosplit.kernels.sky_search import rows_near, sky_order
from tests.oracles import scatter, separations

CENTRES = st.sampled_from([(150, 30), (0, 0), (359.9999, -60), (10, 89.9995), (0, -90)])


@given(st.integers(0, 2**32), CENTRES, st.sampled_from([1e-4, 1e-2, 30]), st.booleans())
def test_it_finds_what_brute_force_finds(seed, centre, width, sized):
    rng = np.random.default_rng(seed)
    ra, dec = scatter(rng, *centre, width, 105)
    sizes, reach = width * rng.lognormal(-5, 1.5, 100) * sized, width * rng.uniform(0, 0.2, 5)
    keys = sky_order(ra[5:], dec[5:], sizes if sized else None)
    order = keys.argsort()
    discs = (own[order] for own in (keys, ra[5:], dec[5:], sizes))
    discs = (*map(readonly, discs), readonly(np.zeros(0, np.int32)))
    found = rows_near(discs, 1.0, *map(readonly, (ra[:5], dec[:5], reach)))
    near = separations(ra, dec)[:5, 5:] <= reach[:, None] + sizes
    assert {*order[found]} == {*np.flatnonzero(near.any(axis=0))}
