import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap import Captioner
from phicap.chunking.pair import Pair
from phicap.metrics.ptb import ptb_tokenize
from phicap.text.tokenizer import Tokenizer
from phicap.text.tokens import has_words, tokenize
from tests.data.own import write
from tests.helpers import few_scenes, run_cli
from tests.metrics.awkward import awkward_captions

WORDS, VERBATIM = Tokenizer("words"), Tokenizer("words", keep_case=True, keep_punctuation=True)
TYPED = [
    "A mole of about 2.5 cm, which I don't like.",
    "The man's T-shirt costs $1,000 (50% off) at 10:30!",
    'Dr. Who holds a "no entry" sign in the U.S.',
    "Salt & pepper and/or herbs; a 3-year-old's toy?",
    "एक लाल पतंग उड़ रही है।",
]


def test_numbers_contractions_and_hyphens_stay_whole():
    assert WORDS("A man 's T-shirt , 2.5 cm,wide; I don’t.") == [
        *("a", "man's", "t-shirt", "2.5", "cm", "wide", "i", "don't")
    ]


@pytest.mark.parametrize("text", TYPED)
def test_a_caption_comes_back_as_typed_or_as_the_scorer_sees_it(text):
    assert VERBATIM.as_written(" ".join(VERBATIM(text))) == text
    assert ptb_tokenize(WORDS.as_written(" ".join(WORDS(text)))) == ptb_tokenize(text)


@given(st.text() | st.sampled_from([*awkward_captions(200, 0)]), st.sampled_from([WORDS, VERBATIM]))
def test_no_word_is_lost_and_every_token_finds_its_unit(text, tokenizer):
    tokens, widths, papers = tokenizer(text), tokenizer.widths(text), tokenize(text)
    assert sum(widths) == len(papers) and not any(" " in token for token in tokens)
    pair = Pair.from_spans(papers, [(0, min(2, len(papers)))])
    assert pair.retokenized(tokens, widths).tokens == tokens
    if has_words(text):
        assert len(tokenizer.typed(text)) == len(tokens)


def test_phrases_keep_their_words_and_their_inner_commas():
    text = "A big, red T-shirt, I don't wear."
    pair = Pair.from_spans(tokenize(text), [(0, 5)])
    assert pair.retokenized(VERBATIM(text), VERBATIM.widths(text)).units == (
        ("A", "big", ",", "red", "T-shirt"),
        *((word,) for word in (",", "I", "don't", "wear", ".")),
    )


@pytest.mark.parametrize(("model", "verbatim"), [("flat", False), ("phi_lstm", True)])
def test_a_caption_that_is_learnt_by_heart_scores_100(model, verbatim):
    text = "A black dog and a brown dog don't fit a 2.5 cm T-shirt, alas."
    photos = [image.path for image in few_scenes().splits["train"][:12]]
    splits = ["train"] * 10 + ["val", "test"]
    write({"c.tsv": "".join(f"{x}\t{text}\t{y}\n" for x, y in zip(photos, splits, strict=True))})
    keeps = [f"text.keep_{x}={verbatim}" for x in ("case", "punctuation")]
    sizes = ["model.width=48", "train.epochs=40", "train.patience=null", "train.learning_rate=0.02"]
    sizes += ["model.dropout=0", "model.image_every_step=false", "model.standardise=false"]
    own = ["data=custom", "data.root=own", "encoder=pixels", "run_dir=r", f"model={model}"]
    assert run_cli("train", *own, *keeps, *sizes).status == 0
    assert run_cli("eval", "r", "--split=train", "--json").lines[0]["bleu_4"] == pytest.approx(100)
    plain = "a black dog and a brown dog don't fit a 2.5 cm t-shirt alas"
    assert Captioner.load("r").caption(photos[0])[0].text == (text if verbatim else plain)


@pytest.mark.parametrize("text", ["", " ", "... !"])
def test_a_text_without_tokens_has_no_typed_ones(text):
    assert WORDS.typed(text) == Tokenizer().typed(text) == ()
