"""Tables in files and in memory: read a few columns, then copy whole rows."""
