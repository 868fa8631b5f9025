import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.cli import app
from tests.engine.test_splitting import survey
from tests.oracles import image, separations

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


@st.composite
def calibrated_rows(draw):
    """Rows that use products, which are built from lower-numbered products and from rows."""
    rows = draw(st.integers(2, 9))
    flats = draw(
        st.lists(
            st.sampled_from([None, "p0", "p1", "p2", "p3", "p4"]), min_size=rows, max_size=rows
        )
    )
    sides = [
        "train",
        "test",
        *draw(
            st.lists(
                st.sampled_from(["train", "validation", "test"]),
                min_size=rows - 2,
                max_size=rows - 2,
            )
        ),
    ]
    possible = [(f"p{a}", f"p{b}") for a in range(5) for b in range(a)]
    possible += [(f"p{a}", f"{kind}{b}") for a in range(5) for b in range(3) for kind in "or"]
    edges = draw(st.lists(st.sampled_from(possible), max_size=5))
    return pd.DataFrame(
        {"obs": [f"o{i}" for i in range(rows)], "flat": flats, "side": sides}
    ), edges


@given(calibrated_rows())
def test_statuses_follow_their_definitions(case):
    table, edges = case
    assume(table.flat.notna().any())

    def closure(name):
        return (
            {name}.union(*(closure(b) for a, b in edges if a == name))
            if isinstance(name, str)
            else set()
        )

    test, development = table[table.side == "test"], table[table.side != "test"]
    used = set().union(*map(closure, development.flat))
    exposed = sum(bool(closure(flat) & (used | set(development.obs))) for flat in test.flat)
    if used & set(test.obs):
        expected = "derived-from-test"
    elif exposed:
        expected = "universal" if table.flat.nunique() == 1 and used else "shared"
    else:
        expected = "unknown" if table.flat.isna().any() else "separate"

    lineage = pd.DataFrame([*edges, ("far", "away")], columns=["product", "input"])
    report = asp.audit(table, split_column="side", shared="flat", lineage=lineage, obs_id="obs")
    (found,) = report.dependencies
    assert (found.status, found.test_rows_exposed) == (expected, exposed)
    assert report.leaked == (expected == "derived-from-test")
    assert all(remedy.status in (None, "separate", "unknown") for remedy in found.remedies)


def run_remedies(report):
    """Run each printed command, and compare with what was promised. Returns how many ran."""
    ran = 0
    for dependency in report["dependencies"]:
        assert len(dependency["remedies"]) == 3 * (
            dependency["status"] in ("shared", "derived-from-test")
        )
        for remedy in dependency["remedies"]:
            words = shlex.split(remedy["command"])
            result = CliRunner().invoke(app, [*words[1:], "--no-html"], catch_exceptions=False)
            if remedy["rows"] is None:
                assert remedy["refused"] in result.stderr
                continue
            assert result.exit_code != 2, result.stderr
            reached = json.loads((Path(words[-1]) / "report.json").read_text())
            assert {name: side["rows"] for name, side in reached["sides"].items()} == remedy["rows"]
            (same,) = (d for d in reached["dependencies"] if d["name"] == dependency["name"])
            assert same["status"] == remedy["status"] != "shared"
            ran += 1
    return ran


@pytest.fixture
def log(csv):
    table = survey(0).drop(columns="night").rename_axis("obs").reset_index()
    table["flatfile"] = [
        f"flat {int(star) // 2 if star == star else 99}'s.fits" for star in table.star
    ]
    table["set"] = np.where(table.index % 5, "train", "test")
    edges = [(f"flat {i}'s", f"cal/bias{i // 3}.fits") for i in range(40)]
    lineage = csv(
        pd.DataFrame([*edges, ("bias0", 3)], columns=["Product", "Input"]).to_csv(), "lineage.csv"
    )
    return csv(table.to_csv(index=False), "my log.csv"), lineage


@pytest.mark.parametrize(
    "flags",
    [
        "--id star --shared site+ccd --longitude -10",
        "--radius 1arcsec --validation 0.2 --salt -x --stratify z --bins 0.5, --buffer 1arcmin",
        "--future --gap 2d --regime z<=0.8 --shared kind",
        "--period 9d --hold-out site=A,B --purge flatfile --shared ccd",
    ],
)
def test_each_remedy_gives_what_it_promised(log, split, flags):
    run = split(log[0], "--lineage", log[1], "--obs-id", "obs", *flags.split())
    assert run.status != 2 or "purge" in flags
    if run.status == 2:
        run = split(log[0], *flags.replace("--purge", "--shared").split())
    assert run_remedies(run.report) >= 1


