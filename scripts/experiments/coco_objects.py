"""COCO's photos with their objects, and with the objects that they are likeliest to lack."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from phicap.data.captions import CaptionedImage
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config
from phicap.metrics.chair import Chair, ChairFiles
from phicap.text.caption import Box
from phicap.utils.files import read_json
from phicap.utils.settings import parse_settings


def data_settings(name: str, root: Path) -> DataSettings:
    config = compose_config([f"data={name}", f"data.root={root}"])
    return parse_settings(DataSettings, config["data"], "data")


class CocoObjects:
    def __init__(self, root: Path, instances: Path, synonyms: Path | None, split: str) -> None:
        self.data = data_settings("coco", root)
        captions, content = load_captions(self.data), read_json(instances)
        self.images: Sequence[CaptionedImage] = captions.require(split)
        self.chair = Chair(ChairFiles([instances], synonyms), self.images)
        names = {x["id"]: x["name"] for x in content["categories"]}
        sizes = {x["id"]: (x["width"], x["height"]) for x in content["images"]}
        self._boxes: dict[object, dict[str, list[Box]]] = defaultdict(lambda: defaultdict(list))
        for each in content["annotations"]:
            (left, top, across, down), (width, height) = each["bbox"], sizes[each["image_id"]]
            box = left / width, top / height, (left + across) / width, (top + down) / height
            self._boxes[each["image_id"]][names[each["category_id"]]].append(box)
        self._classes = sorted(names.values())
        trained = (self._boxes[image.coco_id] for image in captions.require("train"))
        self._together = Counter(pair for shown in trained for pair in product(shown, shown))

    def boxes(self, at: int, name: str) -> list[Box]:
        """In fractions of the photo."""
        return self._boxes[self.images[at].coco_id].get(name, [])

    def likeliest_absent(self, at: int) -> list[str]:
        """First the class that comes most often with this photo's classes, in training photos."""
        present = self.chair.present[at]
        absent = (name for name in self._classes if name not in present)
        return sorted(absent, key=lambda name: -sum(self._together[x, name] for x in present))
