"""Runs `phicap train -m` through Hydra's sweeper and launcher, with a run folder for each job."""

import logging
import shutil
import traceback
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from phicap.errors import PhicapError, first_line
from phicap.launch.arguments import Override, Overrides
from phicap.launch.overrides import (
    chosen_files,
    hydra_errors,
    hydras_arguments,
    is_for_hydra,
    merged,
    own_hydra,
    plain_config,
)
from phicap.launch.submitit_jobs import LOST, NO_SCORE, own_launchers, tasks_as_ranks, with_requeues
from phicap.metrics import few_images
from phicap.runs.folder import RunFolder, new_folder
from phicap.utils import ranks
from phicap.utils.files import explained, read_json, write_json

if TYPE_CHECKING:
    from phicap.pipelines.train import Outcome

Train = Callable[[dict[str, Any], Overrides], "Outcome"]
"""Such a function trains one job from its config and overrides, perhaps on another machine."""
# A job may run on another machine, so it reports through a file in the sweep's folder.
REPORTS = ".jobs"
KILLED = "it was stopped from outside: cancelled, or out of time or memory"
UNBEGUN = "it was cancelled, or failed, before it began"

log = logging.getLogger(__name__)


class Sweep(NamedTuple):
    folder: Path
    runs: list[Path]
    failed: list[str]
    unreadable: int


def sweep(overrides: Overrides, train: Train, set_up: Callable[[], None] = lambda: None) -> Sweep:
    """Trains a job for each combination of overrides, in numbered folders inside `run_dir`.

    `set_up` is called first in each job's process.
    """
    _, launched_ranks = ranks.launched()
    if max(launched_ranks, ranks.srun_tasks()) > 1:
        raise PhicapError(
            "-m does not go with torchrun, or with several tasks of srun. For a sweep whose jobs "
            "have several GPUs, start it once, and add hydra/launcher=slurm_4gpu."
        )
    overrides = overrides.without_repeats()
    _require_known_keys(overrides)
    root = Path(overrides.get("run_dir") or new_folder("sweep"))
    if RunFolder(root).started:
        raise PhicapError(f"{root} is a run. With -m, run_dir names a folder for all the jobs.")
    _require_own_summary(root / "multirun.yaml")
    for folder in (REPORTS, LOST):
        shutil.rmtree(root / folder, ignore_errors=True)

    def job(config: DictConfig) -> float:
        set_up()
        return _run_job(config, root, overrides, train)

    sweep_folder = Overrides.of({"hydra.sweep.dir": root})
    arguments = with_requeues(hydras_arguments(overrides + sweep_folder))
    log.info("The sweep's runs go to %s.", root)
    try:
        # `@hydra.main` will not do: its command line fails on Python 3.14, and it exits on errors.
        with hydra_errors(), own_hydra() as hydra, own_launchers():
            hydra.multirun("config", job, arguments)
    except PhicapError:  # The overrides themselves are wrong.
        if not overrides.get("run_dir") and not any(root.glob("*/*")):
            shutil.rmtree(root)  # It was made above, and no job has written to it.
        raise
    return _summarize(root)


def _require_known_keys(overrides: Overrides) -> None:
    """Refuses a key that some job's config would lack, before any job begins."""
    alternatives = []
    for override in overrides:
        if not override.is_swept:
            alternatives.append([override])
        elif not is_for_hydra(override):  # Its values do not change which keys there are.
            alternatives.append([Override(override.key, None, override.prefix)])
        elif options := override.value.options:
            alternatives.append([Override(override.key, name, override.prefix) for name in options])
    for combination in map(Overrides, product(*alternatives)):
        merged(chosen_files(combination), combination)


def _require_own_summary(path: Path) -> None:
    """Hydra overwrites this file, so it must be that of an earlier sweep."""
    if path.exists() and not path.read_bytes().startswith(b"hydra:"):
        raise PhicapError(f"A sweep would overwrite {path}. Choose another run_dir.")


def _overrides_of_job(of_sweep: Overrides, chosen: Overrides, run_dir: Path) -> Overrides:
    """Returns a sweep's overrides, with the values that the sweeper has `chosen` for one job."""
    by_key = {override.key: override for override in chosen}
    of_job = [
        by_key[override.key] if override.is_swept else override
        for override in of_sweep
        if not override.is_hydras_own and override.key != "run_dir"
    ]
    return Overrides(of_job) + Overrides.of({"run_dir": run_dir})


