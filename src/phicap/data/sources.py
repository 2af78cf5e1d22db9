"""From the `data` config to a caption set: where each data set's files lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from phicap.data.also import joined
from phicap.data.assembly import assemble
from phicap.data.captions import CaptionSet
from phicap.data.discovery import discover, read_with_siblings
from phicap.data.folders import files_in, images_in, is_image_name
from phicap.data.listing import Listing
from phicap.data.photos import Photos
from phicap.data.readers.sidecars import find_sidecars
from phicap.data.scenes import draw_scenes
from phicap.data.settings import DataSettings
from phicap.data.split_lists import FLICKR8K_LISTS
from phicap.data.stored import Places, stored_captions
from phicap.errors import PhicapError, some
from phicap.utils.files import cache_folder
from phicap.utils.settings import parse_settings, read_config

TOKENS = "Flickr8k.token.txt"
DEEPEST_CAPTIONS = 3  # Archives unpack into a folder of their own, and some twice over.
# These keys do not change the caption table, or only say where the files lie.
NOT_DECIDING = {
    *("root", "captions", "images", "also", "limit", "features", "shuffle_features", "text"),
    *("regions", "region_images", "phrases", "score_tokenizer"),
}


@dataclass(frozen=True)
class Layout:
    """The usual names below a data set's root. The first that exists is used."""

    captions: tuple[str, ...]
    images: tuple[str, ...] = ()


class Found(NamedTuple):
    """What a data set's files say, the folder that holds them, and the photos that are there."""

    listings: list[Listing]
    root: Path
    photos: Photos


LAYOUTS = {
    "flickr8k": Layout(
        (TOKENS, "dataset_flickr8k.json", "dataset.json", "captions.txt"),
        ("Flicker8k_Dataset", "Flickr8k_Dataset", "images"),  # "Flicker" is the archive's spelling
    ),
    "flickr30k": Layout(
        (
            "dataset_flickr30k.json",
            "dataset.json",
            "flickr_annotations_30k.csv",
            "results_20130124.token",
            "results.csv",
            "captions.txt",
        ),
        ("flickr30k-images", "images"),
    ),
    "coco": Layout(
        (
            "dataset_coco.json",
            "dataset.json",
            "captions_train2017.json",
            "captions_train2014.json",
            "captions_val2017.json",
            "captions_val2014.json",
        ),
        ("images",),
    ),
    # Flickr8k's token file is named, because its archive has other files that look like captions.
    "custom": Layout((TOKENS,)),
}


def load_captions(settings: DataSettings, open_photos: bool = True) -> CaptionSet:
    """Returns the caption set that the `data` config describes.

    Without `open_photos`, copies of a photo are not looked for, and so may lie in different splits.
    """
    sets = [settings, *(_as_further_set(root, settings) for root in settings.also)]
    places = list(map(_places, sets))

    def read() -> CaptionSet:
        captions = _load(places[0], settings, open_photos)
        for other, own_places in zip(sets[1:], places[1:], strict=True):
            captions = joined(captions, _load(own_places, other, open_photos=False), settings)
        return captions

    deciding = settings.model_dump(mode="json", exclude=NOT_DECIDING)
    captions = stored_captions([deciding, open_photos], places, read)
    return captions.limited(settings.limit) if settings.limit else captions


def _as_further_set(root: Path, settings: DataSettings) -> DataSettings:
    """A set of `data.also` is read as a user's own, but with no images set aside by chance."""
    if not root.exists():
        raise PhicapError(f"data.also names {root}, but there is no such file or folder.")
    keys = {"name": "custom", "root": root, "val_share": 0, "test_share": 0}
    keys |= {"skip_missing": settings.skip_missing, "version": settings.version}
    return parse_settings(DataSettings, read_config("config")["data"] | keys, "data")


def _load(places: Places, settings: DataSettings, open_photos: bool) -> CaptionSet:
    listings, root, photos = _read(places, settings)
    return assemble(listings, root, photos, settings, open_photos)


