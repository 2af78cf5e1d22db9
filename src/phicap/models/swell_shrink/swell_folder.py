"""The trained swell inside a run folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from phicap.data import version_1
from phicap.data.across_sets import Ids, benchmark_ids
from phicap.data.captions import CaptionedImage
from phicap.data.identity import identify
from phicap.data.settings import DataSettings
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import OwlViTBase
from phicap.models.swell_shrink.detector import Detector
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.models.swell_shrink.swell import DenseCaptioner
from phicap.runs.folder import SWELL, VOCABULARY, RunFolder
from phicap.runs.trained_on import TrainedOn
from phicap.utils import ranks
from phicap.utils.files import read_json, write_json
from phicap.utils.random_state import own_random_state

PHOTOS = "photos.json"
Swell = DenseCaptioner | Detector


class SwellFolder(RunFolder):
    """It has only weights, a vocabulary and a list of photos."""

    @classmethod
    def of(cls, run: RunFolder) -> "SwellFolder":
        return cls(run.path / SWELL)

    def load(self, settings: SwellSettings, encoder: Encoder) -> Swell:
        with own_random_state():
            swell: Swell = (
                Detector(settings, self.vocabulary())
                if isinstance(encoder, OwlViTBase)
                else DenseCaptioner(settings, self.vocabulary(), encoder.map_shape())
            )
        self.load_into(swell)
        return swell.to(encoder.device).eval()

    def photos(self) -> "SwellPhotos":
        ids = read_json(self.path / PHOTOS)
        if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
            raise self.damaged(PHOTOS, "it is not a list of ids")
        return SwellPhotos(TrainedOn.read(self) or TrainedOn(), frozenset(ids))

    def save(self, swell: Swell, photos: "SwellPhotos") -> None:
        ranks.on_first(lambda: self._write(swell, photos))

    def forget_names(self) -> None:
        """Drops the ids that come from a data set's names, which must not be exported."""
        of_files = sorted(x for x in self.photos().ids if x.startswith(version_1.FILE))
        write_json(self.path / PHOTOS, of_files, indent=0)

    def _write(self, swell: Swell, photos: "SwellPhotos") -> None:
        self.path.mkdir(exist_ok=True)
        self.write_weights(swell.state_dict())
        write_json(self.path / VOCABULARY, swell.vocabulary.words, indent=0)
        write_json(self.path / PHOTOS, sorted(photos.ids), indent=0)
        photos.trained_on.write(self)


class SwellPhotos(NamedTuple):
    """The photos that a swell was trained on."""

    trained_on: TrainedOn
    ids: Ids
    """Their benchmarks' ids. A swell of `data.version=1` has only these, with its files' ids."""

    @classmethod
    def of(cls, paths: Sequence[Path], ids: Iterable[Ids]) -> "SwellPhotos":
        return cls(TrainedOn.of_photos(identify(paths)), frozenset[str]().union(*ids))

    def joined(self, other: "SwellPhotos") -> "SwellPhotos":
        both = TrainedOn.joined([self.trained_on, other.trained_on])
        return SwellPhotos(both, self.ids | other.ids)

    def among(self, images: Sequence[CaptionedImage], data: DataSettings) -> list[str]:
        """Returns the names of those of `images` that the swell was trained on."""
        is_copy = self.trained_on.has([image.path for image in images])
        has_file_ids = any(each.startswith(version_1.FILE) for each in self.ids)
        names = []
        for image, is_seen in zip(images, is_copy, strict=True):
            ids = benchmark_ids(image, data)
            if has_file_ids:
                ids |= version_1.file_ids(image.path)
            if is_seen or ids & self.ids:
                names.append(image.name)
        return names
