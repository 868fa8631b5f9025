"""The one path from rows to sides. `run.py` calls the stages in order, and each has a file.

    scan > group > assign > cross > exclude > summarise > write

A stage is a function of one partition and a merge. See `parallel/executor.py`.
"""
