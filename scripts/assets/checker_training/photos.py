"""The COCO photos that the checker learns from, with the claims that people made of them."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.claims import Claim, Sentence
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config
from phicap.utils.files import read_json, read_text
from phicap.utils.settings import parse_settings

PLAIN_TO_SEE = 0.02
"""An object whose box takes this share of the photo counts as shown, even if no caption has it."""


@dataclass(frozen=True)
class Photo:
    path: Path
    captions: list[str]
    sentences: list[list[Sentence]]
    """Those of each caption."""
    areas: dict[str, list[float]]
    """The share of the photo that each box takes, by its class."""

    @cached_property
    def claims(self) -> list[Claim]:
        return [claim for own in self.sentences for x in own for claim in x.claims]

    @cached_property
    def plain_classes(self) -> list[str]:
        return [name for name, areas in self.areas.items() if max(areas) >= PLAIN_TO_SEE]


def read_photos(coco: Path, instances: Path, foils: Path) -> tuple[list[Photo], list[Photo]]:
    """Returns the training and the validation photos, without those that `foils` measures on."""
    config = compose_config(["data=coco", f"data.root={coco}"])
    captions = load_captions(parse_settings(DataSettings, config["data"], "data"))
    held_out = {Path(json.loads(line)["image"]).name for line in read_text(foils).splitlines()}
    areas = _areas(instances)
    find = ClaimFinder()

    def photos_of(split: str) -> list[Photo]:
        images = sorted(captions.require(split), key=lambda image: image.path.name)
        return [
            Photo(x.path, list(x.captions), list(map(find, x.captions)), areas[x.coco_id])
            for x in images
            if x.path.name not in held_out
        ]

    return photos_of("train"), photos_of("val")


def _areas(instances: Path) -> dict[object, dict[str, list[float]]]:
    content = read_json(instances)
    names = {category["id"]: category["name"] for category in content["categories"]}
    sizes = {image["id"]: image["width"] * image["height"] for image in content["images"]}
    areas: dict[object, dict[str, list[float]]] = defaultdict(dict)
    for box in content["annotations"]:
        width, height = box["bbox"][2:]
        own = areas[box["image_id"]].setdefault(names[box["category_id"]], [])
        own.append(width * height / sizes[box["image_id"]])
    return areas
