"""The `train` config, and the optimiser that it describes."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import optim
from torch.optim import lr_scheduler

from phicap.nn.trainable import Trainable
from phicap.utils.settings import Probability, Settings


class TrainSettings(Settings):
    section: ClassVar[str] = "train"
    """Where the config sets the batch size and the learning rate, for messages."""

    epochs: PositiveInt
    batch_size: PositiveInt
    optimizer: Literal["adamw", "rmsprop"]
    learning_rate: PositiveFloat
    schedule: Literal["one_cycle", "constant", "halving"]
    weight_decay: NonNegativeFloat
    max_gradient_norm: PositiveFloat | None
    monitor: Literal["cider", "loss"]
    val_images: PositiveInt | None
    patience: PositiveInt | None
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    beta1: Probability
    epsilon: PositiveFloat
    halve_every: PositiveInt
    max_gradient_value: PositiveFloat | None
    checkpoint_minutes: NonNegativeFloat
    accumulate: PositiveInt
    workers: NonNegativeInt | None
    deterministic: bool

    @property
    def part_size(self) -> int:
        """How many examples go through the model at once."""
        return -(-self.batch_size // self.accumulate)


class TextStageSettings(Settings):
    epochs: NonNegativeInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat

    def for_loop(self, train: TrainSettings) -> TrainSettings:
        return _TextLoop.model_validate(
            train.model_dump() | self.model_dump() | {"monitor": "loss"}
        )


class _TextLoop(TrainSettings):
    section = "text_stage"


def product_type(settings: TrainSettings, device: torch.device) -> torch.dtype:
    """Without instructions for it, bfloat16 is many times slower than float32."""
    if settings.precision != "auto":
        chosen: torch.dtype = getattr(torch, settings.precision)
        return chosen
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def make_optimizer(model: Trainable[Any], settings: TrainSettings) -> optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    weights = model.parameter_groups(rate)
    if settings.optimizer == "rmsprop":
        # The gradient of Eq. 14's λ‖θ‖² is 2λθ.
        return optim.RMSprop(weights, lr=rate, eps=settings.epsilon, weight_decay=2 * decay)
    betas = (settings.beta1, 0.999)
    return optim.AdamW(weights, rate, betas, settings.epsilon, weight_decay=decay, fused=True)


def make_schedule(
    optimizer: optim.Optimizer, settings: TrainSettings, steps: int
) -> lr_scheduler.LRScheduler:
    if settings.schedule == "constant":
        return lr_scheduler.ConstantLR(optimizer, factor=1)
    if settings.schedule == "halving":
        return lr_scheduler.StepLR(optimizer, steps // settings.epochs * settings.halve_every, 0.5)
    peaks = [group["lr"] for group in optimizer.param_groups]
    return lr_scheduler.OneCycleLR(optimizer, peaks, steps, cycle_momentum=False)
