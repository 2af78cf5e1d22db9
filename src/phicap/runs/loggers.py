"""Logs to Weights & Biases and MLflow, which take server and project from their own variables."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from phicap.errors import PhicapError, first_line
from phicap.runs.folder import RunFolder
from phicap.utils import ranks
from phicap.utils.settings import flatten

Logger = Callable[[Mapping[str, float], str, int], None]
"""A logger takes figures, the name of their stage, and their step in that stage."""
PROJECT = "phicap"


def require_loggers(names: Sequence[str]) -> None:
    for name in names:
        if not find_spec(name):
            raise PhicapError(f"loggers=[{name}] needs that package: pip install {name}")


@contextmanager
def logging_to(
    names: Sequence[str], folder: RunFolder, config: Mapping[str, Any]
) -> Iterator[RunFolder]:
    """Yields the folder with loggers for its curves. A resumed run keeps its loggers' ids."""
    with ExitStack() as stack:
        loggers = []
        for name in dict.fromkeys(names if ranks.rank() == 0 else ()):
            ids = folder.record().get("loggers", {})
            try:
                ids[name], logger = stack.enter_context(
                    OPENERS[name](folder, config, ids.get(name))
                )
            except Exception as error:  # Each service has its own errors for logins and servers.
                raise PhicapError(f"Cannot log to {name}: {first_line(error)}") from error
            folder.note(loggers=ids)
            loggers.append(logger)
        yield replace(folder, loggers=tuple(loggers))


@contextmanager
def _wandb(
    folder: RunFolder, config: Mapping[str, Any], known: str | None
) -> Iterator[tuple[str, Logger]]:
    import wandb

    defaults = {
        "WANDB_PROJECT": ("project", PROJECT),
        "WANDB_RUN_ID": ("id", known or uuid.uuid4().hex[:12]),
        "WANDB_RESUME": ("resume", "allow"),
        "WANDB_NAME": ("name", _name(folder)),
        # W&B's own process writes there, and it stays in the folder in which it was started.
        "WANDB_DIR": ("dir", folder.path.resolve()),
    }
    options: dict[str, Any] = {
        option: os.environ.get(variable) or value for variable, (option, value) in defaults.items()
    }
    stages = set()
    with wandb.init(config=dict(config), allow_val_change=True, **options) as run:

        def log(figures: Mapping[str, float], stage: str, step: int) -> None:
            if stage not in stages:  # Each stage counts its steps from 0.
                run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
                stages.add(stage)
            with_step = {**figures, "step": step}
            run.log({f"{stage}/{key}": value for key, value in with_step.items()})

        yield run.id, log


@contextmanager
def _mlflow(
    folder: RunFolder, config: Mapping[str, Any], known: str | None
) -> Iterator[tuple[str, Logger]]:
    import mlflow

    experiment = None if known else os.environ.get("MLFLOW_EXPERIMENT_ID") or _experiment_id()
    with mlflow.start_run(known, experiment, run_name=_name(folder)) as run:
        if not known:  # MLflow lets no parameter change.
            mlflow.log_params(flatten(config))

        def log(figures: Mapping[str, float], stage: str, step: int) -> None:
            mlflow.log_metrics({f"{stage}/{key}": value for key, value in figures.items()}, step)

        yield run.info.run_id, log


def _experiment_id() -> str:
    """Finds or creates the MLflow experiment, and returns its id.

    `mlflow.set_experiment` would do so too, but would change the caller's runs and variables.
    """
    import mlflow

    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or PROJECT
    if not mlflow.get_experiment_by_name(name):
        with suppress(mlflow.MlflowException):  # Another job of the sweep may just have made it.
            return str(mlflow.create_experiment(name))
    experiment = mlflow.get_experiment_by_name(name)
    if not experiment:
        raise PhicapError(f"The experiment {name} cannot be made.")
    return str(experiment.experiment_id)


def _name(folder: RunFolder) -> str:
    """Names a run after its folder. A sweep's job has only a number, so its sweep is added."""
    path = folder.path.resolve()
    return f"{path.parent.name}/{path.name}" if path.name.isdigit() else path.name


OPENERS = {"wandb": _wandb, "mlflow": _mlflow}
