"""Saves a stage of training in a run folder, and resumes it from there."""

import logging
import time

from phicap.errors import first_line
from phicap.runs.checkpoint import Checkpoint, unusable
from phicap.runs.curves import Curves
from phicap.runs.folder import RunFolder
from phicap.training.state import TrainingState
from phicap.utils import ranks

log = logging.getLogger(__name__)


class Stage:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.curves = Curves(folder, name)
        self._saved_at = time.monotonic()
        self._saved_epoch_and_step = (0, 0)

    def resume(self, state: TrainingState) -> None:
        """Puts `state` and the curves where the checkpoint is, or else at the start."""
        parameters = list(state.trained_parameters())
        checkpoint = ranks.on_first(lambda: Checkpoint.read(self.folder, self.name, parameters))
        if checkpoint:
            try:
                state.restore(checkpoint)
            except (RuntimeError, ValueError, TypeError, KeyError) as error:
                raise unusable(self.folder, self.name, first_line(error)) from error
            log.info("Resuming the %s stage after %s.", self.name, _place(state))
        self._saved_epoch_and_step = state.position.epoch, state.position.step
        self.curves.open_at(*self._saved_epoch_and_step)

    def is_due(self, minutes: float) -> bool:
        return time.monotonic() - self._saved_at >= 60 * minutes

    def save(self, state: TrainingState, stopping: bool = False) -> None:
        epoch_and_step = state.position.epoch, state.position.step
        if epoch_and_step != self._saved_epoch_and_step:
            checkpoint = state.checkpoint()
            ranks.on_first(lambda: checkpoint.write(self.folder, self.name))
            self._saved_at = time.monotonic()
            self._saved_epoch_and_step = epoch_and_step
        if stopping:
            log.info("Saved the %s stage after %s.", self.name, _place(state))


def _place(state: TrainingState) -> str:
    epochs, steps = divmod(state.position.step, state.steps_per_epoch)
    if not steps:
        return f"epoch {epochs}"
    return f"step {steps} of {state.steps_per_epoch} in epoch {epochs + 1}"
