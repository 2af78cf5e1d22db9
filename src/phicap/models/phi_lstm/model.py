"""The phrase decoder, the AS decoder and their joint loss: Eq. 9 to 14 (paper, section III).

Each decoder is an `LSTMDecoder`, which has Eq. 1 to 7. AS stands for abbreviated sentence.
Shapes: N captions, R phrases, S steps of all sequences end to end, K width.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.chunking.pair import Pair, Units
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch
from phicap.models.attention_model import AttentionModel
from phicap.models.base import PRIOR_CAPTIONS, Beam, InputShape
from phicap.models.phi_lstm.constrained_search import ConstrainedSearch
from phicap.models.phi_lstm.grounding import grounding_loss, phrase_heatmaps
from phicap.models.phi_lstm.reading import Reading
from phicap.models.phi_lstm.refinement import PhraseStage
from phicap.models.phi_lstm.search import SentenceSearch
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.models.phi_lstm.word_indicator import log_odds_of_choices
from phicap.models.settings import CaptionOptions
from phicap.nn.fast_cpu import round_up
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.step_decoder import BITS_PER_NAT, EncodedImages, Sequences, on_host
from phicap.nn.trainable import Loss
from phicap.text.vocabulary import Vocabulary
from phicap.utils.devices import on_device
from phicap.utils.limits import MAX_INCLUDED_WORDS
from phicap.utils.views import sample_of


class PhiLSTM(AttentionModel[Units]):
    """One LSTM decodes noun phrases from the image, and a second weaves them into a sentence."""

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
        width = settings.width
        self.word_indicator = nn.Linear(width, width) if settings.word_indicator else None

    def example(self, pair: Pair) -> Units:
        # Section VI-C: a long sentence loses its end, and a long phrase its beginning.
        units = pair.units[: self.settings.max_length]
        longest = self.settings.longest_phrase
        return tuple(self.vocabulary.encode(unit[-longest:]) for unit in units)

    def prepare(self, captions: Sequence[Units]) -> None:
        sample = sample_of(captions, PRIOR_CAPTIONS)
        self.phrase_decoder.prepare(phrases_of(sample)[0])
        self.sentence_decoder.prepare(abbreviated(sample))

    def forward(self, images: ImageBatch, captions: Sequence[Units]) -> Loss:
        """Returns the loss. Its mean, plus the optimiser's weight decay, is Eq. 14."""
        encoded = self.encode(images)
        rows_N = torch.arange(len(captions))
        phrases, owners = phrases_of(captions)
        phrase_h, z = self.decode_phrases(encoded, phrases, rows_N[owners])
        h = self.decode_sentences(encoded, captions, z, rows_N)

        smoothing = self.settings.label_smoothing
        parts = {
            # Eq. 12: these two sum to M log₂ PPL. Eq. 11: the AS decoder's targets are the AS.
            "phrases": self.phrase_decoder.log2_loss(phrase_h, phrases, smoothing),
            "sentence": self.sentence_decoder.log2_loss(h, abbreviated(captions), smoothing),
            "indicator": self.phrase_indication_loss(h, captions),
        }
        if self.settings.attention and self.settings.grounding:  # This is not in the paper.
            grounding = grounding_loss(self.phrase_decoder, encoded, phrases, owners)
            parts["grounding"] = self.settings.grounding * grounding
        return Loss(parts, tokens=len(h) + len(phrase_h))  # M

    def decode_phrases(
        self, encoded: EncodedImages, phrases: Sequences, rows_R: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the phrase decoder's states (S, K), and each phrase's vector z (R, K)."""
        if not phrases:
            return (self.indicator.weight.new_zeros(0, self.settings.width),) * 2
        h = self.phrase_decoder(encoded, phrases, rows_R)
        return h, self.compositional_vectors(h, [len(phrase) + 1 for phrase in phrases])

    def compositional_vectors(self, h: Tensor, steps: list[int]) -> Tensor:
        """Eq. 9: a phrase's vector z is the phrase decoder's state after its last word.

        `h` (S, K) has the states of R phrases end to end, and `steps` says how many each has: one
        before its first word, and one after each word. Returns (R, K).
        """
        ends_R = self.phrase_decoder.ids([accumulate(steps)])
        return h[ends_R - 1]

    def decode_sentences(
        self, encoded: EncodedImages, captions: Sequence[Units], z: Tensor, rows_N: Tensor
    ) -> Tensor:
        """Returns the AS decoder's states (S, K)."""
        decoder = self.sentence_decoder
        is_phrase = on_host([len(unit) > 1 for unit in units] for units in captions)
        words = decoder.embedding(decoder.ids(abbreviated(captions)))
        # Eq. 10: a word's embedding, or else z
        y = words.index_copy(0, decoder.moved(is_phrase.nonzero()[:, 0]), z.to(words.dtype))
        return decoder.read(encoded, y, list(map(len, captions)), rows_N)

    def phrase_indication_loss(self, h: Tensor, captions: Sequence[Units]) -> Tensor:
        """Eq. 13, the phrase indication's hinge loss: is the next input a phrase or a word?"""
        if self.word_indicator:  # This is not in the paper.
            return -self.log2_probs_of_kinds(h, captions).sum()
        y = []
        kappa = []
        for units in captions:
            signs = kinds(units)
            counts = Counter(signs)
            y += signs
            # A sentence's phrase steps weigh as much as its word steps.
            kappa += [len(signs) / (len(counts) * counts[sign]) for sign in signs]
        margins = on_device(y, h.device, h.dtype) * self._margins(h)
        weights = on_device(kappa if self.settings.kappa == "balanced" else 1, h.device, h.dtype)
        return (weights * torch.relu(1 - margins)).sum()

    def _margins(self, h: Tensor) -> Tensor:
        # A matrix product would make oneDNN keep a bfloat16 kernel for every S.
        return (h * self.indicator.weight).sum(dim=1)

    # Search (section IV) and refinement (section V-C)

    def prime(self, images: ImageBatch) -> list[PrimedDecoder]:
        encoded = self.encode(images)
        # Search keeps each phrase's last state, which is z unless a subclass changes Eq. 9.
        changes_eq_9 = type(self).compositional_vectors is not PhiLSTM.compositional_vectors
        compose = partial(self._phrase_vectors, encoded) if changes_eq_9 else None
        phrases, sentences = self.phrase_decoder, self.sentence_decoder
        primed = PrimedDecoder(sentences, sentences.begin(encoded), self.indicator)
        if self.word_indicator:
            layers = self.indicator, self.word_indicator, sentences.embeddings
            log_odds = partial(log_odds_of_choices, *layers)
            primed = primed._replace(word_indicator=log_odds)
        return [PrimedDecoder(phrases, phrases.begin(encoded), compose=compose), primed]

    def _phrase_vectors(self, encoded: EncodedImages, phrases: Sequences, rows_R: Tensor) -> Tensor:
        return self.decode_phrases(encoded, phrases, rows_R)[1]

    def search(
        self, decoders: Sequence[PrimedDecoder], images: ImageBatch, options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        kind = ConstrainedSearch if options.include else SentenceSearch
        search = kind.of(decoders, self.settings, options, self.vocabulary)
        return Reading(search.candidates, options.search, self.vocabulary).captions(search.beams())

    def first_stage(self) -> PhraseStage | None:
        if not self.settings.refine:
            return None
        return PhraseStage(self, self.phrase_decoder, self.phrase_loss)

    def phrase_loss(self, images: ImageBatch, captions: Sequence[Units]) -> Loss:
        """Returns the loss of the phrase decoder alone, which is trained before refinement."""
        decoder = self.phrase_decoder
        phrases, owners = phrases_of(captions)
        if not phrases:
            return Loss({"phrases": 0 * decoder.start.sum()}, 1, {"phrases": 0})
        h = decoder(self.encode(images), phrases, decoder.ids([owners]))
        bits = decoder.log2_loss(h, phrases, self.settings.label_smoothing)
        return Loss({"phrases": bits}, len(h))

    # Beyond the paper

    def log2_probs_of_kinds(self, h: Tensor, captions: Sequence[Units]) -> Tensor:
        """Returns the probability (S) that each unit is a phrase or a word, given its last word.

        The log odds of a phrase are Eq. 13's margin, plus the word's match with the state.
        """
        assert self.word_indicator
        decoder = self.sentence_decoder
        h = decoder.with_dropout(h)
        padded = functional.pad(h, (0, 0, 0, round_up(len(h), 32) - len(h)))
        queries = self.word_indicator(padded)[: len(h)]
        last_words = decoder.embedding(decoder.targets(abbreviated(captions)))
        log_odds = self._margins(h) + (queries * last_words).sum(dim=1) / math.sqrt(h.shape[1])
        y = decoder.ids(map(kinds, captions))
        return BITS_PER_NAT * functional.logsigmoid(y * log_odds.float())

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
        options = CaptionOptions(search)
        sentences = SentenceSearch.of(self.prime(images), self.settings, options, self.vocabulary)
        return Reading(sentences.candidates, search, self.vocabulary).examples(sentences.beams())

    def scores(self, images: ImageBatch, captions: Sequence[Units], rows: Tensor) -> Tensor:
        """Returns Eq. 16. A beam's sentences share most of their phrases, so each is read once."""
        encoded = self.encode(images)
        phrases, owners = phrases_of(captions)
        places: dict[tuple[tuple[int, ...], int], int] = {}
        keys = zip(phrases, rows[owners].tolist(), strict=True)
        places_R = rows.new_tensor([places.setdefault(key, len(places)) for key in keys])
        distinct = [phrase for phrase, _ in places]
        distinct_rows = rows.new_tensor([row for _, row in places])
        phrase_h, z = self.decode_phrases(encoded, distinct, distinct_rows)
        h = self.decode_sentences(encoded, captions, z.index_select(0, places_R), rows)

        of_distinct = self.phrase_decoder.log2_likelihoods(phrase_h, distinct)
        of_phrases_R = of_distinct.index_select(0, places_R)
        of_sentences_N = self.sentence_decoder.log2_likelihoods(h, abbreviated(captions))
        log2_likelihoods_N = of_sentences_N.index_add(0, rows.new_tensor(owners), of_phrases_R)
        if self.word_indicator:
            of_kinds_S = self.log2_probs_of_kinds(h, captions)
            of_kinds_N = self.sentence_decoder.sum_by_sequence(of_kinds_S, captions)
            log2_likelihoods_N = log2_likelihoods_N + of_kinds_N
        return log2_likelihoods_N / rows.new_tensor([token_count(units) for units in captions])


def phrases_of(captions: Sequence[Units]) -> tuple[list[tuple[int, ...]], list[int]]:
    """Returns all phrases of a batch, and for each the row of the caption that it is from."""
    phrases = []
    rows = []
    for row, units in enumerate(captions):
        for unit in units:
            if len(unit) > 1:
                phrases.append(unit)
                rows.append(row)
    return phrases, rows


def abbreviated(captions: Sequence[Units]) -> list[list[int]]:
    """Returns each caption's abbreviated sentence: a phrase is replaced by its last word."""
    return [[unit[-1] for unit in units] for units in captions]


def kinds(units: Units) -> list[int]:
    """Returns y of Eq. 13 for each step: 1 for a phrase, and -1 for a word or the end."""
    return [1 if len(unit) > 1 else -1 for unit in units] + [-1]


def token_count(units: Units) -> int:
    """Returns M of Eq. 12: how many words and ends the two decoders predict for one caption."""
    in_sentence = len(units) + 1
    in_phrases = sum(len(unit) + 1 for unit in units if len(unit) > 1)
    return in_sentence + in_phrases
