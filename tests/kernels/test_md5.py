import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from astrosplit.kernels import md5
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text
from tests.oracles import position

VECTORS = {
    "300": 10130993292277395509,
    "42": 11986520573880583896,
    "m31": 11264420838334201610,
    "-5": 1120384861337239491,
    "5853498713190525696": 2916310047602446921,
    "752.1": 3697540025621863329,
    "604\x1f3": 124607875840920722,
    "hpx13:44385409": 3561031023301626329,
}


@pytest.fixture(autouse=True, params=["compiled", "as Python"])
def way(request, monkeypatch):
    if request.param == "as Python":
        monkeypatch.setattr(md5, "_hash", md5._hash.in_python)


def test_frozen_vectors():
    assert md5_hashes(Text.of(VECTORS)).tolist() == list(VECTORS.values())


@pytest.mark.parametrize("prefix_length", [0, 1, 7, 55, 56, 63, 64, 65, 130])
def test_equals_hashlib_at_every_length(prefix_length):
    rng = np.random.default_rng(prefix_length)
    prefix = rng.bytes(prefix_length)
    keys = [rng.bytes(n) for n in [*rng.permutation(600), 100_000]]
    assert md5_hashes(Text.of(keys), prefix).tolist() == [position(prefix + k) for k in keys]


@given(st.lists(st.binary(max_size=200), max_size=300), st.integers(0, 5))
def test_a_slice_of_any_keys_equals_hashlib(keys, start):
    start = min(start, len(keys))
    assert md5_hashes(Text.of(keys)[start:]).tolist() == list(map(position, keys[start:]))
