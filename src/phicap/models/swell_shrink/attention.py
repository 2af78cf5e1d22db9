"""A generator that attends to an image's phrases, and copies words from them.

The paper's generator sees only the summary, so this is a departure. A slot is one word of one
phrase. As in CopyNet (Gu et al., 2016), each slot adds to the probability of its word. Here it
adds a multiple of what the generator gives that word anyway, so a copied word must also fit.
Shapes: U images, R regions of one image, N regions of all, W slots of one image, S steps,
K width, J the width of a slot's key, V vocabulary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from phicap.data.regions import Region
from phicap.inputs.batch import nothing
from phicap.models.swell_shrink.regions import LEAST_CONFIDENCE
from phicap.models.swell_shrink.summarizers import standardised
from phicap.nn.attention import StepsByImage
from phicap.nn.lstm_decoder import LSTMDecoder, LSTMSettings
from phicap.nn.step_decoder import EncodedImages, Sequences
from phicap.text.vocabulary import END
from phicap.utils.devices import on_device

MOST_HEADS = 4  # A width that this does not divide gets fewer.
KEY_WIDTH = 64
MOST_PULL = 20  # The logarithm of a slot's pull is capped, so that its exponential stays finite.


@dataclass(frozen=True)
class EncodedPhrases(EncodedImages):
    """Holds the summaries as `features`, the regions' keys and values, and the slots."""

    slot_keys_UWJ: Tensor = field(default_factory=nothing)
    slot_words_UW: Tensor = field(default_factory=nothing)
    """Padding has the end token, which no phrase holds."""
    slot_regions_UW: Tensor = field(default_factory=nothing)
    """This gives the place of each slot's region, in the order in which they were read."""
    first_slots_UW: Tensor = field(default_factory=nothing)
    """This gives, for each slot, the first slot that has the same word."""


class RegionMemory(nn.Module):
    """Makes what the generator attends to, once for all of an image's captions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, MOST_HEADS)
        self.standing = nn.Linear(3, width)
        self.mix = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.keys_values = nn.Linear(width, 2 * width)

    def weighed(self, phrases_NK: Tensor, images: Sequence[Sequence[Region]]) -> Tensor:
        """Returns each region's vector, which also says how far its phrase can be trusted."""
        standings = []
        for regions in images:
            for place, region in enumerate(regions):
                confidence = min(max(region.confidence, LEAST_CONFIDENCE), 1)
                standings.append((4 * confidence, 2 + math.log(confidence), math.log1p(place) - 2))
        standings_N3 = on_device(standings, phrases_NK.device, self.standing.weight.dtype)
        both_NK = phrases_NK + self.standing(standings_N3.view(-1, 3))
        vectors_NK: Tensor = both_NK + self.mix(both_NK)
        return vectors_NK

    def forward(
        self, summaries: EncodedImages, vectors_NK: Tensor, counts: Sequence[int]
    ) -> EncodedImages:
        """Adds the regions' keys and values. `counts` says how many regions each image has."""
        both_N2K = standardised(self.keys_values(vectors_NK).unflatten(1, (2, -1)))
        rows_UR = on_device(_rows_by_image(counts), vectors_NK.device)
        both = _padded_rows(both_N2K.flatten(1), rows_UR).unflatten(2, (2, self.heads, -1))
        keys_values = both.permute(0, 2, 3, 1, 4).contiguous()
        return replace(summaries, keys_values=keys_values, is_real=rows_UR > 0)


