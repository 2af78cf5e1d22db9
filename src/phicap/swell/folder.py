"""The trained swell inside a run folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from phicap.data import version_1
from phicap.data.across_sets import Ids, benchmark_ids
from phicap.data.captions import CaptionedImage
from phicap.data.identity import identify
from phicap.data.settings import DataSettings
from phicap.runs.folder import SOURCE, VOCABULARY, RunFolder
from phicap.runs.trained_on import TrainedOn
from phicap.utils import ranks
from phicap.utils.files import read_json, write_json
from phicap.utils.tensors import tensors_checksum

PHOTOS = "photos.json"
UNSEEN = "unseen.safetensors"  # Only training reads it, so an export leaves it out.


class SwellFolder(RunFolder):
    """A stored swell has only weights, a vocabulary and a list of photos."""

    @classmethod
    def of(cls, run: RunFolder) -> "SwellFolder":
        return cls(run.path / SOURCE)

    def photos(self) -> "SwellPhotos":
        ids = read_json(self.path / PHOTOS)
        if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
            raise self.damaged(PHOTOS, "it is not a list of ids")
        return SwellPhotos(TrainedOn.read(self) or TrainedOn(), frozenset(ids))

    def save(self, network: Any, photos: "SwellPhotos") -> None:
        ranks.on_first(lambda: self._write(network, photos))

    def forget_names(self) -> None:
        """Drops the ids that come from a data set's names, which must not be exported."""
        of_files = sorted(x for x in self.photos().ids if x.startswith(version_1.FILE))
        write_json(self.path / PHOTOS, of_files, indent=0)

    def notes_for_sharing(self) -> list[str]:
        if not any(name.endswith(".landmarks_LD") for name in self.weights()):
            return []
        return [
            "Its swell holds the features of training photos, and can tell roughly which words "
            "their captions have."
        ]

    def _write(self, network: Any, photos: "SwellPhotos") -> None:
        self.path.mkdir(exist_ok=True)
        self.write_weights(network.state_dict())
        write_json(self.path / VOCABULARY, network.vocabulary.words, indent=0)
        write_json(self.path / PHOTOS, sorted(photos.ids), indent=0)
        photos.trained_on.write(self)


def shared_in_an_ensemble(run: RunFolder) -> dict[str, Any]:
    """Returns what the runs of an ensemble must share of their swell, by its name in a message."""
    stored = SwellFolder.of(run)
    checksum = tensors_checksum(stored.weights()) if stored.path.exists() else None
    return {
        "their swell. Train them with the same model.swell.reuse": checksum,
        "model.swell.name": run.config()["model"].get("swell", {}).get("name"),
    }


class SwellPhotos(NamedTuple):
    """The photos that a swell was trained on."""

    trained_on: TrainedOn
    ids: Ids
    """These are their ids in benchmarks. A swell of `data.version=1` has no identities."""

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
