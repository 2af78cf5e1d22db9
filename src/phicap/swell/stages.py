"""How the networks of a swell are trained."""

from typing import Any, ClassVar

from phicap.models.swell_shrink.settings import SwellSettings
from phicap.nn.trainable import Trainable
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainingSetup
from phicap.training.examples import Examples
from phicap.training.loop import Figures, fit
from phicap.training.settings import TrainSettings
from phicap.training.stage import Stage


class _SwellTrainSettings(TrainSettings):
    section: ClassVar[str] = "model.swell"


def fit_stage(
    part: Trainable[Any],
    train: Examples,
    val: Examples,
    epochs: int,
    swell: SwellSettings,
    training: TrainingSetup,
    folder: RunFolder,
    name: str,
) -> Figures:
    """Trains with an optimiser of its own, so that a sweep over `train` leaves the swell alone."""
    settings = _SwellTrainSettings(
        epochs=epochs,
        batch_size=swell.batch_size,
        optimizer="adamw",
        learning_rate=swell.learning_rate,
        schedule="one_cycle",
        weight_decay=0.01,
        beta1=0.9,
        epsilon=1e-8,
        val_images=None,
        halve_every=epochs,
        max_gradient_norm=5,
        max_gradient_value=None,
        monitor="loss",
        patience=None,
        precision=training.train.precision,
        checkpoint_minutes=training.train.checkpoint_minutes,
        accumulate=1,
        workers=training.train.workers,
        deterministic=training.train.deterministic,
    )
    stage = Stage(folder, name)
    return fit(part, train, val, None, settings, stage.curves.log_epoch, stage)
