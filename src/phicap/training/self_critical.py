"""Self-critical training (Rennie et al., 2017): a model learns from its own captions' CIDEr-D.

As in Cornia et al. (2020), the captions are those of its beam, and their mean reward is the
baseline. So phi-LSTM is rewarded for what its two-stage search writes, phrases and sentence alike.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from phicap.inputs.batch import ImageBatch
from phicap.metrics.faults import dangles, repeats
from phicap.metrics.scores import Scorer
from phicap.metrics.statistics import Array
from phicap.models.base import CaptionModel
from phicap.models.settings import SearchSettings
from phicap.nn.trainable import Loss, Trainable
from phicap.text.tokens import tokenize
from phicap.training.settings import TrainSettings
from phicap.utils.settings import BeamWidth, Settings


class _StageSettings(TrainSettings):
    section = "self_critical"


class SelfCriticalSettings(Settings):
    epochs: NonNegativeInt
    batch_size: PositiveInt
    captions: Annotated[BeamWidth, Field(ge=2)]
    learning_rate: PositiveFloat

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

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return self.model.parameter_groups(learning_rate)

    def forward(self, images: ImageBatch, places: Sequence[int]) -> Loss:
        """Its value is minus the reward, and its gradient is the policy's."""
        beams = self._beams(images)
        texts, examples = zip(*(found for beam in beams for found in beam), strict=True)
        sizes = np.array([len(beam) for beam in beams])
        rows = np.arange(len(beams)).repeat(sizes)
        rewards = self.rewards(texts, [places[row] for row in rows.tolist()])
        baselines = np.bincount(rows, rewards) / sizes

        scores = self.model.scores(images, examples, images.index.new_tensor(rows))
        gain = (scores.new_tensor((rewards - baselines[rows]) / sizes[rows]) * scores).sum()
        return Loss({"reward": gain.detach() - gain - float(baselines.sum())}, len(beams))

    def rewards(self, texts: Sequence[str], images: Sequence[int]) -> Array:
        """CIDEr-D pays for a dangling "with a", and for repeats. Here such a caption gets 0."""
        sound = [not (dangles(words) or repeats(words)) for words in map(tokenize, texts)]
        rewards: Array = self.scorer.each_cider(texts, images) * sound
        return rewards

    @torch.no_grad()
    def _beams(self, images: ImageBatch) -> list[list[tuple[str, Any]]]:
        """As in captioning: without dropout, and in float32."""
        self.model.eval()
        with torch.autocast(self.model.device.type, enabled=False):
            beams = self.model.beam_examples(images, self.search)
        self.model.train(self.training)
        return beams


def takes_self_critical(model: CaptionModel[Any]) -> bool:
    return type(model).scores is not CaptionModel.scores
