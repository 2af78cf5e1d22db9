from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.text.style_finding import find_style

THINGS = ["a dog", "a cat", "two birds", "a red car", "the boy"]
PLACES = ["on a couch", "in the snow", "near water", "under a tree"]
BODIES = [f"{thing} {place}" for thing, place in product(THINGS, PLACES)]
KNOWN = set(" ".join([*BODIES, "photo of white background style is shown"]).split())


def style_of(captions, may_vary=True):
    return find_style(captions, KNOWN, may_vary)


@pytest.mark.parametrize(
    "form",
    [
        "ohwx {}",
        "TOK, {}",
        "a photo of {}",
        "{} ohwx",
        "{}, in the style of TOK",
        "{} on a white background",
        "ACME photo: {}. People: no.",
        "[shop] {}. (c) ACME",
        "Alt text - {}!",
        "{} .",
        "Subject: {}\nMedium: photo",
    ],
)
@pytest.mark.parametrize("case", [str.lower, str.capitalize, str.upper, str.title])
def test_a_model_learns_the_body_and_a_new_body_is_written_in_the_style(form, case):
    captions = [form.format(case(body)) for body in BODIES]
    style = style_of(captions)
    assert [style.body(caption).lower() for caption in captions] == BODIES
    chosen = [slot[0] for slot in style.slots]
    assert style.written("a goose by a pond", chosen) == form.format(case("a goose by a pond"))


@pytest.mark.parametrize(
    ("case", "expected"),
    [(str.capitalize, "A NASA pilot's McLaren."), (str.title, "A NASA Pilot's McLaren.")],
)
def test_the_capitals_of_an_included_word_stay(case, expected):
    style = style_of([f"{case(body)}." for body in BODIES])
    assert style.written("a NASA pilot's McLaren", []) == expected


def test_a_field_may_have_several_values_and_odd_captions_do_not_hide_the_style():
    fields = [("Indoor", "no"), ("Outdoor", "yes"), ("Outdoor", "no")] * 7
    captions = [f"{x}: {body}. People: {y}." for body, (x, y) in zip(BODIES, fields, strict=False)]
    style = style_of([*captions, "just a cat", "Indoor: a cow. people: none"])
    assert style.openings == (("Outdoor: ", "Indoor: "),)
    assert style.closings == ((": no", ": yes"), (". People",))
    assert [style.written(*style.split(caption)) for caption in captions] == captions
    assert style.body("just a cat") == "just a cat"
    assert not style_of(captions, may_vary=False).slots


def test_an_article_or_a_subject_that_all_captions_share_stays_in_the_body():
    places = [f"{place} {number}" for place, number in product(PLACES, "123")]
    assert style_of([f"a dog {place}" for place in places]) is None
    assert style_of([f"number {number} red car" for number in range(12)]).closings == ()
    style = style_of([f"ACME: a dog {place}" for place in places])
    assert style.openings == (("ACME: ",),) and style.takes_a_noun
    style = style_of([f"a photo of sks dog {place}" for place in places])
    assert style.body("a photo of sks dog asleep") == "dog asleep" and not style.takes_a_noun


def test_names_keep_their_capitals():
    style = style_of([*BODIES, "a bus in London", "a dog in London", "The dog"])
    assert style.written("the london bus", []) == "the London bus"


def test_plain_captions_and_a_handful_have_no_style():
    assert style_of(BODIES) is None
    assert style_of([f"ACME: {body}." for body in BODIES[:5]] * 9) is None


@given(st.lists(st.text("aA .,:(\n", min_size=1, max_size=8), min_size=10, max_size=30))
def test_any_captions_keep_a_body_to_learn(texts):
    captions = [f"TOK {text} x" for text in texts]
    style = style_of(captions)
    assert style is None or all(style.body(x) and style.body(x) in x for x in captions)
