"""Each split's features, from the user's file or else from the cache."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from phicap.data.captions import CaptionSet
from phicap.data.sources import DataSettings
from phicap.vision.encoders.base import Encoder
from phicap.vision.features import FeatureFile, Features
from phicap.vision.identity import EncoderIdentity
from phicap.vision.rows import Rows
from phicap.vision.store import FeatureStore

SHUFFLE_SEED = 0
R = TypeVar("R", bound=Rows)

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
    return controlled(found, data)


def controlled(found: dict[str, R], data: DataSettings) -> dict[str, R]:
    if not data.shuffle_features:
        return found
    log.warning("Features are shuffled among images. This is a control, not a model to use.")
    return {split: rows.shuffled(SHUFFLE_SEED) for split, rows in found.items()}
