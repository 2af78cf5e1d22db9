"""All of training that bad input can stop. It happens before there is a run folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from phicap.chunking.chunkers.base import Chunker, load_chunker, require_training_language
from phicap.chunking.pair import Pair
from phicap.data.captions import NOT_STANDARD, CaptionSet
from phicap.data.sources import load_captions
from phicap.errors import PhicapError, some
from phicap.inputs.noun_bank import require_siglip
from phicap.inputs.source import InputSetup, InputSource
from phicap.metrics.meteor import warn_without_java
from phicap.metrics.plugin import load_metrics
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, InputShape
from phicap.models.end_to_end import weights_to_train
from phicap.models.registry import build_model
from phicap.pipelines.config import Config
from phicap.pipelines.fine_tuning import (
    calibrated_consensus,
    outlived_parent,
    parent_of,
    require_alike,
)
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.house_style import bodies, house_style
from phicap.pipelines.learned_photos import LearnedPhotos
from phicap.pipelines.pairs import caption_pairs, warn_of_unusual
from phicap.pipelines.setup import input_setup, prepare_inputs, with_validation_photos
from phicap.pipelines.text_only import Groups, text_only
from phicap.pipelines.training_photos import training_photos
from phicap.pipelines.word_counts import training_vocabulary
from phicap.rerankers.registry import RERANKERS
from phicap.runs.folder import RunFolder
from phicap.runs.loggers import require_loggers
from phicap.runs.terms import terms_of
from phicap.text.house_style import HouseStyle
from phicap.text.vocabulary import Vocabulary
from phicap.training.self_critical import takes_self_critical
from phicap.training.settings import product_type
from phicap.training.transfer import carry_over
from phicap.utils import ranks
from phicap.utils.devices import memory_set_by, pick_device, require_own_gpu
from phicap.utils.files import cache_key
from phicap.utils.views import Mapped, chained

log = logging.getLogger(__name__)


class Pairs(NamedTuple):
    train: Sequence[Pair]
    val: Sequence[Pair]
    text_only: Sequence[Pair]


@dataclass(frozen=True)
class Job:
    """An untrained model, with all that its training reads."""

    config: Config
    device: torch.device
    model: CaptionModel[Any]
    parent: RunFolder | None
    """This is the run of `init_from`."""
    style: HouseStyle | None
    setup: InputSetup
    source: InputSource[Any]
    captions: CaptionSet
    """These lack the unreadable photos, and the validation photos past `train.val_images`."""
    unreadable: int
    """So many photos and shards are left out, because they cannot be read."""
    text_only: Groups
    pairs: Pairs
    scorer: Scorer
    trained_on: LearnedPhotos
    val_overlap: list[bool]
    """This says of each validation photo whether it is a training photo too."""
    record: dict[str, Any]
    """The run records these entries on its inputs and plug-ins."""

    @property
    def precision(self) -> str:
        return str(product_type(self.config.train, self.device)).removeprefix("torch.")


def prepare(config: Config, listed: CaptionSet | None) -> Job:
    """Checks what is quick to check first. `listed` is the data set, if it is read already."""
    device = pick_device(config.device)
    _require_tools(config, device)
    added_metrics = load_metrics(config.metrics)
    listed = listed or load_captions(config.data)
    parent = parent_of(config)
    groups = text_only(config, listed)
    unpaired = [text for group in groups for text in group]
    vocabulary = _vocabulary(listed, unpaired, config, parent)

    fingerprints = Fingerprints(listed, config.data, config.model)
    setup = input_setup(config, fingerprints)
    channels = setup.encoder().map_shape()[0] if "patches" in config.model.needs else 0
    model = _new_model(config, vocabulary, InputShape(setup.identity.width, channels))
    _require_fitting_encoder(config, setup)
    chunker = _chunker(config, model, listed, device)
    if parent:
        require_alike(parent, config, setup.identity)
        setup.encoder().take_trained(parent.encoder_weights())
        _take_weights(model, parent)  # This shows a misfit before the slow steps.

    source, captions = prepare_inputs(config, setup, listed, init_from=parent, texts=groups)
    unreadable = len(listed.images) - len(captions.images) + len(listed.damaged)
    captions = with_validation_photos(captions, config.train)
    texts = captions.captions("train"), captions.captions("val"), unpaired
    style = house_style(config, captions, parent, vocabulary)
    pairs = Pairs(
        *(caption_pairs(bodies(part, style), model, chunker, config.text) for part in texts)
    )
    warn_of_unusual(pairs.train, model)
    model.prepare(Mapped(model.example, chained(pairs.train, pairs.text_only)))
    if parent:
        _take_weights(model, parent)  # `prepare` has just overwritten some of them.

    val_images = captions.require("val")
    inherited = ranks.on_first(lambda: training_photos(parent)) if parent else None
    trained_on = LearnedPhotos(fingerprints, inherited)
    return Job(
        config=config,
        device=device,
        model=model,
        parent=parent,
        style=style,
        setup=setup,
        source=source,
        captions=captions,
        unreadable=unreadable,
        text_only=groups,
        pairs=pairs,
        scorer=Scorer(val_images.references, config.data.score_tokenizer, added_metrics),
        trained_on=trained_on,
        val_overlap=trained_on.settle(val_images),
        record=_record(config, fingerprints, groups, channels, parent),
    )


def _require_tools(config: Config, device: torch.device) -> None:
    require_own_gpu(device)
    warn_without_java()
    require_loggers(config.loggers)
    for name in config.search.rerankers:
        RERANKERS.find(name)


def _vocabulary(
    captions: CaptionSet, unpaired: Sequence[str], config: Config, parent: RunFolder | None
) -> Vocabulary:
    """Returns the run's vocabulary, and tells the user what was read."""
    for problem in captions.problems:
        log.info("%s.", problem)
    if not captions.comparable:
        log.warning("%s. The splits are by %s.", NOT_STANDARD, captions.split_by)
    sizes = len(captions.require("train")), len(captions.require("val"))
    counted = training_vocabulary(captions, config.text, unpaired)
    log.info(
        "Read %d training and %d validation images, and %d words, from %s.",
        *(*sizes, len(counted.words), some(list(captions.files))),
    )
    if parent:
        known = parent.vocabulary()
        vocabulary = known.extended(counted)
        new_words = vocabulary.size - known.size
        log.info("Fine-tuning %s, to which %d of them are new.", config.init_from, new_words)
        return vocabulary
    if begun := outlived_parent(config):
        return begun.vocabulary().extended(counted)
    if not counted.words:
        raise PhicapError(
            f"{captions.source}: no word is seen {config.text.min_count} times in training. "
            "Lower text.min_count."
        )
    return counted


