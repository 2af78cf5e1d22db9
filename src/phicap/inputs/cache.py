"""The caches of what an encoder makes of photos."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from phicap.data.captions import CaptionSet
from phicap.data.digests import photo_keys
from phicap.errors import ImageError
from phicap.inputs.batch import Column, feature_column
from phicap.inputs.encoders.base import Encoder, EncoderSettings
from phicap.inputs.workers import in_workers
from phicap.utils import ranks
from phicap.utils.files import cache_folder, cache_key, write_json
from phicap.utils.registry import code_digest
from phicap.utils.row_store import KEY, SORTABLE_KEY, Keys, Make, RowStore, Table
from phicap.utils.tensors import tensors_checksum

VERSION = 2  # Raise it when the path from file to features changes: it is part of the cache key.

log = logging.getLogger(__name__)


class EncoderStore(ABC):
    """One table for each encoder, with its weights and preprocessing."""

    label: ClassVar[str]

    def __init__(self, encoder: Encoder, kind: str, row: np.dtype[Any], file: str) -> None:
        name = Path(encoder.identity.name).name
        self.folder = cache_folder(kind) / f"{name}-{encoder_key(encoder)}"
        self.encoder = encoder
        self._store = RowStore(self.folder, row, file, encoder.settings.batch_size)

    @abstractmethod
    def make_rows(self, keys: Sequence[bytes], pixels: Sequence[Tensor]) -> NDArray[Any]: ...

    def before_write(self) -> None:  # noqa: B027
        """All ranks call it before a batch's rows are stored."""

    def readable(self, captions: CaptionSet, splits: Sequence[str]) -> CaptionSet:
        """Fills the store. A photo that cannot be read costs only itself."""
        return captions.without(self.fill(captions.require_all(splits).paths))

    def fill(self, paths: Sequence[Path]) -> set[Path]:
        """Encodes those of `paths` that are not yet stored. Names and returns the unreadable."""
        keys = photo_keys(paths)
        errors = self._fill(paths, keys)
        failed = np.array(list(errors), KEY).view(SORTABLE_KEY)
        places = np.flatnonzero(np.isin(keys.view(SORTABLE_KEY), failed)).tolist()
        for key in dict.fromkeys(bytes(keys[place]) for place in places):
            log.error("%s It is left out.", errors[key])
        return {paths[place] for place in places}

    def encoded(self, paths: Sequence[Path]) -> Table:
        keys = photo_keys(paths)
        for error in self._fill(paths, keys).values():
            raise error
        return self._store.table(keys)

    def _fill(self, paths: Sequence[Path], keys: Keys) -> dict[bytes, ImageError]:
        errors, label = {}, self.label

        def decode(at: int) -> Tensor | None:
            try:
                return self.encoder.preprocess(paths[at])
            except ImageError as error:
                errors[bytes(keys[at])] = ImageError(str(error))  # Its traceback holds the pixels.
                return None

        def make(batches: list[list[int]]) -> Iterator[dict[int, NDArray[Any]]]:
            # Beside an encoder on the CPU, workers would only hold up its threads.
            ahead = self.encoder.device.type != "cpu"
            for places, decoded in zip(batches, in_workers(decode, batches, ahead), strict=True):
                pixels = {at: x for at, x in zip(places, decoded, strict=True) if x is not None}
                rows = (
                    self.make_rows(keys[[*pixels]].tolist(), [*pixels.values()]) if pixels else ()
                )
                yield dict(zip(pixels, rows, strict=True))

        def start(missing: int) -> Make:
            log.info("%s: encoding %d images with %s.", label, missing, self.encoder.identity.name)
            self._describe()
            return make

        self._store.fill(keys, start, label, self.before_write)
        return {key: error for each in ranks.gathered(errors) for key, error in each.items()}

    def _describe(self) -> None:
        write_json(self.folder / "encoder.json", self.encoder.identity.model_dump())


class FeatureStore(EncoderStore):
    label = "features"

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder, "features", np.dtype(("<f4", (encoder.width,))), "rows.f32")

    def features(self, paths: Sequence[Path]) -> Column[Tensor]:
        return feature_column(*self.encoded(paths))

    def make_rows(self, keys: Sequence[bytes], pixels: Sequence[Tensor]) -> NDArray[np.float32]:
        return self.encoder.encode(pixels)[0].numpy()

    def missing(self, paths: Sequence[Path]) -> set[bytes]:
        keys = photo_keys(paths)
        return set(keys[~self._store.has(keys)].tolist())

    def add(self, rows: Mapping[bytes, NDArray[np.float32]]) -> None:
        """For features that came out of the same pass through the encoder as the maps."""
        self._store.add(rows)
        if rows and not (self.folder / "encoder.json").exists():
            self._describe()


def encoder_key(encoder: Encoder) -> str:
    """Returns a key made of all that decides what the encoder makes of a photo."""
    settings = encoder.settings
    plugin_settings = settings.model_dump(mode="json", exclude=set(EncoderSettings.model_fields))
    return cache_key(
        VERSION,
        encoder.identity.exact_part,
        encoder.least_side,
        settings.precision,
        code_digest(type(encoder)),
        plugin_settings,
        tensors_checksum(encoder.trained),
    )
