import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import labels, separations, threads

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


def survey(seed, rows=900):
    rng = np.random.default_rng(seed)
    star, night = rng.integers(0, 80, rows), rng.integers(60000, 60090, rows)
    return pd.DataFrame(
        {
            "star": np.where(rng.random(rows) < 0.02, np.nan, star),
            "ra": rng.uniform(0, 1, 80)[star],
            "dec": rng.uniform(0, 1, 80)[star],
            "night": night,
            "mjd": night + rng.uniform(0.75, 1.15, rows),
            "site": rng.choice(list("ABCDE"), rows),
            "ccd": rng.integers(0, 6, rows),
            "kind": star % 3,
            "z": rng.random(rows),
        }
    )


# Each rule, with the column whose values it keeps together.
RULES = [
    [(asp.Sources("star"), "star"), (asp.Sources(radius="1arcsec"), "ra")],
    [(asp.Periods("night", longitude=0), "night"), (asp.Periods("week", longitude=0), "night")],
    [(asp.Categories("ccd"), "ccd")],
    [(asp.Holdout("site", ["A", "B"]), "site"), (asp.Holdout("site", "A", "B"), "site")],
    [
        (asp.Cut("mjd", 60060, 60030, "2d"), "mjd"),
        (asp.Cut(future=True), "night"),
        (asp.Cut("z", 0.6), "z"),
    ],
]


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.integers(0, 2**32),
    st.permutations(RULES).flatmap(lambda kinds: st.tuples(*map(st.sampled_from, kinds))),
    st.integers(1, 4),
    st.sampled_from([None, 0, 0.3]),
    st.sampled_from([{}, {"balance": True}, {"stratify": "kind"}, {"buffer": "2arcmin"}]),
)
def test_any_mix_of_rules(seed, chosen, count, validation, options):
    table, rules = survey(seed), [rule for rule, _ in chosen[:count]]
    options = {"test": 0.35, "validation": validation, **options}
    try:
        result = asp.split(table, *rules, **options)
    except asp.AstrosplitError:
        assume(False)
    sides = pd.Series(labels(result))

    taken = [getattr(result, name).index for name in ("train", "validation", "test", "excluded")]
    assert sorted(np.concatenate(taken)) == list(table.index)
    assert (result.reasons.isna() == (sides != "excluded")).all()
    assert sum(cell.rows for cell in result.report.grid) == (len(table) if count > 1 else 0)

    for (_, column), summary in zip(chosen, result.report.rules, strict=False):
        kept = sides[sides != "excluded"]
        kept = kept if "validation" in summary.rows else kept.replace("validation", "train")
        assert kept.groupby(table[column]).nunique().max() == 1

    shuffled = table.sample(frac=1, random_state=seed % 100)
    with threads(3, 100):
        assert labels(asp.split(shuffled, *rules[::-1], **options)) == list(sides[shuffled.index])


def test_crossing_takes_the_side_that_all_rules_allow():
    table = survey(0)
    rules = asp.Sources("star"), asp.Cut("mjd", 60060)
    with pytest.warns(asp.AstrosplitWarning, match="Only the test set is held out by mjd >= 60060"):
        result = asp.split(table, *rules, validation=0.2)
    by_star = np.asarray(asp.assign(table.star, validation=0.2))
    agree = (by_star == "test") == (table.mjd >= 60060)
    assert labels(result) == np.where(agree, by_star, "excluded").tolist()
    assert (result.reasons == "no-key").tolist() == table.star.isna().tolist()


def test_a_named_validation_side_gives_stars_a_validation_share():
    table = survey(1)
    result = asp.split(table, asp.Sources("star"), asp.Cut("mjd", 60060, 60030), test=0.25)
    assert set(asp.assign(result.validation.star, test=0.25, validation=0.25)) == {"validation"}
    assert not result.report.warnings


def test_a_buffer_clears_each_side_of_the_more_held_out_ones():
    table = survey(2)
    plain = np.asarray(asp.split(table, asp.Sources("star"), validation=0.2).labels)
    result = asp.split(table, asp.Sources("star"), validation=0.2, buffer="4arcmin")
    near = separations(table.ra.to_numpy(), table.dec.to_numpy()) <= 4 / 60
    expected = plain.copy()
    expected[near[:, plain == "test"].any(axis=1) & (plain != "test")] = "excluded"
    expected[near[:, expected == "validation"].any(axis=1) & (plain == "train")] = "excluded"
    assert labels(result) == expected.tolist() != plain.tolist()


def test_errors_in_python_speak_python():
    with pytest.raises(asp.RequestError, match="belongs to a rule"):
        asp.split(survey(0), id="star")
    with pytest.raises(asp.RequestError, match=r"(?s)radius='1arcsec'.*Periods\('night'\)"):
        asp.split(survey(0))
