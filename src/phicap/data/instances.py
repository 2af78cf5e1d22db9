"""Which classes of object each image shows, from COCO's `instances` format."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.captions import CaptionedImage
from phicap.errors import PhicapError, some
from phicap.utils.files import read_json


def read_instances(paths: Sequence[Path], images: Sequence[CaptionedImage]) -> list[set[str]]:
    """Returns the classes that each image shows. An image is found by file name, or else by id."""
    by_name: dict[str, set[str]] = {}
    by_id: dict[str, set[str]] = {}
    for path in paths:
        content = read_json(path)
        shown = defaultdict(set)
        try:
            names = {category["id"]: category["name"].lower() for category in content["categories"]}
            for annotation in content["annotations"]:
                shown[annotation["image_id"]].add(names[annotation["category_id"]])
            for image in content["images"]:
                by_id[str(image["id"])] = shown[image["id"]]
                by_name[Path(image.get("file_name", "")).name] = shown[image["id"]]
        except (AttributeError, KeyError, TypeError) as error:
            raise PhicapError(
                f"{path} is not in the format of COCO's instances_val2014.json, with `images`, "
                "`categories`, and `annotations` that each have a `category_id`."
            ) from error
    classes_by_image = [
        by_name.get(Path(image.name).name, by_id.get(str(image.image_id))) for image in images
    ]
    missing = [
        image.name
        for image, classes in zip(images, classes_by_image, strict=True)
        if classes is None
    ]
    if missing:
        raise PhicapError(
            f"{some(list(map(str, paths)))} lacks {len(missing):,} of the {len(images):,} images: "
            f"{some(missing)}. Give --instances once for each file that lists them."
        )
    return [classes or set() for classes in classes_by_image]
