"""Runs a function on every partition, and moves rows between them: in memory, or on Dask."""
