"""Each feature, through the API and the command, at three sizes, beside its fastest peer."""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import feature_peers
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import workloads
from harness import ASTROSPLIT, in_child, time_call, time_commands

import astrosplit as asp
from astrosplit.auditing.commands import words_of
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.rules.recipe import Recipe

warnings.simplefilter("ignore", asp.AstrosplitWarning)

SIZES = (1_000, 1_000_000, 10_000_000)
FEATURE_PEERS = [sys.executable, feature_peers.__file__]
ID, SKY = asp.Sources("id", trust_id=True), asp.Sources(radius="1arcsec")


def _text(*pieces):
    cells = (pa.array(p).cast("string") if isinstance(p, np.ndarray) else p for p in pieces)
    return pc.binary_join_element_wise(*cells, "")


def ids(rng, rows):
    return {"id": workloads.integer_ids(rng, rows)}


def sorted_ids(rng, rows):
    return {"id": np.sort(workloads.integer_ids(rng, rows))}


def long_ids(rng, rows):
    return {
        "id": _text("ivo://archive.example/survey/release-3/objects/", ids(rng, rows)["id"], "#v2")
    }


def foreign_ids(rng, rows):
    return {"id": _text("Ωμέγα 星 ", ids(rng, rows)["id"] % 10**10)}


def composite(rng, rows):
    own = ids(rng, rows)["id"]
    return {"field": own % 1000, "number": own // 1000 % 10**7}


def two_ids(rng, rows):
    own = ids(rng, rows)["id"]
    return {"id": own, "other": own // 7 + rng.integers(0, 2, rows)}


def classes(rng, rows):
    own = ids(rng, rows)["id"]
    return {"id": own, "kind": np.digitize(own % 100, [60, 85, 95, 99])}


def stars(rng, rows):
    ra, dec, star = workloads.observe(rng, *workloads.all_sky(rng, rows // 5), 5)
    return {"id": star * 2**32, "ra": ra, "dec": dec}


def stars_by_ra(rng, rows):
    return dict(
        zip(("id", "ra", "dec"), pa.table(stars(rng, rows)).sort_by("ra").columns, strict=True)
    )


def clusters(rng, rows):
    """A thousand stars in each, with a core of an arcminute."""
    ra, dec, _ = workloads.observe(rng, *workloads.all_sky(rng, -(-rows // 5000)), 1000, 1 / 60)
    return dict(
        zip(
            ("ra", "dec"),
            workloads.observe(rng, ra[: rows // 5], dec[: rows // 5], 5),
            strict=False,
        )
    )


def moving_stars(rng, rows):
    table = stars(rng, rows)
    east, north = (rng.standard_t(3, (2, rows // 5)) * 10).clip(-5000, 5000)[
        :, table.pop("id") >> 32
    ]
    epoch = rng.choice([2000.0, 2008.0, 2016.0], rows)
    years = (epoch - 2016) / 3.6e6
    dec = (table["dec"] + north * years).clip(-90, 90)
    ra = (table["ra"] + east * years / np.cos(np.radians(dec))) % 360
    return {"ra": ra, "dec": dec, "pmra": east, "pmdec": north, "ref_epoch": epoch}


def times(rng, rows):
    return ids(rng, rows) | {"mjd": workloads.night_times(rng, rows)}


def cameras(rng, rows):
    return {"camera": _text("camera ", rng.integers(0, 20, rows))}


def flats(rng, rows):
    return ids(rng, rows) | {
        "flat": _text("flat-", rng.integers(0, min(rows, 10**6), rows), ".fits")
    }


class Feature(NamedTuple):
    make: Any
    rules: list
    options: dict
    peer: str


FEATURES = {
    "Integer ids": Feature(ids, [ID], {}, "shuffled_groups"),
    "Sorted ids": Feature(sorted_ids, [ID], {}, "shuffled_groups"),
    "Ids of 69 characters": Feature(long_ids, [ID], {}, "md5"),
    "Non-ASCII ids": Feature(foreign_ids, [ID], {}, "md5"),
    "Composite ids": Feature(composite, [asp.Sources("field+number")], {}, "md5_of_two"),
    "Two id columns": Feature(two_ids, [asp.Sources(["id", "other"])], {}, "two_ids"),
    "Balance": Feature(ids, [ID], {"balance": True}, "balanced_groups"),
    "Classes": Feature(classes, [ID], {"stratify": "kind"}, "stratified_groups"),
    "Folds": Feature(ids, [ID], {"folds": 5}, "group_folds"),
    "Sky": Feature(stars, [SKY], {}, "sky"),
    "Sky, sorted by RA": Feature(stars_by_ra, [SKY], {}, "sky"),
    "Sky, in clusters": Feature(clusters, [SKY], {}, "sky"),
    "Ids and sky": Feature(stars, [asp.Sources("id", "1arcsec")], {}, "id_and_sky"),
    "Proper motions": Feature(moving_stars, [SKY], {}, "moved_sky"),
    "Buffer": Feature(stars, [ID], {"buffer": "10arcsec"}, "buffered"),
    "Twins": Feature(stars, [asp.Sources("id")], {}, "id_and_sky"),
    "First seen": Feature(times, [ID, asp.Cut("mjd", 58200)], {"first_seen": True}, "first_seen"),
    "Nights": Feature(times, [asp.Periods("night", longitude=-70.7)], {}, "nights"),
    "Cut": Feature(times, [asp.Cut("mjd", 60200, gap="30d")], {}, "cut"),
    "Future": Feature(times, [asp.Cut(future=True)], {}, "future"),
    "Instruments": Feature(cameras, [asp.Categories("camera")], {}, "instruments"),
    "Ids x cut": Feature(times, [ID, asp.Cut("mjd", 60200, gap="30d")], {}, "crossed"),
    "Report, 1e6 flats": Feature(flats, [ID], {"shared": "flat"}, "shared"),
}


def _through_api(feature, table):
    def ours():
        result = asp.split(table, *feature.rules, **feature.options)
        return result.report if "shared" in feature.options else (result.labels, result.folds)

    ways = feature_peers.ways_of(feature.peer)
    return time_call(ours), min(time_call(lambda w=w: feature_peers.mask(w, table)) for w in ways)


def _through_command(feature, table, folder):
    path, out, options = Path(folder, "in.parquet"), Path(folder, "out"), dict(feature.options)
    in_child(pq.write_table, table, path)
    report = ReportOptions(options.pop("shared", ()))
    flags = words_of(Recipe(tuple(feature.rules), **options, report=report).flags())
    ours = time_commands([[*ASTROSPLIT, "split", path, *flags, "--out", out, "--no-html"]], out)
    ways = feature_peers.ways_of(feature.peer)
    return ours, min(time_commands([[*FEATURE_PEERS, way, path, out]], out) for way in ways)


def features(rng, scale, names=FEATURES, sizes=None):
    sizes = sizes or [SIZES[0], *(int(rows * scale) for rows in SIZES[1:])]
    titles = [f"{way}, {rows:,}" for way in ("API", "Command") for rows in sizes]
    print(f"\n| Feature | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for name in names:

        def measure(rows, feature=FEATURES[name]):
            table = pa.table(feature.make(rng, rows))
            with tempfile.TemporaryDirectory() as folder:
                return _through_api(feature, table), _through_command(feature, table, folder)

        pairs = zip(*(in_child(measure, rows) for rows in sizes), strict=True)
        cells = [
            f"{ours.seconds:.2g} s, {ours.peak_mib:,.0f} MiB, {peer.seconds / ours.seconds:.1f}x"
            for way in pairs
            for ours, peer in way
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
