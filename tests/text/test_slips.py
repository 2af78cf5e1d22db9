"""The slips of English that the default model's captions must not have."""

import pytest

from phicap.text.slips import has_a_slip


@pytest.mark.parametrize(
    "text",
    [
        "there is two old men",
        "there is some people on a beach",
        "there are a man on a bench",
        "a men playing tennis",
        "a two old men are sitting on a bench",
        "two old men is sitting on a bench",
        "a dog are running",
        "a white and yellow flowers sitting on the grass",
        "a violin sitting next to each other",
        "a man holding a umbrella",
        "an dog in the snow",
        "a man next to the a red ball",
        "a yellow yellow can",
        "a boy riding a surf board on a surfboard",
        "a fortress sitting on top of top",
        "a living room with a tv and a television",
        "a box of donuts and a bunch of doughnuts",
        "a white and white flower",
        "a bucket sitting on top of top of the ground",
        "a close up of a person next to a close up of a tree",
    ],
)
def test_a_slip_is_found(text):
    assert has_a_slip(text)


@pytest.mark.parametrize(
    "text",
    [
        "there are two old men",
        "there are a lot of people on a beach",
        "there are a man and a woman on a bench",
        "a two story house with a garden",
        "a women's team in a huddle",
        "a couple are dancing",
        "a man and a woman next to each other",
        "a red bus on a street",
        "a black lens on a canvas",
        "a man stands in a sports hall",
        "a man in a uniform eats an apple for an hour",
        "a black and white dog next to a black and white cat",
        "a man on top of a hill in front of a lake",
        "",
    ],
)
def test_plain_english_has_none(text):
    assert not has_a_slip(text)
