"""The two decoders and their joint loss (paper, section III).

Shapes: B images, R phrases, S steps of all sequences end to end, D features, K width.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.layers.decoder import Decoder, Rows
from phicap.layers.joint import jointly
from phicap.layers.writer import Seen
from phicap.limits import MAX_INCLUDED_WORDS
from phicap.models.base import CaptionModel, Loss
from phicap.models.phi_lstm.candidates import Candidates, Units, encode_phrases, phrases_of
from phicap.models.phi_lstm.including import IncludingSearch, parts_of, with_parts
from phicap.models.phi_lstm.places import grounding_bits, with_places
from phicap.models.phi_lstm.refiner import PhraseRefiner
from phicap.models.phi_lstm.sentence_search import SentenceSearch
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary


class PhiLSTM(CaptionModel[Units]):
    Settings = PhiSettings
    Search = PhiSearchSettings
    reads_phrases = True
    joins = True
    settings: PhiSettings

    @property
    def most_included_words(self) -> int:
        return min(self.settings.max_length, MAX_INCLUDED_WORDS)

    def __init__(self, settings: PhiSettings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        options = settings.attention, settings.tie_embeddings
        shape = settings, vocabulary.size, feature_width, *options
        self.phrase_decoder, self.sentence_decoder = Decoder(*shape), Decoder(*shape)
        self.indicator = nn.Linear(settings.width, 1, bias=False)  # Wps of equation 13

    def example(self, pair: Pair) -> Units:
        # Section VI-C: a long sentence loses its end, and a long phrase its beginning.
        units = pair.units[: self.settings.max_length]
        longest = self.settings.max_phrase_length
        return tuple(self.vocabulary.encode(unit[-longest:]) for unit in units)

    def prepare(self, examples: Sequence[Units]) -> None:
        self.phrase_decoder.prepare(phrases_of(examples)[0])
        self.sentence_decoder.prepare(map(_abbreviated, examples))

    def refiner(self) -> PhraseRefiner | None:
        return PhraseRefiner(self) if self.settings.refine else None

    def loss(self, inputs: Any, examples: Sequence[Units]) -> Loss:
        """Equation 14, whose last term is the optimiser's weight decay."""
        seen, smoothing = self.see(inputs), self.settings.label_smoothing
        phrase_decoder, decoder = self.phrase_decoder, self.sentence_decoder
        phrases, owners = phrases_of(examples)
        phrase_bits, vectors_RK = decoder.start.new_zeros(()), None
        grounding, weight = phrase_bits, self.settings.attention * self.settings.grounding
        if phrases:
            hidden_SK, vectors_RK = encode_phrases(phrase_decoder, seen, phrases, owners)
            phrase_bits = phrase_decoder.bits(hidden_SK, phrase_decoder.targets(phrases), smoothing)
            if weight:
                grounding = weight * grounding_bits(phrase_decoder, seen, phrases, owners)

        hidden_SK = self._read_sentences(seen, examples, vectors_RK)
        targets_S = decoder.targets(map(_abbreviated, examples))
        parts = {
            "phrases": phrase_bits,
            "sentence": decoder.bits(hidden_SK, targets_S, smoothing),  # equation 11
            "indicator": self._hinge(hidden_SK, examples),
        } | ({"grounding": grounding} if weight else {})
        return Loss(parts, len(hidden_SK) + sum(len(phrase) + 1 for phrase in phrases))

    def scores(self, inputs: Any, examples: Sequence[Units], images: Sequence[int]) -> Tensor:
        """Equation 16. A beam's sentences share most of their phrases, and each is read once."""
        seen, phrase_decoder, decoder = self.see(inputs), self.phrase_decoder, self.sentence_decoder
        phrases, owners = phrases_of(examples)
        sums_N, vectors_RK = decoder.start.new_zeros(len(examples)), None
        if phrases:
            rows: dict[tuple[tuple[int, ...], int], int] = {}
            keys = zip(phrases, (images[owner] for owner in owners), strict=True)
            rows_R = decoder.ids([rows.setdefault(key, len(rows))] for key in keys)
            distinct, their_images = zip(*rows, strict=True)
            hidden_SK, vectors = encode_phrases(phrase_decoder, seen, distinct, their_images)
            log_probs_R = phrase_decoder.log2_probs_of(hidden_SK, distinct).index_select(0, rows_R)
            sums_N = sums_N.index_add(0, decoder.ids([owners]), log_probs_R)
            vectors_RK = vectors.index_select(0, rows_R)

        hidden_SK = self._read_sentences(seen, examples, vectors_RK, images)
        sums_N = sums_N + decoder.log2_probs_of(hidden_SK, list(map(_abbreviated, examples)))
        tokens = ([1 + sum(len(x) + 2 if len(x) > 1 else 1 for x in units)] for units in examples)
        return sums_N / decoder.ids(tokens)

    def _read_sentences(
        self, seen: Seen, examples: Sequence[Units], vectors_RK: Tensor | None, images: Rows = None
    ) -> Tensor:
        decoder = self.sentence_decoder
        inputs = decoder.embedding(decoder.ids(map(_abbreviated, examples)))
        if vectors_RK is not None:
            is_phrase = decoder.ids([len(unit) > 1 for unit in units] for units in examples).bool()
            inputs = inputs.masked_scatter(is_phrase[:, None], vectors_RK)  # equation 10
        return decoder.read(seen, inputs, [len(units) for units in examples], images)

    def _hinge(self, hidden_SK: Tensor, examples: Sequence[Units]) -> Tensor:
        """Equation 13. A balanced κ gives a sentence's phrase steps and word steps equal weight."""
        signs, kappas = [], []
        for units in examples:
            ys = [1 if len(unit) > 1 else -1 for unit in units] + [-1]  # The end token is a word.
            counts = {y: ys.count(y) for y in set(ys)}
            signs += ys
            kappas += [len(ys) / (len(counts) * counts[y]) for y in ys]
        # Not a matrix product, for which oneDNN would keep a bfloat16 kernel for every S.
        margins_S = hidden_SK.new_tensor(signs) * (hidden_SK * self.indicator.weight).sum(dim=1)
        kappas_S = hidden_SK.new_tensor(kappas if self.settings.kappa == "balanced" else 1)
        return (kappas_S * torch.relu(1 - margins_S)).sum()

    def search(self, inputs: Any, settings: PhiSearchSettings) -> list[Caption]:
        return list(map(next, self.beams(inputs, settings)))

    def beams(
        self, inputs: Any, settings: PhiSearchSettings, include: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        """Section IV: first the phrases, then sentences around them."""
        seen, longest = self.see_jointly(inputs), self.settings.max_phrase_length
        decoder = jointly([member.phrase_decoder for member in self.members])
        sentence_decoder = jointly([member.sentence_decoder for member in self.members])

        candidates = Candidates.generate(decoder, seen, settings, longest)
        if include:
            parts = parts_of(include, decoder, seen, candidates, self.vocabulary, longest)
            candidates = with_parts(candidates, parts, (decoder, sentence_decoder), seen)
        sentences = SentenceSearch(
            sentence_decoder,
            self._margins,
            candidates,
            settings,
            self.settings.max_length,
            self.vocabulary,
        )
        beams = (IncludingSearch(sentences, parts) if include else sentences).beams(seen)
        return [sentences.captions(at, beam) for at, beam in enumerate(beams)]

    def _margins(self, hidden_NK: Tensor) -> Tensor:
        """The indicator's (N, 1), summed over the members, whose states lie side by side."""
        parts = hidden_NK.split([member.settings.width for member in self.members], 1)
        return torch.stack(
            [x.indicator(its) for x, its in zip(self.members, parts, strict=True)]
        ).sum(0)

    @torch.no_grad()
    def located(self, inputs: Any, captions: list[Caption]) -> list[Caption]:
        if not self.settings.attention:
            return captions
        lookers = [(member.phrase_decoder, member.see(inputs)) for member in self.members]
        return with_places(captions, lookers, self.vocabulary)


def _abbreviated(units: Units) -> list[int]:
    return [unit[-1] for unit in units]
