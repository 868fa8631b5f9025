"""Examines an assignment, ours or anyone's: leaks, shared dependencies, remedies, coverage."""
