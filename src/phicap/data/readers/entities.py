"""Flickr30k Entities: `Sentences/ID.txt` has the phrases, and `Annotations/ID.xml` their boxes."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from phicap.data.regions import BoxedImage, RegionMaker
from phicap.errors import PhicapError, first_line
from phicap.text.caption import Box
from phicap.utils.files import read_text

PHRASE = re.compile(r"\[/EN#(\d+)/\S+ ([^\]]*)\]")


def read_entities(root: Path, photos: Path, make: RegionMaker) -> list[BoxedImage]:
    """Returns the annotated images below `root`.

    A phrase with several boxes gets the box around them, and a phrase with none is left out.
    """
    if (photos / "flickr30k-images").is_dir():
        photos /= "flickr30k-images"
    images = []
    for path in sorted((root / "Annotations").glob("[!.]*.xml")):
        size, boxes = _boxes(path)
        regions = []
        for chain, text in PHRASE.findall(read_text(root / "Sentences" / f"{path.stem}.txt")):
            if chain in boxes:
                x1, y1, x2, y2 = zip(*boxes[chain], strict=True)
                regions += make(text, (min(x1), min(y1), max(x2), max(y2)), size)
        ids = frozenset([f"flickr:{path.stem}"])
        images.append(BoxedImage(photos / f"{path.stem}.jpg", regions, ids))
    return images


def _boxes(path: Path) -> tuple[tuple[int, int], dict[str, list[Box]]]:
    """Returns an annotation's image size, and the boxes of each chain of phrases, by its id."""
    boxes = defaultdict(list)
    try:
        tree = ElementTree.fromstring(read_text(path))
        width, height = (int(tree.findtext(f"size/{side}", "")) for side in ("width", "height"))
        if min(width, height) < 1:
            raise ValueError("its size is empty")
        for thing in tree.iterfind("object[bndbox]"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (int(thing.findtext(f"bndbox/{at}", "")) for at in corners)
            for chain in thing.iterfind("name"):
                # Pixels count from 1, and the last is inside the box.
                box = (x1 - 1.0, y1 - 1.0, float(x2), float(y2))
                boxes[(chain.text or "").strip()].append(box)
    except (ElementTree.ParseError, ValueError) as error:
        raise PhicapError(
            f"{path} is no Flickr30k Entities annotation: {first_line(error)}."
        ) from error
    return (width, height), dict(boxes)
