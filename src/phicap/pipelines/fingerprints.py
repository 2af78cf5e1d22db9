"""Tells, by content, whether a run is given what it had, and whether it has seen an image."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.digests import digest, keys_if_present
from phicap.data.identity import DIGEST_BYTES, identify
from phicap.data.settings import DataSettings
from phicap.data.table import Images, key_of, paths_of
from phicap.errors import PhicapError
from phicap.inputs.feature_files import open_features
from phicap.inputs.feature_files.base import FeatureFile
from phicap.models.settings import ModelSettings
from phicap.runs.trained_on import TrainedOn
from phicap.utils.files import cache_key, streamed_cache_key
from phicap.utils.kept import derived_key, kept_json


class Fingerprints:
    """Digests what a model reads of each image, beside its name and captions."""

    def __init__(self, captions: CaptionSet, data: DataSettings, model: ModelSettings) -> None:
        path = data.features if model.takes_feature_file else None
        self.captions = captions
        self.file = open_features(path, captions) if path else None
        self._phrases = data.phrases if "regions" in model.needs else None
        self._reads_photos = not self._phrases and (path is None or model.needs != {"features"})

    def key(self, images: Sequence[CaptionedImage]) -> str | None:
        """Stands for some images of a large set, with their photos and any given features."""
        return derived_key(key_of(images), self.file.key if self.file else "no features")

    def of_split(self, split: str) -> dict[str, str]:
        images = self.captions.splits[split]
        found = {}
        if self._reads_photos:
            key = derived_key("photos", images.key)
            found["photos"] = kept_json(key, lambda: streamed_cache_key(_photos(images)))
        if file := self.file:
            key = derived_key("features", self.key(images))
            found["features"] = kept_json(key, lambda: cache_key(_features(file, images)))
        if self._phrases:
            found["phrases"] = (digest(self._phrases) or b"").hex()
        return found

    def of_training_images(self) -> TrainedOn:
        images = self.captions.splits["train"]
        photos = TrainedOn.of_photos(identify(images.paths))
        features = frozenset(_features(self.file, images) if self.file else ()) - {""}
        return TrainedOn(photos.digests | features, photos.photos)

    def trained_on(self, images: Sequence[CaptionedImage], known: TrainedOn) -> list[bool]:
        """Says of each image whether its photo, or its given features, are among `known`."""
        training = self.captions.splits["train"].paths
        is_seen = known.has(paths_of(images), training)
        if not self.file:
            return is_seen
        features = _features(self.file, images)
        return [
            seen or digest in known.digests for seen, digest in zip(is_seen, features, strict=True)
        ]


def telling(digests: Mapping[str, str], are_scenes: bool) -> dict[str, str]:
    """Returns those of a split's digests in which a change means other inputs.

    Generated scenes are the same if their names and captions are. Their files need not be, because
    each build of Pillow may compress the same pixels into other bytes.
    """
    return {kind: value for kind, value in digests.items() if not (are_scenes and kind == "photos")}


def _photos(images: Images) -> Iterator[str]:
    """Returns each photo's digest, which is empty if the photo is not there."""
    return (key[:DIGEST_BYTES].hex() for key in keys_if_present(images.paths))


def _features(file: FeatureFile, images: Sequence[CaptionedImage]) -> list[str]:
    """Returns the digest of each image's features. All are empty if the file lacks any."""
    if not images:
        return []
    try:
        matrix, rows = file.table(images)
    except PhicapError:
        # Training needs no features of the test split. A command that does need them says so.
        return [""] * len(images)
    vectors = (matrix[row].astype("<f4").tobytes() for row in rows)
    return [hashlib.blake2b(vector, digest_size=DIGEST_BYTES).hexdigest() for vector in vectors]
