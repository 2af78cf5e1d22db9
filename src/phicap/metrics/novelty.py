"""The analyses of the phi-LSTM paper's Section VII.

In both functions, `training` holds the tokens of each training caption.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from phicap.text.tokens import tokenize

WORDS_LISTED = 5


def novelty(captions: Sequence[str], training: Iterable[Sequence[str]]) -> dict[str, float]:
    """Returns the figures of the paper's Table IV.

    They are the percent of captions that are distinct, the percent that were seen in training, the
    mean length, and the number of distinct words.
    """
    tokenized = [tuple(tokenize(caption)) for caption in captions]
    distinct = set(tokenized)
    seen = distinct.intersection(map(tuple, training))
    return {
        "unique": 100 * len(distinct) / len(captions),
        "seen": 100 * sum(tokens in seen for tokens in tokenized) / len(captions),
        "length": sum(map(len, tokenized)) / len(captions),
        "words": len({word for tokens in tokenized for word in tokens}),
    }


def word_use(
    captions: Sequence[str], training: Iterable[Sequence[str]]
) -> dict[str, dict[str, int]]:
    """Returns the rarest words that the captions use, and the commonest that they do not.

    These are the paper's Tables V and VI. Each word comes with its count in training.
    """
    counts = Counter(word for tokens in training for word in tokens)
    used = {word for caption in captions for word in tokenize(caption)}
    rarest = sorted(used & counts.keys(), key=lambda word: (counts[word], word))
    commonest = sorted(counts.keys() - used, key=lambda word: (-counts[word], word))
    return {
        "rarest_used": {word: counts[word] for word in rarest[:WORDS_LISTED]},
        "commonest_unused": {word: counts[word] for word in commonest[:WORDS_LISTED]},
    }
