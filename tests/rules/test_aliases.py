import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import components, labels, same_partition, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

OLD, NEW = [f"old {i}" for i in range(30)], [f"NEW{i}" for i in range(30)]


@given(st.lists(st.tuples(st.integers(0, 79), st.integers(0, 79)), min_size=1, max_size=25))
def test_chains_link_also_through_names_that_no_row_has(lines):
    linked = np.zeros((80, 80), bool)
    linked[*np.transpose(lines)] = True
    aliases = {"a": [a for a, _ in lines], "b": [f"0{b}" for _, b in lines]}
    result = asp.split({"id": range(60)}, asp.Sources("id", aliases=aliases), test=0.5)
    objects = components(linked)[:60]
    assert same_partition(result.groups, objects)
    smallest = pd.Series(map(str, range(60))).groupby(objects).transform("min")
    assert labels(result) == [side(text, "0.5") for text in smallest]


@pytest.mark.parametrize("head", ["name,main_id\n", "", "Aliases\n\nname,main_id\n"])
def test_blank_cells_link_nothing_and_a_header_may_be_absent(csv, split, head):
    aliases = csv(head + "M31,NGC 224\nAndromeda,ngc224\nX,\nY,\nZ,-1\nW,-1\n", "aliases.csv")
    table = csv({"id": ["M 31", "Andromeda", "X", "Y", "Z", "W", *OLD]})
    run = split(table, "--id", "id", "--aliases", aliases, "--missing", -1)
    assert same_partition(run.assignments.group, [0, *range(35)])


def test_an_alias_joins_two_id_columns():
    tables = [{"dr2": OLD}, {"dr3": NEW}]
    rule = asp.Sources(["dr2", "dr3"], aliases=pd.DataFrame({"a": OLD, "b": NEW}))
    assert same_partition(asp.split(tables, rule).groups, [*range(30)] * 2)


def test_renamed_stars_keep_their_sides_in_the_next_release(csv, split):
    first, renamed = split(csv({"id": OLD}), "--id", "id"), csv({"id": NEW}, "new.csv")
    assert split(renamed, "--previous", first.out).refused("None of the 30 sources")
    aliases = csv({"dr2": OLD, "dr3": NEW}, "aliases.csv")
    second = split(renamed, "--previous", first.out, "--aliases", aliases)
    assert list(second.assignments.split) == list(first.assignments.split)
    assert list(asp.load(second.out).assign({"id": OLD})) == list(first.assignments.split)
    assert not asp.diff(first.out, second.out).changed


def test_an_audit_follows_aliases(csv, audit):
    train, test = csv({"id": OLD, "x": 1}), csv({"id": NEW[:4], "x": 2}, "test.csv")
    sides = "--train", train, "--test", test, "--id", "id"
    assert audit(*sides).status == 0
    run = audit(*sides, "--aliases", csv({"a": OLD, "b": NEW}, "aliases.csv"))
    assert (run.status, run.report["leaks"]["test_rows"]) == (1, 4)


def test_a_further_column_may_stand_beside_two_usual_names(csv):
    aliases = csv({"Name": OLD, "note": "x", "Alias": NEW}, "aliases.csv")
    result = asp.split({"id": [*OLD, *NEW]}, asp.Sources("id", aliases=aliases))
    assert list(result.groups[: len(OLD)]) == list(result.groups[len(OLD) :])


def test_refusals(csv, split, tmp_path):
    table = csv({"id": OLD})
    wide = csv({"a": OLD, "b": NEW, "distance": 1}, "wide.csv")
    assert split(table, "--id", "id", "--aliases", wide).refused("two columns", "a, b, distance")
    rounded = csv("a,b\n1.23E+18,x\n", "rounded.csv")
    assert split(table, "--id", "id", "--aliases", rounded).refused("rounded ids")
    assert split(table, "--radius", "1arcsec", "--aliases", wide).refused("--id COLUMN")
    held = asp.Sources("id", aliases={"a": OLD, "b": NEW})
    asp.split(table, held).write(tmp_path / "first", html=False)
    recipe = tmp_path / "first/recipe.toml"  # as 0.2.0 wrote it for a table in memory
    recipe.write_text(recipe.read_text().replace("links/aliases.parquet", "TABLE"))
    assert split(table, "--previous", tmp_path / "first").refused("--aliases FILE")
    with pytest.warns(asp.AstrosplitWarning, match="No alias"):
        asp.split(table, asp.Sources("id", aliases={"a": ["x"], "b": ["y"]}))
