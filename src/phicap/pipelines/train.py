"""Reading, chunking, extracting features, training, and scoring on the validation split."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from phicap.chunking.chunkers.base import load_chunker, require_language
from phicap.data.captions import NOT_STANDARD, CaptionSet
from phicap.data.sources import load_captions
from phicap.errors import DivergedError, PhicapError, some
from phicap.inputs.identity import FOREIGN
from phicap.inputs.noun_bank import require_siglip
from phicap.metrics import few_images
from phicap.metrics.extras import Extras
from phicap.metrics.java import warn_without_java
from phicap.metrics.plugin import load_metrics
from phicap.metrics.scores import Scorer
from phicap.models.base import InputShape
from phicap.models.consensus import consensus_file
from phicap.models.end_to_end import weights_to_train
from phicap.models.registry import build_model
from phicap.models.self_critical import takes_self_critical
from phicap.models.wrappers import checked, checker_for, wrapped
from phicap.nn.frozen import trained_weights
from phicap.pipelines import resume
from phicap.pipelines.config import Config
from phicap.pipelines.describe import training_vocabulary
from phicap.pipelines.evaluate import measured
from phicap.pipelines.fine_tuning import earlier_run, progress, require_alike, starting_captions
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.overlap import Written, with_overlap
from phicap.pipelines.pairs import caption_pairs, warn_of_unusual
from phicap.pipelines.saved_results import save_results
from phicap.pipelines.setup import TRAINED_SPLITS, input_setup, prepare_inputs
from phicap.pipelines.stages import fit_stages
from phicap.pipelines.text_only import keep_consensus, text_only, with_text_only
from phicap.pipelines.training_photos import training_photos
from phicap.runs.folder import ENCODER_WEIGHTS, PROBE, RunFolder, new_folder
from phicap.runs.loggers import logging_to, require_loggers
from phicap.runs.probe import require_probed_features, save_probe
from phicap.runs.provenance import describe_start
from phicap.runs.terms import terms_of
from phicap.runs.trained_on import TrainedOn
from phicap.text.vocabulary import Vocabulary
from phicap.training.examples import Split, Splits
from phicap.training.settings import product_type
from phicap.training.transfer import carry_over
from phicap.utils import ranks
from phicap.utils.devices import describe_device, memory_set_by, pick_device, require_own_gpu
from phicap.utils.files import cache_key
from phicap.utils.settings import flatten
from phicap.utils.tensors import write_tensors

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
    config = resume.with_earlier_defaults(config.resolved(), command or sys.argv)
    # Unless its settings depend on the data, a finished run is found done without the data.
    listed = load_captions(config.data) if config.automatic else None
    config = _sized(config, listed) if listed else config
    named = RunFolder(config.run_dir) if config.run_dir else None
    if named and ranks.on_first(lambda: resume.plan_for(named, config)) is resume.Plan.DONE:
        return Outcome(named, None)
    device = pick_device(config.device)
    require_own_gpu(device)
    warn_without_java()
    require_loggers(config.loggers)
    added_metrics, listed = load_metrics(config.metrics), listed or load_captions(config.data)
    attends = "patches" in config.model.needs
    earlier = earlier_run(config.init_from, attends) if config.init_from else None
    groups = text_only(config, listed)
    unpaired = [text for group in groups for text in group]
    vocabulary = _vocabulary(listed, unpaired, config, earlier)

    setup = input_setup(config, fingerprints := Fingerprints(listed, config.data, config.model))
    shape = InputShape(setup.identity.width, setup.encoder().map_shape()[0] if attends else 0)
    torch.manual_seed(config.seed)
    with memory_set_by("model.width", getattr(config.model, "width", None)):
        model = build_model(config.model, vocabulary, shape)
    if config.self_critical.epochs and not takes_self_critical(model):
        raise PhicapError(f"model={config.model.name} has no `scores` for self-critical training.")
    encoder = setup.encoder()
    if config.encoder.train:
        weights_to_train(encoder)  # Only so that a misfit shows at once.
    if config.search.open_vocabulary:
        require_siglip(setup.identity)
    chunker = load_chunker(config.chunker, device) if model.reads_phrases else None
    if chunker and config.data.version > 1:
        require_language(chunker, listed.captions("train"))
    if earlier:
        require_alike(earlier, config, setup.identity)
        encoder.take_trained(earlier.encoder_weights())
        new_words = vocabulary.size - earlier.vocabulary().size
        weights = earlier.members()[0].weights()
        carry_over(model, weights, new_words)  # Only so that a misfit shows at once.
    captions, _, source_for = prepare_inputs(config, setup, listed, init_from=earlier)
    train_images, val_images = captions.require("train"), captions.require("val")
    train_pairs, val_pairs = (
        caption_pairs(captions.captions(x), model, chunker, config.text) for x in TRAINED_SPLITS
    )
    text_pairs = caption_pairs(unpaired, model, chunker, config.text)
    warn_of_unusual(train_pairs, model)
    model.prepare([model.example(pair) for pair in train_pairs + text_pairs])
    if earlier:
        carry_over(model, weights, new_words)
    scorer = Scorer([x.captions for x in val_images], config.data.score_tokenizer, added_metrics)
    read: dict[str, Any] = {
        "data": {split: listed.fingerprint(split) for split in listed.splits},
        "inputs": {split: fingerprints.of_split(split) for split in listed.splits},
        "text": cache_key(groups) if groups else None,
        "channels": shape.channels,
        "plugins": config.plugins(),
    }
    if earlier:
        read |= {"fine_tuned": True, "terms": terms_of(earlier)}
    inherited = ranks.on_first(lambda: training_photos(earlier)) if earlier else None
    trained_on = TrainedOn.joined([fingerprints.of_training_images(), inherited])
    is_trained_on = fingerprints.trained_on(val_images, trained_on)

    # Made only now, so that bad input leaves no folder behind.
    label = f"{config.model.name}-{config.data.name}"
    folder = RunFolder(config.run_dir or ranks.on_first(lambda: new_folder(label)))
    stored = config.model_copy(update={"run_dir": folder.path}).stored()
    precision = str(product_type(config.train, device)).removeprefix("torch.")
    with ranks.first_holds(folder.locked), _saying_how_to_go_on(folder), ExitStack() as loggers:
        # Again, because another job may have written to it meanwhile.
        if (plan := ranks.on_first(lambda: resume.plan_for(folder, config))) is resume.Plan.DONE:
            return Outcome(folder, None)
        if plan is resume.Plan.RESUME and setup.file and (folder.path / PROBE).exists():
            # All that a run of an earlier release kept of its features.
            require_probed_features(folder, train_images, setup.file)
        start = describe_start(command or sys.argv, device, precision)
        ranks.on_first(
            lambda: resume.open_run(folder, plan, stored, vocabulary, setup.identity, read, start)
        )
        folder = loggers.enter_context(logging_to(config.loggers, folder, stored))
        if warning := few_images(len(val_images)):
            log.warning("%s", warning)
        on = describe_device(device)
        log.info("Training %s on %s in %s, into %s.", config.model.name, on, precision, folder.path)
        if (file := setup.file) and setup.identity.checksum != FOREIGN:
            ranks.on_first(lambda: save_probe(folder, train_images, file))
        torch.manual_seed(config.seed)  # So that nothing depends on what was cached.
        source, checker = source_for(folder), checker_for(config.search, device)
        splits = Splits(
            Split.of(train_images, train_pairs, source.table(train_images)),
            Split.of(val_images, val_pairs, checked(source, checker).table(val_images)),
        )
        # Anew for fine-tuning: by the earlier run's spread, a new domain's photos look alike.
        if config.model.standardise:
            model.standardise(splits.train.images)
        if config.search.needs_consensus:
            keep_consensus(
                consensus_file(folder, config.search), captions, splits.train.images, groups
            )
        if first_texts := earlier and starting_captions(earlier, config, captions, folder):
            log.info("Before fine-tuning, validation CIDEr-D is %.1f.", scorer.cider(first_texts))
        if config.has_text_stage:
            both = with_text_only(splits.train, captions, groups, text_pairs, config)
            splits = splits._replace(train=both)
        wrap = partial(
            wrapped, search=config.search, run=folder, encoder=setup.encoder, checker=checker
        )
        torch.manual_seed(config.seed)  # So that a reused swell gives what a trained one gave.
        parts = model.to(device), encoder if config.encoder.train else None, wrap
        summary, texts = fit_stages(*parts, splits, captions, scorer, config, folder)

        def finish() -> dict[str, Any]:
            """All that takes time comes first, so that a finished run changes in a moment."""
            if earlier:
                summary["fine_tuning"] = progress(scorer, first_texts, texts) if first_texts else {}
            written = Written(val_images, texts, (), is_trained_on)
            metrics = measured(scorer, captions, "val", written)
            extras = Extras(metrics=config.metrics)
            metrics = with_overlap(metrics, written, "val", scorer.tokenizer, extras)
            folder.write_weights(model.state_dict())
            own = trained_weights(encoder.network) if config.encoder.train else {}
            if layers := encoder.trained | own:
                write_tensors(folder.path / ENCODER_WEIGHTS, layers)
                summary["trained_encoder"] = True
            trained_on.write(folder)
            save_results(folder, "val", written, metrics)
            resume.close_run(folder, stored, **read, **summary, precision=precision)
            return metrics

        metrics = ranks.on_first(finish)
    return Outcome(RunFolder(folder.path), metrics, len(listed.images) - len(captions.images))


@contextmanager
def _saying_how_to_go_on(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("To go on, run the same command with run_dir=%s", shlex.quote(str(folder.path)))
        raise
    except DivergedError:
        if ranks.rank() == 0:  # Not `on_first`: the others may not have got here.
            resume.note_divergence(folder)
        raise


def _sized(config: Config, captions: CaptionSet) -> Config:
    sized = config.sized(captions)
    values = flatten(sized.model_dump())
    log.info("For this much data: %s.", " ".join(f"{x}={values[x]}" for x in config.automatic))
    return sized


def _vocabulary(
    captions: CaptionSet, unpaired: Sequence[str], config: Config, earlier: RunFolder | None
) -> Vocabulary:
    """Also says what was read."""
    for problem in captions.problems:
        log.info("%s.", problem)
    if not captions.comparable:
        log.warning("%s. The splits are by %s.", NOT_STANDARD, captions.split_by)
    sizes = len(captions.require("train")), len(captions.require("val"))
    own = training_vocabulary(captions, config.text, unpaired)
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
