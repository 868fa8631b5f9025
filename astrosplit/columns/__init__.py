"""Ids, positions and times as clean arrays, from any number of tables."""
