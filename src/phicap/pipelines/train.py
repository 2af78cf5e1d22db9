"""The steps of `phicap train`, from a config to a finished and scored run."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from phicap.data.captions import CaptionSet
from phicap.data.sources import load_captions
from phicap.errors import DivergedError
from phicap.inputs.identity import FOREIGN
from phicap.inputs.split import Split, Splits
from phicap.metrics import few_images
from phicap.metrics.extras import Extras
from phicap.nn.frozen import trained_weights
from phicap.pipelines import resume
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import measured
from phicap.pipelines.fine_tuning import keep_parents_consensus, progress, starting_captions
from phicap.pipelines.house_style import keep_style
from phicap.pipelines.overlap import Written, with_overlap
from phicap.pipelines.preparation import Job, prepare
from phicap.pipelines.saved_results import save_results
from phicap.pipelines.stages import Stages
from phicap.pipelines.text_only import keep_consensus
from phicap.rerankers.consensus import consensus_file
from phicap.rerankers.registry import checked, checker_for, with_rerankers
from phicap.runs.folder import ENCODER_WEIGHTS, RunFolder, new_folder
from phicap.runs.loggers import logging_to
from phicap.runs.probe import save_probe
from phicap.runs.provenance import describe_start
from phicap.runs.trained_source import TrainedSource
from phicap.runs.upgrade import require_same_features
from phicap.utils import ranks
from phicap.utils.devices import describe_device
from phicap.utils.settings import flatten
from phicap.utils.tensors import write_tensors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    folder: RunFolder
    metrics: dict[str, Any] | None
    """These are the validation scores, or None if the run was done already."""
    unreadable: int = 0
    """So many photos were left out."""

    @property
    def cider(self) -> float | None:
        return self.folder.val_cider() if self.metrics is None else self.metrics["cider"]


def train(config: Config, command: Sequence[str] = ()) -> Outcome:
    """Begins a run, or resumes the one in `run_dir`. `command` is what the user typed."""
    config = config.resolved()
    # Unless its settings depend on the data, a finished run is found done without the data.
    listed = load_captions(config.data) if config.automatic else None
    config = _sized(config, listed) if listed else config
    if config.run_dir and _plan(RunFolder(config.run_dir), config) is resume.Plan.DONE:
        return Outcome(RunFolder(config.run_dir), None)

    job = prepare(config, listed)
    folder = _folder_for(config)  # It is made only now, so that bad input leaves no folder behind.
    stored = config.model_copy(update={"run_dir": folder.path}).stored()
    with ranks.first_holds(folder.locked), _saying_how_to_go_on(folder), ExitStack() as loggers:
        plan = _plan(folder, config)  # Another job may have written to the folder meanwhile.
        if plan is resume.Plan.DONE:
            return Outcome(folder, None)
        _open(job, folder, plan, stored, command or sys.argv)
        folder = loggers.enter_context(logging_to(config.loggers, folder, stored))
        summary, texts = _fit(job, folder)
        metrics = ranks.on_first(lambda: _finish(job, folder, stored, summary, texts))
    return Outcome(RunFolder(folder.path), metrics, job.unreadable)


def _sized(config: Config, captions: CaptionSet) -> Config:
    sized = config.sized(captions)
    values = flatten(sized.model_dump())
    chosen = " ".join(f"{key}={values[key]}" for key in config.automatic)
    log.info("For this much data: %s.", chosen)
    return sized


def _plan(folder: RunFolder, config: Config) -> resume.Plan:
    return ranks.on_first(lambda: resume.plan_for(folder, config))


def _folder_for(config: Config) -> RunFolder:
    label = f"{config.model.name}-{config.data.name}"
    return RunFolder(config.run_dir or ranks.on_first(lambda: new_folder(label)))


def _open(
    job: Job, folder: RunFolder, plan: resume.Plan, stored: dict[str, Any], command: Sequence[str]
) -> None:
    """Writes a new run's first files, or checks that a begun one still has the same inputs."""
    file = job.setup.file
    identity = job.setup.identity
    train_images = job.captions.require("train")
    if plan is resume.Plan.RESUME and file:
        ranks.on_first(
            lambda: require_same_features(folder.path, folder.record(), train_images, file)
        )
    start = describe_start(command, job.device, job.precision)
    vocabulary = job.model.vocabulary
    ranks.on_first(
        lambda: resume.open_run(folder, plan, stored, vocabulary, identity, job.record, start)
    )
    if file and identity.checksum != FOREIGN:
        ranks.on_first(lambda: save_probe(folder, train_images, file))


