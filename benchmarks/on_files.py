"""Whole processes, from files to files."""

import tempfile
from pathlib import Path

import numpy as np
import workloads
from harness import ASTROSPLIT, PEERS, in_child, print_row, time_commands


def save(columns, path):
    if ".fits" in path.suffixes:
        from astropy.table import Table

        return Table(columns).write(path)
    import pyarrow.csv
    import pyarrow.parquet

    write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
    return write(pyarrow.table(columns), path)


def compare(rng, rows, suffix, rivals, jobs, make=workloads.catalogue):
    """Each job has a title, our flags, a target, and the peers that it is set against."""
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, f"catalogue.{suffix}"), Path(folder, "out")
        in_child(lambda: save(make(rng, int(rows)), path))
        others = {
            name: min(time_commands(way(path, out), out) for way in ways)
            for name, ways in rivals.items()
        }
        for title, flags, target, against in jobs:
            ours = time_commands(
                [[*ASTROSPLIT, "split", path, *flags.split(), "--out", out, "--no-html"]], out
            )
            size = f"{int(rows):,} rows, {path.stat().st_size / 1e6:,.3g} MB"
            print_row(f"{title}, {size}", ours, {n: others[n] for n in against}, target)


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


BY_ID, TRUSTED = "--id source_id", "--id source_id --trust-id"
ENGINES = {
    "DuckDB": [script("duckdb_by_id"), script("duckdb_in_one_pass")],
    "Polars": [script("polars_by_id"), script("polars_in_one_pass")],
}


def fits(rng, scale):
    rivals = {"STILTS": [stilts_by_id], "astropy": [script("astropy_by_id")]}
    jobs = [
        ("FITS by id", BY_ID, 2, [*rivals]),
        ("FITS by trusted id", TRUSTED, 3, [*rivals]),
        ("FITS by sky", "--radius 1arcsec", 10, ["astropy + scipy"]),
    ]
    rivals["astropy + scipy"] = [script("astropy_by_sky")]
    compare(rng, 1e7 * scale, "fits", rivals, jobs)


def parquet_and_csv(rng, scale):
    for title, rows, targets in (("Parquet", 1e7, (2, 1)), ("CSV", 2e6, (3, 2))):
        jobs = [
            (f"{title} by id", BY_ID, targets[0], ["DuckDB"]),
            (f"{title} by trusted id", TRUSTED, targets[1], [*ENGINES]),
        ]
        compare(rng, rows * scale, title.lower(), ENGINES, jobs)


def wide_table(rng, scale):
    def make(rng, rows):
        columns = {f"flux_{i}": rng.random(rows, np.float32) for i in range(1000)}
        return {"source_id": workloads.integer_ids(rng, rows), **columns}

    jobs = [("Parquet by id, 1,001 columns", BY_ID, 1, [*ENGINES])]
    compare(rng, 2e5 * scale, "parquet", ENGINES, jobs, make)


def other_shapes(rng, scale):
    def long_text(rng, rows):
        notes = np.char.multiply(workloads.text_ids(rng, rows), 25).astype(str)
        return {"source_id": workloads.integer_ids(rng, rows), "notes": notes}

    def huge_groups(rng, rows):
        return workloads.catalogue(rng, rows) | {"source_id": rng.integers(0, 40, rows)}

    for title, rows, suffix, make in [
        ("CSV with long text", 1e6, "csv", long_text),
        ("Parquet of 40 huge groups", 4e6, "parquet", huge_groups),
    ]:
        compare(rng, rows * scale, suffix, ENGINES, [(title, TRUSTED, 2, [*ENGINES])], make)
    jobs = [("FITS, gzipped", BY_ID, 2, ["astropy"])]
    compare(rng, 1e6 * scale, "fits.gz", {"astropy": [script("astropy_by_id")]}, jobs)