class CopyingDecoder(LSTMDecoder):
    """Its hidden state has three parts: the LSTM's, each slot's bonus, and each slot's word."""

    def __init__(self, settings: LSTMSettings, vocabulary_size: int, tied: bool) -> None:
        width = settings.width
        super().__init__(settings, vocabulary_size, width, attention=True, tied=tied)
        self.slot_region = nn.Linear(width, KEY_WIDTH)
        self.slot_words = nn.Linear(width, 2 * KEY_WIDTH, bias=False)
        self.slot_query = nn.Linear(width, KEY_WIDTH)

    def with_slots(
        self, encoded: EncodedImages, vectors_NK: Tensor, phrases: Sequence[Sequences]
    ) -> EncodedPhrases:
        """Keys each slot by its word, the word before and its region's vector.

        `phrases` has the word ids of each distinct image's regions.
        """
        slots_UW4 = _padded([_slots(image) for image in phrases])
        rows_UW = _rows_by_image(list(map(len, phrases))).gather(1, slots_UW4[..., 2])
        words_UW, before_UW, regions_UW, firsts_UW = self.moved(slots_UW4).unbind(2)
        as_word_VJ, as_word_before_VJ = self.slot_words(self.embeddings).chunk(2, dim=1)
        keys_UWJ = (
            functional.embedding(words_UW, as_word_VJ)
            + functional.embedding(before_UW, as_word_before_VJ)
            + _padded_rows(self.slot_region(vectors_NK), self.moved(rows_UW))
        )
        return EncodedPhrases(
            **vars(encoded),
            slot_keys_UWJ=keys_UWJ,
            slot_words_UW=words_UW,
            slot_regions_UW=regions_UW,
            first_slots_UW=firsts_UW,
        )

    def attended(self, h: Tensor, encoded: EncodedImages, images: Tensor) -> Tensor:
        assert isinstance(encoded, EncodedPhrases)
        states_SK = super().attended(h, encoded, images)
        images_S = encoded.images_of(images)
        pulls_SW = self.pulls(states_SK, encoded, images_S)
        images_S = self.moved(images_S)
        # All the pull on a word goes to its first slot, and the bonus of the others is 0.
        firsts_SW = encoded.first_slots_UW[images_S]
        bonuses_SW = torch.zeros_like(pulls_SW).scatter_add(1, firsts_SW, pulls_SW).log1p()
        words_SW = encoded.slot_words_UW[images_S].to(pulls_SW.dtype)
        return torch.cat([states_SK, bonuses_SW, words_SW], dim=1)

    def pulls(self, states_SK: Tensor, encoded: EncodedPhrases, images_S: Tensor) -> Tensor:
        """Returns (S, W) by what multiple each slot raises the odds of its word."""
        steps = StepsByImage(images_S, len(encoded.slot_keys_UWJ), states_SK.device)
        queries_UTJ = steps.spread(self.slot_query(states_SK) / math.sqrt(KEY_WIDTH))
        scores_SW = steps.collect(queries_UTJ @ encoded.slot_keys_UWJ.mT)
        # Half precision could not hold a word's id, which lies beside its bonus.
        scores_SW = scores_SW.to(self.output.weight.dtype)
        is_real_SW = encoded.slot_words_UW[self.moved(images_S)] != END
        pulls_SW: Tensor = scores_SW.clamp(max=MOST_PULL).exp() * is_real_SW
        return pulls_SW

    def pulls_by_region(self, encoded: EncodedPhrases, sequences: Sequences) -> Tensor:
        """Returns (S, R) each region's pull on the word that was written, for a single image."""
        states_SK = self(encoded, sequences, torch.zeros(len(sequences), dtype=torch.long))
        states_SK = states_SK[:, : self.settings.width]
        pulls_SW = self.pulls(states_SK, encoded, torch.zeros(len(states_SK), dtype=torch.long))
        is_written_SW = encoded.slot_words_UW == self.targets(sequences)[:, None]
        zeros_SR = pulls_SW.new_zeros(len(pulls_SW), encoded.keys_values.shape[3])
        return zeros_SR.index_add(1, encoded.slot_regions_UW[0], pulls_SW * is_written_SW)

    def with_dropout(self, hidden_SK: Tensor) -> Tensor:
        width = self.settings.width
        return torch.cat([self.dropout(hidden_SK[:, :width]), hidden_SK[:, width:]], dim=1)

    def logits(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        width = self.settings.width
        bonuses_NW, words_NW = hidden_NK[:, width:].chunk(2, dim=1)
        logits_NV = super().logits(hidden_NK[:, :width].contiguous(), prior_weight)
        return logits_NV.scatter_add_(1, words_NW.long(), bonuses_NW.to(logits_NV.dtype))


def _slots(phrases: Sequences) -> Tensor:
    """Returns a row for each word: itself, the word before, its region, and its first slot."""
    slots: list[tuple[int, int, int, int]] = []
    first_slots: dict[int, int] = {}
    for region, words in enumerate(phrases):
        for before, word in pairwise((END, *words)):
            slots.append((word, before, region, first_slots.setdefault(word, len(slots))))
    return torch.tensor(slots, dtype=torch.long).view(-1, 4)


def _rows_by_image(counts: Sequence[int]) -> Tensor:
    """Returns (U, R) each region's number among all, counted from 1. Padding is 0."""
    return _padded(torch.arange(1, 1 + sum(counts)).split(list(counts)))


def _padded_rows(table_NK: Tensor, numbers: Tensor) -> Tensor:
    """Looks up rows by their numbers, counted from 1. The number 0 gives a row of zeros."""
    return functional.embedding(numbers, functional.pad(table_NK, (0, 0, 1, 0)))


def _padded(rows: Sequence[Tensor]) -> Tensor:
    """Pads with 0 to the longest row's length, and to a length of 1 if all are empty."""
    least = rows[0].new_zeros(1, *rows[0].shape[1:])
    return pad_sequence([*rows, least], batch_first=True)[:-1]
