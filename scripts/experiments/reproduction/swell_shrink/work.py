"""One swell, and a shrink on it for each model and seed."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from phicap.launch.arguments import Overrides
from phicap.launch.overrides import compose_config
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import results_file
from phicap.pipelines.train import train
from reproduction.plan import refuse
from reproduction.swell_shrink.plan import CONV, PAPER, Model, System
from reproduction.work import in_processes

# Attention would bypass the summarizers, and the shortcut would put Mean inside each of them.
FIXED = {"model": "swell_shrink", "model.attention": "false", "model.shortcut": "false"}
FIXED |= {"model.region_encoder": "bilstm", "search.bs": "1"}
FIXED |= {"search.length_exponent": "1", "search.prior_weight": "0"}  # The paper's plain search.
FIXED |= {"search.support_weight": "0"}
PLANNED = (*FIXED, "seed", "run_dir", *(f"model.{key}" for key in Model._fields))


def run_all(
    systems: Sequence[System],
    overrides: Sequence[str],
    seeds: Sequence[int],
    runs: Path,
    split: str,
    at_once: int,
) -> dict[System, list[Path]]:
    """Each system's results file, for each seed."""
    refuse(overrides, PLANNED)
    models = list(dict.fromkeys(system.model for system in systems))
    # The first job's swell serves all. Conv reads boxes, so it gets a swell that has them.
    models.sort(key=lambda model: model != CONV.model)
    jobs = [(model, seed) for seed in seeds for model in models]
    folders = [runs / "-".join(map(str, model)) / f"seed{seed}" for model, seed in jobs]
    swell = Overrides.parse(overrides).get("model.swell.reuse")
    fixed, tasks = [f"{key}={value}" for key, value in FIXED.items()], []
    for (model, seed), folder in zip(jobs, folders, strict=True):
        own = [*fixed, *model.overrides, f"seed={seed}", f"run_dir={folder}"]
        reuse = [f"model.swell.reuse={swell}"] if swell else []
        values = compose_config([*overrides, *own, *reuse])
        tasks.append((folder, partial(_run, model, values, split)))
        swell = swell or str(folder)
    # The first job goes alone: it trains the swell, or at least fills the cache with its regions.
    done = [tasks[0][1](), *in_processes(tasks[1:], at_once)]
    return {system: [files[system] for files in done if system in files] for system in systems}


def _run(model: Model, values: dict[str, Any], split: str) -> dict[System, Path]:
    config = Config.parse(values)
    train(config)
    folder, device = Path(values["run_dir"]), {"device": config.device}
    systems = (system for system in PAPER if system.model == model)
    return {x: results_file(folder, split, device | {"search.bs": x.beam}) for x in systems}
