"""Reading, chunking, extracting features, training, and scoring on the validation split."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from phicap.chunking.chunkers.base import load_chunker
from phicap.data.captions import NOT_STANDARD, CaptionSet
from phicap.data.sources import load_captions
from phicap.devices import pick_device
from phicap.errors import PhicapError
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, build_model
from phicap.pipelines.config import Config
from phicap.pipelines.describe import training_vocabulary
from phicap.pipelines.evaluate import caption_all, score_split
from phicap.pipelines.fine_tuning import carry_over, earlier_run, require_alike
from phicap.pipelines.inputs import Source, prepare_inputs
from phicap.pipelines.preprocess import Chunked, caption_pairs, refinement_stage, warn_of_unusual
from phicap.pipelines.regions import with_reused_swell
from phicap.runs.folder import CONFIG, PLACE_KEYS, RunFolder, new_folder
from phicap.runs.trained import TrainedRun
from phicap.settings import flatten
from phicap.text.vocabulary import Vocabulary
from phicap.training.loop import fit
from phicap.training.settings import uses_bfloat16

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
        return self.folder.best_cider() if self.metrics is None else self.metrics["cider"]


def train(config: Config) -> Outcome:
    config = with_reused_swell(config)
    # Unless its settings depend on the data, a finished run is found done without the data.
    listed = load_captions(config.data) if config.automatic else None
    config = _sized(config, listed) if listed else config
    if config.run_dir and _already_done(RunFolder(config.run_dir), config):
        return Outcome(RunFolder(config.run_dir), None)
    device = pick_device(config.device)
    listed = listed or load_captions(config.data)
    earlier = earlier_run(config.init_from) if config.init_from else None
    vocabulary = _vocabulary(listed, config, earlier)

    source = Source.of(config, listed)
    torch.manual_seed(config.seed)
    model = build_model(config.model, vocabulary, source.identity.width)
    chunker = load_chunker(config.chunker) if model.reads_phrases else None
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
    if prepared.training_features and config.model.standardise:
        model.feature_input.standardise(*prepared.training_features.mean_and_std())
    scorer = Scorer([image.captions for image in val_images])

    # Made only now, so that bad input leaves no folder behind.
    folder = RunFolder(config.run_dir or new_folder(f"{config.model.name}-{config.data.name}"))
    with folder.locked():
        if _already_done(folder, config):  # Another job may have finished it meanwhile.
            return Outcome(folder, None)
        if folder.started:
            log.info("%s holds an unfinished run, which starts afresh.", folder.path)
        stored = config.model_copy(update={"run_dir": folder.path}).stored()
        folder.start(stored, vocabulary, source.identity)
        precision = "bfloat16" if uses_bfloat16(config.train, device) else "float32"
        log.info(
            "Training %s on %s (%s), in %s.", config.model.name, device, precision, folder.path
        )
        # Again, because building the encoder draws numbers only when the cache is cold.
        torch.manual_seed(config.seed)
        inputs, summary = prepared.stage(folder)
        train_set = Chunked.of(train_images, train_pairs, inputs["train"])
        val_set = Chunked.of(val_images, val_pairs, inputs["val"])
        torch.manual_seed(config.seed)  # So that a reused swell gives what a trained one gave.
        summary |= _fit_stages(model.to(device), train_set, val_set, scorer, config, folder)
        summary["data"] = {split: listed.fingerprint(split) for split in listed.splits}
        folder.finish(model.state_dict(), summary | {"precision": precision})
    run = TrainedRun(folder, stored, model, config.search, device)
    metrics = score_split(run, captions, "val", val_set.features)
    return Outcome(folder, metrics, len(listed.images) - len(captions.images))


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
        *(*sizes, len(own.words), captions.source),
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


def _fit_stages(
    model: CaptionModel[Any],
    train: Chunked,
    val: Chunked,
    scorer: Scorer,
    config: Config,
    folder: RunFolder,
) -> dict[str, Any]:
    """Returns what the run's record keeps of them."""
    summary: dict[str, Any] = {}
    if refiner := model.refiner():
        on_epoch = partial(folder.log_epoch, "refinement")
        train, val, summary["refinement"] = refinement_stage(
            model, refiner, train, val, config, on_epoch
        )

    def val_cider() -> float:
        return scorer.cider(caption_all(model, config.search, val.features))

    on_epoch = partial(folder.log_epoch, "model")
    best = fit(model, train.examples(model), val.examples(model), val_cider, config.train, on_epoch)
    log.info("Kept the weights of epoch %d.", best["epoch"])
    return summary | {"best": best}


def _already_done(folder: RunFolder, config: Config) -> bool:
    """Refuses a folder whose files this run would overwrite."""
    if not folder.started and not folder.vacant:
        raise PhicapError(
            f"run_dir={folder.path} is not a run, and training would overwrite what is there. "
            "Choose another run_dir."
        )
    if not folder.finished:
        return False
    # Parsed, so that keys added since it was stored get their defaults.
    stored, asked = flatten(Config.parse(folder.config()).stored()), flatten(config.stored())
    differences = [
        f"  {key}: {stored.get(key)} there, {asked.get(key)} now"
        for key in {**stored, **asked}
        if stored.get(key) != asked.get(key) and key not in PLACE_KEYS
    ]
    if differences:
        shown = differences[:6] + ["  …"] * (len(differences) > 6)
        raise PhicapError(
            "\n".join(
                [
                    f"{folder.path} holds a finished run with another {CONFIG}:",
                    *shown,
                    "A finished run is never overwritten. Choose another run_dir.",
                ]
            )
        )
    log.info("%s is done already, with this config. Nothing was changed.", folder.path)
    return True
