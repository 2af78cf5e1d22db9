"""Rebuilds the built-in chunker from a parser's chunks of Flickr8k's training captions.

    python scripts/assets/distil_chunker.py data/flickr8k

It needs spaCy and the teacher (python -m spacy download en_core_web_trf). Parsing takes about
25 minutes on two cores, once. The labels are model-labelled: no person has checked them.
"""

import argparse
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import tagger_training

from phicap.chunking.chunkers.spacy import SpacyChunker, SpacySettings
from phicap.chunking.dependencies import Word
from phicap.chunking.pair import phrase_f1
from phicap.chunking.tagger import TAGGER_FILE, PhraseTagger
from phicap.chunking.tagger_features import inflection
from phicap.data.captions import CaptionSet
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config
from phicap.utils.files import read_text
from phicap.utils.settings import parse_settings

EPOCHS = 8
SCENES = 60  # A few generated scenes too, since the default run is on them.
MIN_COUNT, MIN_SHARE = 5, 0.15


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("flickr8k", help="the data set's folder")
    parser.add_argument("--teacher", default="en_core_web_trf", help="a spaCy model")
    parser.add_argument("--output", type=Path, default=TAGGER_FILE)
    parser.add_argument("--measure", action="store_true", help="only measure the existing tagger")
    parser.add_argument(
        "--also", type=Path, nargs="*", default=[], help="more held-out captions, one a line"
    )
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    captions = read_captions("data=flickr8k", f"data.root={options.flickr8k}")
    teacher = SpacyChunker(SpacySettings(name="spacy", model=options.teacher))
    if not options.measure:
        scenes = read_captions("data=scenes", f"data.scenes.train={SCENES}")
        texts: Sequence[str] = [*captions.captions("train"), *scenes.captions("train")]
        lexicon = observed_kinds(teacher.cached_parses(texts))
        tagger = tagger_training.train(texts, teacher.chunk(texts), lexicon, EPOCHS)
        labels = f"model-labelled by {teacher.identity}"
        tagger_training.save(
            tagger,
            options.output,
            {"captions": "Flickr8k's training split, and scenes", "labels": labels},
        )

    tagger = PhraseTagger.load(options.output)
    print(f"{options.output.name}: {options.output.stat().st_size / 1e6:.2f} MB")
    held_out = {"Flickr8k, validation split": captions.captions("val")}
    held_out |= {path.name: read_text(path).splitlines() for path in options.also}
    for name, texts in held_out.items():
        truth = teacher.chunk(texts)
        started = time.perf_counter()
        pairs = [tagger.chunk(text) for text in texts]
        rate = len(texts) / (time.perf_counter() - started)
        print(
            f"{name}: phrase F1 {phrase_f1(pairs, truth):.1f} against {teacher.identity}, "
            f"{len(texts):,} captions, {rate:,.0f} a second"
        )


def read_captions(*overrides: str) -> CaptionSet:
    return load_captions(parse_settings(DataSettings, compose_config(overrides)["data"], "data"))


def observed_kinds(parses: Iterator[list[Word]]) -> dict[str, str]:
    """The parts of speech that the teacher commonly gave each common word, commonest first."""
    tags: dict[str, Counter[str]] = defaultdict(Counter)
    for parse in parses:
        for word in parse:
            text, tag = word.text.lower(), word.tag.replace("PROPN", "NOUN")
            tags[text][tag + inflection(text) if tag in ("NOUN", "VERB") else tag] += 1
    return {
        text: "|".join(tag for tag, n in counts.most_common(2) if n >= MIN_SHARE * counts.total())
        for text, counts in tags.items()
        if counts.total() >= MIN_COUNT and text.isalnum()
    }


if __name__ == "__main__":
    main()
