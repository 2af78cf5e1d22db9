"""Training the built-in chunker's tagger, which is nltk's averaged perceptron."""

import gzip
import json
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nltk.tag.perceptron import AveragedPerceptron

from phicap.chunking.pair import Pair
from phicap.chunking.tagger import PhraseTagger
from phicap.chunking.tagger_features import (
    BEGIN,
    INSIDE,
    LABELS,
    MARGIN,
    OUTSIDE,
    UNLISTED,
    Reading,
    unlisted_kind,
)
from phicap.utils.files import write_bytes
from phicap.utils.progress import in_batches

# Training hides a word seen n times with probability 2 / (2 + n), and a noun, verb or adjective
# with at least 0.2. That teaches the tagger to cope with subjects that it was never shown.
HIDE_RARE, HIDE_OPEN = 2, 0.2
OPEN_CLASSES = ("NOUN", "VERB", "ADJ")
SMALLEST_WEIGHT = 0.5


def train(
    texts: Sequence[str], pairs: Sequence[Pair], lexicon: Mapping[str, str], epochs: int
) -> PhraseTagger:
    perceptron = AveragedPerceptron()
    perceptron.classes = set(LABELS)
    rng = random.Random(0)
    counts = Counter(word for pair in pairs for word in pair.tokens)
    examples = list(zip(texts, pairs, strict=True))
    for epoch in range(epochs):
        rng.shuffle(examples)
        for batch in in_batches(examples, 1000, f"epoch {epoch + 1}/{epochs}", "captions"):
            for text, pair in batch:
                reading = Reading.of(text, lexicon)
                for at in reading.places:
                    rare = HIDE_RARE / (HIDE_RARE + counts[reading.words[at]])
                    is_open = reading.kinds[at].startswith(OPEN_CLASSES)
                    if rng.random() < max(rare, HIDE_OPEN * is_open):
                        reading.words[at], reading.kinds[at] = (
                            UNLISTED,
                            unlisted_kind(reading.words[at]),
                        )
                for features, truth in _steps(reading, pair):
                    perceptron.update(truth, perceptron.predict(features)[0], features)
    perceptron.average_weights()
    weights = {
        feature: [round(10 * by_label.get(label, 0)) for label in LABELS]
        for feature, by_label in perceptron.weights.items()
        if any(abs(weight) >= SMALLEST_WEIGHT for weight in by_label.values())
    }
    return PhraseTagger(lexicon, weights)


def save(tagger: PhraseTagger, path: Path, about: Mapping[str, str]) -> None:
    content = {"about": about, "lexicon": tagger.lexicon, "weights": tagger.weights}
    write_bytes(path, gzip.compress(json.dumps(content, sort_keys=True).encode(), mtime=0))


def _steps(reading: Reading, pair: Pair) -> Iterator[tuple[dict[str, int], str]]:
    """Each word's features and label, after the true labels so far.

    After its own guesses, the perceptron would learn to end a mistaken phrase at "and".
    """
    at, last_label, start = MARGIN, OUTSIDE, MARGIN
    for unit in pair.units:
        for label in [BEGIN] + [INSIDE] * (len(unit) - 1) if len(unit) > 1 else [OUTSIDE]:
            yield dict.fromkeys(reading.features(at, last_label, start), 1), label
            start = start if label == INSIDE else at
            at, last_label = at + 1, label
