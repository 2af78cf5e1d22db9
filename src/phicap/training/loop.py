"""Trains a model epoch by epoch, validates it, and keeps its best weights."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from phicap.errors import DivergedError
from phicap.nn.trainable import Trainable
from phicap.training.across_ranks import gradient_for
from phicap.training.examples import Examples
from phicap.training.loader import batches
from phicap.training.order import draw_order, order_from
from phicap.training.settings import TrainSettings
from phicap.training.signals import HeldSignals
from phicap.training.stage import Stage
from phicap.training.state import Figures as Figures
from phicap.training.state import Position, TrainingState
from phicap.training.step import Gradient, require_finite, train_step
from phicap.utils.devices import deterministic_kernels, memory_set_by, without_tf32
from phicap.utils.progress import in_batches, shared_batches

STEPS_PER_LINE = 50

log = logging.getLogger(__name__)


def fit(
    model: Trainable[Any],
    train: Examples,
    val: Examples | None,
    val_cider: Callable[[], float] | None,
    settings: TrainSettings,
    on_epoch: Callable[[Figures], None],
    stage: Stage | None = None,
) -> Figures:
    """Leaves `model` with its best epoch's weights, and returns that epoch's figures.

    A stage that cannot caption has no `val_cider`, and goes by its loss on `val`. With a `stage`,
    it saves as it goes, and goes on from what was saved. The batch order and dropout draw on
    torch's global generator, which the caller seeds.
    """
    state = TrainingState(model, settings, len(train))
    exactly = without_tf32 if state.precision == torch.float32 else nullcontext
    repeatably = deterministic_kernels if settings.deterministic else nullcontext
    try:
        if stage:
            stage.resume(state)
        gradient = gradient_for(model, state.precision, state.scaler)
        position = state.position
        while not _is_over(position, settings):
            memory = memory_set_by(f"{settings.section}.batch_size", settings.batch_size)
            with memory, exactly(), repeatably():
                _train_epoch(state, gradient, train, stage)
                started = time.monotonic()
                figures = _epoch_figures(position, train.unit)
                if val:
                    figures["val_loss"] = _mean_loss(model, val, settings.part_size)
                    require_finite(figures["val_loss"], "validation")
            if val_cider and settings.monitor == "cider":
                figures["val_cider"] = val_cider()
            figures["seconds"] = position.seconds + time.monotonic() - started
            on_epoch(figures)
            _finish_epoch(state, figures)
        if stage:
            stage.save(state)
    except DivergedError as error:
        raise DivergedError(
            f"{error} Training stopped in epoch {state.position.epoch + 1}.\n"
            f"Lower {settings.section}.learning_rate (now {settings.learning_rate}), "
            "or check the features."
        ) from error
    finally:
        if stage:
            stage.curves.close()
    model.load_state_dict(state.best_weights)
    return position.best


def _train_epoch(
    state: TrainingState, gradient: Gradient, train: Examples, stage: Stage | None
) -> None:
    """Trains what is left of the current epoch.

    The epoch is saved before validation, so a signal may cut validation short without loss.
    """
    position = state.position
    settings = state.settings
    steps_done = position.step - position.epoch * state.steps_per_epoch
    if steps_done == 0:
        state.epoch_seed, order = draw_order(train)
    else:
        order = order_from(state.epoch_seed, train)
    label = f"epoch {position.epoch + 1}/{settings.epochs}"
    size = settings.batch_size
    first = steps_done * size
    started = time.monotonic() - position.seconds
    state.model.train()
    loading = batches(
        train, order, size, first, settings.accumulate, settings.workers, state.device
    )
    with loading as prepared, HeldSignals() as signals:
        for batch in in_batches(range(len(train)), size, label, train.unit, first):
            rate = state.optimizer.param_groups[0]["lr"]
            wants_stop = bool(signals.waiting)
            wants_save = bool(stage and stage.is_due(settings.checkpoint_minutes))
            loss = train_step(state, gradient, next(prepared), len(batch), (wants_stop, wants_save))
            position.seconds = time.monotonic() - started
            # All ranks must stop or save at the same step, so they act on any rank's wish.
            stopping, saving = loss.flags
            if stage and position.step % STEPS_PER_LINE == 1:
                line = {"epoch": position.epoch + 1, "step": position.step, "learning_rate": rate}
                stage.curves.log_step(line | _losses(loss.parts, loss.tokens))
            if stage and (stopping or saving):
                stage.save(state, stopping)
            if stopping:
                signals.pass_on()
        if stage:
            stage.save(state, bool(signals.waiting))


def _finish_epoch(state: TrainingState, figures: Figures) -> None:
    """Moves on to the next epoch, and keeps the weights if they are the best so far."""
    position = state.position
    position.epoch += 1
    position.sums = {}
    position.tokens = 0
    position.seconds = 0
    summary = _summary(figures)
    if not position.best or _merit(figures) > _merit(position.best):
        state.keep_as_best(figures)
        summary += ", the best so far"
    log.info("epoch %d/%d: %s", position.epoch, state.settings.epochs, summary)


def _is_over(position: Position, settings: TrainSettings) -> bool:
    if position.epoch >= settings.epochs:
        return True
    if not position.best or not settings.patience:
        return False
    # More epochs raise the one-cycle rate again, which sets the scores back for a while.
    waiting_since = max(position.best["epoch"], position.lengthened_at)
    is_stale = position.epoch - waiting_since >= settings.patience
    if is_stale:
        log.info("Stopping early: no better than epoch %d since.", position.best["epoch"])
    return is_stale


def _epoch_figures(position: Position, unit: str) -> Figures:
    return {
        "epoch": position.epoch + 1,
        "step": position.step,
        **_losses(position.sums, position.tokens),
        f"{unit}_per_second": position.examples / position.seconds,
    }


def _losses(sums: Figures, tokens: int) -> Figures:
    parts = {f"loss_{name}": total / tokens for name, total in sums.items()}
    return {"loss": sum(sums.values()) / tokens} | parts


@torch.no_grad()
def _mean_loss(model: Trainable[Any], examples: Examples, batch_size: int) -> float:
    def loss_of(batch: Sequence[int]) -> list[tuple[float, int]]:
        loss = model(*examples.batch(batch, next(model.parameters()).device))
        return [(loss.mean.item(), loss.tokens)]

    model.eval()
    losses = shared_batches(loss_of, range(len(examples)), batch_size, "validating", examples.unit)
    return sum(mean * tokens for mean, tokens in losses) / sum(tokens for _, tokens in losses)


def _merit(figures: Figures) -> tuple[float, float]:
    """Ranks an epoch by its CIDEr-D if that is monitored, and then by its validation loss."""
    return figures.get("val_cider", 0), -figures.get("val_loss", 0)


def _summary(figures: Figures) -> str:
    forms = {
        "loss": "loss {:.3f}",
        "val_loss": "validation loss {:.3f}",
        "val_cider": "CIDEr-D {:.1f}",
    }
    known = ", ".join(form.format(figures[key]) for key, form in forms.items() if key in figures)
    return f"{known} ({figures['seconds']:.0f} s)"
