"""Asks SIMBAD, VizieR, MAST and TAP services. Nothing else in astrosplit uses the network."""

# The defaults stand here, so that `--help` can show them without importing the clients.
TIMEOUT_S = 600
RETRIES = 3
BATCH_SIZE = 10_000
