"""The output folder and its recipe."""
