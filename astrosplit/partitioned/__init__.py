"""The same split and audit on data that no one process holds.

Each step maps a function over the partitions of the input, or over shards of what they sent on.
Steps pass their results through files, so any of them can be run again after a worker dies.
"""
