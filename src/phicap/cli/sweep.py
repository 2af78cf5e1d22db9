"""`phicap train -m`: Hydra's sweeper and launcher, with a run folder for each job."""

import logging
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from phicap.cli.overrides import CONFIGS, hydra_errors, plain_config, take_paths
from phicap.cli.train import train_and_print
from phicap.errors import PhicapError
from phicap.runs.folder import RunFolder, new_folder

log = logging.getLogger(__name__)


def sweep(overrides: Sequence[str]) -> int:
    """`run_dir` names the sweep's folder, and the jobs are numbered inside it."""
    paths, rest = take_paths(overrides)
    root = Path(paths.get("run_dir") or new_folder("sweep"))
    if RunFolder(root).started:
        raise PhicapError(f"{root} is a run. With -m, run_dir names a folder for all the jobs.")
    done: list[str] = []
    failed: list[str] = []
    unreadable: list[int] = []

    @hydra.main(f"pkg://{CONFIGS}", "config", version_base="1.3")
    def job(config: DictConfig) -> float | None:
        about = HydraConfig.get()
        name = f"{about.job.num} ({' '.join(about.overrides.task)})"
        log.info("Job %s", name)
        try:
            run_dir = str(root / str(about.job.num))
            outcome = train_and_print(plain_config(config, {**paths, "run_dir": run_dir}))
        except PhicapError as error:
            log.error("%s", error)
            failed.append(name)
            raise
        done.append(name)
        unreadable.append(outcome.unreadable)
        return outcome.cider  # Which Hydra's sweepers can optimise.

    folder = QuotedString(str(root).replace("${", r"\${"), Quote.single).with_quotes()
    arguments = ["phicap", "--multirun", *rest, f"hydra.sweep.dir={folder}"]
    # Hydra's sweeps have no entry but the command line, and by default print errors and exit.
    with patch.object(sys, "argv", arguments), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            with hydra_errors(rest):
                job()
        except PhicapError:
            if not paths.get("run_dir") and not any(root.glob("*/*")):
                shutil.rmtree(root)  # It was made above, and no job has written to it.
            if not failed:  # The overrides themselves are wrong.
                raise
    if failed:
        log.error("%d of %d jobs failed: %s.", len(failed), len(failed + done), ", ".join(failed))
        return 1 if done else 2
    return 1 if any(unreadable) else 0
