import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.chunking.pair import Pair
from phicap.models.phi_lstm.refinement import Changes, refine


def pair(text):
    return Pair(tuple(tuple(unit.split("_")) for unit in text.split()))


@pytest.mark.parametrize(
    ("chunked", "generated", "phrases", "sentence"),
    [
        (
            "a_lunch_box is full_of_a_variety_of_foods",
            "a_box some_foods",
            ["a lunch box", "a variety of foods"],
            "box is full of foods",
        ),
        (
            "a_man in a_blue_shirt_standing in a_garden",
            "a_man a_shirt the_garden",
            ["a man", "a blue shirt", "a garden"],
            "man in shirt standing in garden",
        ),
        (
            "two_men look toward the_camera while the_one in front_points his_index_finger",
            "two_men the_camera his_hand",
            ["two men", "the camera"],
            "men look toward camera while the one in front points his index finger",
        ),
        (
            "a_group_of_men_and_women walk down the_center_of_a_tree_lined_street",
            "a_group_of_men the_street",
            ["a group of men", "the center of a tree lined street"],
            "men and women walk down street",
        ),
    ],
)
def test_the_papers_examples_a_to_d(chunked, generated, phrases, sentence):
    refined = refine(pair(chunked), pair(generated).units)
    assert (refined.phrases, refined.sentence) == (phrases, sentence)


UNITS = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5).map(tuple)).map(tuple)


@given(UNITS, UNITS)
def test_refining_keeps_every_word_and_twice_changes_nothing_more(units, generated):
    refined = refine(Pair(units), generated)
    assert refined.tokens == Pair(units).tokens
    assert refine(refined, generated) == refined
    for phrase in refined.phrases:
        assert phrase[0] in {g[0] for g in generated} and phrase[-1] in {g[-1] for g in generated}


def test_changes_are_counted():
    before, after = pair("a_b a_b_c c_c c_d"), pair("a_b a_b c c c c d")
    assert Changes.between([before], [after]) == Changes(phrases=4, trimmed=1, restored=2)
