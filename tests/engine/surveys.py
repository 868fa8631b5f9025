"""Simulated surveys that are awkward to partition, and ways to compare two runs."""

import numpy as np
import pandas as pd

from tests.oracles import ARCSEC, labels, same_partition, scatter
from tests.partitioning import ran_in_partitions

CENTRES = [(150, 30), (0, 0), (359.9999, -60), (10, 89.9995), (0, -90)]


def survey(seed, stars=70):
    """Stars in clumps on the RA seam and at the poles, and chains across many bands of Dec."""
    rng = np.random.default_rng(seed)
    clumps = [scatter(rng, *centre, 90 * ARCSEC, stars // 5) for centre in CENTRES]
    ra, dec = np.concatenate(clumps, axis=1)
    star = rng.integers(0, len(ra), 4 * stars)
    noise = rng.normal(0, 0.3 * ARCSEC, (2, len(star)))
    ra, dec = ra[star] + noise[0], (dec[star] + noise[1]).clip(-90, 90)
    for chain, (x, y) in enumerate([(200, 5), (359.99999, 5.002)]):
        steps = np.arange(30)
        ra = np.append(ra, (x + steps % 2 * 0.2 * ARCSEC) % 360)
        dec, star = (
            np.append(dec, y + steps * 0.9 * ARCSEC),
            np.append(star, 1000 * (chain + 1) + steps),
        )
    rows = len(ra)

    def sometimes(values, share):
        return pd.Series(values).mask(rng.random(rows) < share)

    table = {
        "star": sometimes([f"s{s}" for s in star], 0.2),
        "other": sometimes(pd.array(star // 2, "Int64"), 0.8),
        "ra": ra % 360,
        "dec": sometimes(dec, 0.1),
        "pmra": sometimes(rng.normal(0, 2000, rows), 0.9),
        "pmdec": sometimes(rng.normal(0, 2000, rows), 0.9),
        "ref_epoch": 2016.0,
        "mjd": sometimes(
            60000 + rng.integers(0, 40, rows) + rng.uniform(0, 0.3, rows).round(2), 0.03
        ),
        "camera": sometimes(rng.choice(list("abcdef"), rows), 0.03),
        "kind": sometimes(star % 3, 0.05),
        "mag": rng.uniform(15, 20, rows),
        "flat": sometimes([f"flat{i}" for i in rng.integers(0, 400, rows)], 0.1),
        "frame": [f"frame{seed}-{i}" for i in range(rows)],
    }
    return pd.DataFrame(table).sample(frac=1, random_state=rng).reset_index(drop=True)


def saved(table, folder, files, suffix="parquet"):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"part{i:03}.{suffix}" for i in range(files)]
    for rows, path in zip(np.array_split(np.arange(len(table)), files), paths, strict=True):
        own = table.iloc[rows]
        own.to_csv(path, index=False) if suffix == "csv" else own.to_parquet(
            path, row_group_size=40
        )
    return paths


def comparable(report):
    """The order in which sentences were noted may differ."""
    found = report.to_dict() if hasattr(report, "to_dict") else dict(report)
    for remedy in (own for dependency in found["dependencies"] for own in dependency["remedies"]):
        remedy["command"] = remedy["command"].partition(" --out ")[0]
    found["columns"] = {role: sorted(used) for role, used in found["columns"].items()}
    return found | {kind: sorted(found[kind]) for kind in ("findings", "warnings", "not_checked")}


def assert_same(found, expected):
    assert ran_in_partitions(found)
    assert labels(found) == labels(expected)
    assert same_partition(found.groups, expected.groups)
    assert np.array_equal(found.folds, expected.folds)
    assert comparable(found.report) == comparable(expected.report)