def _run_job(config: DictConfig, root: Path, of_sweep: Overrides, train: Train) -> float:
    """Trains one job, and returns its validation CIDEr-D, which Hydra's sweepers can optimise."""
    log_file = tasks_as_ranks()
    about = HydraConfig.get()
    chosen = Overrides.parse(about.overrides.task)
    overrides = _overrides_of_job(of_sweep, chosen, root / str(about.job.num))
    shown = (overrides + chosen).without_repeats().where(lambda override: not override.is_path)

    def report(**facts: Any) -> None:
        rank, _ = ranks.launched()
        if rank == 0:
            (root / REPORTS).mkdir(exist_ok=True)
            facts |= {"number": about.job.num, "log": log_file, "overrides": shown.arguments()}
            write_json(root / REPORTS / f"{about.job.num}.json", facts)

    log.info("Job %s (%s)", about.job.num, " ".join(shown.arguments()))
    # A job that is killed cannot report, so this report stands until the job replaces it.
    report(error=KILLED)
    try:
        with ranks.joined(), hydra_errors():
            values = plain_config(config, overrides)
            if values["device"] == "auto" and _has_gpus(about.launcher):
                # With `auto`, a driver that is too old would leave the job on the CPU.
                values["device"] = "cuda"
            outcome = train(values, overrides)
            score = ranks.on_first(lambda: outcome.cider)
    except (Exception, SystemExit) as error:  # Whatever it is, the other jobs go on.
        if log_file and isinstance(error, SystemExit):
            raise  # submitit leaves this way once it has requeued the job.
        logging.getLogger("phicap").error("%s", explained(error) or traceback.format_exc().strip())
        report(error=explained(error) or f"{type(error).__name__}: {first_line(error)}")
        return NO_SCORE
    report(cider=score, unreadable=outcome.unreadable)
    return NO_SCORE if score is None else score


def _has_gpus(launcher: Any) -> bool:
    counts = (launcher.get(key) for key in ("gpus_per_node", "gpus_per_task"))
    return any(counts) or "gpu" in str(launcher.get("gres"))


def _summarize(root: Path) -> Sweep:
    """Logs how each job ended, and gathers the runs of those that finished."""
    reports = _read_reports(root)
    for job in reports:
        _log_ending(job)
    _warn_of_few_images(root, reports)
    failed = [job["name"] for job in reports if "error" in job]
    if failed:
        log.error("%d of %d jobs failed: %s.", len(failed), len(reports), ", ".join(failed))
    done = [job for job in reports if "error" not in job]
    runs = [root / str(job["number"]) for job in done]
    return Sweep(root, runs, failed, sum(job["unreadable"] for job in done))


def _read_reports(root: Path) -> list[dict[str, Any]]:
    """Returns the jobs' reports in order, and then one for each job that never began."""
    reports = sorted(map(read_json, root.glob(f"{REPORTS}/*.json")), key=lambda job: job["number"])
    for job in reports:
        job["name"] = _job_name(job, reports)
    logs = {job["log"] for job in reports}
    lost = map(read_json, sorted(root.glob(f"{LOST}/*.json")))
    return reports + [job | {"error": UNBEGUN} for job in lost if job["log"] not in logs]


def _job_name(job: dict[str, Any], reports: list[dict[str, Any]]) -> str:
    """Names a job by its number, and by the overrides that not all jobs share."""
    swept = []
    for override in job["overrides"]:
        if any(override not in other["overrides"] for other in reports):
            swept.append(override)
    return f"{job['number']} ({' '.join(swept)})" if swept else str(job["number"])


def _log_ending(job: dict[str, Any]) -> None:
    if "error" in job:
        where = f" Its log is {job['log']}" if job["log"] else ""
        cause = job["error"].splitlines()[0].rstrip(".:")
        log.info("Job %s failed: %s.%s", job["name"], cause, where)
    elif job["cider"] is not None:
        log.info("Job %s: validation CIDEr-D %.1f", job["name"], job["cider"])


def _warn_of_few_images(root: Path, reports: list[dict[str, Any]]) -> None:
    scored = [root / str(job["number"]) / "metrics-val.json" for job in reports if "cider" in job]
    sizes = [read_json(path)["images"] for path in scored if path.exists()]
    if not sizes:
        return
    if warning := few_images(min(sizes)):
        log.warning("%s", warning)
