"""Uniqueness and novelty of captions (paper, Table IV)."""

from collections.abc import Iterable, Sequence

from phicap.text.tokens import tokenize


def novelty(captions: Sequence[str], training_captions: Iterable[str]) -> dict[str, float]:
    """Percent distinct, percent seen in training, mean length, and distinct words."""
    tokenized = [tuple(tokenize(caption)) for caption in captions]
    distinct = set(tokenized)
    seen = distinct.intersection(tuple(tokenize(caption)) for caption in training_captions)
    return {
        "unique": 100 * len(distinct) / len(captions),
        "seen": 100 * sum(tokens in seen for tokens in tokenized) / len(captions),
        "length": sum(map(len, tokenized)) / len(captions),
        "words": len({word for tokens in tokenized for word in tokens}),
    }
