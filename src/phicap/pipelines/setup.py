"""What training and `phicap features` both begin with: the data, the encoder and the inputs."""

from collections.abc import Sequence
from pathlib import Path

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker, require_language
from phicap.data.captions import CaptionSet
from phicap.data.sources import load_captions
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.source import InputSetup, identity_of_features
from phicap.models.base import PreparedInputs, TrainingSetup
from phicap.models.registry import MODELS
from phicap.models.wrappers import checker_for
from phicap.pipelines.config import Config
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.text_only import text_only
from phicap.runs.folder import RunFolder
from phicap.utils import ranks
from phicap.utils.devices import pick_device

TRAINED_SPLITS = ("train", "val")


def input_setup(config: Config, given: Fingerprints) -> InputSetup:
    encoder, file = load_encoder(config.encoder, pick_device(config.device)), given.file
    return InputSetup(config.data, identity_of_features(file, encoder), lambda: encoder, file)


def training_setup(config: Config, init_from: RunFolder | None = None) -> TrainingSetup:
    return TrainingSetup(config.chunker, config.text, config.train, config.search, init_from)


def prepare_inputs(
    config: Config,
    setup: InputSetup,
    captions: CaptionSet,
    splits: Sequence[str] = TRAINED_SPLITS,
    init_from: RunFolder | None = None,
) -> PreparedInputs:
    kind, training = MODELS.find(config.model.name), training_setup(config, init_from)
    return kind.prepare_inputs(config.model, setup, captions, splits, training)


def fill_cache(config: Config) -> tuple[int, int, Path]:
    """Returns how many images have features, how many are unreadable, and where features lie.

    It also fetches and fills all else that training would need the network or a parser for.
    """
    listed = load_captions(config.data)
    config = config.sized(listed).resolved()
    splits = [split for split, images in listed.splits.items() if images]
    setup = input_setup(config, Fingerprints(listed, config.data, config.model))
    captions, location, _ = prepare_inputs(config, setup, listed, splits)
    if not setup.file or config.model.needs != {"features"} or config.search.open_vocabulary:
        ranks.on_first(setup.encoder().fetch)
    if checker := checker_for(config.search, config.device):
        ranks.on_first(checker.detector.fetch)
        checker.store.readable(captions, [split for split in splits if split != "train"])
    if MODELS.find(config.model.name).reads_phrases:
        chunker = load_chunker(config.chunker, config.device)
        if config.data.version > 1:
            require_language(chunker, captions.captions("train"))
        for split in TRAINED_SPLITS:
            cached_pairs(chunker, captions.captions(split))
        cached_pairs(chunker, [text for group in text_only(config, listed) for text in group])
    return len(captions.images), len(listed.images) - len(captions.images), location
