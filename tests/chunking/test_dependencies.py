import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.chunking.chunkers.spacy import to_universal
from phicap.chunking.dependencies import Word, pair_from_parse
from phicap.text.tokens import tokenize
from tests.chunking.trees import PAPER_EXAMPLES, parse, read_conllu, restore
from tests.helpers import SHARED, needs_shared


def chunk(tree, convert=list):
    words = convert(parse(tree))
    return pair_from_parse(" ".join(word.text for word in words), words)


@pytest.mark.parametrize(("tree", "phrases", "sentence"), PAPER_EXAMPLES)
def test_the_papers_examples(tree, phrases, sentence):
    pair = chunk(tree)
    assert (pair.phrases, pair.sentence) == (phrases, sentence)


@pytest.mark.parametrize(
    ("tree", "phrases"),
    [
        ("a/det/4 dimly/advmod/3 lit/amod/4 room/N/root/0", ["a dimly lit room"]),
        ("only/advmod/3 two/nummod/3 dogs/N/root/0", ["two dogs"]),
        ("dogs/N/nsubj/4 are/cop/4 very/advmod/4 happy/root/0", []),
        ("a/det/5 red/amod/5 and/cc/4 blue/conj/2 kite/N/root/0", ["a red and blue kite"]),
        ("a/det/2 dog/N/nmod:poss/4 's/case/2 mouth/N/root/0", ["a dog s mouth"]),
        ("picks/root/0 up/compound:prt/1 sticks/N/obj/1", []),
        ("a/det/2 man/N/root/0 with/case/5 a/det/5 hat/N/nmod/2", ["a man", "a hat"]),
        ("in/case/2 front/N/root/0 of/case/5 a/det/5 car/N/nmod/2", ["a car"]),
        ("to/case/3 the/det/3 left/N/root/0 of/case/6 a/det/6 car/N/nmod/3", ["a car"]),
        ("the/det/2 front/N/root/0 of/case/5 a/det/5 car/N/nmod/2", ["the front of a car"]),
    ],
)
def test_which_relations_make_a_phrase(tree, phrases):
    assert chunk(tree).phrases == phrases


@pytest.mark.parametrize(
    ("tree", "phrases"),
    [
        ("a/det/2 body/N/root/0 of/prep/2 blue/amod/5 water/N/pobj/3", ["a body of blue water"]),
        ("is/root/0 full/acomp/1 of/prep/2 hot/amod/5 water/N/pobj/3", ["hot water"]),
        ("his/poss/2 hat/N/root/0 on/prep/2 a/det/5 peg/N/pobj/3", ["his hat", "a peg"]),
        ("a/det/4 snow/N/npadvmod/3 covered/amod/4 field/N/root/0", ["a snow covered field"]),
    ],
)
def test_spacys_scheme_goes_through_the_same_rules(tree, phrases):
    assert chunk(tree, to_universal).phrases == phrases


def test_the_parser_may_cut_words_its_own_way():
    tree = "Dogs/N/nsubj/4 do/aux/4 n't/advmod/4 wear/root/0 red/amod/6 T-shirts/N/obj/4"
    pair = pair_from_parse("Dogs don't wear red T-shirts", parse(tree))
    assert (pair.sentence, pair.phrases) == ("dogs don t wear shirts", ["red t shirts"])


def test_no_phrase_ends_inside_a_hyphenated_word():
    tree = "a/det/3 red/amod/3 t/N/root/0 -/N/conj/3 shirt/N/conj/3"
    assert pair_from_parse("a red t-shirt", parse(tree)).phrases == ["a red t shirt"]


@given(st.data(), st.lists(st.sampled_from(["of", "front", "in", "-", "a-b", "É", "’s", "x"])))
def test_any_parse_however_wrong_restores_its_caption(data, texts):
    relations = st.sampled_from(["det", "amod", "nmod", "case", "conj", "cc", "compound", "flat"])
    heads = st.integers(0, max(0, len(texts) - 1))
    words = [Word(text, "NOUN", data.draw(heads), data.draw(relations)) for text in texts]
    caption = " ".join(texts)
    pair = pair_from_parse(caption, words)
    assert restore(pair) == tokenize(caption)
    assert all(len(phrase.split()) > 1 for phrase in pair.phrases)


@needs_shared
def test_gold_universal_dependencies_trees():
    trees = read_conllu(SHARED / "samples/conllu/en_gum_captions.conllu")
    pairs = {text: pair_from_parse(text, words) for text, words in trees}
    assert all(restore(pair) == tokenize(text) for text, pair in pairs.items())
    expected = {
        "Map of the Eegimaa speaking area": ["map of the eegimaa speaking area"],
        "Estimated electricity use in residential sector": [
            "estimated electricity use",
            "residential sector",
        ],
        "The Galois memorial in the cemetery of Bourg-la-Reine.": [
            "the galois memorial",
            "the cemetery of bourg la reine",
        ],
    }
    assert {text: pairs[text].phrases for text in expected} == expected
