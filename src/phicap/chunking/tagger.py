"""nltk's averaged perceptron, labelling each word as beginning, inside or outside a phrase."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from phicap.chunking.pair import Pair
from phicap.chunking.tagger_features import INSIDE, LABELS, MARGIN, OUTSIDE, Reading
from phicap.utils.files import BUNDLED

TAGGER_FILE = BUNDLED / "chunker.json.gz"


@dataclass(frozen=True)
class PhraseTagger:
    lexicon: Mapping[str, str]
    weights: Mapping[str, Sequence[int]]
    """Each feature's weights in tenths, in the order of `LABELS`."""

    def chunk(self, text: str) -> Pair:
        """Returns a caption's pair, by labelling its words from left to right."""
        reading = Reading.of(text, self.lexicon)
        tokens = reading.words[MARGIN:-MARGIN]
        label = OUTSIDE
        starts = [MARGIN]
        for at in reading.places:
            last_label = label
            # Prepositions such as "in front of" go by rule, because some are too rare to learn.
            if at in reading.in_preposition:
                label = OUTSIDE
            else:
                label = self.predict(reading.features(at, last_label, starts[-1]))
            if label != INSIDE or last_label == OUTSIDE:
                starts.append(at)
        edges = [start - MARGIN for start in starts] + [len(tokens)]
        return Pair.from_spans(tokens, pairwise(edges))

    def predict(self, features: Sequence[str]) -> str:
        """Returns the label with the most weight, as nltk does but several times as fast."""
        weights = filter(None, map(self.weights.get, features))
        totals = map(sum, zip(*weights, [0] * len(LABELS), strict=True))
        return max(zip(totals, LABELS, strict=True))[1]

    @classmethod
    def load(cls, path: Path) -> "PhraseTagger":
        content = json.loads(gzip.decompress(path.read_bytes()))
        return cls(content["lexicon"], content["weights"])


@cache
def bundled_tagger() -> PhraseTagger:
    return PhraseTagger.load(TAGGER_FILE)
