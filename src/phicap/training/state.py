"""All that training changes, so that a checkpoint of it goes on as if nothing had happened."""

import copy
import math
import warnings
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from phicap.nn.trainable import Trainable
from phicap.runs.checkpoint import Checkpoint
from phicap.training.settings import TrainSettings, make_optimizer, make_schedule, product_type
from phicap.utils import ranks

Figures = dict[str, float]


@dataclass
class Position:
    examples: int
    epoch: int = 0
    """How many are trained and validated."""
    step: int = 0
    best: Figures = field(default_factory=dict)
    # Of the epoch under way:
    sums: Figures = field(default_factory=dict)
    tokens: int = 0
    seconds: float = 0


class TrainingState:
    def __init__(self, model: Trainable[Any], settings: TrainSettings, examples: int) -> None:
        self.model, self.settings = model, settings
        self.device = next(model.parameters()).device
        self.steps_per_epoch = math.ceil(examples / settings.batch_size)
        self.optimizer = make_optimizer(model, settings)
        steps = settings.epochs * self.steps_per_epoch
        self.schedule = make_schedule(self.optimizer, settings, steps)
        self.precision = product_type(settings, self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)
        self.position = Position(examples)
        self.order: list[int] = []
        self.best_weights: dict[str, Tensor] = {}
        _part_from_first_rank()

    def keep_as_best(self, figures: Figures) -> None:
        self.position.best, self.best_weights = figures, copy.deepcopy(self.model.state_dict())

    def checkpoint(self) -> Checkpoint:
        moments = self.optimizer.state_dict()["state"]
        groups = {
            "weights": self.model.state_dict(),
            "best": self.best_weights,
            "optimizer": {f"{at}/{x}": y for at, each in moments.items() for x, y in each.items()},
            "epoch": {"order": torch.tensor(self.order, dtype=torch.int32)},
        }
        kinds = {"cpu", self.device.type}
        for rank, states in enumerate(ranks.gathered({x: self._random_state(x) for x in kinds})):
            groups[f"random-{rank}"] = states
        facts = {"position": asdict(self.position), "scaler": self.scaler.state_dict()}
        return Checkpoint(groups, facts)

    def restore(self, checkpoint: Checkpoint) -> None:
        """The checkpoint may be from another device, or from another number of ranks."""
        groups, position = checkpoint.groups, Position(**checkpoint.facts["position"])
        if position.examples != (now := self.position.examples):
            raise ValueError(f"it trained on {position.examples:,} examples, and now on {now:,}")
        self.position, self.order = position, groups["epoch"]["order"].tolist()
        self.model.load_state_dict(groups["weights"])
        self.best_weights = groups.get("best", {})
        optimizer = self.optimizer.state_dict()
        for key, tensor in groups.get("optimizer", {}).items():
            at, name = key.split("/")
            optimizer["state"].setdefault(int(at), {})[name] = tensor
        self.optimizer.load_state_dict(optimizer)
        if checkpoint.facts["scaler"]:
            self.scaler.load_state_dict(checkpoint.facts["scaler"])
        # Replayed, not stored, so that a schedule stretches when more epochs are asked for.
        with warnings.catch_warnings(action="ignore"):  # Of steps before the optimiser's first.
            for _ in range(position.step):
                self.schedule.step()
        own = groups.get(f"random-{ranks.rank()}")
        for kind, state in (own or groups["random-0"]).items():
            if kind == "cpu":
                torch.set_rng_state(state)
            elif kind == self.device.type:
                torch.get_device_module(kind).set_rng_state(state, self.device)
        if not own:
            _part_from_first_rank()

    def _random_state(self, kind: str) -> Tensor:
        if kind == "cpu":
            return torch.get_rng_state()
        state: Tensor = torch.get_device_module(kind).get_rng_state(self.device)
        return state


def _part_from_first_rank() -> None:
    """Ranks start from one seed, and would otherwise drop out the same units."""
    if ranks.rank():
        torch.manual_seed(int(torch.randint(2**62, ())) + ranks.rank())
