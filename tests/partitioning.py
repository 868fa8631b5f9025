"""The one place where tests reach into the engine, to choose how it partitions."""

import os
from contextlib import contextmanager
from unittest import mock


def partition_size(rows):
    """A run that works in partitions anyway, as on Dask, then makes them this small."""
    return mock.patch("astrosplit.parallel.executor.PARTITION_ROWS", rows)


@contextmanager
def partitions_of(rows):
    """Even the smallest file is then split in partitions. `None` leaves it in memory."""
    if rows is None:
        yield
        return
    with (
        mock.patch.dict(os.environ, ASTROSPLIT_MEMORY="0kB"),
        mock.patch("astrosplit.engine.scan.usable_memory", return_value=0),
        mock.patch("astrosplit.engine.scan.streaming_memory", return_value=0),
        partition_size(rows),
    ):
        yield


def ran_in_partitions(result):
    return result._made.rows.executor.scratch is not None
