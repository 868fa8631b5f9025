import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from astrosplit.kernels.groupwise import majority
from astrosplit.kernels.sorting import factorize, factorize_range
from tests.oracles import threads


@given(st.integers(0, 2**32), st.integers(0, 3000), st.integers(1, 64), st.integers(1, 5))
def test_factorize_equals_numpy_when_keys_differ_only_in_low_bits(seed, rows, bits, count):
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, 2**bits, rows, np.uint64) ^ rng.choice(np.uint64([0, 2**63 + 5]), rows)
    with threads(count):
        codes, distinct = factorize(keys)
    expected, inverse = np.unique(keys, return_inverse=True)
    assert (distinct.tolist(), codes.tolist()) == (expected.tolist(), inverse.tolist())


@given(st.lists(st.integers(-1, 40), min_size=1), st.sampled_from([41, 10**9]))
def test_counting_and_sorting_give_the_same_codes(values, size):
    codes, distinct = factorize_range(np.array(values), size)
    assert distinct.tolist() == sorted(set(values) - {-1})
    assert [distinct[c] if c >= 0 else -1 for c in codes] == values


@given(st.lists(st.sampled_from([0, 1, 2**64 - 1]), min_size=1, max_size=60), st.integers(1, 5))
def test_majority(values, count):
    with threads(count, 3):
        mask = majority(np.array(values, np.uint64))
    top = max(set(values), key=values.count)
    expected = [v == top for v in values] if 2 * values.count(top) > len(values) else None
    assert (mask if mask is None else mask.tolist()) == expected
