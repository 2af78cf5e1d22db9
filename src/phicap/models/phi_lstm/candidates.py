"""The first half of search (section IV): each image's candidate phrases.

Shapes: B images, P kept phrases of an image, R kept phrases of all images, K width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from phicap.decoding.beam import IMPOSSIBLE, Hypothesis
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.models.phi_lstm.settings import MIN_PHRASE_LENGTH, PhiSearchSettings
from phicap.models.settings import CaptionOptions
from phicap.text.vocabulary import END, Vocabulary

Spellings = Sequence[Sequence[tuple[str, ...]]]


def propose_phrases(
    phrases: PrimedDecoder, search: PhiSearchSettings, max_length: int
) -> list[list[Hypothesis]]:
    """Returns each image's phrases, best first by Eq. 15, each with its last hidden state."""
    lengths = MIN_PHRASE_LENGTH, max_length
    words = WordSearch(phrases.decoder, search.bp, lengths, keeps_hidden=True)
    return words.run(phrases.start, search.prune_by)


def above_threshold(phrases: list[Hypothesis], threshold: float | None) -> list[Hypothesis]:
    """Keeps the best phrase for each last word, and all that score T or more.

    `phrases` come best first.
    """
    kept = []
    last_words = set()
    for phrase in phrases:
        if phrase.ids[-1] not in last_words or threshold is None or phrase.score >= threshold:
            kept.append(phrase)
            last_words.add(phrase.ids[-1])
    return kept


def supported(phrases: list[Hypothesis], supports: list[float], least: float) -> list[Hypothesis]:
    """A departure, for `search.check`: drops the phrases that a detector doubts, but never all."""
    least = min(least, max(supports))
    return [phrase for phrase, support in zip(phrases, supports, strict=True) if support >= least]


def with_vectors(decoder: PrimedDecoder, phrases: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
    """Returns each image's phrases with z of Eq. 9 as their `hidden`."""
    if decoder.compose is None:
        return phrases
    rows_R = torch.tensor([image for image, found in enumerate(phrases) for _ in found])
    words = [tuple(phrase.ids) for found in phrases for phrase in found]
    vectors = iter(decoder.compose(words, rows_R))
    return [[phrase._replace(hidden=next(vectors)) for phrase in found] for found in phrases]


@dataclass(frozen=True)
class Candidates:
    """Each image's phrases. The tensors hold the kept ones, padded with impossible ones."""

    proposed: list[list[Hypothesis]]
    kept: list[list[Hypothesis]]
    vectors_BPK: Tensor
    last_words_BP: Tensor
    log_probs_BP: Tensor
    tokens_BP: Tensor
    spelled: Spellings
    """With `--include`, each image's first kept units are the user's, and are spelled so."""

    @classmethod
    def generate(
        cls,
        phrases: PrimedDecoder,
        options: CaptionOptions[PhiSearchSettings],
        max_length: int,
        vocabulary: Vocabulary,
    ) -> "Candidates":
        search = options.search
        proposed = propose_phrases(phrases, search, max_length)
        kept = []
        for image, found in enumerate(proposed):
            if options.supports:
                texts = [vocabulary.decode(phrase.ids) for phrase in found]
                found = supported(found, options.supports(image, texts), search.check_threshold)
            kept.append(above_threshold(found, search.threshold_log2))
        return cls.of(proposed, with_vectors(phrases, kept), [[]] * len(kept))

    @classmethod
    def of(
        cls, proposed: list[list[Hypothesis]], kept: list[list[Hypothesis]], spelled: Spellings
    ) -> "Candidates":
        phrases = [phrase for image_phrases in kept for phrase in image_phrases]
        vectors_RK = torch.stack([phrase.hidden for phrase in phrases if phrase.hidden is not None])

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
