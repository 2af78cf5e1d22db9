"""Chunking through one of spaCy's English parsers."""

from collections.abc import Sequence

from phicap.chunking.chunkers.base import ChunkerSettings, ParserChunker
from phicap.chunking.dependencies import NOMINAL_TAGS, Word
from phicap.errors import PhicapError, first_line

RENAMED = {"poss": "nmod:poss", "predet": "det:predet", "nmod": "compound"}
NOUN_ROLES = {"nsubj", "nsubjpass", "dobj", "pobj"}


class SpacySettings(ChunkerSettings):
    model: str


class SpacyChunker(ParserChunker):
    Settings = SpacySettings

    def __init__(self, settings: SpacySettings, device: object = "auto") -> None:
        super().__init__(settings)
        try:
            import spacy
        except ImportError as error:
            raise PhicapError(
                "chunker=spacy needs spaCy. In phicap's folder, run: pip install '.[spacy]'"
            ) from error
        try:
            self.pipeline = spacy.load(settings.model, exclude=["ner", "lemmatizer"])
        except (OSError, ValueError) as error:
            raise PhicapError(
                f"spaCy cannot load the model {settings.model}: {first_line(error)}\n"
                f"To fetch it, run: python -m spacy download {settings.model}"
            ) from error
        if not self.pipeline.has_pipe("parser"):
            raise PhicapError(f"The spaCy model {settings.model} has no dependency parser.")
        self.only_english = self.pipeline.lang == "en"

    @property
    def identity(self) -> str:
        meta = self.pipeline.meta
        return f"spaCy {meta['lang']}_{meta['name']} {meta['version']}"

    def parse(self, captions: Sequence[str]) -> list[list[Word]]:
        # spaCy makes a token of each extra space.
        texts = (" ".join(caption.split()) for caption in captions)
        return [
            [Word(token.text, token.pos_, token.head.i, token.dep_) for token in document]
            for document in self.pipeline.pipe(texts, batch_size=64)
        ]

    def universal(self, parse: list[Word]) -> list[Word]:
        return to_universal(parse)


def to_universal(parse: list[Word]) -> list[Word]:
    """Rewrites the parts of spaCy's scheme that chunking reads.

    In spaCy a preposition governs its noun. In Universal Dependencies it is the noun's `case`.
    """
    words = [word._replace(relation=RENAMED.get(word.relation, word.relation)) for word in parse]
    for index, noun in enumerate(parse):
        preposition = parse[noun.head]
        if noun.relation == "pobj" and preposition.relation == "prep":
            governor = parse[preposition.head]
            # The role counts as well as the tag: "several of the dogs" hangs from an adjective.
            nominal = governor.tag in NOMINAL_TAGS or governor.relation in NOUN_ROLES
            words[index] = noun._replace(
                head=preposition.head, relation="nmod" if nominal else "obl"
            )
            words[noun.head] = preposition._replace(head=index, relation="case")
    return words
