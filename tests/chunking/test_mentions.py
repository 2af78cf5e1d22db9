import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.chunking.mentions import MentionFinder

find = MentionFinder()


def nouns(text):
    return " ".join("-" * x.negated + x.noun.replace(" ", "_") for x in find(text) if x.noun)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A man with a dog sits on a bench.", "man dog bench"),
        (
            "Dogs play with frisbees near a plate of broccoli and rice.",
            "dog frisbee plate broccoli rice",
        ),
        ("A man in a t-shirt skis down a hill", "man shirt hill"),
        ("A group of people next to a herd of sheep", "person sheep"),
        ("Two teddy bears. A hot dog!\nA red and blue kite", "teddy_bear hot_dog kite"),
        ("A sink can be seen on the left side of the table.", "sink table"),
        ("a close up of an iPhone", "iphone"),
        ("An empty street with no people or cars.", "street -person -car"),
        (
            "There are no people, dogs or bikes, and a bench stands there.",
            "-person -dog -bike bench",
        ),
        ("There aren’t any people. A man without a hat on a bench.", "-person man -hat bench"),
        ("A man with no shirt, shorts and a hat", "man -shirt shorts hat"),
        ("A bus, with no other cars.", "bus"),
        ("The image shows a sunny day. The left side has a calm atmosphere.", ""),
    ],
)
def test_the_things_that_a_text_names(text, expected):
    assert nouns(text) == expected


def test_a_query_keeps_the_adjectives_and_drops_the_numbers():
    assert [x.description for x in find("Two red buses and the old man")] == ["red bus", "old man"]


WORDS = (
    "a no of and or the dog dogs without side can be not n't 2.5 , . İ ß 犬 people other".split()
)


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12).map(" ".join))
def test_any_text_gives_mentions_that_are_its_own_pieces_in_order(text):
    done = 0
    for mention in find(text):
        assert (
            mention.start >= done
            and mention.text
            and text[mention.start :].startswith(mention.text)
        )
        done = mention.start + len(mention.text)
