import json
import tempfile
import zipfile
from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from click.testing import CliRunner
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import astrosplit as asp
from astrosplit.cli import app
from tests.auditing.test_dependencies import run_remedies
from tests.engine.test_splitting import survey
from tests.oracles import ARCSEC, image, labels, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

SKY = asp.Sources(radius="1arcsec")


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def saved(folder, table, *rules, **options):
    result = asp.split(table, *rules, **options)
    result.write(folder, html=False, labels_only=True)
    return result


def releases(stars=3000):
    """Five simulated releases, each of a random 70% of the stars, with new astrometry."""
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 3, (2, stars))
    for release in range(5):
        star = np.repeat(np.flatnonzero(rng.random(stars) < 0.7), 3)
        noise = rng.normal(0, 0.15 * ARCSEC, (2, len(star)))
        columns = {"star": star, "ra": ra[star] + noise[0], "dec": dec[star] + noise[1]}
        yield pd.DataFrame(columns | {"kind": star % 4, "ccd": star % (5 + 3 * release)})


@pytest.mark.parametrize(
    "options", [{}, {"balance": True}, {"stratify": "kind", "validation": 0.1}]
)
def test_no_star_changes_side_over_five_releases(tmp_path, options):
    kept, stateless = [], []
    for i, table in enumerate(releases()):
        result = saved(
            tmp_path / f"{i}", table, SKY, previous=tmp_path / f"{i - 1}" if i else None, **options
        )
        kept.append(pd.Series(labels(result), table.star))
        stateless.append(pd.Series(labels(asp.split(table, SKY, **options)), table.star))
        assert abs((result.labels == "test").mean() - 0.2) < (0.005 if options and i == 0 else 0.03)
        assert "excluded" not in labels(result)
    assert pd.concat(kept).groupby(level=0).nunique().max() == 1
    assert pd.concat(stateless).groupby(level=0).nunique().max() > 1
    assert command("diff", tmp_path / "0", tmp_path / "4").exit_code == 0


@pytest.mark.parametrize(
    ("rule", "column", "options"),
    [
        (asp.Categories("ccd"), "ccd", {}),
        (asp.Periods("1d"), "mjd", {"balance": True, "salt": "s"}),
    ],
)
def test_values_and_periods_keep_their_sides_in_one_folder(tmp_path, rule, column, options):
    seen = []
    for i, table in enumerate(releases(300)):
        table["mjd"] = 60000.5 + table.ccd
        result = saved(tmp_path, table, rule, previous=tmp_path if i else None, **options)
        seen.append(pd.Series(labels(result), table[column]))
    assert pd.concat(seen).groupby(level=0).nunique().max() == 1


class Survey(RuleBasedStateMachine):
    """Forty stars in a line, 1.5" apart. Rows come, go, are renamed, and bridge neighbours."""

    @initialize(balance=st.booleans())
    def start(self, balance):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.given, self.names = Path(self.scratch.name), {}, 0
        self.rows = [(f"s{i}", i) for i in range(40)]
        sources = asp.Sources("id", "1arcsec", cell_order=20)
        self.record(saved(self.folder, self.table(), sources, test=0.4, balance=balance))

    def table(self):
        ids, places = zip(*self.rows, strict=True)
        return {"id": ids, "ra": np.full(len(ids), 10.0), "dec": np.array(places) * 1.5 * ARCSEC}

    def record(self, result):
        for row, label in zip(self.rows, labels(result), strict=True):
            for evidence in row:
                self.given.setdefault(evidence, []).append(label)

    @rule(place=st.integers(0, 60), bridge=st.booleans())
    def add(self, place, bridge):
        self.names += 1
        self.rows.append((f"n{self.names}", place + 0.5 * bridge))

    @rule(row=st.integers(0, 99), place=st.integers(0, 60))
    def move(self, row, place):
        self.rows.append((self.rows[row % len(self.rows)][0], place))

    @rule(row=st.integers(0, 99), rename=st.booleans())
    def remove_or_rename(self, row, rename):
        self.names += 1
        if len(self.rows) > 25:
            _, place = self.rows.pop(row % len(self.rows))
            self.rows += [(f"r{self.names}", place)] * rename

    @rule(random=st.randoms())
    def reorder_and_release(self, random):
        random.shuffle(self.rows)
        expected = list(asp.load(self.folder).assign(self.table()))
        if {"train", "test"} <= set(expected):
            self.record(result := saved(self.folder, self.table(), previous=self.folder))
            assert labels(result) == expected

    @invariant()
    def an_id_or_place_has_one_side_and_stays_excluded(self):
        for history in self.given.values():
            assert len(set(history) - {"excluded"}) <= 1
            assert history == sorted(history, key=lambda label: label == "excluded")

    def teardown(self):
        self.scratch.cleanup()


