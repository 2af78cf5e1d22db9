"""On Stanza's own objects, built by hand: its models are not needed."""

import socket

import pytest
import stanza
from stanza.models.constituency.tree_reader import read_trees
from stanza.utils.conll import CoNLL

from phicap.chunking.chunkers.base import load_chunker
from phicap.chunking.chunkers.stanza import StanzaSettings, constituency_words, dependency_words
from phicap.chunking.dependencies import pair_from_parse
from phicap.errors import PhicapError
from tests.chunking.trees import read_conllu
from tests.helpers import SHARED, needs_shared

SETTINGS = StanzaSettings(name="stanza", parse="dependency")
TWO_SENTENCES = """
1 A a DET DT _ 2 det _ _
2 dog dog NOUN NN _ 0 root _ _

1 His his PRON PRP$ _ 2 nmod:poss _ _
2-3 owner's _ _ _ _ _ _ _ _
2 owner owner NOUN NN _ 4 nmod:poss _ _
3 's 's PART POS _ 2 case _ _
4 hat hat NOUN NN _ 0 root _ _
""".lstrip().replace(" ", "\t")


def test_parses_are_batched_and_cached(monkeypatch, empty_cache):
    batches = []

    class Pipeline:
        def __init__(self, language, download_method, **options):
            assert download_method is None

        def bulk_process(self, texts):
            batches.append(len(texts))
            return [CoNLL.conll2doc(input_str=TWO_SENTENCES) for _ in texts]

    monkeypatch.setattr(stanza, "Pipeline", Pipeline)
    for _ in range(2):
        pairs = load_chunker(SETTINGS).chunk(["A dog. His owner's hat."] * 3)
        assert [pair.phrases for pair in pairs] == [["a dog", "his owner s hat"]] * 3
    assert batches == [3]


def test_without_its_models_it_stays_offline_and_gives_the_command(monkeypatch, tmp_path):
    real = stanza.Pipeline
    monkeypatch.setattr(stanza, "Pipeline", lambda *a, **k: real(*a, **k, dir=str(tmp_path)))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: pytest.fail("went online"))
    with pytest.raises(PhicapError, match=r"stanza\.download\('en'\)"):
        load_chunker(SETTINGS)


@needs_shared
def test_stanzas_documents_give_the_trees_of_their_conllu():
    path = SHARED / "samples/conllu/en_gum_captions.conllu"
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    documents = [CoNLL.conll2doc(input_str=block + "\n\n") for block in blocks]
    assert list(map(dependency_words, documents)) == [words for _, words in read_conllu(path)]


@pytest.mark.parametrize(
    ("tree", "phrases", "sentence"),
    [
        (  # The paper's example, in section V-B.
            "(S (NP (DT A) (NN bird)) (VP (VBZ washes) (NP (PRP itself)) (PP (IN in) "
            "(NP (NP (DT a) (NN body)) (PP (IN of) (NP (NN water)))))) (. .))",
            ["a bird", "a body"],
            "bird washes itself in body of water",
        ),
        ("(NP (NP (DT A) (NN dog) (POS 's)) (NN mouth))", ["a dog s mouth"], "mouth"),
    ],
)
def test_constituency_chunks_are_the_lowest_noun_phrases(tree, phrases, sentence):
    (root,) = read_trees(f"(ROOT {tree})")
    texts = root.leaf_labels()
    document = stanza.Document([[{"id": n, "text": text} for n, text in enumerate(texts, 1)]])
    document.sentences[0].constituency = root
    pair = pair_from_parse(" ".join(texts), constituency_words(document))
    assert (pair.phrases, pair.sentence) == (phrases, sentence)
