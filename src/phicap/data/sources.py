"""From the `data` config to a caption set: where each data set's files lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phicap.data.captions import CaptionSet
from phicap.data.readers.flickr8k import read_flickr8k
from phicap.data.readers.karpathy import read_karpathy
from phicap.data.scenes import SceneSettings, draw_scenes
from phicap.errors import PhicapError
from phicap.files import cache_folder
from phicap.settings import Settings


class DataSettings(Settings):
    name: str
    root: Path | None
    captions: Path | None
    images: Path | None
    features: Path | None
    shuffle_features: bool
    regions: Path | None = None
    region_images: Path | None = None
    phrases: Path | None = None
    scenes: SceneSettings | None = None


@dataclass(frozen=True)
class Layout:
    """The usual places under a data set's root. The first that exists is used."""

    captions: tuple[str, ...]
    images: tuple[str, ...]


LAYOUTS = {
    "flickr8k": Layout(
        ("Flickr8k_text/Flickr8k.token.txt", "Flickr8k.token.txt", "dataset_flickr8k.json"),
        ("Flicker8k_Dataset", "Flickr8k_Dataset", "images"),  # "Flicker" is the archive's spelling
    ),
    "flickr30k": Layout(("dataset_flickr30k.json",), ("flickr30k-images", "images")),
    "coco": Layout(("dataset_coco.json",), ("images",)),
}


def load_captions(settings: DataSettings) -> CaptionSet:
    if settings.scenes is not None:
        if settings.captions or settings.images:
            raise PhicapError(
                "data=scenes draws its own images and captions. To read yours, name the data "
                f"set too: data={'|'.join(LAYOUTS)}."
            )
        path = draw_scenes(settings.scenes, _scenes_root(settings.root))
        return read_karpathy(path, path.parent)
    if settings.name not in LAYOUTS:
        raise PhicapError(f"Unknown data={settings.name}. Choose from: {', '.join(LAYOUTS)}.")
    layout = LAYOUTS[settings.name]
    root = settings.root or Path("data", settings.name)
    captions = settings.captions or _first_existing(root, layout.captions)
    if captions is None:
        cause = (
            f"{root} holds none of {', '.join(layout.captions)}"
            if root.is_dir()
            else f"there is no folder {root}"
        )
        raise PhicapError(
            f"Cannot find {settings.name}: {cause}.\nSet data.root=FOLDER or data.captions=FILE. "
            "phicap's data/README.md says how to get the data set."
        )
    images = settings.images or _first_existing(root, layout.images) or root
    read = read_karpathy if captions.suffix.lower() == ".json" else read_flickr8k
    return read(captions, images)


def _scenes_root(root: Path | None) -> Path:
    # With `data=` forgotten, `data.root=flickr8k` must not quietly train on shapes.
    if root is not None and any(not path.name.startswith("scenes-") for path in root.glob("*")):
        raise PhicapError(
            f"data=scenes would draw its images in {root}, which holds other files.\n"
            f"To read a data set from there, name it: data={'|'.join(LAYOUTS)}."
        )
    return root or cache_folder("scenes")


def _first_existing(root: Path, names: Sequence[str]) -> Path | None:
    return next((root / name for name in names if (root / name).exists()), None)