def small_files(rng, scale):
    def make(folder):
        folder.mkdir()
        columns = workloads.catalogue(rng, 200 * files)
        for i in range(files):
            save({k: own[200 * i :][:200] for k, own in columns.items()}, folder / f"{i}.parquet")

    with tempfile.TemporaryDirectory() as folder:
        path, out, files = Path(folder, "in"), Path(folder, "out"), int(5000 * scale)
        in_child(make, path)
        words = [*ASTROSPLIT, "split", path, *BY_ID.split(), "-o", out, "--no-html"]
        peer = time_commands(script("polars_each_file")(path / "*.parquet", out), out)
        title = f"Parquet by id, {files:,} files of 200 rows"
        print_row(title, time_commands([words], out), {"Polars": peer}, 2)


def small(rng, scale):
    """Also with the page, and as the first run after installing."""
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "catalogue.fits"), Path(folder, "out")
        in_child(save, workloads.catalogue(rng, 1000), path)
        words = [*ASTROSPLIT, "split", path, *BY_ID.split(), "--out", out]
        peer = {"astropy": time_commands(script("astropy_by_id")(path, out), out)}
        first = ["env", f"NUMBA_CACHE_DIR={out.with_name('empty')}", *words, "--no-html"]
        for title, command, target in [
            ("", [*words, "--no-html"], 1),
            (", with the page", words, 1),
            (", first run", first, 0.25),
        ]:
            print_row(f"FITS by id, 1,000 rows{title}", time_commands([command], out), peer, target)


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


def images(rng, scale):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        in_child(workloads.save_images, rng, Path(folder), count := int(4000 * scale))
        ours = time_commands(
            [[*ASTROSPLIT, "split", folder, "--id", "OBJECT", "--out", out, "--no-html"]], Path(out)
        )
        peer = time_commands(script("astropy_headers")(folder, out), Path(out))
        print_row(f"{count:,} images by target", ours, {"astropy, headers only": peer}, 3)


def _tmatch(path, out, matcher, values, scale):
    words = ["stilts", "tmatch1", f"in={path}", f"matcher={matcher}", f"values={values}"]
    return [*words, f"params={scale}", "action=identify", "progress=none", f"out={out}/groups.fits"]


def _beside_stilts(columns, flags, *matcher):
    """The times of both, whose groups must be equal row for row."""
    import pandas as pd
    from astropy.table import Table

    with tempfile.TemporaryDirectory() as folder:
        path, ours, theirs = (Path(folder, n) for n in ("sky.fits", "ours", "theirs"))
        save(columns, path)
        words = [*ASTROSPLIT, "split", path, *flags.split(), "--out", ours, "--no-html"]
        peer = time_commands([_tmatch(path, theirs, *matcher)], theirs)
        timings = time_commands([words], ours), {"STILTS tmatch1": peer}
        groups = pd.read_parquet(ours / "assignments.parquet")["group"]
        matched = np.ma.filled(Table.read(theirs / "groups.fits")["GroupID"], 0)
    matched = np.where(matched > 0, matched, -1 - np.arange(len(groups)))  # single rows have none
    assert (pd.factorize(groups)[0] == pd.factorize(matched)[0]).all()
    return timings


def stilts_groups(rng, scale):
    for name, rows in (("sparse", 200_000), ("crowded", 200_000), ("percolating", 5_000)):
        columns = dict(zip(("ra", "dec"), getattr(workloads, name)(rng, rows), strict=True))
        timings = _beside_stilts(columns, "--radius 1arcsec", "sky", "ra dec", 1)
        print_row(f"FITS by sky, {name}, {rows:,} rows", *timings, 2)


def extents(rng, scale):
    """Error circles of about an arcsecond, and twenty discs of half a degree."""
    ra, dec, _ = workloads.observe(rng, *workloads.field(rng, int(5e5 * scale), 1e-4), 2, 1 / 3600)
    size = np.append([1800] * 20, rng.lognormal(0, 1, len(ra) - 20))
    columns, flags = {"ra": ra, "dec": dec, "size": size}, "--extent size --extent-unit arcsec"
    timings = _beside_stilts(columns, flags, "skyerr", "ra dec size", 4)
    print_row(f"FITS with extents, {len(ra):,} rows", *timings, 5)
