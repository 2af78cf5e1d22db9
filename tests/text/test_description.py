"""The grammar by which a noun and its modifiers become a caption."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.text.description import Description, Modifier
from phicap.text.inflection import plural

TWO, BUNCH = Modifier("count", "two"), Modifier("count", "a bunch of")
PAIR = Modifier("count", "a pair of")
RED, ORANGE = Modifier("quality", "red"), Modifier("quality", "orange")
BEACH, HOLDING = Modifier("place", "on a beach"), Modifier("handling", "holding")
DRAWING = Modifier("medium", "a drawing of")


@pytest.mark.parametrize(
    ("noun", "modifiers", "text"),
    [
        ("a boat", [BEACH, RED, TWO], "two red boats on a beach"),
        ("a boat", [ORANGE], "an orange boat"),
        ("an umbrella", [RED, HOLDING, DRAWING], "a drawing of a person holding a red umbrella"),
        ("a goose", [TWO], "two geese"),
        ("broccoli", [BUNCH], "a bunch of broccoli"),
        ("scissors", [PAIR], "a pair of scissors"),
        ("cabbage", [RED], "red cabbage"),
        ("Big Ben", [DRAWING], "a drawing of Big Ben"),
    ],
)
def test_modifiers_take_their_places_in_the_text(noun, modifiers, text):
    description = Description(noun)
    for modifier in modifiers:
        assert description.takes(modifier)
        description = description.with_modifier(modifier)
    assert description.text == text


@pytest.mark.parametrize(
    ("description", "modifier"),
    [
        (Description("broccoli"), TWO),
        (Description("artillery"), PAIR),
        (Description("scissors"), TWO),
        (Description("Big Ben"), RED),
        (Description("my boat"), BUNCH),
        (Description("a beach ball"), BEACH),
        (Description("oranges"), ORANGE),
        (Description("a boat", (RED,)), ORANGE),
    ],
)
def test_a_modifier_is_refused_if_it_would_repeat_or_break_the_grammar(description, modifier):
    assert not description.takes(modifier)


@given(st.lists(st.sampled_from([TWO, RED, BEACH, HOLDING, DRAWING]), unique=True))
def test_the_phrases_stand_in_the_text_in_order_whatever_the_order_of_modifiers(modifiers):
    description = Description("a kite", tuple(modifiers))
    assert description.text == Description("a kite", tuple(sorted(modifiers))).text
    places = [description.text.index(phrase) for phrase, _ in description.phrases]
    assert places == sorted(places)
    assert len(places) == 1 + (BEACH in modifiers) + (HOLDING in modifiers)
    assert description.prompt.count(" of ") == 1


def test_plurals_that_spelling_alone_would_get_wrong():
    pairs = """
        ottoman:ottomans mongoose:mongooses moose:moose fungus:fungi oasis:oases loaf:loaves
        headscarf:headscarves calf:calves giraffe:giraffes roof:roofs cliff:cliffs gulf:gulfs
        knife:knives fife:fifes goldfish:goldfish snowman:snowmen torpedo:torpedoes
        """
    expected = dict(pair.split(":") for pair in pairs.split())
    assert {noun: plural(noun) for noun in expected} == expected