def _fit(job: Job, folder: RunFolder) -> tuple[dict[str, Any], list[str]]:
    """Trains all that the run has. Returns what to record of it, and the validation captions."""
    config = job.config
    if warning := few_images(len(job.captions.require("val"))):
        log.warning("%s", warning)
    device = describe_device(job.device)
    log.info(
        "Training %s on %s in %s, into %s.", config.model.name, device, job.precision, folder.path
    )

    # The source and the model each start from the seed, whatever was cached or trained before.
    torch.manual_seed(config.seed)
    if isinstance(job.source, TrainedSource):
        job.source.train_into(folder)
        job.source.open(folder)
    checker = checker_for(config.search, job.device)
    train_images, val_images = job.captions.require("train"), job.captions.require("val")
    splits = Splits(
        Split.of(train_images, job.pairs.train, job.source.table(train_images, to_train_on=True)),
        Split.of(val_images, job.pairs.val, checked(job.source, checker).table(val_images)),
    )
    # A fine-tuned model measures anew: by its parent's spread, a new domain's photos look alike.
    if config.model.standardise:
        job.model.standardise(splits.train.images)
    if config.search.needs_consensus:
        path = consensus_file(folder, config.search)
        keep_consensus(path, job.captions, splits.train.images, job.text_only)
    if job.parent:
        keep_parents_consensus(job.parent, config, folder)
    if job.style:
        keep_style(folder, job.style, job.captions, splits.train)
    before = starting_captions(job.parent, config, job.captions, folder) if job.parent else None
    if before:
        log.info("Before fine-tuning, validation CIDEr-D is %.1f.", job.scorer.cider(before))

    reranked = partial(
        with_rerankers, search=config.search, run=folder, encoder=job.setup.encoder, checker=checker
    )
    summary, texts = Stages(job, folder, splits, reranked).run()
    if config.init_from:
        summary["fine_tuning"] = progress(job.scorer, before, texts) if before else {}
    return summary, texts


def _finish(
    job: Job, folder: RunFolder, stored: dict[str, Any], summary: dict[str, Any], texts: list[str]
) -> dict[str, Any]:
    """Scores and stores the run. Scoring comes first, so a finished run changes in a moment."""
    written = Written(job.captions.require("val"), texts, (), job.val_overlap)
    metrics = measured(job.scorer, job.captions, "val", written)
    extras = Extras(metrics=job.config.metrics)
    metrics = with_overlap(metrics, written, "val", job.scorer.tokenizer, extras)

    folder.write_weights(job.model.state_dict())
    encoder = job.setup.encoder()
    newly_trained = trained_weights(encoder.network) if job.config.encoder.train else {}
    if layers := encoder.trained | newly_trained:
        write_tensors(folder.path / ENCODER_WEIGHTS, layers)
        summary = summary | {"trained_encoder": True}
    job.trained_on.write(folder)
    save_results(folder, "val", written, metrics)
    resume.close_run(folder, stored, **job.record, **summary, precision=job.precision)
    return metrics


@contextmanager
def _saying_how_to_go_on(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("To go on: phicap train run_dir=%s", shlex.quote(str(folder.path)))
        raise
    except DivergedError:
        if ranks.rank() == 0:  # `on_first` would wait for ranks that may not have got here.
            resume.note_divergence(folder)
        raise
