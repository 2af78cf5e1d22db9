import pytest

from phicap.decoding.subwords import repeating_tokens, tokens_repeating_ngram


@pytest.mark.parametrize(
    ("said", "banned"),
    [
        ("", []),
        ("A| dog| and| a| cat| on| a", [" dog", " cat"]),
        ("A| dog|'s| bowl|,| in| front| of", [" dog", " bowl"]),
        ("A| sk|ier| with| a", []),
        ("A| sk|ier| with| a| sk", ["ier", " sk"]),
        ("Two| gir|aff|es| and| gir", [" gir"]),
        ("Two| gir|aff|es| and| gir|aff", ["es"]),
        ("A| t|-|shirt| and| a| sweat", [" t", " sweat"]),
        ("A| |hat| and| |a| dog| with| ", ["hat", " dog"]),  # T5 has a token for a lone space.
        ("A| |hat| and| t", [" t"]),
    ],
)
def test_only_the_token_that_would_finish_a_content_word_again_is_banned(said, banned):
    pieces = said.split("|") if said else []
    found = repeating_tokens([pieces.index(x) for x in pieces], pieces.__getitem__)
    assert [pieces[x] for x in found] == banned


@pytest.mark.parametrize(
    ("said", "banned"),
    [
        ("On| |a| mat| by| ", []),
        ("On| |a| mat| by| |a", [" mat"]),
        ("A| dog| on| |a| mat| on", []),
        ("A| dog| on| |a| mat| on| ", ["a"]),
    ],
)
def test_a_run_that_may_not_repeat_is_of_words_and_not_of_subwords(said, banned):
    pieces = said.split("|")
    found = tokens_repeating_ngram([pieces.index(x) for x in pieces], pieces.__getitem__, 2)
    assert [pieces[x] for x in found] == banned
