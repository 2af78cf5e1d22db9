"""Self-critical training (Rennie et al., 2017): a model learns from its own captions' CIDEr-D.

As in Cornia et al. (2020), the captions are those of its beam, and their mean reward is the
baseline. So phi-LSTM is rewarded for what its two-stage search writes, phrases and sentence alike.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from phicap.chunking.pair import Pair
from phicap.layers.trainable import Loss, Trainable
from phicap.metrics.faults import dangles, repeats
from phicap.metrics.scores import Scorer
from phicap.metrics.statistics import Array
from phicap.models.base import BeamWidth, CaptionModel, SearchSettings
from phicap.settings import Settings
from phicap.text.caption import Caption
from phicap.text.tokens import tokenize
from phicap.training.settings import TrainSettings


class _StageSettings(TrainSettings):
    section = "self_critical"


class SelfCriticalSettings(Settings):
    epochs: NonNegativeInt = 0
    batch_size: PositiveInt = 32
    captions: Annotated[BeamWidth, Field(ge=2)] = 5
    learning_rate: PositiveFloat = 0.0002

    def for_loop(self, train: TrainSettings) -> TrainSettings:
        own = self.model_dump(exclude={"captions"})
        fixed = {"optimizer": "adamw", "schedule": "one_cycle", "monitor": "cider"}
        return _StageSettings.model_validate(train.model_dump() | own | fixed)


class SelfCritical(Trainable[int]):
    """An example is an image's place among the `references`."""

    def __init__(
        self,
        model: CaptionModel[Any],
        references: Sequence[Sequence[str]],
        search: SearchSettings,
        captions: int,
        tokenizer: str = "ptb",
    ) -> None:
        super().__init__()
        self.model, self.scorer = model, Scorer(references, tokenizer)
        self.search = search.model_copy(update={"bs": captions})

    def loss(self, inputs: Any, images: Sequence[int]) -> Loss:
        """Its value is minus the reward, and its gradient is the policy's."""
        beams = self._beams(inputs)
        captions = [caption for beam in beams for caption in beam]
        sizes = np.array([len(beam) for beam in beams])
        rows = np.arange(len(beams)).repeat(sizes)
        rewards = self.rewards([x.text for x in captions], [images[row] for row in rows.tolist()])
        baselines = np.bincount(rows, rewards) / sizes

        by_phrases = self.model.reads_phrases
        examples = [self.model.example(units_of(caption, by_phrases)) for caption in captions]
        scores = self.model.scores(inputs, examples, rows.tolist())
        gain = (scores.new_tensor((rewards - baselines[rows]) / sizes[rows]) * scores).sum()
        return Loss({"reward": gain.detach() - gain - float(baselines.sum())}, len(beams))

    def rewards(self, texts: Sequence[str], images: Sequence[int]) -> Array:
        """CIDEr-D pays for a dangling "with a", and for repeats. Here such a caption gets 0."""
        sound = [not (dangles(words) or repeats(words)) for words in map(tokenize, texts)]
        rewards: Array = self.scorer.each_cider(texts, images) * sound
        return rewards

    @torch.no_grad()
    def _beams(self, inputs: Any) -> list[list[Caption]]:
        """As in captioning: without dropout, and in float32."""
        self.model.eval()
        with torch.autocast(self.model.feature_input.mean.device.type, enabled=False):
            beams = [list(beam) for beam in self.model.beams(inputs, self.search)]
        self.model.train(self.training)
        return beams


def units_of(caption: Caption, by_phrases: bool) -> Pair:
    """Those that it was written in. Where "a a a" can be cut two ways, the phrase comes first."""
    words, units = caption.text.split(), []
    phrases = [phrase.text.split() for phrase in caption.phrases] if by_phrases else []
    for last in caption.sentence.split():
        is_phrase = phrases and phrases[0][-1] == last and words[: len(phrases[0])] == phrases[0]
        units.append(unit := tuple(phrases.pop(0) if is_phrase else words[:1]))
        words = words[len(unit) :]
    return Pair(tuple(units))
