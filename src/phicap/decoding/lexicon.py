"""A lexicon says what the ids of a search stand for: whole words, or parts of words.

Shapes: N hypotheses, T ids so far.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from phicap.text.vocabulary import UNKNOWN, Vocabulary


class Lexicon(Protocol):
    """In every lexicon, the ids `END` and `UNKNOWN` come first. Search never offers `UNKNOWN`."""

    def decode(self, ids: Sequence[int], /) -> str:
        """Returns the text that a hypothesis's ids spell."""

    def repeating_ids(self, said_NT: Tensor, /) -> Tensor:
        """Returns the ids with which each hypothesis would say one of its content words again.

        The rows are padded with `UNKNOWN`.
        """

    def ids_repeating_ngram(self, said_NT: Tensor, size: int, /) -> Tensor:
        """Returns the ids with which each hypothesis would say a run of `size` words again.

        The rows are padded with `UNKNOWN`. Each hypothesis has at least `size` ids.
        """


class WholeWords:
    """This lexicon has one id for each word of a run's vocabulary."""

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self.vocabulary = vocabulary
        self.content_ids = torch.tensor(vocabulary.content_ids, dtype=torch.long, device=device)

    def decode(self, ids: Sequence[int]) -> str:
        return self.vocabulary.decode(ids)

    def repeating_ids(self, said_NT: Tensor) -> Tensor:
        return said_NT.where(torch.isin(said_NT, self.content_ids), UNKNOWN)

    def ids_repeating_ngram(self, said_NT: Tensor, size: int) -> Tensor:
        ngrams = said_NT.unfold(1, size, 1)
        last_words = said_NT[:, None, said_NT.shape[1] - size + 1 :]
        starts_alike = (ngrams[:, :, :-1] == last_words).all(dim=2)
        return ngrams[:, :, -1].where(starts_alike, UNKNOWN)
