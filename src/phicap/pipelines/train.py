"""Reading, chunking, extracting features, training, and scoring on the validation split."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from phicap import ranks
from phicap.chunking.chunkers.base import load_chunker
from phicap.data.captions import NOT_STANDARD, CaptionSet
from phicap.data.sources import load_captions
from phicap.devices import describe_device, memory_set_by, pick_device, require_own_gpu
from phicap.errors import DivergedError, PhicapError, some
from phicap.metrics.java import warn_without_java
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, build_model
from phicap.pipelines.config import Config
from phicap.pipelines.describe import training_vocabulary
from phicap.pipelines.evaluate import caption_all, measured, remember_training, save_results
from phicap.pipelines.fine_tuning import carry_over, earlier_run, require_alike
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.inputs import Source, prepare_inputs
from phicap.pipelines.preprocess import Chunked, caption_pairs, warn_of_unusual
from phicap.pipelines.regions import with_reused_swell
from phicap.pipelines.resume import (
    Plan,
    close_run,
    note_divergence,
    open_run,
    plan_for,
    with_earlier_defaults,
)
from phicap.pipelines.stages import fit_stages
from phicap.runs.folder import PROBE, RunFolder, new_folder
from phicap.runs.neighbours import load_neighbours
from phicap.runs.probe import require_probed_features
from phicap.runs.provenance import describe_start
from phicap.settings import flatten
from phicap.text.vocabulary import Vocabulary
from phicap.training.settings import product_type
from phicap.vision.views import Views

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    folder: RunFolder
    metrics: dict[str, Any] | None
    """The validation scores, or None if the run was already done."""
    unreadable: int = 0
    """How many photos were left out."""

    @property
    def cider(self) -> float | None:
        return self.folder.val_cider() if self.metrics is None else self.metrics["cider"]


def train(config: Config, command: Sequence[str] = ()) -> Outcome:
    """Begins a run, or resumes the one in `run_dir`. It records `command`, or this process's."""
    config = with_earlier_defaults(with_reused_swell(config), command or sys.argv)
    # Unless its settings depend on the data, a finished run is found done without the data.
    listed = load_captions(config.data) if config.automatic else None
    config = _sized(config, listed) if listed else config
    named = RunFolder(config.run_dir) if config.run_dir else None
    if named and ranks.on_first(lambda: plan_for(named, config)) is Plan.DONE:
        return Outcome(named, None)
    device = pick_device(config.device)
    require_own_gpu(device)
    warn_without_java()
    listed = listed or load_captions(config.data)
    earlier = earlier_run(config.init_from, config.model.grid > 0) if config.init_from else None
    vocabulary = _vocabulary(listed, config, earlier)

    source = Source.of(config, listed)
    channels = source.encoder.map_shape()[0] if config.model.grid else 0
    torch.manual_seed(config.seed)
    with memory_set_by("model.width", getattr(config.model, "width", None)):
        model = build_model(config.model, vocabulary, source.identity.width, channels)
    if config.self_critical.epochs and type(model).scores is CaptionModel.scores:
        raise PhicapError(f"model={config.model.name} has no `scores` for self-critical training.")
    chunker = load_chunker(config.chunker, device) if model.reads_phrases else None
    if earlier:
        require_alike(earlier, config, source.identity)
        new_words = vocabulary.size - earlier.vocabulary().size
        carry_over(model, earlier.weights(), new_words)  # Only so that a misfit shows at once.
    prepared = prepare_inputs(listed, config, source, earlier)
    captions = prepared.captions
    train_images, val_images = captions.require("train"), captions.require("val")
    train_pairs, val_pairs = (
        caption_pairs(captions.captions(split), model, chunker, config.text)
        for split in ("train", "val")
    )
    warn_of_unusual(train_pairs, model)
    model.prepare([model.example(pair) for pair in train_pairs])
    if earlier:
        carry_over(model, earlier.weights(), new_words)
    # After fine-tuning's weights: by the earlier run's spread, a new domain's photos look alike.
    if (features := prepared.training_features) and config.model.standardise:
        model.feature_input.standardise(*features.mean_and_std())
        if model.patch_input and isinstance(features, Views):
            model.patch_input.channels.standardise(*features.patch_mean_and_std())
    scorer = Scorer([image.captions for image in val_images], config.data.score_tokenizer)
    fingerprints = Fingerprints(listed, config.data, config.model, source.file)
    read = {
        "data": {split: listed.fingerprint(split) for split in listed.splits},
        "inputs": {split: fingerprints.of_split(split) for split in listed.splits},
    }
    trained_on = fingerprints.of_training_images() | ((earlier and earlier.trained_on()) or set())
    fingerprints.warn_of_overlap("val", trained_on)

    # Made only now, so that bad input leaves no folder behind.
    label = f"{config.model.name}-{config.data.name}"
    folder = RunFolder(config.run_dir or ranks.on_first(lambda: new_folder(label)))
    stored = config.model_copy(update={"run_dir": folder.path}).stored()
    precision = str(product_type(config.train, device)).removeprefix("torch.")
    with ranks.first_holds(folder.locked), _saying_how_to_go_on(folder):
        # Again, because another job may have written to it meanwhile.
        if (plan := ranks.on_first(lambda: plan_for(folder, config))) is Plan.DONE:
            return Outcome(folder, None)
        if plan is Plan.RESUME and source.file and (folder.path / PROBE).exists():
            # All that a run of an earlier release kept of its features.
            require_probed_features(folder, train_images, source.file)
        start = describe_start(command or sys.argv, device, precision)
        ranks.on_first(
            lambda: open_run(folder, plan, stored, vocabulary, source.identity, read, start)
        )
        on = describe_device(device)
        log.info("Training %s on %s in %s, into %s.", config.model.name, on, precision, folder.path)
        # Again, because building the encoder draws numbers only when the cache is cold.
        torch.manual_seed(config.seed)
        inputs = prepared.stage(folder)
        if config.search.consensus:
            remember_training(folder, captions, inputs["train"])
            model.neighbours = load_neighbours(folder)
        train_set = Chunked.of(train_images, train_pairs, inputs["train"])
        val_set = Chunked.of(val_images, val_pairs, inputs["val"])
        torch.manual_seed(config.seed)  # So that a reused swell gives what a trained one gave.
        summary = fit_stages(model.to(device), train_set, val_set, captions, scorer, config, folder)
        texts = caption_all(model, config.search, val_set.features)

        def finish() -> dict[str, Any]:
            """All that takes time comes first, so that a finished run changes in a moment."""
            metrics = measured(scorer, captions, "val", texts)
            folder.write_weights(model.state_dict())
            folder.write_trained_on(trained_on)
            save_results(folder, "val", val_images, texts, metrics)
            close_run(folder, stored, **read, **summary, precision=precision)
            return metrics

        metrics = ranks.on_first(finish)
    return Outcome(folder, metrics, len(listed.images) - len(captions.images))


