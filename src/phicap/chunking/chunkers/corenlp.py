"""Chunking through Stanford CoreNLP 3.6.0, which is the paper's own parser."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, Literal

from phicap.chunking.chunkers.base import Chunker, ChunkerSettings
from phicap.chunking.constituents import unit_lengths
from phicap.chunking.dependencies import pair_from_spans
from phicap.chunking.pair import Pair, Span
from phicap.chunking.relations import Triplet, linked_spans
from phicap.errors import PhicapError
from phicap.utils.corenlp import class_path
from phicap.utils.files import cache_folder
from phicap.utils.java import Java, JavaError, find_java

ANNOTATORS = {"dependency": "tokenize,ssplit,pos,depparse", "constituency": "tokenize,ssplit,parse"}
# Without a file to read, CoreNLP answers each line of its input with a line of JSON.
PROGRAM = "edu.stanford.nlp.pipeline.StanfordCoreNLP -outputFormat json -prettyPrint false".split()
MOST_CONSTITUENCY_WORDS = 150  # That parser's time grows with the cube of a sentence's length.
Sentence = dict[str, Any]


class CoreNLPSettings(ChunkerSettings):
    parse: Literal["dependency", "constituency"]


class CoreNLPChunker(Chunker):
    """One Java process parses all captions. It starts when the first one needs parsing."""

    Settings = CoreNLPSettings
    only_english = True

    def __init__(self, settings: CoreNLPSettings, device: object = "auto") -> None:
        super().__init__(settings)
        with _explained():
            find_java()
            self._class_path = os.pathsep.join(map(str, class_path()))
        self._java: Java | None = None

    @property
    def identity(self) -> str:
        return "CoreNLP 3.6.0"

    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        with _explained():
            return list(map(self._pair, captions))

    def _pair(self, caption: str) -> Pair:
        read = _dependency_spans if self.settings.parse == "dependency" else _constituency_spans
        spans: list[Span] = []
        ends = [0]
        for sentence in self._sentences(caption):
            before = len(ends) - 1
            spans += [(before + start, before + end) for start, end in read(sentence)]
            ends += [token["characterOffsetEnd"] for token in sentence["tokens"]]
        # The words are cut from the caption, since CoreNLP respells some and skips odd characters.
        words = [caption[start:end] for start, end in pairwise(ends)]
        return pair_from_spans(caption, words, spans)

    def _sentences(self, caption: str) -> list[Sentence]:
        running = self._java = self._java or self._start()
        try:
            # With the space, CoreNLP neither skips an empty caption nor takes "q" for "quit".
            print(_one_line(caption) + " ", file=running.input, flush=True)
            sentences: list[Sentence] = json.loads(running.output.readline())["sentences"]
        except BaseException as error:
            self._java = None  # An answer that is still to come would go to the next caption.
            if isinstance(error, OSError | ValueError):
                raise running.failure(error) from error
            raise
        return sentences

    def _start(self) -> Java:
        machine = ["-Xmx3G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-cp", self._class_path]
        annotators = ["-annotators", ANNOTATORS[self.settings.parse]]
        limit = ["-parse.maxlen", str(MOST_CONSTITUENCY_WORDS)]
        # In the user's folder, CoreNLP would read a file of properties that happened to lie there.
        return Java([*machine, *PROGRAM, *annotators, *limit], cache_folder("corenlp"))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except JavaError as error:
        raise PhicapError(
            f"chunker=corenlp cannot run: {error}\nchunker=builtin needs neither Java nor a "
            "download, but it is not the paper's parser."
        ) from error


def _one_line(caption: str) -> str:
    """Returns the caption with a space for each line break, and for what Java counts as two."""
    return "".join(x if x.isprintable() and ord(x) <= 0xFFFF else " " for x in caption)


def _dependency_spans(sentence: Sentence) -> list[Span]:
    triplets = [
        Triplet(edge["dep"], edge["governor"] - 1, edge["dependent"] - 1)
        for edge in sentence["collapsed-ccprocessed-dependencies"]
        if edge["dep"] != "ROOT"
    ]
    words = [token["word"] for token in sentence["tokens"]]
    tags = [token["pos"] for token in sentence["tokens"]]
    return linked_spans(words, tags, triplets)


def _constituency_spans(sentence: Sentence) -> list[Span]:
    if len(sentence["tokens"]) > MOST_CONSTITUENCY_WORDS:
        raise PhicapError(
            f"A sentence has {len(sentence['tokens']):,} words, and the limit of "
            f"chunker.parse=constituency is {MOST_CONSTITUENCY_WORDS}."
        )
    units = pairwise(accumulate(unit_lengths(sentence["parse"]), initial=0))
    return [(start, end) for start, end in units if end - start > 1]
