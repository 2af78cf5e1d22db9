import pytest

from phicap.text.sources import word_sources


@pytest.mark.parametrize(
    ("caption", "phrases", "expected"),
    [
        ("a man riding a horse", ["a man", "a man riding a horse"], [1, 1, 1, 1, 1]),
        ("a dog on the grass", ["the grass", "a dog"], [1, 1, None, 0, 0]),
        ("a dog", ["a cat", "the dog", "one dog"], [None, 1]),
        ("a dog sleeps", ["a hotdog"], [None, None, None]),
        ("a dog on a couch", ["a dog on a bed", "a couch"], [0, 0, 0, 1, 1]),
        ("a dog", [], [None, None]),
    ],
)
def test_a_word_comes_from_the_phrase_that_shares_most_with_it(caption, phrases, expected):
    assert word_sources(caption.split(), [text.split() for text in phrases]) == expected


def test_the_strongest_pull_wins_among_the_phrases_that_hold_the_word():
    phrases = [["a", "dog"], ["the", "dog"], ["a", "cat"]]
    assert word_sources(["a", "dog"], phrases, [[9, 0, 0], [1, 2, 9]]) == [None, 1]