TestSurvey = Survey.TestCase
TestSurvey.settings = settings(
    max_examples=settings.default.max_examples // 4, stateful_step_count=30
)


def test_a_bridge_between_sides_is_a_conflict_for_good(tmp_path):
    train, test = (next(n for n in map(str, range(50)) if side(n) == s) for s in ("train", "test"))
    first = {"a": list(map(str, range(50))), "b": [f"x{i}" for i in range(50)]}
    saved(tmp_path / "1", first, asp.Sources(["a", "b"]))
    bridged = {"a": [*first["a"], train], "b": [*first["b"], f"x{test}"]}
    second = saved(tmp_path / "2", bridged, previous=tmp_path / "1")
    assert second.report.excluded == {"conflict": 3}
    assert saved(tmp_path / "3", first, previous=tmp_path / "2").report.excluded == {"conflict": 2}
    change = asp.diff(tmp_path / "1", tmp_path / "3")
    assert (change.changed, change.rules["sources"].conflicts, change.rules["sources"].kept) == (
        False,
        2,
        48,
    )
    assert asp.explain(tmp_path / "3", train).side == "conflict"


def test_memory_does_not_grow_with_repeats(tmp_path):
    table, sizes = next(releases(500)), []
    for i in range(3):
        saved(
            tmp_path,
            pd.concat([table] * (i + 1)),
            asp.Sources("star", "1arcsec"),
            previous=tmp_path if i else None,
        )
        sizes.append((tmp_path / "memory.npz").stat().st_size)
    assert max(sizes) - min(sizes) < 100


def test_buffers_and_purges_exclude_the_newcomer(tmp_path):
    old, new = ([i for i in range(99) if side(str(i)) == s][:3] for s in ("train", "test"))
    first = {
        "id": [old[0], old[1], new[0]],
        "ra": [0, 10, 20.0],
        "dec": [0.0] * 3,
        "flat": list("abc"),
    }
    saved(tmp_path / "1", first, asp.Sources("id"), buffer="1deg", purge="flat")
    second = {
        "id": [old[1], new[0], new[1], new[2], old[2]],
        "ra": [10, 20, 0.5, 50, 60],
        "flat": list("bcxac"),
    }
    result = saved(tmp_path / "2", second | {"dec": [0.0] * 5}, previous=tmp_path / "1")
    assert labels(result)[:2] == ["train", "test"]
    assert list(result.reasons[2:]) == ["buffer", "purged", "purged"]


@pytest.mark.parametrize(
    "flags",
    [
        "--id star --purge flatfile --buffer 1arcmin --validation 0.2",
        "--radius 1arcsec --together flatfile --stratify kind",
        "--separate flatfile --future",
        "--together flatfile --salt 1",
    ],
)
def test_the_same_rows_again_get_the_same_sides_and_sound_remedies(csv, split, flags):
    table = survey(0).dropna().drop(columns="night")
    path = csv(table.assign(flatfile=[f"f{int(s) // 2}.fits" for s in table.star]).to_csv())
    first = split(path, *flags.split(), "--shared", "star")
    before = first.assignments.drop(columns="group")
    again = split(path, out=first.out)
    assert again.assignments.drop(columns="group").equals(before)
    assert "(100.0%)" in again.stdout
    run_remedies(again.report)


def test_images_are_recognised_by_footprint(tmp_path):
    def field(path, ra):
        sky = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": 0.1, "CDELT2": 0.1}
        image(path, CRVAL1=ra, CRVAL2=0.0, **sky)

    for i in range(20):
        field(tmp_path / f"a/{i:02}.fits", 10.0 * i)
        field(tmp_path / f"b/{i:02}.fits", 10.0 * i + 0.7)
    first = saved(tmp_path / "1", tmp_path / "a", asp.Sources(overlap=True))
    assert labels(asp.split(tmp_path / "b", previous=tmp_path / "1")) == labels(first)
    assert labels(asp.split(tmp_path / "b", asp.Sources(overlap=True))) != labels(first)


def test_a_release_with_no_known_source_stops(csv, split):
    out, others = (
        split(csv({"id": range(50)}), "--id", "id").out,
        csv({"id": range(50, 99)}, "b.csv"),
    )
    assert split(others, "--previous", out).refused("None of the 49 sources", "--all-new")
    assert "0 of 49 sources" in split(others, "--previous", out, "--all-new").stdout
    assert split(others, "--previous", out, "--test", 0.3).refused("contradicts")
    assert split(others, "--previous", out.parent).refused("holds no split")


