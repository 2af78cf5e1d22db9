"""The phrase decoder on its own: the first stage of training with refinement (section V-C)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch import Tensor

from phicap.models.base import Loss, Refiner
from phicap.models.phi_lstm.candidates import Units, phrases_of, propose_phrases
from phicap.models.phi_lstm.settings import PhiSearchSettings

if TYPE_CHECKING:
    from phicap.models.phi_lstm.model import PhiLSTM


class PhraseRefiner(Refiner[Units]):
    def __init__(self, model: "PhiLSTM") -> None:
        """It shares the model's weights, so the whole model goes on from what is learnt here."""
        super().__init__(model.settings.refine_epochs)
        self.feature_input = model.feature_input
        self.decoder = model.phrase_decoder
        self.vocabulary = model.vocabulary
        self.max_length = model.settings.max_phrase_length

    def loss(self, features_BD: Tensor, examples: Sequence[Units]) -> Loss:
        phrases, owners = phrases_of(examples)
        if not phrases:
            return Loss({"phrases": 0 * self.decoder.start.sum()}, 1, {"phrases": 0})
        hidden = self.decoder.read_words(self.feature_input(features_BD), phrases, owners)
        bits = self.decoder.bits(hidden, self.decoder.targets(phrases))
        return Loss({"phrases": bits}, len(hidden))

    def phrases(self, features_BD: Tensor, settings: PhiSearchSettings) -> list[list[list[str]]]:
        features_BD = self.feature_input(features_BD)
        beams = propose_phrases(self.decoder, features_BD, settings, self.max_length)
        return [[self.vocabulary.decode(phrase.ids).split() for phrase in beam] for beam in beams]
