"""The phrase decoder on its own: the first stage of training with refinement (section V-C)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from phicap.models.base import Loss, Refiner
from phicap.models.phi_lstm.candidates import Units, phrases_of, propose_phrases
from phicap.models.phi_lstm.settings import PhiSearchSettings

if TYPE_CHECKING:
    from phicap.models.phi_lstm.model import PhiLSTM


class PhraseRefiner(Refiner[Units]):
    def __init__(self, model: "PhiLSTM") -> None:
        """It shares the model's weights, so the whole model goes on from what is learnt here."""
        super().__init__(model.settings.refine_epochs)
        self.feature_input, self.patch_input = model.feature_input, model.patch_input
        self.see = model.see
        self.decoder = model.phrase_decoder
        self.vocabulary = model.vocabulary
        self.smoothing = model.settings.label_smoothing
        self.max_length = model.settings.max_phrase_length

    def loss(self, inputs: Any, examples: Sequence[Units]) -> Loss:
        phrases, owners = phrases_of(examples)
        if not phrases:
            return Loss({"phrases": 0 * self.decoder.start.sum()}, 1, {"phrases": 0})
        hidden = self.decoder.read_words(self.see(inputs), phrases, owners)
        bits = self.decoder.bits(hidden, self.decoder.targets(phrases), self.smoothing)
        return Loss({"phrases": bits}, len(hidden))

    def phrases(self, inputs: Any, settings: PhiSearchSettings) -> list[list[list[str]]]:
        beams = propose_phrases(self.decoder, self.see(inputs), settings, self.max_length)
        return [[self.vocabulary.decode(phrase.ids).split() for phrase in beam] for beam in beams]
