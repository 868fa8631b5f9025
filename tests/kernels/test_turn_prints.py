import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from astrosplit.kernels.turn_prints import turn_prints
from tests.pictures import are_copies, turns


def print_of(picture):
    return int(turn_prints(picture[None])[0])


PICTURES = arrays(
    np.uint8, st.sampled_from([(2, 2), (2, 3), (3, 2), (3, 3)]), elements=st.integers(0, 1)
)


@given(PICTURES, PICTURES)
def test_prints_are_equal_for_the_eight_turns_and_for_nothing_else(a, b):
    assert len({*map(print_of, turns(a))}) == 1
    assert (0 != print_of(a) == print_of(b)) == are_copies(a, b)


def test_values_count_and_not_their_storage():
    picture = np.array([[0, 1, 2], [3, 4, 9]])
    assert print_of(picture) == 13106176010841924809  # memories hold it
    assert print_of(np.where(picture, picture, -0.0).astype(">f4")) == print_of(picture)
    holes = [np.where(picture, picture, nan) for nan in (np.nan, -np.nan)]
    assert print_of(holes[0]) == print_of(holes[1]) != print_of(picture)


def test_one_colour_and_a_one_hot_label_are_blank():
    colour = np.arange(3)[:, None, None] * np.ones((3, 4, 4))
    colour[0, 0, 0] = np.nan
    assert print_of(colour) == print_of(np.eye(20)[3:4]) == 0
