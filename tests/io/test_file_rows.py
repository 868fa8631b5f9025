import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.io.file_rows import columns_from_names


def fields(pattern, path):
    found = columns_from_names(pattern, [Path(path)])
    return {name: column.cell(0) for name, column in found.items()}


def test_a_pattern_matches_whole_last_components():
    found = fields("{kind}/{ra}_{dec}_{}.png", "sets/FRI/15.6_-0.8_3_Proctor_Tab1.png")
    assert found == {"kind": "FRI", "ra": "15.6", "dec": "-0.8"}
    assert fields("{}{id}.png", "a/7.png.png") == {"id": "7.png"}
    with pytest.raises(asp.DataError, match=r"a/xJ7\.png does not match"):
        fields("J{id}.png", "a/xJ7.png")


@given(
    st.lists(
        st.tuples(st.sampled_from(["", "f"]), st.text("a_", max_size=2)), min_size=1, max_size=4
    ),
    st.text("a_", min_size=1, max_size=7),
)
def test_fields_take_what_a_plain_lazy_expression_gives_them(parts, name):
    parts = [("f", "_"), *parts]
    pattern = "".join(f"{{{field and f'f{i}'}}}{text}" for i, (field, text) in enumerate(parts))
    form = "".join(("(.+?)" if field else ".*?") + text for field, text in parts)
    if match := re.fullmatch(form, name):
        assert (*fields(pattern, name).values(),) == match.groups()
    else:
        with pytest.raises(asp.DataError):
            fields(pattern, name)


def test_a_name_that_could_be_cut_in_very_many_ways_is_refused_at_once():
    with pytest.raises(asp.DataError):
        fields("{id}" + "{}_" * 19 + ".png", "_" * 250)


@pytest.mark.parametrize("pattern", ["plain.png", "{a}_{a}.png", "{a.png", "{a}" + "{}" * 20])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(asp.RequestError, match="fields in braces"):
        fields(pattern, "a_b.png")