def _new_model(config: Config, vocabulary: Vocabulary, shape: InputShape) -> CaptionModel[Any]:
    torch.manual_seed(config.seed)
    with memory_set_by("model.width", getattr(config.model, "width", None)):
        model = build_model(config.model, vocabulary, shape)
    if config.self_critical.epochs and not takes_self_critical(model):
        name = config.model.name + (" with model.lm" if getattr(config.model, "lm", None) else "")
        raise PhicapError(f"model={name} has no `scores` for self-critical training.")
    return model


def _require_fitting_encoder(config: Config, setup: InputSetup) -> None:
    if config.encoder.train:
        weights_to_train(setup.encoder())  # It refuses layers that the encoder lacks.
    if config.search.open_vocabulary:
        require_siglip(setup.identity)


def _chunker(
    config: Config, model: CaptionModel[Any], captions: CaptionSet, device: torch.device
) -> Chunker | None:
    if not model.reads_phrases:
        return None
    chunker = load_chunker(config.chunker, device)
    require_training_language(chunker, captions.captions("train"), config.data)
    return chunker


def _take_weights(model: CaptionModel[Any], parent: RunFolder) -> None:
    new_words = model.vocabulary.size - parent.vocabulary().size
    carry_over(model, parent.members()[0].weights(), new_words)


def _record(
    config: Config,
    fingerprints: Fingerprints,
    groups: Groups,
    channels: int,
    parent: RunFolder | None,
) -> dict[str, Any]:
    listed = fingerprints.captions
    record: dict[str, Any] = {
        "data": {split: listed.fingerprint(split) for split in listed.splits},
        "inputs": {split: fingerprints.of_split(split) for split in listed.splits},
        "text": cache_key(groups) if groups else None,
        "channels": channels,
        "plugins": config.plugins(),
    }
    if parent:
        record |= {"fine_tuned": True, "terms": terms_of(parent)}
    if parent and calibrated_consensus(parent, config):
        record["calibration"] = parent.record()["calibration"]
    return record
