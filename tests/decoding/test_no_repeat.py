import pytest

from phicap.decoding.subwords import repeating_tokens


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
    ],
)
def test_only_the_token_that_would_finish_a_content_word_again_is_banned(said, banned):
    pieces = said.split("|") if said else []
    found = repeating_tokens([pieces.index(x) for x in pieces], pieces.__getitem__)
    assert [pieces[x] for x in found] == banned
