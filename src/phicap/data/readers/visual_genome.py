"""Visual Genome's `region_descriptions.json`, versions 1.0 and 1.2, with `image_data.json`."""

from pathlib import Path, PurePosixPath

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, PositiveInt

from phicap.data.readers.records import parse_records
from phicap.data.regions import BoxedImage, RegionMaker
from phicap.errors import PhicapError

IMAGE_LIST = "image_data.json"
IMAGE_ID = Field(validation_alias=AliasChoices("image_id", "id"))


class _Region(BaseModel):
    phrase: str
    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat
    height: FiniteFloat


class _Regions(BaseModel):
    image_id: int = IMAGE_ID
    regions: list[_Region]


class _Image(BaseModel):
    image_id: int = IMAGE_ID
    url: str
    width: PositiveInt
    height: PositiveInt
    coco_id: int | None = None
    flickr_id: int | None = None


def read_visual_genome(path: Path, photos: Path, make: RegionMaker) -> list[BoxedImage]:
    listing = path.with_name(IMAGE_LIST)
    if not listing.is_file():
        raise PhicapError(
            f"Visual Genome's {IMAGE_LIST} must lie beside {path}. It has the photos' names and "
            "sizes, and says which of them are also in COCO."
        )
    expected = 'In Visual Genome\'s image list, each has an id, "url", "width" and "height".'
    known = {image.image_id: image for image in parse_records(_Image, listing, expected)}
    expected = 'In Visual Genome\'s regions, each has an id, and "regions" with "phrase" and a box.'
    images = []
    for record in parse_records(_Regions, path, expected):
        image = known.get(record.image_id)
        if image is None:
            raise PhicapError(f"{path} has image {record.image_id}, which {listing} lacks.")
        regions = []
        for region in record.regions:
            box = (region.x, region.y, region.x + region.width, region.y + region.height)
            regions += make(region.phrase, box, (image.width, image.height))
        ids = {"coco": image.coco_id, "flickr": image.flickr_id}
        shared = frozenset(f"{name}:{number}" for name, number in ids.items() if number)
        images.append(BoxedImage(_photo(photos, PurePosixPath(image.url)), regions, shared))
    return images


def _photo(folder: Path, url: PurePosixPath) -> Path:
    """Returns the path of the photo that was downloaded from `url`.

    The two archives unpack to VG_100K and VG_100K_2, which many users merge.
    """
    places = (url.parent.name, "", "VG_100K", "VG_100K_2", "images")
    files = [folder / place / url.name for place in places]
    return next((file for file in files if file.is_file()), files[0])
