"""The training loop."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from phicap.errors import PhicapError
from phicap.layers.trainable import Trainable
from phicap.training.examples import Examples
from phicap.training.settings import TrainSettings, make_optimizer, make_schedule, uses_bfloat16

Figures = dict[str, float]

log = logging.getLogger(__name__)


def fit(
    model: Trainable[Any],
    train: Examples,
    val: Examples,
    val_cider: Callable[[], float] | None,
    settings: TrainSettings,
    on_epoch: Callable[[Figures], None],
) -> Figures:
    """Leaves `model` with its best epoch's weights, and returns that epoch's figures.

    A stage that cannot caption has no `val_cider`, and goes by its loss.
    The batch order and dropout draw on torch's global generator, which the caller seeds.
    """
    optimizer = make_optimizer(model.parameters(), settings)
    steps = settings.epochs * math.ceil(len(train) / settings.batch_size)
    schedule = make_schedule(optimizer, settings, steps)
    device = next(model.parameters()).device
    lowered = uses_bfloat16(settings, device)
    best: Figures = {}
    best_weights = {}

    for epoch in range(1, settings.epochs + 1):
        started, label = time.monotonic(), f"epoch {epoch}/{settings.epochs}"
        sums: Figures = defaultdict(float)
        tokens = 0
        model.train()
        for features, captions in train.batches(train.random_order(), settings.batch_size, label):
            with torch.autocast(device.type, torch.bfloat16) if lowered else nullcontext():
                loss = model.loss(features, captions)
            _require_finite(loss.mean.item(), "training", epoch, settings)
            optimizer.zero_grad()
            loss.mean.backward()
            if settings.max_gradient_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings.max_gradient_norm)
            if settings.max_gradient_value:
                torch.nn.utils.clip_grad_value_(model.parameters(), settings.max_gradient_value)
            optimizer.step()
            schedule.step()
            tokens += loss.tokens
            for name, part in loss.parts.items():
                sums[name] += part.item()

        figures = {"epoch": epoch, "loss": sum(sums.values()) / tokens}
        figures |= {f"loss_{name}": total / tokens for name, total in sums.items()}
        figures["val_loss"] = _mean_loss(model, val, settings.batch_size)
        _require_finite(figures["val_loss"], "validation", epoch, settings)
        if val_cider and settings.monitor == "cider":
            figures["val_cider"] = val_cider()
        figures["seconds"] = time.monotonic() - started
        on_epoch(figures)

        improved = not best or _merit(figures) > _merit(best)
        log.info("%s: %s%s", label, _summary(figures), ", the best so far" if improved else "")
        if improved:
            best, best_weights = figures, copy.deepcopy(model.state_dict())
        elif (
            settings.patience
            and settings.patience <= epoch - best["epoch"]
            and epoch < settings.epochs
        ):
            log.info("Stopping early: no better than epoch %d since.", best["epoch"])
            break

    model.load_state_dict(best_weights)
    return best


@torch.no_grad()
def _mean_loss(model: Trainable[Any], examples: Examples, batch_size: int) -> float:
    model.eval()
    batches = examples.batches(range(len(examples)), batch_size, "validating")
    losses = [model.loss(features, captions) for features, captions in batches]
    return sum(loss.mean.item() * loss.tokens for loss in losses) / sum(x.tokens for x in losses)


def _merit(figures: Figures) -> tuple[float, float]:
    """CIDEr-D where it is monitored. The loss decides otherwise, and between equals."""
    return figures.get("val_cider", 0), -figures["val_loss"]


def _summary(figures: Figures) -> str:
    cider = f", CIDEr-D {figures['val_cider']:.1f}" if "val_cider" in figures else ""
    return (
        f"loss {figures['loss']:.3f}, validation loss {figures['val_loss']:.3f}{cider}"
        f" ({figures['seconds']:.0f} s)"
    )


def _require_finite(loss: float, kind: str, epoch: int, settings: TrainSettings) -> None:
    if not math.isfinite(loss):
        raise PhicapError(
            f"The {kind} loss became {loss} in epoch {epoch}, so training stopped.\n"
            f"Lower train.learning_rate (now {settings.learning_rate}), or check the features."
        )
