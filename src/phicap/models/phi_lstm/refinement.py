"""Phrase refinement (section V-C): trimming a caption's phrases to what the phrase decoder says."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from phicap.chunking.pair import Pair, Units
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch
from phicap.inputs.split import Split, Splits
from phicap.models.attention_model import AttentionModel
from phicap.models.base import FirstStage
from phicap.models.phi_lstm.candidates import propose_phrases
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.trainable import Loss
from phicap.utils.devices import memory_set_by
from phicap.utils.progress import shared_batches

log = logging.getLogger(__name__)


def refine(pair: Pair, generated: Sequence[Sequence[str]]) -> Pair:
    """Algorithm 1. Trimmed words go back into the sentence, as does a phrase of one word."""
    first_words = {phrase[0] for phrase in generated}  # Gs
    last_words = {phrase[-1] for phrase in generated}  # Ge
    tokens = pair.tokens
    spans = []
    for start, end in pair.spans:
        while start < end and tokens[start] not in first_words:
            start += 1
        while start < end and tokens[end - 1] not in last_words:
            end -= 1
        spans.append((start, end))
    return Pair.from_spans(tokens, spans)


@dataclass(frozen=True)
class Changes:
    phrases: int
    trimmed: int
    restored: int
    """So many phrases went back into their sentences whole."""

    @classmethod
    def between(cls, before: Sequence[Pair], after: Sequence[Pair]) -> "Changes":
        phrases = sum(len(pair.spans) for pair in before)
        left = sum(len(pair.spans) for pair in after)
        same = sum(len({*old.spans} & {*new.spans}) for old, new in zip(before, after, strict=True))
        return cls(phrases, trimmed=left - same, restored=phrases - left)


class PhraseStage(FirstStage[Units]):
    """Trains the phrase decoder on its own. The whole model goes on from what is learnt here."""

    name = "refinement"

    def __init__(
        self,
        model: AttentionModel[Units],
        phrase_decoder: LSTMDecoder,
        phrase_loss: Callable[[ImageBatch, Sequence[Units]], Loss],
    ) -> None:
        super().__init__()
        self.feature_input = model.feature_input
        self.patch_input = model.patch_input
        self.decoder = phrase_decoder
        self.phrase_loss = phrase_loss
        self.encode = model.encode
        self.settings: PhiSettings = model.settings
        self.vocabulary = model.vocabulary
        self.epochs = self.settings.refine_epochs

    def forward(self, images: ImageBatch, captions: Sequence[Units]) -> Loss:
        return self.phrase_loss(images, captions)

    def rewrite(self, splits: Splits, search: PhiSearchSettings) -> tuple[Splits, dict[str, Any]]:
        """Refines the validation pairs too, so that their loss measures what is trained."""
        started = time.monotonic()
        train = self.refined(splits.train, search)
        changes = Changes.between(splits.train.pairs, train.pairs)
        log.info(
            "Refinement trimmed %d of %d phrases, and put %d back into their sentences (%.0f s).",
            *(changes.trimmed, changes.phrases, changes.restored, time.monotonic() - started),
        )
        return Splits(train, self.refined(splits.val, search)), asdict(changes)

    def refined(self, split: Split, search: PhiSearchSettings) -> Split:
        generated = self.phrase_ends(split, search)
        owned = zip(split.pairs, split.owners.tolist(), strict=True)
        return split._replace(pairs=[refine(pair, generated[image]) for pair, image in owned])

    @torch.no_grad()
    def phrase_ends(self, split: Split, search: PhiSearchSettings) -> list[list[tuple[str, str]]]:
        """Returns the first and last words of each image's phrases, for Algorithm 1."""

        def ends(images: Sequence[int]) -> list[list[tuple[str, str]]]:
            encoded = self.encode(split.images[images].to(self.decoder.start.device))
            primed = PrimedDecoder(self.decoder, self.decoder.begin(encoded))
            beams = propose_phrases(primed, search, self.settings.longest_phrase)
            word = self.vocabulary.decode
            return [list({(word(x.ids[:1]), word(x.ids[-1:])) for x in beam}) for beam in beams]

        self.eval()
        images = range(len(split.images))
        size = search.images_per_batch
        with memory_set_by("search.beams_per_batch", search.beams_per_batch):
            return shared_batches(ends, images, size, "generating phrases", "images")
