"""Measures how far chunkers agree with the paper's parser, and with phrases that people marked.

    python scripts/experiments/measure_chunkers.py FLICKR8K ENTITIES \\
        --chunker chunker=builtin --chunker chunker=corenlp chunker.parse=constituency

The captions are those of Flickr30k Entities (Plummer et al., 2015) for Flickr8k's validation
photos. A phrase has two words or more, and counts only if both of its ends agree.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from phicap.chunking.chunkers.base import chunk_captions
from phicap.chunking.pair import Pair, phrase_f1
from phicap.data.readers.entities import PHRASE
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config
from phicap.text.tokens import tokenize
from phicap.utils.files import read_text
from phicap.utils.settings import parse_settings

PAPERS_PARSER = ["chunker=corenlp"]


def marked_sentences(flickr8k: Path, entities: Path) -> list[str]:
    config = compose_config(["data=flickr8k", f"data.root={flickr8k}"])
    captions = load_captions(parse_settings(DataSettings, config["data"], "data"))
    sentences = []
    for image in captions.require("val"):
        flickr_id = image.path.stem.partition("_")[0]
        sentences += read_text(entities / "Sentences" / f"{flickr_id}.txt").splitlines()
    return sentences


def peoples_pair(sentence: str) -> Pair:
    """Returns a marked sentence as a pair, whose `text` is the sentence without its marks."""
    spans = []
    for phrase in PHRASE.finditer(sentence):
        start = len(tokenize(unmarked(sentence[: phrase.start()])))
        spans.append((start, start + len(tokenize(phrase[2]))))
    text = unmarked(sentence)
    return Pair(Pair.from_spans(tokenize(text), spans).units, text)


def unmarked(sentence: str) -> str:
    return PHRASE.sub(r"\2", sentence)


def chunked(captions: Sequence[str], overrides: Sequence[str]) -> tuple[list[Pair], float]:
    """Returns the pairs, and how many captions were chunked in a second, with the start."""
    config = compose_config(overrides)
    started = time.perf_counter()
    pairs = chunk_captions(captions, config, "Entities")
    return pairs, len(captions) / (time.perf_counter() - started)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("flickr8k", type=Path)
    parser.add_argument("entities", type=Path)
    parser.add_argument("--chunker", nargs="+", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args(arguments)

    peoples = list(map(peoples_pair, marked_sentences(options.flickr8k, options.entities)))
    captions = [pair.text for pair in peoples]
    rows = {" ".join(keys): chunked(captions, keys) for keys in [PAPERS_PARSER, *options.chunker]}
    papers, _ = rows[" ".join(PAPERS_PARSER)]
    print("| Chunker | F1 with CoreNLP | F1 with people | Phrases a caption | Captions a second |")
    print("|---|---|---|---|---|")
    for name, (pairs, rate) in rows.items():
        agreements = f"{phrase_f1(pairs, papers):.1f} | {phrase_f1(pairs, peoples):.1f}"
        phrases = sum(len(pair.spans) for pair in pairs) / len(pairs)
        print(f"| `{name}` | {agreements} | {phrases:.2f} | {rate:,.0f} |")


if __name__ == "__main__":
    main()
