from contextlib import closing
from unittest import mock

import numpy as np
import pytest

from astrosplit.parallel.executor import Parts, ThreadExecutor
from astrosplit.parallel.reductions import components, share_keys
from astrosplit.parallel.tables import stacked_columns
from tests.oracles import components as reference_components
from tests.partitioning import partition_size


@pytest.mark.parametrize("seed", range(3))
def test_long_chains_are_joined_across_partitions(tmp_path, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(120).astype(np.uint64)
    kept = np.flatnonzero(rng.random(119) < 0.95)
    pieces = np.array_split(rng.permutation(kept), 4)
    links = Parts.of([{"node": order[own], "other": order[own + 1]} for own in pieces])
    with partition_size(40), closing(ThreadExecutor(tmp_path)) as executor:
        found = stacked_columns([*components(executor, links)])
    linked = np.zeros((120, 120), bool)
    linked[order[kept], order[kept + 1]] = True
    labels = reference_components(linked)
    least = np.unique(labels, return_index=True)[1][labels]
    assert set(found["node"]) == {*order[kept], *order[kept + 1]}
    assert (found["root"] == least[found["node"]]).all()


@pytest.mark.parametrize("most_reads", [2, 128], ids=["through relays", "directly"])
def test_keys_are_shared_between_all_partitions(tmp_path, most_reads):
    rng = np.random.default_rng(4)
    keys, bits = rng.integers(0, 60, (7, 20), np.uint64), 1 << rng.integers(0, 8, (7, 20), np.uint8)
    sent = Parts.of([({"t": {"key": k, "bits": b}}, None) for k, b in zip(keys, bits, strict=True)])
    with (
        partition_size(20),
        mock.patch("astrosplit.parallel.executor.MOST_READS", most_reads),
        closing(ThreadExecutor(tmp_path)) as executor,
    ):
        answers = [own["t"]["bits"] for own in share_keys(executor, "", sent)[0].answers]
    assert np.ravel(answers).tolist() == [np.bitwise_or.reduce(bits[keys == k]) for k in keys.flat]
