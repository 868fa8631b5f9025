"""Which calibrations each row depends on, and what those were built from."""
