"""Whole processes, from files to files."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import peers
import workloads
from harness import ASTROSPLIT, PEERS, in_child, print_row, time_call, time_commands


def save(columns, path):
    if path.suffix == ".fits":
        from astropy.table import Table

        return Table(columns).write(path)
    import pyarrow.csv
    import pyarrow.parquet

    write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
    return write(pyarrow.table(columns), path)


def compare(rng, rows, suffix, jobs):
    """Each job has a title, our flags, its peers' names, a target, and whom that is against."""
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, f"catalogue.{suffix}"), Path(folder, "out")
        in_child(lambda: save(workloads.catalogue(rng, int(rows)), path))
        for title, flags, rivals, target, against in jobs:
            ours = time_commands(
                [[*ASTROSPLIT, "split", path, *flags.split(), "--out", out, "--no-html"]], out
            )
            others = {name: time_commands(peer(path, out), out) for name, peer in rivals.items()}
            size = f"{int(rows):,} rows, {path.stat().st_size / 1e6:,.3g} MB"
            print_row(f"{title}, {size}", ours, others, target, against)


def script(name):
    return lambda path, out: [[*PEERS, name, path, out]]


def stilts_by_id(path, out):
    """Two at once, on a remainder: STILTS has no MD5."""
    return [
        [
            "stilts",
            "tpipe",
            f"in={path}",
            f"cmd=select source_id%5{test}0",
            f"out={out}/{side}.fits",
        ]
        for side, test in (("train", "!="), ("test", "=="))
    ]


def fits(rng, scale):
    by_id = {"STILTS": stilts_by_id, "astropy + scikit-learn": script("astropy_by_id")}
    by_sky = {"astropy + scipy": script("astropy_by_sky")}
    jobs = [
        ("FITS by id", "--id source_id", by_id, 2, None),
        ("FITS by sky", "--radius 1arcsec", by_sky, 6, None),
    ]
    compare(rng, 1e7 * scale, "fits", jobs)


def parquet_and_csv(rng, scale):
    others = {"DuckDB": script("duckdb_by_id"), "Polars": script("polars_by_id")}
    for title, rows in (("Parquet", 1e7), ("CSV", 2e6)):
        compare(
            rng,
            rows * scale,
            title.lower(),
            [(f"{title} by id", "--id source_id", others, 2, ["DuckDB"])],
        )


def small(rng, scale):
    others = {"astropy + scikit-learn": script("astropy_by_id")}
    compare(rng, 1000, "fits", [("FITS by id", "--id source_id", others, 1, None)])


def continuing(rng, scale):
    """A second release of the same stars, with new astrometry, beside the first run."""
    with tempfile.TemporaryDirectory() as folder:
        first, second, kept, out = (Path(folder, n) for n in ("1.fits", "2.fits", "kept", "out"))

        def make():
            columns = workloads.catalogue(rng, int(1e7 * scale))
            save(columns, first)
            columns["dec"] += rng.normal(0, 0.05 / 3600, len(columns["dec"]))
            save(columns | {"dec": columns["dec"].clip(-90, 90)}, second)

        in_child(make)
        for rule in ("--id source_id", "--radius 1arcsec"):
            split = [*ASTROSPLIT, "split", "--no-html"]
            start = time_commands([[*split, first, *rule.split(), "--out", kept]], kept)
            again = time_commands([[*split, second, "--previous", kept, "--out", out]], out)
            print_row(
                f"Continuing `{rule}`, {int(1e7 * scale):,} rows",
                again,
                {"our first run": start},
                0.4,
            )


def churn(rng, scale):
    """The share of test stars that move to train when 10% more stars arrive."""
    from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedGroupKFold

    import astrosplit as asp

    ra, dec, star = workloads.observe(rng, *workloads.all_sky(rng, 11_000), 5)
    names = rng.permutation(11_000)[star]
    releases = [star < 10_000, star >= 0]
    tested = {}
    for splitter in (
        GroupShuffleSplit(1, test_size=0.2, random_state=0),
        GroupKFold(5),
        StratifiedGroupKFold(5),
    ):
        rows = [next(splitter.split(star[r], star[r] % 3, names[r]))[1] for r in releases]
        tested[type(splitter).__name__] = [
            star[r][own] for r, own in zip(releases, rows, strict=True)
        ]
    with tempfile.TemporaryDirectory() as folder:
        tables = [{"ra": ra[r], "dec": dec[r], "star": star[r]} for r in releases]
        first = asp.split(tables[0], asp.Sources(radius="1arcsec"), balance=True)
        first.write(folder, html=False)
        second = asp.split(tables[1], previous=folder)
        tested["astrosplit, by sky and balanced"] = [first.test["star"], second.test["star"]]
    moved = (f"{name} {1 - np.isin(*stars).mean():.1%}" for name, stars in tested.items())
    print(f"\nTest stars that moved to train: {'; '.join(moved)}.")


def headers(rng, scale):
    from astrosplit.io.headers import read_files

    def ours():
        return [[file.get(k) for k in peers.HEADER_KEYWORDS.split()] for file in read_files(paths)]

    with tempfile.TemporaryDirectory() as folder:
        workloads.save_images(rng, Path(folder), int(2000 * scale))
        paths = sorted(Path(folder).iterdir())
        timing, peer = time_call(ours, list), time_call(lambda: peers.astropy_keywords(paths), list)
        assert timing.answer == peer.answer
        print_row(f"10 keywords of {len(paths):,} headers", timing, {"astropy": peer}, 3)


def images(rng, scale):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        in_child(workloads.save_images, rng, Path(folder), count := int(4000 * scale))
        ours = time_commands(
            [[*ASTROSPLIT, "split", folder, "--id", "OBJECT", "--out", out, "--no-html"]], Path(out)
        )
        peer = time_commands(script("astropy_images")(folder, out), Path(out))
        print_row(f"{count:,} images by target", ours, {"astropy + scikit-learn": peer}, 2)


def stilts_groups(rng, scale):
    """The same groups as `tmatch1`, row for row."""
    import pandas as pd
    from astropy.table import Table

    for name in ("sparse", "crowded", "percolating"):
        with tempfile.TemporaryDirectory() as folder:
            path, ours, theirs = (Path(folder, n) for n in ("sky.fits", "ours", "theirs"))
            ra, dec = getattr(workloads, name)(rng, 5_000 if name == "percolating" else 200_000)
            save({"ra": ra, "dec": dec}, path)
            split = [*ASTROSPLIT, "split", path, "--radius", "1arcsec", "--out", ours, "--quiet"]
            match = ["stilts", "tmatch1", f"in={path}", "matcher=sky", "values=ra dec", "params=1"]
            match += ["action=identify", "progress=none", f"out={theirs}.fits"]
            for command in (split, match):
                subprocess.run(command, check=True, capture_output=True)
            groups = pd.read_parquet(ours / "assignments.parquet")["group"]
            matched = np.ma.filled(Table.read(f"{theirs}.fits")["GroupID"], 0)
            matched = np.where(
                matched > 0, matched, -1 - np.arange(len(ra))
            )  # single rows have none
            assert (pd.factorize(groups)[0] == pd.factorize(matched)[0]).all()
            print(
                f"\n{groups.nunique():,} groups of {len(ra):,} {name} rows equal STILTS tmatch1's.",
                end="",
            )
    print()