def test_remedies_of_an_audit(log, audit):
    run = audit(
        log[0],
        "--split-column",
        "set",
        "--id",
        "star",
        "--shared",
        "mjd+ccd",
        "--shared",
        "star+site",
    )
    assert run_remedies(run.report) >= 4


def test_remedies_on_real_images(data, split):
    assert run_remedies(split(data / "images/hst_cos", "--radius", "1arcsec").report) >= 15


def test_a_flat_built_from_a_test_frame_is_a_leak_at_any_depth(tmp_path, split):
    for i in range(4):
        image(tmp_path / f"in/sci{i}.fits", L1IDFLAT="flat.fits" if i == 1 else f"other{i}")
    image(tmp_path / "masters/flat.fits", IMCOM001="twilight", L1IDBIAS="sky")
    image(tmp_path / "masters/sky.fits", IMCMB001="sci0.fits", IMCMB002="sci9.fits")
    flags = (tmp_path / "in", "--hold-out", "filename=sci0.fits")
    assert split(*flags).dependencies["L1IDFLAT"]["status"] == "separate"
    run = split(*flags, "--lineage", tmp_path / "masters")
    assert (run.status, run.dependencies["L1IDFLAT"]["status"]) == (1, "derived-from-test")
    assert "flat <- sky <- sci0" in run.stdout
    purged = split(*flags, "--lineage", tmp_path / "masters", "--purge", "L1IDFLAT")
    assert (purged.status, list(purged.assignments.split)) == (
        0,
        ["test", "excluded", "train", "train"],
    )


def test_a_long_chain_and_a_cycle(csv, split):
    table = csv({"obs": ["n0", "b", "c"], "flat": ["x", "n20000", "y"]})
    flags = (table, "--hold-out", "obs=n0", "--shared", "flat", "--obs-id", "obs", "--lineage")
    chain = csv(
        {"product": [f"n{i + 1}" for i in range(20000)], "input": [f"n{i}" for i in range(20000)]},
        "chain.csv",
    )
    assert split(*flags, chain).status == 1
    assert split(*flags, csv("product,input\na,b\nb,c\nc,a\n", "cycle.csv")).refused(
        "cycle", "a <- b"
    )
    assert split(*flags, csv("made,from\na,b\n", "bad.csv")).refused("no column 'product'")


def test_sharing_fails_a_run_only_if_asked(log, split):
    assert split(log[0], "--id", "star").status == 0
    assert split(log[0], "--id", "star", "--fail-on", "shared").status == 1
    assert (
        split(log[0], "--id", "star", "--together", "flatfile", "--fail-on", "shared").status == 0
    )
    assert split(log[0], "--id", "star", "--fail-on", "sharde").refused("no status")
    assert split(log[0], "--id", "star", "--shared", "nope").refused("no column 'nope'")


def test_a_cut_alone_shows_that_test_stars_were_seen():
    table = {"star": list("AABB"), "t": [1, 9, 1, 9]}
    (star,) = asp.split(table, asp.Cut("t", 5), shared="star").report.dependencies
    assert (star.status, star.test_rows_exposed) == ("shared", 2)


def test_coverage_neighbours_and_classes():
    table = survey(1)
    result = asp.split(table, asp.Sources("star"), asp.Cut("z", 0.7), cover="ra", classes="kind")
    train, test, report = result.train, result.test, result.report
    assert [coverage.name for coverage in report.coverage] == ["z", "mjd", "ra"]
    for coverage in report.coverage:
        values = train[coverage.name]
        assert coverage.ranges["train"] == (values.min(), values.max())
        assert (
            coverage.test_rows_outside
            == (~test[coverage.name].between(values.min(), values.max())).sum()
        )
    nearest = 3600 * separations(table.ra.to_numpy(), table.dec.to_numpy())[
        np.ix_(test.index, train.index)
    ].min(axis=1)
    found = (report.neighbours.least_arcsec, report.neighbours.median_arcsec)
    assert found == pytest.approx((nearest.min(), np.median(nearest)))
    assert {name: rows["test"] for name, rows in report.classes.items()} == dict(
        test.kind.astype(str).value_counts()
    )
