"""Each split's features, from the user's file or else from the cache."""

import logging
from collections.abc import Sequence
from typing import TypeVar

from phicap.data.captions import CaptionSet
from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.vision.encoders.base import Encoder
from phicap.vision.feature_files.base import FeatureFile
from phicap.vision.features import Features
from phicap.vision.identity import FOREIGN, EncoderIdentity
from phicap.vision.maps import MapStore
from phicap.vision.rows import Rows
from phicap.vision.store import EncoderStore, FeatureStore
from phicap.vision.views import Views

SHUFFLE_SEED = 0
R = TypeVar("R", bound=Rows)

log = logging.getLogger(__name__)


def maker_of(file: FeatureFile | None, encoder: Encoder) -> EncoderIdentity:
    """The identity of what made the features: `encoder`, unless the file is known not to be its."""
    identity = encoder.identity
    if identity.checksum == FOREIGN:
        if file is None:
            raise PhicapError(
                f"encoder={identity.name} encodes no photos. It needs data.features=FILE, and a "
                "model that reads whole-image features."
            )
        return identity.model_copy(update={"width": file.width})
    if file is None or not file.is_foreign:
        return identity
    log.info("%s is not from phicap's weights: the run will not caption photos.", file.path)
    return identity.model_copy(update={"checksum": FOREIGN})


def given_features(
    file: FeatureFile, captions: CaptionSet, splits: Sequence[str], identity: EncoderIdentity
) -> dict[str, Features]:
    if file.width != identity.width:
        raise PhicapError(
            f"{file.path}: its features are {file.width:,} wide, but {identity.name} makes "
            f"{identity.width:,}.\nSet encoder= to the one that made them: vgg16 for Karpathy's, "
            "or external for one that phicap does not have."
        )
    if file.is_foreign and identity.checksum != FOREIGN:
        raise PhicapError(f"{file.path} is from other weights than the run was trained on.")
    return {split: Features(*file.table(captions.require(split))) for split in splits}


def extracted_features(
    encoder: Encoder, captions: CaptionSet, splits: Sequence[str], grid: int = 0
) -> tuple[CaptionSet, dict[str, Features]]:
    """With a `grid`, they come with their patches."""
    store = FeatureStore(encoder)
    maps = MapStore(encoder, store) if grid else None
    if maps:
        captions = readable(maps, captions, splits, "feature maps")
    captions = readable(store, captions, splits, "features")
    paths = {split: [image.path for image in captions.require(split)] for split in splits}
    found = {split: store.features(paths[split]) for split in splits}
    return captions, _with_patches(found, maps, captions, grid) if maps else found


def given_with_patches(
    file: FeatureFile, encoder: Encoder, captions: CaptionSet, splits: Sequence[str], grid: int
) -> tuple[CaptionSet, dict[str, Features]]:
    if file.is_foreign:
        raise PhicapError(
            f"{file.path} is not from phicap's weights, and model.attention needs the patches that "
            "go with it. Drop one of them."
        )
    given_features(file, captions, splits, encoder.identity)  # So that a misfit shows at once.
    captions = readable(maps := MapStore(encoder), captions, splits, "feature maps")
    found = given_features(file, captions, splits, encoder.identity)
    return captions, _with_patches(found, maps, captions, grid)


def _with_patches(
    found: dict[str, Features], maps: MapStore, captions: CaptionSet, grid: int
) -> dict[str, Features]:
    return {
        split: Views.of(features, maps.maps([x.path for x in captions.require(split)]), grid)
        for split, features in found.items()
    }


def readable(
    store: EncoderStore, captions: CaptionSet, splits: Sequence[str], label: str
) -> CaptionSet:
    """Fills the store. A photo that cannot be read costs only itself."""
    broken = store.fill([x.path for split in splits for x in captions.require(split)], label)
    return captions.keeping(lambda image: image.path not in broken)


def controlled(found: dict[str, R], data: DataSettings) -> dict[str, R]:
    if not data.shuffle_features:
        return found
    log.warning("Features are shuffled among images. This is a control, not a model to use.")
    return {split: rows.shuffled(SHUFFLE_SEED) for split, rows in found.items()}
