"""The first stage of search: each image's candidate noun phrases (paper, section IV).

Shapes: B images, P kept phrases of an image, R phrases, K width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from phicap.layers.decoder import Decoder
from phicap.layers.word_search import WordSearch
from phicap.layers.writer import Seen
from phicap.models.phi_lstm.settings import MIN_PHRASE_LENGTH, PhiSearchSettings
from phicap.search.beam import IMPOSSIBLE, Hypothesis
from phicap.text.vocabulary import END

Units = tuple[tuple[int, ...], ...]
"""An AS-NPs pair in word ids. A unit of two words or more is a phrase."""
Spellings = list[list[tuple[str, ...]]]


def phrases_of(examples: Sequence[Units]) -> tuple[list[tuple[int, ...]], list[int]]:
    """All phrases of a batch, and the example that each is from."""
    owned = [(unit, row) for row, units in enumerate(examples) for unit in units if len(unit) > 1]
    return [phrase for phrase, _ in owned], [row for _, row in owned]


def propose_phrases(
    decoder: Decoder,
    seen: Seen,
    settings: PhiSearchSettings,
    max_length: int,
    hidden: list[Tensor] | None = None,
) -> list[list[Hypothesis]]:
    words = WordSearch(decoder, settings.bp, MIN_PHRASE_LENGTH, max_length, hidden=hidden)
    return words.run(seen, settings.prune_by)


def encode_phrases(
    decoder: Decoder, seen: Seen, phrases: Sequence[Sequence[int]], owners: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """All hidden states, and each phrase's last: its compositional vector z (equation 9)."""
    hidden = decoder.read_words(seen, phrases, owners)
    ends = torch.tensor([len(phrase) + 1 for phrase in phrases]).cumsum(0)
    return hidden, hidden[ends - 1]


def above_threshold(phrases: list[Hypothesis], threshold: float | None) -> list[Hypothesis]:
    """Of `phrases`, best first: the best for each last word, and all that score T or more."""
    kept, last_words = [], set()
    for phrase in phrases:
        if phrase.ids[-1] not in last_words or threshold is None or phrase.score >= threshold:
            kept.append(phrase)
            last_words.add(phrase.ids[-1])
    return kept


@dataclass(frozen=True)
class Candidates:
    """The tensors hold the kept phrases, padded with impossible ones."""

    proposed: list[list[Hypothesis]]
    kept: list[list[Hypothesis]]
    vectors_BPK: Tensor
    last_words_BP: Tensor
    log_probs_BP: Tensor
    tokens_BP: Tensor
    spelled: Spellings
    """The words of each image's first kept units, where the user typed them."""

    @classmethod
    def generate(
        cls, decoder: Decoder, seen: Seen, settings: PhiSearchSettings, max_length: int
    ) -> "Candidates":
        hidden: list[Tensor] = []
        proposed = propose_phrases(decoder, seen, settings, max_length, hidden)
        kept = [above_threshold(phrases, settings.threshold_log2) for phrases in proposed]
        vectors_RK = torch.cat(hidden)[[phrase.row for its in kept for phrase in its]]  # eq. 9
        return cls.of(proposed, kept, vectors_RK, [[]] * len(kept))

    @classmethod
    def of(
        cls,
        proposed: list[list[Hypothesis]],
        kept: list[list[Hypothesis]],
        vectors_RK: Tensor,
        spelled: Spellings,
    ) -> "Candidates":
        phrases = [phrase for image_phrases in kept for phrase in image_phrases]

        def by_image(values: Tensor | Sequence[float], padding: float) -> Tensor:
            values_R = torch.as_tensor(values, device=vectors_RK.device)
            rows = list(values_R.split_with_sizes([len(image_phrases) for image_phrases in kept]))
            return pad_sequence(rows, batch_first=True, padding_value=padding)

        return cls(
            proposed,
            kept,
            by_image(vectors_RK, 0),
            by_image([phrase.ids[-1] for phrase in phrases], END),
            by_image([phrase.log_prob for phrase in phrases], IMPOSSIBLE),
            by_image([phrase.tokens for phrase in phrases], 0),
            spelled,
        )