@contextmanager
def _saying_how_to_go_on(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("To go on, run the same command with run_dir=%s", shlex.quote(str(folder.path)))
        raise
    except DivergedError:
        if ranks.rank() == 0:  # Not `on_first`: the others may not have got here.
            note_divergence(folder)
        raise


def _sized(config: Config, captions: CaptionSet) -> Config:
    sized = config.sized(captions)
    values = flatten(sized.model_dump())
    log.info("For this much data: %s.", " ".join(f"{x}={values[x]}" for x in config.automatic))
    return sized


def _vocabulary(captions: CaptionSet, config: Config, earlier: RunFolder | None) -> Vocabulary:
    """Also says what was read."""
    for problem in captions.problems:
        log.info("%s.", problem)
    if not captions.comparable:
        log.warning("%s. The splits are by %s.", NOT_STANDARD, captions.split_by)
    sizes = len(captions.require("train")), len(captions.require("val"))
    own = training_vocabulary(captions, config.text)
    log.info(
        "Read %d training and %d validation images, and %d words, from %s.",
        *(*sizes, len(own.words), some(list(captions.files))),
    )
    if earlier:
        vocabulary = (known := earlier.vocabulary()).extended(own)
        new_words = vocabulary.size - known.size
        log.info("Fine-tuning %s, to which %d of them are new.", config.init_from, new_words)
        return vocabulary
    if not own.words:
        raise PhicapError(
            f"{captions.source}: no word is seen {config.text.min_count} times in training. "
            "Lower text.min_count."
        )
    return own
