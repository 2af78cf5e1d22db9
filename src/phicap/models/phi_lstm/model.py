"""The two decoders and their joint loss (paper, section III).

Shapes: B images, R phrases, S steps of all sequences end to end, D features, K width.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.layers.decoder import Decoder
from phicap.limits import MAX_INCLUDED_WORDS
from phicap.models.base import CaptionModel, Loss
from phicap.models.phi_lstm.candidates import Candidates, Units, encode_phrases, phrases_of
from phicap.models.phi_lstm.including import IncludingSearch, parts_of, with_parts
from phicap.models.phi_lstm.refiner import PhraseRefiner
from phicap.models.phi_lstm.sentence_search import SentenceSearch
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary


class PhiLSTM(CaptionModel[Units]):
    Settings = PhiSettings
    Search = PhiSearchSettings
    reads_phrases = True
    settings: PhiSettings

    @property
    def most_included_words(self) -> int:
        return min(self.settings.max_length, MAX_INCLUDED_WORDS)

    def __init__(self, settings: PhiSettings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        self.phrase_decoder = Decoder(settings, vocabulary.size, feature_width)
        self.sentence_decoder = Decoder(settings, vocabulary.size, feature_width)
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

    def loss(self, features_BD: Tensor, examples: Sequence[Units]) -> Loss:
        """Equation 14, whose last term is the optimiser's weight decay."""
        features_BD = self.feature_input(features_BD)
        phrase_decoder, decoder = self.phrase_decoder, self.sentence_decoder
        sentences = [_abbreviated(units) for units in examples]
        inputs = decoder.embedding(decoder.ids(sentences))

        phrases, owners = phrases_of(examples)
        phrase_bits = inputs.new_zeros(())
        if phrases:
            hidden_SK, vectors_RK = encode_phrases(phrase_decoder, features_BD, phrases, owners)
            phrase_bits = phrase_decoder.bits(hidden_SK, phrase_decoder.targets(phrases))
            is_phrase = decoder.ids([len(unit) > 1 for unit in units] for units in examples).bool()
            inputs = inputs.masked_scatter(is_phrase[:, None], vectors_RK)  # equation 10

        hidden_SK = decoder.read(features_BD, inputs, [len(units) for units in examples])
        parts = {
            "phrases": phrase_bits,
            "sentence": decoder.bits(hidden_SK, decoder.targets(sentences)),  # equation 11
            "indicator": self._hinge(hidden_SK, examples),
        }
        return Loss(parts, len(hidden_SK) + sum(len(phrase) + 1 for phrase in phrases))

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

    def search(self, features_BD: Tensor, settings: PhiSearchSettings) -> list[Caption]:
        return list(map(next, self.beams(features_BD, settings)))

    def beams(
        self, features_BD: Tensor, settings: PhiSearchSettings, include: Sequence[str] = ()
    ) -> list[Iterator[Caption]]:
        """Section IV: first the phrases, then sentences around them."""
        features_BD, decoder = self.feature_input(features_BD), self.phrase_decoder
        longest = self.settings.max_phrase_length
        candidates = Candidates.generate(decoder, features_BD, settings, longest)
        if include:
            parts = parts_of(include, decoder, features_BD, candidates, self.vocabulary, longest)
            decoders = decoder, self.sentence_decoder
            candidates = with_parts(candidates, parts, decoders, features_BD)
        sentences = SentenceSearch(
            self.sentence_decoder, self.indicator, candidates, settings, self.settings.max_length
        )
        beams = (IncludingSearch(sentences, parts) if include else sentences).beams(features_BD)
        return [sentences.captions(at, beam, self.vocabulary) for at, beam in enumerate(beams)]


def _abbreviated(units: Units) -> list[int]:
    return [unit[-1] for unit in units]
