"""Each split's features, from the user's file or else from the cache."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from phicap.data.captions import CaptionSet
from phicap.data.sources import DataSettings, load_captions
from phicap.devices import pick_device
from phicap.pipelines.config import Config
from phicap.vision.encoders.base import Encoder, load_encoder
from phicap.vision.features import FeatureFile, Features
from phicap.vision.identity import EncoderIdentity
from phicap.vision.store import FeatureStore

SHUFFLE_SEED = 0

log = logging.getLogger(__name__)


def split_features(
    captions: CaptionSet,
    splits: Sequence[str],
    data: DataSettings,
    identity: EncoderIdentity,
    encoder: Callable[[], Encoder],
) -> dict[str, Features]:
    """`encoder` is called only if there is no features file, which needs no weights."""
    images = {split: captions.require(split) for split in splits}
    if data.features:
        file = FeatureFile(data.features, identity)
        found = {split: file.features([image.name for image in images[split]]) for split in splits}
    else:
        store = FeatureStore(encoder())
        found = {
            split: store.features([image.path for image in images[split]], f"{split} features")
            for split in splits
        }
    if data.shuffle_features:
        log.warning("Features are shuffled among images. This is a control, not a model to use.")
        return {split: features.shuffled(SHUFFLE_SEED) for split, features in found.items()}
    return found


def fill_cache(config: Config) -> tuple[int, Path]:
    """Returns how many images have features, and where those lie."""
    captions = load_captions(config.data)
    encoder = load_encoder(config.encoder, pick_device(config.device))
    splits = [split for split, images in captions.splits.items() if images]
    found = split_features(captions, splits, config.data, encoder.identity, lambda: encoder)
    return sum(map(len, found.values())), config.data.features or FeatureStore(encoder).folder
