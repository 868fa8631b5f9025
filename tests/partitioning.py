"""The one place where tests reach into the engine, to choose how it partitions."""

import ast
import os
import threading
from contextlib import contextmanager
from unittest import mock


def partition_size(rows):
    """A run that works in partitions anyway, as on Dask, then makes them this small."""
    return mock.patch("astrosplit.partitioned.plan.PARTITION_ROWS", rows)


@contextmanager
def partitions_of(rows):
    """Even the smallest file is then split in partitions. `None` leaves it in memory."""
    if rows is None:
        yield
        return
    with (
        mock.patch.dict(os.environ, ASTROSPLIT_MEMORY="0kB"),
        mock.patch("astrosplit.engines.usable_memory", return_value=0),
        mock.patch("astrosplit.engines.streaming_memory", return_value=0),
        partition_size(rows),
        # This hides a known fault. Threads read the parts of a memory, numpy parses their headers,
        # and Python 3.11.7 now and then raises SystemError if two threads parse at once.
        mock.patch("ast.literal_eval", one_at_a_time(ast.literal_eval)),
        # A tiny part of a memory is mostly headers, which would call for ever more parts.
        mock.patch("astrosplit.partitioned.plan.BYTES_A_PLACE", 21 + 10_000 // rows),
    ):
        yield


def one_at_a_time(function):
    lock = threading.RLock()

    def locked(*arguments):
        with lock:
            return function(*arguments)

    return locked


def ran_in_partitions(result):
    return type(result._run).__name__ == "PartitionedRun"