@pytest.mark.parametrize("flags", [[], ["--balance"]])
def test_the_three_exceptions_are_recorded_and_named(csv, split, flags):
    path = csv({"id": range(400)})
    first = split(path, "--id", "id", *flags)
    was = first.assignments.split

    redrawn = split(path, "--previous", first.out, "--validation", 0.25)
    assert ((redrawn.assignments.split == "test") == (was == "test")).all()
    assert abs((redrawn.assignments.split == "validation").mean() - 0.25) < 0.05

    fresh = split(csv({"id": range(700)}, "more.csv"), "--previous", first.out, "--fresh-test")
    assert list(fresh.assignments.split[:400]) == list(was.replace("test", "validation"))
    assert (fresh.assignments.split[400:] == "test").any()
    assert "another population" in fresh.stdout

    asp.load(first.out).ledger.fit("A")
    anew = split(path, "--id", "id", "--salt", 2, "--previous", first.out, "--replace")
    seen = ((anew.assignments.split == "test") & (was == "train")).sum()
    assert f"{seen} sources of the new test had been development" in anew.stdout
    assert asp.load(anew.out).ledger.show().test == "spent"

    for run, name, move in (
        (redrawn, "new-validation", "train to validation"),
        (fresh, "fresh-test", "test to validation"),
        (anew, "replace", f"train to test: {seen}"),
    ):
        found = command("diff", first.out, run.out)
        assert (found.exit_code, f"Deliberate: {name}" in found.stdout, move in found.stdout) == (
            1,
            True,
            True,
        )


def test_explain(csv, split):
    table = {
        "name": ["M 31", "NGC 224", *map(str, range(30))],
        "ra": [10.68, 10.68, *range(30)],
        "dec": -41.27,
    }
    run = split(csv(table), "--id", "name", "--radius", "1arcsec")
    for what in (["m31"], ["10.6801", "-41.27"], ["00:42:43.2 -41:16:12"]):
        found = json.loads(command("explain", run.out, *what, "--json").stdout)
        assert found["names"] == {"name": ["m31", "ngc224"]}
        assert found["side"] == side(found["key"]) == run.assignments.split[0]
        assert found["rows"] == {found["side"]: 2}
    assert "key: hpx13:" in command("explain", run.out, "m31").stdout
    assert command("explain", run.out, "m33").exit_code == 2


def test_a_damaged_or_newer_memory_is_refused_and_never_rehashed(csv, split):
    path = csv({"id": range(500)})
    out = split(path, "--id", "id").out
    memory, whole = out / "memory.npz", (out / "memory.npz").read_bytes()
    for content in (b"", whole[:-30], whole[:4000] + bytes([whole[4000] ^ 1]) + whole[4001:]):
        memory.write_bytes(content)
        assert split(path, "--previous", out).refused("missing or damaged")
        split(path, "--id", "id", out=out).refused("missing or damaged")
    with zipfile.ZipFile(memory, "w") as archive:
        archive.writestr("contents.json", '{"format": 99}')
    assert split(path, "--previous", out).refused("Upgrade")
    memory.unlink()
    assert split(path, "--previous", out).refused("missing or damaged")
    assert split(path, "--id", "id", "--replace", out=out).status == 0


def test_sides_decided_without_the_memory_cannot_overwrite_it(tmp_path):
    saved(tmp_path, {"id": range(100)}, asp.Sources("id"), balance=True)
    stale = asp.split({"id": range(300)}, previous=tmp_path)
    with pytest.raises(asp.OutputError, match="contradict what"):
        saved(tmp_path, {"id": range(50, 70)}, asp.Sources("id"), balance=True)
    saved(tmp_path, {"id": range(200)}, previous=tmp_path)
    with pytest.raises(asp.OutputError, match="Another run"):
        stale.write(tmp_path)


def test_the_real_i_band_follows_the_r_band(data, split):
    r, i = (data / f"detections/matchedCatalogTract_0_{band}.fits.gz" for band in "ri")
    first = split(r, "--radius", "1arcsec", "--balance")
    second = split(i, "--previous", first.out)
    sky = [SkyCoord(t["coord_ra"], t["coord_dec"]) for t in map(Table.read, (r, i))]
    near_r, near_i, _, _ = sky[1].search_around_sky(sky[0], 1 * u.arcsec)
    before, after = (
        first.assignments.split.to_numpy()[near_r],
        second.assignments.split.to_numpy()[near_i],
    )
    assert len(before) > 4000
    assert ((before == after) | (after == "excluded")).all()
    assert (after == "excluded").mean() < 0.01
    assert not asp.diff(first.out, second.out).changed


def test_an_alert_may_bring_only_an_id_or_only_a_position(tmp_path):
    table = {"id": np.arange(60), "ra": np.arange(60.0), "dec": np.zeros(60)}
    table["kind"] = table["id"] % 2
    expected = labels(saved(tmp_path, table, asp.Sources("id", "1arcsec"), stratify="kind"))
    for columns in (["id"], ["ra", "dec"], ["id", "kind"]):
        assert list(asp.load(tmp_path).assign({name: table[name] for name in columns})) == expected
