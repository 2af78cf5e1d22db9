"""Holds all that training changes, so that a run resumes as if it had never stopped."""

import copy
import math
import warnings
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from phicap.nn.trainable import Trainable
from phicap.runs.checkpoint import Checkpoint
from phicap.training.order import EpochSeed
from phicap.training.settings import TrainSettings, make_optimizer, make_schedule, product_type
from phicap.utils import ranks

Figures = dict[str, float]


@dataclass
class Position:
    examples: int
    epoch: int = 0
    """This many epochs have been trained and validated."""
    step: int = 0
    best: Figures = field(default_factory=dict)
    planned: int = 0
    """The run is to have this many epochs."""
    lengthened_at: int = 0
    """It had finished this many when `planned` last grew."""
    # The remaining fields are totals of the epoch under way.
    sums: Figures = field(default_factory=dict)
    tokens: int = 0
    seconds: float = 0


class TrainingState:
    def __init__(self, model: Trainable[Any], settings: TrainSettings, examples: int) -> None:
        self.model = model
        self.settings = settings
        self.device = next(model.parameters()).device
        self.steps_per_epoch = math.ceil(examples / settings.batch_size)
        self.optimizer = make_optimizer(model, settings)
        steps = settings.epochs * self.steps_per_epoch
        self.schedule = make_schedule(self.optimizer, settings, steps)
        self.precision = product_type(settings, self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)
        self.position = Position(examples, planned=settings.epochs)
        self.epoch_seed: EpochSeed = {}
        self.best_weights: dict[str, Tensor] = {}
        _part_from_first_rank()

    def keep_as_best(self, figures: Figures) -> None:
        self.position.best = figures
        self.best_weights = copy.deepcopy(self.model.state_dict())

    def checkpoint(self) -> Checkpoint:
        groups = {
            "weights": self.model.state_dict(),
            "best": self.best_weights,
            "optimizer": self._optimizer_tensors(),
            "epoch": dict(self.epoch_seed),
        }
        kinds = {"cpu", self.device.type}
        random_states = {kind: self._random_state(kind) for kind in kinds}
        for rank, states in enumerate(ranks.gathered(random_states)):
            groups[f"random-{rank}"] = states
        facts = {"position": asdict(self.position), "scaler": self.scaler.state_dict()}
        return Checkpoint(groups, facts)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Loads a checkpoint, which may be from another device or another number of ranks."""
        groups = checkpoint.groups
        position = Position(**checkpoint.facts["position"])
        examples = self.position.examples
        if position.examples != examples:
            raise ValueError(
                f"it trained on {position.examples:,} examples, and now on {examples:,}"
            )
        if 0 < position.planned < self.settings.epochs:
            position.lengthened_at = position.epoch
        position.planned = self.settings.epochs
        self.position = position
        self.epoch_seed = groups["epoch"]
        self.model.load_state_dict(groups["weights"])
        self.best_weights = groups.get("best", {})
        self._restore_optimizer(groups.get("optimizer", {}))
        if checkpoint.facts["scaler"]:
            self.scaler.load_state_dict(checkpoint.facts["scaler"])
        self._replay_schedule()
        self._restore_random_states(groups)

    def trained_parameters(self) -> dict[str, Tensor]:
        """Returns the parameters that are trained by their names, in the optimiser's order."""
        named = self.model.named_parameters(remove_duplicate=False)
        names: dict[Tensor, str] = {}
        # A parameter that layers share takes the first of its names in the alphabet.
        for name, parameter in sorted(named, key=itemgetter(0)):
            names.setdefault(parameter, name)
        groups = self.optimizer.param_groups
        trained = [parameter for group in groups for parameter in group["params"]]
        # One that is in no layer of the model has only its position to be known by.
        return {
            names.get(parameter, f"unnamed-{position}"): parameter
            for position, parameter in enumerate(trained)
        }

    def _optimizer_tensors(self) -> dict[str, Tensor]:
        """Returns the optimiser's state under flat keys, such as `decoder.start/exp_avg`."""
        names = list(self.trained_parameters())
        tensors = {}
        for position, moments in self.optimizer.state_dict()["state"].items():
            for moment, tensor in moments.items():
                tensors[f"{names[position]}/{moment}"] = tensor
        return tensors

    def _restore_optimizer(self, tensors: dict[str, Tensor]) -> None:
        trained = self.trained_parameters()
        positions = {name: position for position, name in enumerate(trained)}
        optimizer = self.optimizer.state_dict()
        for key, tensor in tensors.items():
            name, _, moment = key.rpartition("/")
            if name not in positions:
                raise ValueError(f"it trained {name}, which the model does not train")
            if tensor.ndim and tensor.shape != trained[name].shape:
                raise ValueError(f"its {moment} does not have the shape of {name}")
            optimizer["state"].setdefault(positions[name], {})[moment] = tensor
        self.optimizer.load_state_dict(optimizer)

    def _replay_schedule(self) -> None:
        """Replays the schedule's steps, so that it stretches when more epochs are asked for."""
        # torch warns of a schedule that steps before its optimiser has.
        with warnings.catch_warnings(action="ignore"):
            for _ in range(self.position.step):
                self.schedule.step()

    def _restore_random_states(self, groups: dict[str, dict[str, Tensor]]) -> None:
        """Restores this rank's generators. A new rank derives its own from the first rank's."""
        saved = groups.get(f"random-{ranks.rank()}")
        for kind, state in (saved or groups["random-0"]).items():
            if kind == "cpu":
                torch.set_rng_state(state)
            elif kind == self.device.type:
                torch.get_device_module(kind).set_rng_state(state, self.device)
        if not saved:
            _part_from_first_rank()

    def _random_state(self, kind: str) -> Tensor:
        if kind == "cpu":
            return torch.get_rng_state()
        state: Tensor = torch.get_device_module(kind).get_rng_state(self.device)
        return state


def _part_from_first_rank() -> None:
    """Reseeds the other ranks, which would otherwise drop out the same units as the first."""
    if ranks.rank():
        torch.manual_seed(int(torch.randint(2**62, ())) + ranks.rank())
