"""The trained swell inside a run folder."""

from collections.abc import Collection

import torch

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import OwlViTBase
from phicap.models.swell_shrink.detector import Detector
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.models.swell_shrink.swell import DenseCaptioner
from phicap.runs.folder import SWELL, VOCABULARY, RunFolder
from phicap.utils import ranks
from phicap.utils.files import read_json, write_json

PHOTOS = "photos.json"
Swell = DenseCaptioner | Detector


class SwellFolder(RunFolder):
    """It has only weights, a vocabulary and a list of photos."""

    @classmethod
    def of(cls, run: RunFolder) -> "SwellFolder":
        return cls(run.path / SWELL)

    def load(self, settings: SwellSettings, encoder: Encoder) -> Swell:
        with torch.random.fork_rng(devices=[]):
            swell: Swell = (
                Detector(settings, self.vocabulary())
                if isinstance(encoder, OwlViTBase)
                else DenseCaptioner(settings, self.vocabulary(), encoder.map_shape())
            )
        self.load_into(swell)
        return swell.to(encoder.device).eval()

    def photo_ids(self) -> frozenset[str]:
        """Of all that it was trained on."""
        ids = read_json(self.path / PHOTOS)
        if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
            raise self.damaged(PHOTOS, "it is not a list of ids")
        return frozenset(ids)

    def save(self, swell: Swell, photo_ids: Collection[str]) -> None:
        ranks.on_first(lambda: self._write(swell, photo_ids))

    def _write(self, swell: Swell, photo_ids: Collection[str]) -> None:
        self.path.mkdir(exist_ok=True)
        self.write_weights(swell.state_dict())
        write_json(self.path / VOCABULARY, swell.vocabulary.words, indent=0)
        write_json(self.path / PHOTOS, sorted(photo_ids), indent=0)
