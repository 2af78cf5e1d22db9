import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.text.tokens import gaps, has_words, tokenize
from phicap.text.vocabulary import END, UNKNOWN, Vocabulary


def test_tokens_are_lower_case_without_punctuation():
    assert tokenize("A man's T-shirt, No. 5!") == ["a", "man", "s", "t", "shirt", "no", "5"]


def test_both_spellings_of_an_accent_give_one_token():
    assert tokenize("CAFE\u0301") == tokenize("Caf\u00e9") == ["caf\u00e9"]


@pytest.mark.parametrize(
    "text", ["größe señor", "собака бежит", "कुत्ता दौड़ता", "สุนัข วิ่ง", "كَلْب", "می\u200cدود", "寿司"]
)
def test_letters_outside_ascii_survive(text):
    assert tokenize(f"{text}!") == unicodedata.normalize("NFC", text).split()


def test_an_extended_vocabulary_keeps_its_ids():
    assert Vocabulary(["b", "a"]).extended(Vocabulary(["a", "c"])).words == ["b", "a", "c"]


@given(st.text())
def test_each_token_has_one_gap(text):
    assert len(gaps(text)) == len(tokenize(text))
    assert has_words(text) == bool(tokenize(text))


def test_vocabulary_keeps_words_seen_five_times_commonest_first():
    vocabulary = Vocabulary.count([["dog"] * 5, ["cat"] * 4, ["a"] * 6], min_count=5)
    assert vocabulary.words == ["a", "dog"]
    assert vocabulary.encode(["a", "cat", "dog"]) == (2, UNKNOWN, 3)
    assert vocabulary.decode([2, 3, END]) == "a dog"
