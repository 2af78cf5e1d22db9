"""What training and `phicap features` both begin with: the data, the encoder and the inputs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker, require_training_language
from phicap.data.captions import CaptionSet
from phicap.data.sources import load_captions
from phicap.inference.registry import new_source
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.source import InputSetup, InputSource, identity_of_features
from phicap.models.registry import MODELS
from phicap.pipelines.config import Config
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.learned_photos import LearnedPhotos
from phicap.pipelines.pairs import chunked
from phicap.pipelines.text_only import Groups, text_only
from phicap.pipelines.word_counts import count_words
from phicap.rerankers.registry import checker_for
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainedSource, TrainingSetup
from phicap.training.settings import TrainSettings
from phicap.utils import ranks
from phicap.utils.devices import pick_device

TRAINED_SPLITS = ("train", "val")

log = logging.getLogger(__name__)


def input_setup(config: Config, given: Fingerprints) -> InputSetup:
    encoder = load_encoder(config.encoder, pick_device(config.device))
    file = given.file
    identity = identity_of_features(file, encoder)
    return InputSetup(config.data, identity, lambda: encoder, file, config.search.needs_consensus)


def prepare_inputs(
    config: Config,
    setup: InputSetup,
    captions: CaptionSet,
    splits: Sequence[str] = TRAINED_SPLITS,
    init_from: RunFolder | None = None,
    texts: Groups = (),
) -> tuple[InputSource[Any], CaptionSet]:
    """Fills the caches. Returns the source, and the captions without the unreadable photos."""
    if config.data.features and not config.model.takes_feature_file:
        log.info("data.features is not used: this model's inputs come from the photos.")
    source = new_source(config.model, setup)
    if not isinstance(source, TrainedSource):
        return source, source.extract(captions, splits)
    training = TrainingSetup(config.chunker, config.text, config.train, init_from, texts)
    return source, source.prepare(captions, splits, training)


def with_validation_photos(captions: CaptionSet, train: TrainSettings) -> CaptionSet:
    """Returns the set with only the validation photos that training uses."""
    photos = captions.splits["val"]
    if not train.val_images or len(photos) <= train.val_images:
        return captions
    log.info("Validating on %d of the %d validation images.", train.val_images, len(photos))
    return replace(captions, splits=captions.splits | {"val": photos.at_most(train.val_images)})


def fill_cache(config: Config) -> tuple[int, int, Path]:
    """Returns how many images have features, how many are unreadable, and where features lie.

    It also fetches and fills all else that training would need the network or a parser for.
    """
    listed = load_captions(config.data)
    config = config.sized(listed).resolved()
    splits = [split for split, images in listed.splits.items() if images]
    groups = text_only(config, listed)
    for problem in listed.problems:
        log.info("%s.", problem)
    fingerprints = Fingerprints(listed, config.data, config.model)
    setup = input_setup(config, fingerprints)
    source, captions = prepare_inputs(config, setup, listed, splits, texts=groups)
    if not setup.file or config.model.needs != {"features"} or config.search.open_vocabulary:
        ranks.on_first(setup.encoder().fetch)
    if checker := checker_for(config.search, config.device):
        ranks.on_first(checker.detector.fetch)
        checker.store.readable(captions, [split for split in splits if split != "train"])
    _prepare_captions(config, with_validation_photos(captions, config.train), groups, fingerprints)
    unreadable = len(listed.images) - len(captions.images) + len(listed.damaged)
    return len(captions.images), unreadable, source.location


def _prepare_captions(
    config: Config, captions: CaptionSet, groups: Groups, fingerprints: Fingerprints
) -> None:
    """Chunks the captions and, for a large set, does the rest of what training's start keeps."""
    chunker = None
    if MODELS.find(config.model.name).reads_phrases:
        chunker = load_chunker(config.chunker, config.device)
        require_training_language(chunker, captions.captions("train"), config.data)
        cached_pairs(chunker, [text for group in groups for text in group])
    for split in TRAINED_SPLITS:
        chunked(captions.captions(split), config.text.tokenize, chunker)
    listed = fingerprints.captions
    if listed.images.key:
        count_words(listed.captions("train"), config.text.tokenize)
        for split in listed.splits:
            listed.fingerprint(split)
            fingerprints.of_split(split)
        LearnedPhotos(fingerprints, None).settle(captions.splits["val"])
