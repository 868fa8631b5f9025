"""The public calls, with their defaults, on tables in memory."""

import warnings

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
import workloads
from harness import print_row, time_call

import astrosplit as asp

warnings.simplefilter("ignore", asp.AstrosplitWarning)  # a percolating field is one large group


def time_split(table, *rules, **options):
    def labels():
        result = asp.split(table, *rules, **options)
        return result, result.labels

    return time_call(labels, lambda made: made[0].report.groups)


def sky(rng, scale):
    for name, rows, target in [
        ("sparse", 1e7, 12),
        ("deep", 2e6, 12),
        ("crowded", 1e6, 12),
        ("percolating", 1e6, 8),
        ("streaks", 2e5, 2),
    ]:
        ra, dec = getattr(workloads, name)(rng, max(int(rows * scale), 20_000))
        # Two streaks are two groups in one cell, which only these options put on two sides.
        rule = asp.Sources(radius="1arcsec", cell_order=20 if name == "streaks" else 13)
        ours = time_split({"ra": ra, "dec": dec}, rule, balance=name == "streaks")
        groupers = {"kdcount": peers.kdcount_groups}
        if name not in ("deep", "streaks"):  # where listing pairs takes over 10 GiB
            groupers["scipy"] = peers.scipy_groups
        others = {
            peer: time_call(lambda g=group, p=(ra, dec): g(*p), lambda g: len(np.unique(g)))
            for peer, group in groupers.items()
        }
        assert {timing.answer for timing in others.values()} == {ours.answer}
        print_row(f"Sky, {name}, {len(ra):,} rows", ours, others, target)


def ids(rng, scale):
    for name, make in (("int64", workloads.integer_ids), ("text", workloads.text_ids)):
        values = make(rng, int(1e7 * scale))
        table = pa.table({"id": pa.array(values).cast("string" if name == "text" else "int64")})
        others = {
            "GroupShuffleSplit": time_call(lambda v=values: peers.group_shuffle_split(v)),
            "DuckDB": time_call(peers.duckdb_md5, prepare=lambda t=table: [peers.duckdb_load(t)]),
        }
        print_row(
            f"Ids, {name}, {len(values):,} rows", time_split(table, asp.Sources("id")), others, 4
        )


def stratified(rng, scale):
    from sklearn.model_selection import StratifiedGroupKFold

    groups = workloads.integer_ids(rng, int(5e5 * scale))
    kind = np.digitize(groups % 100, [60, 85, 95, 99])
    table, rule = {"id": groups, "kind": kind}, asp.Sources("id")
    peer = time_call(lambda: list(StratifiedGroupKFold(5).split(groups, kind, groups)))
    for work, ours in [
        ("split", time_split(table, rule, stratify="kind")),
        ("5 folds", time_call(lambda: list(asp.folds(table, rule, stratify="kind")))),
    ]:
        print_row(
            f"Stratified {work}, {len(groups) // 5:,} groups",
            ours,
            {"StratifiedGroupKFold": peer},
            50,
        )


def times(rng, scale):
    mjd = workloads.night_times(rng, int(1e7 * scale))
    instants = ((mjd - 40587) * 86_400_000).astype("M8[ms]")
    text = pa.array(instants).cast("string").to_pandas().str.replace(" ", "T")
    nights, day = asp.Periods("night", longitude=-70.7), pd.Timestamp("2023-09-13")
    for work, table, rule, peer in [
        ("Nights, MJD", {"mjd": mjd}, nights, lambda: peers.pandas_nights(mjd, -70.7)),
        (
            "Nights, ISO text",
            {"date": text},
            nights,
            lambda: peers.pandas_nights(peers.pandas_mjd(text), -70.7),
        ),
        (
            "Cut, MJD",
            {"mjd": mjd},
            asp.Cut("mjd", 60200, gap="30d"),
            lambda: peers.pandas_cut(mjd, 60200, 30),
        ),
        (
            "Cut, ISO text",
            {"date": text},
            asp.Cut("date", day, gap="30d"),
            lambda: peers.pandas_cut(
                pd.to_datetime(text, format="ISO8601"), day, pd.Timedelta("30D")
            ),
        ),
    ]:
        print_row(
            f"{work}, {len(mjd):,} rows", time_split(table, rule), {"pandas": time_call(peer)}, 2
        )


def buffer(rng, scale):
    for name, sources, epochs, arcsec in (("sparse", 2e6, 5, 63), ("deep", 2e3, 1000, 30)):
        count = max(50, int(sources * scale))
        centres = (
            workloads.all_sky(rng, count)
            if name == "sparse"
            else workloads.field(rng, count, 2000 / 3600**2)
        )
        ra, dec, star = workloads.observe(rng, *centres, epochs)
        table, rule = {"star": star, "ra": ra, "dec": dec}, asp.Sources("star")
        is_test = np.asarray(asp.assign(star) == "test")
        ours = time_call(
            lambda t=table, r=rule, a=arcsec: asp.split(t, r, buffer=f"{a}arcsec"),
            lambda result: result.report.excluded.get("buffer", 0),
        )
        peer = time_call(lambda p=(ra, dec, is_test, arcsec): peers.scipy_buffer(*p), np.sum)
        assert ours.answer == peer.answer
        print_row(
            f'Ids with a {arcsec}" buffer, {name}, {len(ra):,} rows',
            ours,
            {"scipy, buffer only": peer},
            2,
        )


def audit(rng, scale):
    """A random split of rows, so most test rows leak and every remedy is priced."""
    ra, dec, star = workloads.observe(rng, *workloads.all_sky(rng, int(2e6 * scale)), 5)
    sizes = {"bias": 30, "dark": 300, "flat": 3_000, "template": 30_000, "standard": 300_000}
    columns = {name: rng.integers(0, size, len(ra)) for name, size in sizes.items()}
    table = pd.DataFrame({"id": star, "ra": ra, "dec": dec, **columns})
    train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    ours = time_call(
        lambda: asp.audit(train=train, test=test, id="id", radius="1arcsec", shared=list(sizes)),
        lambda report: (
            report.leaks.kinds | {d.name: d.test_rows_exposed for d in report.dependencies}
        ),
    )
    peer = time_call(lambda: peers.pandas_audit(train, test, sizes), dict)
    assert all(
        ours.answer[name] == peer.answer[name] for name in ("same-id", "identical-row", *sizes)
    )
    print_row(f"Audit, five dependencies, {len(table):,} rows", ours, {"pandas + scipy": peer}, 2)
