"""Arrays in, arrays out. Nothing here knows of files, rules or schedulers."""
