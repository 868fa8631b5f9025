import numpy as np
import pytest

from astrosplit.releases import identifiers


@pytest.mark.parametrize("stars", [3, 2000])
def test_a_memory_holds_the_repeated_places_of_a_large_table_once(stars, monkeypatch):
    monkeypatch.setattr(identifiers, "_MANY_PLACES", 100)
    rng = np.random.default_rng(0)
    group = rng.permutation(np.arange(6000, dtype=np.int32) % stars)
    ra, dec = rng.uniform(0, 90, (2, stars))[:, group]
    stored = identifiers.distinct({"group": group, "ra": ra, "dec": dec})
    assert sorted(stored["group"]) == list(range(stars))
