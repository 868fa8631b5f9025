"""Times astrosplit beside its peers, and prints the figures of docs/speed.md."""

import argparse
import importlib

import numpy as np
from harness import in_child, print_header

SUITES = {
    "sky": "in_memory",
    "ids": "in_memory",
    "stratified": "in_memory",
    "times": "in_memory",
    "buffer": "in_memory",
    "audit": "in_memory",
    "images": "on_files",
    "fits": "on_files",
    "parquet_and_csv": "on_files",
    "continuing": "on_files",
    "small": "on_files",
    "pictures": "training_sets",
    "array": "training_sets",
    "wide_table": "on_files",
    "small_files": "on_files",
    "other_shapes": "on_files",
    "extents": "on_files",
    "formats": "formats",
    "spellings": "formats",
    "sexagesimal": "formats",
    "dask_scaling": "at_scale",
    "lsdb_match": "at_scale",
    "features": "features",
    "appending": "pipeline",
    "many_nights": "pipeline",
    "alerts": "pipeline",
    "churn": "on_files",
    "stilts_groups": "on_files",
}


def run_suite(name, seed, scale):
    getattr(importlib.import_module(SUITES[name]), name)(np.random.default_rng(seed), scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_header()
    for suite in arguments.suites or SUITES:
        in_child(run_suite, suite, arguments.seed, arguments.scale)
