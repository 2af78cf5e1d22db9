"""Chunking through Stanza's dependency parser or, for comparison, its constituency parser."""

from collections.abc import Sequence
from typing import Any, Literal

from phicap.chunking.chunkers.base import ChunkerSettings, ParserChunker
from phicap.chunking.constituents import unit_lengths
from phicap.chunking.dependencies import Word
from phicap.errors import PhicapError, first_line

PROCESSORS = {
    "dependency": "tokenize,mwt,pos,lemma,depparse",
    "constituency": "tokenize,mwt,pos,constituency",
}


class StanzaSettings(ChunkerSettings):
    parse: Literal["dependency", "constituency"]


class StanzaChunker(ParserChunker):
    Settings = StanzaSettings
    only_english = True

    def __init__(self, settings: StanzaSettings, device: object = "auto") -> None:
        super().__init__(settings)
        import stanza

        from phicap.utils.devices import pick_device

        self.version = stanza.__version__  # Each release has models of its own.
        try:
            # By default a pipeline goes online each time that it is built.
            self.pipeline = stanza.Pipeline(
                "en",
                processors=PROCESSORS[settings.parse],
                download_method=None,
                verbose=False,
                device=str(pick_device(str(device))),
            )
        except FileNotFoundError as error:
            raise PhicapError(
                f"Stanza's English models are missing ({first_line(error).partition('  ')[0]}).\n"
                "To fetch them, run: python -c \"import stanza; stanza.download('en')\""
            ) from error

    @property
    def identity(self) -> str:
        return f"Stanza {self.version} {self.settings.parse}"

    def parse(self, captions: Sequence[str]) -> list[list[Word]]:
        read = dependency_words if self.settings.parse == "dependency" else constituency_words
        documents = self.pipeline.bulk_process([" ".join(text.split()) for text in captions])
        return [read(document) for document in documents]


def dependency_words(document: Any) -> list[Word]:
    """Returns the words of all of a document's sentences as one parse."""
    words: list[Word] = []
    for sentence in document.sentences:
        # Stanza counts a sentence's words from 1, and gives a root the head 0.
        offset = len(words) - 1
        words += (
            Word(word.text, word.upos, offset + (word.head or word.id), word.deprel)
            for word in sentence.words
        )
    return words


def constituency_words(document: Any) -> list[Word]:
    """Returns a parse in which each lowest NP constituent (section V-B) is one compound noun."""
    words: list[Word] = []
    for sentence in document.sentences:
        texts = (word.text for word in sentence.words)
        for length in unit_lengths(str(sentence.constituency)):
            last = len(words) + length - 1
            words += [Word(next(texts), "NOUN", last, "compound") for _ in range(length)]
    return words
