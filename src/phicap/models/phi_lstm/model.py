"""The phrase decoder, the AS decoder and their joint loss: Eq. 9 to 14 (paper, section III).

Each decoder is an `LSTMDecoder`, which has Eq. 1 to 7. AS stands for abbreviated sentence.
Shapes: N captions, R phrases, S steps of all sequences end to end, K width.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from phicap.chunking.pair import Pair, Units, abbreviated, phrases_of
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch
from phicap.models.attention_model import AttentionModel
from phicap.models.base import Beam, InputShape, TrainingSetup
from phicap.models.phi_lstm.constrained_search import ConstrainedSearch
from phicap.models.phi_lstm.grounding import grounding_loss, phrase_heatmaps
from phicap.models.phi_lstm.refinement import PhraseStage
from phicap.models.phi_lstm.search import SentenceSearch
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.models.settings import CaptionOptions
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.step_decoder import EncodedImages, Sequences, on_host
from phicap.nn.trainable import Loss
from phicap.runs.folder import RunFolder
from phicap.text.vocabulary import Vocabulary
from phicap.training.examples import Splits
from phicap.utils.devices import on_device
from phicap.utils.limits import MAX_INCLUDED_WORDS


class PhiLSTM(AttentionModel[Units]):
    Settings = PhiSettings
    Search = PhiSearchSettings
    reads_phrases = True
    settings: PhiSettings

    def __init__(self, settings: PhiSettings, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__(settings, vocabulary, shape)
        sizes = vocabulary.size, shape.features, settings.attention, settings.tie_embeddings
        self.phrase_decoder = LSTMDecoder(settings, *sizes)
        self.sentence_decoder = LSTMDecoder(settings, *sizes)  # the AS decoder
        self.indicator = nn.Linear(settings.width, 1, bias=False)  # Wps of Eq. 13
        self.patch_input = settings.patch_input(shape)

    def example(self, pair: Pair) -> Units:
        # Section VI-C: a long sentence loses its end, and a long phrase its beginning.
        units, longest = pair.units[: self.settings.max_length], self.settings.longest_phrase
        return tuple(self.vocabulary.encode(unit[-longest:]) for unit in units)

    def prepare(self, captions: Sequence[Units]) -> None:
        self.phrase_decoder.prepare(phrases_of(captions)[0])
        self.sentence_decoder.prepare(abbreviated(captions))

    def forward(self, images: ImageBatch, captions: Sequence[Units]) -> Loss:
        """Eq. 14 is this loss's mean, plus the optimiser's weight decay."""
        encoded, smoothing = self.encode(images), self.settings.label_smoothing
        rows_N, (phrases, owners) = torch.arange(len(captions)), phrases_of(captions)
        phrase_h, z = self.decode_phrases(encoded, phrases, rows_N[owners])
        h = self.decode_sentences(encoded, captions, z, rows_N)

        parts = {
            # Eq. 12: these two sum to M log₂ PPL. Eq. 11: the AS decoder's targets are the AS.
            "phrases": self.phrase_decoder.log2_loss(phrase_h, phrases, smoothing),
            "sentence": self.sentence_decoder.log2_loss(h, abbreviated(captions), smoothing),
            "indicator": self.phrase_indication_loss(h, captions),
        }
        if weight := self.settings.attention * self.settings.grounding:  # Not in the paper.
            grounding = grounding_loss(self.phrase_decoder, encoded, phrases, owners)
            parts["grounding"] = weight * grounding
        return Loss(parts, tokens=len(h) + len(phrase_h))  # M

    def decode_phrases(
        self, encoded: EncodedImages, phrases: Sequences, rows_R: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The phrase decoder's states (S, K), and each phrase's compositional vector z (R, K)."""
        if not phrases:
            return (self.indicator.weight.new_zeros(0, self.settings.width),) * 2
        h = self.phrase_decoder(encoded, phrases, rows_R)
        ends_R = self.phrase_decoder.ids([len(phrase) + 1] for phrase in phrases).cumsum(0)
        return h, h[ends_R - 1]  # Eq. 9

    def decode_sentences(
        self, encoded: EncodedImages, captions: Sequence[Units], z: Tensor, rows_N: Tensor
    ) -> Tensor:
        """The AS decoder's states (S, K)."""
        decoder = self.sentence_decoder
        is_phrase = on_host([len(unit) > 1 for unit in units] for units in captions)
        words = decoder.embedding(decoder.ids(abbreviated(captions)))
        # Eq. 10: a word's embedding, or else z
        y = words.index_copy(0, decoder.moved(is_phrase.nonzero()[:, 0]), z.to(words.dtype))
        return decoder.read(encoded, y, list(map(len, captions)), rows_N)

    def phrase_indication_loss(self, h: Tensor, captions: Sequence[Units]) -> Tensor:
        """Eq. 13, the phrase indication's hinge loss: is the next input a phrase or a word?"""
        y, kappa = [], []
        for units in captions:
            signs = [1 if len(unit) > 1 else -1 for unit in units] + [-1]  # The end is a word.
            counts = {sign: signs.count(sign) for sign in set(signs)}
            y += signs
            # A sentence's phrase steps weigh as much as its word steps.
            kappa += [len(signs) / (len(counts) * counts[sign]) for sign in signs]
        # Not a matrix product, for which oneDNN would keep a bfloat16 kernel for every S.
        margins = on_device(y, h.device, h.dtype) * (h * self.indicator.weight).sum(dim=1)
        weights = on_device(kappa if self.settings.kappa == "balanced" else 1, h.device, h.dtype)
        return (weights * torch.relu(1 - margins)).sum()

    # Search (section IV) and refinement (section V-C)

    def prime(self, images: ImageBatch) -> list[PrimedDecoder]:
        encoded = self.encode(images)
        return [
            PrimedDecoder(self.phrase_decoder, self.phrase_decoder.begin(encoded)),
            PrimedDecoder(
                self.sentence_decoder, self.sentence_decoder.begin(encoded), self.indicator
            ),
        ]

    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        if options.include:
            return ConstrainedSearch(decoders, self.settings, options, self.vocabulary).captions()
        return SentenceSearch.of(decoders, self.settings, options, self.vocabulary).captions()

    def pretrain(
        self, splits: Splits, training: TrainingSetup, run: RunFolder
    ) -> tuple[Splits, dict[str, Any]]:
        return (
            PhraseStage(self).run(splits, training, run) if self.settings.refine else (splits, {})
        )

    # Beyond the paper

    @property
    def max_included_words(self) -> int:
        return min(self.settings.max_length, MAX_INCLUDED_WORDS)

    def heatmaps(self, image: ImageBatch, phrases: Sequence[str]) -> Tensor | None:
        if not self.settings.attention:
            return None
        ids = [self.vocabulary.encode(self.vocabulary.tokenize(text)) for text in phrases]
        return phrase_heatmaps(self.phrase_decoder, self.encode(image), ids)

    def beam_examples(
        self, images: ImageBatch, search: PhiSearchSettings
    ) -> list[list[tuple[str, Units]]]:
        decoders, options = self.prime(images), CaptionOptions(search)
        return SentenceSearch.of(decoders, self.settings, options, self.vocabulary).units()

    def scores(self, images: ImageBatch, captions: Sequence[Units], rows: Tensor) -> Tensor:
        """Eq. 16. A beam's sentences share most of their phrases, and each is read once."""
        encoded, (phrases, owners), ids = self.encode(images), phrases_of(captions), rows.new_tensor
        places: dict[tuple[tuple[int, ...], int], int] = {}
        keys = zip(phrases, rows[owners].tolist(), strict=True)
        places_R = ids([places.setdefault(key, len(places)) for key in keys])
        distinct = [phrase for phrase, _ in places]
        phrase_h, z = self.decode_phrases(encoded, distinct, ids([row for _, row in places]))
        h = self.decode_sentences(encoded, captions, z.index_select(0, places_R), rows)

        of_phrases = self.phrase_decoder.log2_likelihoods(phrase_h, distinct)
        sums_N = self.sentence_decoder.log2_likelihoods(h, abbreviated(captions))
        sums_N = sums_N.index_add(0, ids(owners), of_phrases.index_select(0, places_R))
        return sums_N / ids([1 + sum(len(x) + 2 if len(x) > 1 else 1 for x in y) for y in captions])