def read_listings(settings: DataSettings) -> Found:
    """Finds and reads the caption files that the `data` config describes."""
    return _read(_places(settings), settings)


def _places(settings: DataSettings) -> Places:
    if settings.scenes is not None:
        if settings.captions or settings.images:
            raise PhicapError(
                "data=scenes draws its own images and captions. To read yours, name the data "
                f"set too: data={'|'.join(LAYOUTS)}."
            )
        path = draw_scenes(settings.scenes, _scenes_root(settings.root), settings.version)
        return Places(path, path.parent, path.parent)
    if settings.name not in LAYOUTS:
        raise PhicapError(f"Unknown data={settings.name}. Choose from: {', '.join(LAYOUTS)}.")
    layout = LAYOUTS[settings.name]
    root, captions = _root_and_captions(settings, layout)
    usual_images = (root / name for name in layout.images if (root / name).exists())
    images = settings.images or next(usual_images, root)
    return Places(captions, root, images)


def _root_and_captions(settings: DataSettings, layout: Layout) -> tuple[Path, Path]:
    """Returns the data set's folder, and the file or folder that holds its captions."""
    captions = settings.captions
    root = settings.root or Path("data", settings.name)
    if settings.is_custom and root.is_file():
        captions = captions or root
        root = root.parent
    elif settings.is_custom and captions and not root.is_dir():
        root = captions if captions.is_dir() else captions.parent
    if captions is not None:
        return root, captions
    if not root.is_dir():
        raise _not_found(settings.name, f"there is no folder {root}")
    if usual := _usual_captions(root, layout.captions):
        return root, usual
    if settings.is_custom:
        return root, root
    raise _not_found(settings.name, f"{root} holds none of {some(list(layout.captions), 6)}")


def _read(places: Places, settings: DataSettings) -> Found:
    captions, root, images = places
    photos = Photos(images, images_in(images) if images.is_dir() else [])
    suffix = ""
    if captions.stem == "*":  # A name such as `*.txt` chooses the texts beside the photos.
        suffix = captions.suffix
        captions = captions.parent
    if captions.is_dir():
        files = [file for file in files_in(captions) if not is_image_name(file)]
        if suffix:
            files = list(find_sidecars(photos.files, files)[suffix].values())
        return Found(discover(captions, files, photos.files, settings), captions, photos)
    return Found(read_with_siblings(captions, settings), root, photos)


def _usual_captions(root: Path, names: Sequence[str]) -> Path | None:
    """Returns the file below `root` that has the first of these names, or None."""
    wanted = tuple(name.lower() for name in (*names, FLICKR8K_LISTS["train"]))
    named = (file for file in files_in(root) if file.lower().endswith(wanted))
    files = [file for file in named if file.count("/") <= DEEPEST_CAPTIONS]
    deepest_first = sorted(files, key=lambda file: -file.count("/"))
    places = {file.rpartition("/")[2].lower(): root / file for file in deepest_first}
    present = [places[name.lower()] for name in names if name.lower() in places]
    if not present:
        return None
    # Without its lists, the token file yields to one that has the standard split.
    lacks_lists = present[0].name == TOKENS and FLICKR8K_LISTS["train"].lower() not in places
    if lacks_lists and len(present) > 1 and present[1].suffix == ".json":
        return present[1]
    return present[0]


def _not_found(name: str, cause: str) -> PhicapError:
    page = "docs/own-data.md has the formats" if name == "custom" else "data/README.md says more"
    return PhicapError(
        f"Cannot find the data: {cause}.\n"
        f"Set data.root=FOLDER or data.captions=FILE. phicap's {page}."
    )


def _scenes_root(root: Path | None) -> Path:
    # With `data=` forgotten, `data.root=flickr8k` must not quietly train on shapes.
    if root is not None and any(not path.name.startswith("scenes-") for path in root.glob("*")):
        raise PhicapError(
            f"data=scenes would draw its images in {root}, which holds other files.\n"
            f"To read a data set from there, name it: data={'|'.join(LAYOUTS)}."
        )
    return root or cache_folder("scenes")
