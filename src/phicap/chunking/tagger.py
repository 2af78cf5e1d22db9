"""nltk's averaged perceptron, labelling each word as beginning, inside or outside a phrase."""

import gzip
import json
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from pathlib import Path

from phicap.chunking.pair import Pair
from phicap.chunking.tagger_features import BEGIN, INSIDE, LABELS, MARGIN, OUTSIDE, Reading
from phicap.files import write_bytes
from phicap.progress import in_batches

# Training hides a word seen n times with probability 2 / (2 + n), and a noun, verb or adjective
# with at least 0.2. That teaches the tagger to cope with subjects that it was never shown.
HIDE_RARE, HIDE_OPEN = 2, 0.2
OPEN_CLASSES = ("NOUN", "VERB", "ADJ")
SMALLEST_WEIGHT = 0.5


@dataclass(frozen=True)
class PhraseTagger:
    lexicon: Mapping[str, str]
    weights: Mapping[str, Sequence[int]]
    """Each feature's weights in tenths, in the order of `LABELS`."""

    def chunk(self, text: str) -> Pair:
        reading = Reading.of(text, self.lexicon)
        tokens = reading.words[MARGIN:-MARGIN]
        label, starts = OUTSIDE, [MARGIN]
        for at in reading.places:
            last_label, label = label, OUTSIDE
            # The parse rules' prepositions are applied, not learnt: some are too rare.
            if at not in reading.in_preposition:
                label = self.predict(reading.features(at, last_label, starts[-1]))
            if label != INSIDE or last_label == OUTSIDE:
                starts.append(at)
        edges = [start - MARGIN for start in starts] + [len(tokens)]
        return Pair.from_spans(tokens, pairwise(edges))

    def predict(self, features: Sequence[str]) -> str:
        """nltk's `predict`, in a form that is several times as fast."""
        total = sum(map(self._margins.get, features, repeat(0j)), 0j)
        return max((total.real, BEGIN), (total.imag, INSIDE), (0, OUTSIDE))[1]

    @cached_property
    def _margins(self) -> dict[str, complex]:
        """Begin's and inside's lead over outside, as one number, so that one `sum` adds both."""
        return {feature: complex(b - o, i - o) for feature, (b, i, o) in self.weights.items()}

    @classmethod
    def train(
        cls, texts: Sequence[str], pairs: Sequence[Pair], lexicon: Mapping[str, str], epochs: int
    ) -> "PhraseTagger":
        from nltk.tag.perceptron import AveragedPerceptron  # Slow to import.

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
                            reading.hide(at)
                    for features, truth in _steps(reading, pair):
                        perceptron.update(truth, perceptron.predict(features)[0], features)
        perceptron.average_weights()
        weights = {
            feature: [round(10 * by_label.get(label, 0)) for label in LABELS]
            for feature, by_label in perceptron.weights.items()
            if any(abs(weight) >= SMALLEST_WEIGHT for weight in by_label.values())
        }
        return cls(lexicon, weights)

    def save(self, path: Path, about: Mapping[str, str]) -> None:
        content = {"about": about, "lexicon": self.lexicon, "weights": self.weights}
        write_bytes(path, gzip.compress(json.dumps(content, sort_keys=True).encode(), mtime=0))

    @classmethod
    def load(cls, path: Path) -> "PhraseTagger":
        content = json.loads(gzip.decompress(path.read_bytes()))
        return cls(content["lexicon"], content["weights"])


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
