"""From the `data` config to annotated regions."""

from dataclasses import dataclass, replace
from pathlib import Path

from phicap.data.across_sets import flickr_id
from phicap.data.captions import CaptionSet
from phicap.data.readers.entities import read_entities
from phicap.data.readers.visual_genome import read_visual_genome
from phicap.data.regions import BoxedImage, RegionMaker
from phicap.data.scene_regions import scene_regions
from phicap.data.settings import DataSettings
from phicap.data.shards.paths import photo_exists
from phicap.errors import PhicapError, some

VISUAL_GENOME = "region_descriptions.json"


@dataclass(frozen=True)
class Annotations:
    images: list[BoxedImage]
    dropped: int
    """How many regions were left out for having no word, or no area inside their image."""


def load_annotations(data: DataSettings, captions: CaptionSet) -> Annotations | None:
    """Returns the annotated images, or None if neither the data set nor `data.regions` has any."""
    make = RegionMaker()
    if data.regions:
        images = _read(data.regions, data, make, captions)
    elif data.scenes:
        images = [
            BoxedImage(image.path, scene_regions(data.scenes.seed, image.name))
            for image in captions.images
        ]
    else:
        return None
    images = [image for image in images if image.regions]
    if data.limit:  # A quick trial lists only some of the captions' photos, and needs no others.
        images = [image for image in images if photo_exists(image.path)] or images
    if missing := [str(image.path) for image in images if not photo_exists(image.path)]:
        raise PhicapError(
            f"The photos of {len(missing):,} of {len(images):,} annotated images are missing: "
            f"{some(missing)}.\nSet data.region_images=FOLDER to where they are."
        )
    return Annotations(images, make.dropped)


def _read(
    path: Path, data: DataSettings, make: RegionMaker, captions: CaptionSet
) -> list[BoxedImage]:
    """Reads Flickr30k Entities or Visual Genome."""
    photos = data.region_images
    if (path / "Annotations").is_dir():
        images = read_entities(path, photos or path, make, relations=data.version > 1)
        # The photos are mostly at hand already, as those of the captions.
        captioned = {flickr_id(image.name): image.path for image in captions.images}
        return [
            image
            if photo_exists(image.path)
            else replace(image, path=captioned.get(image.path.stem, image.path))
            for image in images
        ]
    file = path / VISUAL_GENOME if path.is_dir() else path
    if not file.is_file():
        raise PhicapError(
            f"data.regions={path} is neither Visual Genome's {VISUAL_GENOME}, nor a folder that "
            "holds it, nor one with Flickr30k Entities' Annotations and Sentences."
        )
    return read_visual_genome(file, photos or file.parent, make)
