"""Generated recipes, releases and partitionings give what the brute-force splitter gives."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st

import astrosplit as asp
from tests import reference
from tests.engine.surveys import saved
from tests.oracles import ARCSEC, outcomes, same_partition
from tests.partitioning import partitions_of
from tests.reference import Cut, Holdout, Periods, Recipe, Sources

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

STARS, ROWS, FLATS = 90, 220, 150
CENTRES = [(150, 30), (0, 0), (359.999, -60), (10, 89.999), (200, -89.99)]
ALIASES = tuple((f"S {i}", f"x{i // 3}") for i in range(0, 40, 2))
ALIASES += (("x1", "x9"), ("s50", "s51"), ("s52", "s51"))
LINEAGE = tuple((f"flat{i}", f"lamp{i // 2}") for i in range(0, 30))
LINEAGE += tuple((f"flat{i}", f"frame{3 * i}") for i in range(20, 45))
LINEAGE += tuple((f"lamp{i}", f"frame{3 * i + 1}") for i in range(5))


def field(rng):
    """A simulated field, so narrow in Dec that pairs, tracks and buffers reach over any edge.

    A sixth of the stars are fast, and a third are in pairs that a row between them may join.
    """
    place = rng.uniform(-1, 1, (STARS, 2)) * [150, 25]  # arcseconds
    place[:30:2] = place[1:30:2] + rng.normal(0, 1.2, (15, 2))
    motion = rng.normal(0, 0.5, (STARS, 2)) * (np.arange(STARS) >= 75)[:, None]
    star, epoch = rng.integers(0, STARS, ROWS), rng.choice([2005.0, 2016.0, 2023.0, 2031.0], ROWS)
    east, north = (place[star] + motion[star] * (epoch[:, None] - 2016)).T
    east, north = np.radians(ARCSEC * (rng.normal(0, 0.3, (2, ROWS)) + np.stack([east, north])))
    lon, lat = np.radians(CENTRES[rng.integers(len(CENTRES))])
    forward, z = np.cos(lat) - north * np.sin(lat), np.sin(lat) + north * np.cos(lat)

    def blank(share):
        return rng.random(ROWS) < share

    table = pd.DataFrame(
        {
            "star": [f"s{i}" for i in star],
            "other": [f"s{i}" for i in rng.integers(0, 60, ROWS)],
            "ra": np.degrees(lon + np.arctan2(east, forward)) % 360,
            "dec": np.degrees(np.arctan2(z, np.hypot(east, forward))),
            "pmra": 1000 * motion[star, 0],
            "pmdec": 1000 * motion[star, 1],
            "ref_epoch": epoch,
            "mjd": 60000 + rng.integers(0, 400, ROWS) + rng.integers(0, 4, ROWS) / 4,
            "camera": rng.choice(list("abcde"), ROWS),
            "flat": [f"flat{i}" for i in rng.integers(0, FLATS, ROWS)],
            "frame": [f"frame{i}" for i in range(ROWS)],
        }
    )
    table.loc[blank(0.6) | (star < 75), ["pmra", "pmdec"]] = np.nan
    for column, share in (("other", 0.85), ("mjd", 0.03), ("camera", 0.03), ("flat", 0.35)):
        table.loc[blank(share), column] = None
    # The manual does not say whether a row with no key joins what it uses, so these use no flat.
    table.loc[blank(0.08), ["ra", "dec", "flat"]] = None
    table.loc[blank(0.3), ["star", "flat"]] = None
    return table


def one_of(*choices):
    return st.sampled_from(choices)


BY_ID = st.builds(Sources, one_of(("star",), ("star", "other"), ("other", "star")))
ON_SKY = st.builds(
    Sources,
    one_of((), ("star",), ("other", "star")),
    radius=one_of(1, 2),
    motion=one_of(True, True, False),
    cell_order=one_of(18, 13),
)
ALIASED = st.builds(Sources, one_of(("star", "other"), ("star",)), one_of(0, 1), st.just(ALIASES))
SOURCES = ON_SKY | BY_ID | ALIASED
PERIODS = st.builds(Periods, one_of("week", "month", "3d"), one_of(None, -70.7, 149.0))
PERIODS |= st.builds(Periods, st.just("night"), one_of(-70.7, 149.0))
CUTS = st.builds(Cut, st.just("mjd"), one_of(60250, 60280.25), one_of(None, 60130), one_of(20, 0))
HOLDOUTS = st.builds(Holdout, st.just("camera"), st.just(("a", "b")), one_of((), ("c",)))


def recipes(*rules, **given):
    usual = {
        "test": one_of("0.3", "2/5"),
        "validation": one_of("0.25", "0"),
        "salt": one_of("", "Salt"),
    }
    return st.builds(Recipe, st.tuples(*rules).flatmap(st.permutations), **usual | given)


FOLDS, FLAT, BUFFERS = one_of(3, None), st.just("flat"), one_of(5, 3)
LINEAGES = one_of(LINEAGE, ())
RECIPES = {
    "ids": recipes(BY_ID, folds=FOLDS),
    "sky": recipes(ON_SKY, folds=FOLDS),
    "aliases": recipes(ALIASED, folds=FOLDS),
    "periods": recipes(PERIODS, folds=FOLDS),
    "no groups": recipes(CUTS, HOLDOUTS, validation=st.just("0")),
    "crossed": recipes(SOURCES, PERIODS | CUTS | HOLDOUTS, buffer=one_of(0, 5), folds=FOLDS),
    "crossed thrice": recipes(SOURCES, PERIODS, CUTS | HOLDOUTS),
    "buffer": recipes(SOURCES, buffer=BUFFERS, folds=FOLDS),
    "purge": recipes(SOURCES | PERIODS, purge=FLAT, lineage=LINEAGES),
    "buffer and purge": recipes(SOURCES, buffer=BUFFERS, purge=FLAT, lineage=LINEAGES),
    "together": recipes(SOURCES, together=FLAT, lineage=LINEAGES, folds=FOLDS),
}
SEEDS, PARTITIONS = st.integers(0, 2**32), one_of(55, None, None, 110)


def examples(share):
    """Shrinking would take minutes, and a seed does not get simpler."""
    return settings(phases=["generate"], max_examples=max(2, int(settings().max_examples * share)))


def arguments(recipe, folder):
    """The reference's recipe in astrosplit's terms."""

    def table(name, pairs, columns):
        pd.DataFrame(pairs, columns=columns).to_csv(folder / name, index=False)
        return folder / name

    def translated(rule):
        if not isinstance(rule, Sources):
            return getattr(asp, type(rule).__name__)(**asdict(rule))
        return asp.Sources(
            rule.ids,
            f"{rule.radius}arcsec" if rule.radius else None,
            aliases=table("aliases.csv", rule.aliases, ["name", "alias"]) if rule.aliases else (),
            motion=rule.motion,
            cell_order=rule.cell_order,
            trust_id=not rule.radius,
        )

    options = {name: getattr(recipe, name) for name in ("salt", "purge", "together", "folds")}
    options |= {"test": recipe.test, "validation": recipe.validation}
    if recipe.buffer:
        options["buffer"] = f"{recipe.buffer}arcsec"
    if recipe.lineage:
        options["lineage"] = table("lineage.csv", recipe.lineage, ["product", "input"])
        options["obs_id"] = "frame"
    return map(translated, recipe.rules), {name: own for name, own in options.items() if own}


def records(table):
    return [{k: v for k, v in row.items() if pd.notna(v)} for row in table.to_dict("records")]


def split(table, folder, recipe, partition_rows, *rules, **options):
    paths = saved(table, folder, 2)
    with partitions_of(partition_rows):
        return asp.split(paths, *rules, **options)


def assert_agree(result, expected):
    assert outcomes(result) == expected.outcomes
    if expected.groups:
        assert same_partition(result.groups, expected.groups)
    if expected.folds:
        assert list(result.folds) == expected.folds


@pytest.mark.parametrize("name", RECIPES)
@examples(0.04)
@given(data=st.data(), seed=SEEDS)
def test_a_split(name, tmp_path_factory, data, seed):
    recipe, folder = data.draw(RECIPES[name]), tmp_path_factory.mktemp("split")
    table = field(np.random.default_rng(seed))
    expected = reference.split(records(table), recipe)
    assume(expected.filled)
    for partition_rows in (None, data.draw(one_of(40, 110))):
        rules, options = arguments(recipe, folder)
        assert_agree(
            split(table, folder / "in", recipe, partition_rows, *rules, **options), expected
        )


@pytest.mark.parametrize("name", RECIPES)
@examples(0.05)
@given(data=st.data(), seed=SEEDS)
def test_a_chain_of_releases(name, tmp_path_factory, data, seed):
    recipe, folder = data.draw(RECIPES[name]), tmp_path_factory.mktemp("chain")
    rng, expected = np.random.default_rng(seed), reference.NO_RELEASE
    sky, (rules, options) = field(rng), arguments(recipe, folder)
    named = any(isinstance(rule, Cut | Holdout) for rule in recipe.rules)
    for i in range(3):
        if i:
            rules, options = (), {"previous": folder / f"out{i - 1}", "all_new": True}
        if i and name != "no groups" and rng.random() < 0.3:
            recipe = replace(recipe, validation="0.15" if recipe.validation != "0.15" else "0.3")
            options["validation"] = recipe.validation
            reference.redraw_validation(expected, recipe)
        if i and not named and rng.random() < 0.3:
            options["fresh_test"] = True
            reference.take_fresh_test(expected)
        # Each release lacks an epoch, so that tracks may grow from one to the next.
        table = sky[sky.ref_epoch != rng.choice(sky.ref_epoch)].sample(frac=0.7, random_state=rng)
        expected = reference.split(records(table), recipe, expected)
        assume(expected.filled)
        note(f"Release {i}: {options}")
        result = split(table, folder / f"in{i}", recipe, data.draw(PARTITIONS), *rules, **options)
        assert_agree(result, expected)
        if i < 2:
            result.write(folder / f"out{i}", html=False, labels_only=True)
