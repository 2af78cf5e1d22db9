"""The trained swell inside a run folder."""

from collections.abc import Collection

import torch

from phicap import ranks
from phicap.files import read_json, write_json
from phicap.regions.dense_captioner import DenseCaptioner
from phicap.regions.settings import SwellSettings
from phicap.runs.folder import CONFIG, SWELL, VOCABULARY, WEIGHTS, RunFolder
from phicap.text.vocabulary import Vocabulary
from phicap.vision.encoders.base import Encoder

PHOTOS = "photos.json"


class SwellFolder:
    def __init__(self, run: RunFolder) -> None:
        self._files = RunFolder(run.path / SWELL)

    def load(self, settings: SwellSettings, encoder: Encoder) -> DenseCaptioner:
        with torch.random.fork_rng(devices=[]):
            swell = DenseCaptioner(settings, self._files.vocabulary(), encoder.map_shape())
        try:
            swell.load_state_dict(self._files.weights())
        except RuntimeError as error:
            cause = f"it does not fit {CONFIG} and {VOCABULARY}"
            raise self._files.damaged(WEIGHTS, cause) from error
        return swell.to(encoder.device).eval()

    def vocabulary(self) -> Vocabulary:
        return self._files.vocabulary()

    def weights(self) -> dict[str, torch.Tensor]:
        return self._files.weights()

    def photo_ids(self) -> frozenset[str]:
        """Of all that it was trained on."""
        ids = read_json(self._files.path / PHOTOS)
        if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
            raise self._files.damaged(PHOTOS, "it is not a list of ids")
        return frozenset(ids)

    def save(self, swell: DenseCaptioner, photo_ids: Collection[str]) -> None:
        ranks.on_first(lambda: self._write(swell, photo_ids))

    def _write(self, swell: DenseCaptioner, photo_ids: Collection[str]) -> None:
        self._files.path.mkdir(exist_ok=True)
        self._files.write_weights(swell.state_dict())
        write_json(self._files.path / VOCABULARY, swell.vocabulary.words, indent=0)
        write_json(self._files.path / PHOTOS, sorted(photo_ids), indent=0)
