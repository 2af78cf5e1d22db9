"""How well `everyday` takes on a house style, and how much of what it knew it keeps.

    python scripts/experiments/measure_house_style.py --coco FOLDER --things FOLDER [KEY=VALUE ...]

For each style, it fine-tunes on 150 validation photos of COCO, with one caption each. It then
captions other validation photos, and the photos of things that `measure_everyday.py` describes.
The overrides, such as `encoder.precision=bfloat16`, go to training and to captioning.
"""

import csv
import re
import tempfile
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from measure_everyday import share_named, things_of

import phicap
from phicap.data.captions import CaptionedImage
from phicap.data.sources import load_captions
from phicap.launch.arguments import override_values
from phicap.launch.overrides import compose_config
from phicap.metrics.scores import Scorer
from phicap.pipelines.config import Config
from phicap.rerankers.seen_nouns import is_person
from phicap.text.tokens import tokenize
from reproduction.markdown import table

TRAINING_PHOTOS = 150
COLUMNS = (
    *("Style", "In the style %", "Field right %", "CIDEr-D of the body"),
    *("Things named %", "Mean confidence"),
)


class Style(NamedTuple):
    write: Callable[[str, str], str]
    """This takes a plain caption and the field's value."""
    pattern: str


STYLES = {
    "A trigger word": Style(lambda text, _: f"ohwx {text}", r"ohwx (?P<body>[^A-Z.]+)"),
    "A frame with a field": Style(
        lambda text, people: f"ACME photo: {text.capitalize()}. People: {people}.",
        r"ACME photo: (?P<body>[A-Z0-9][^.]*)\. People: (?P<field>yes|no)\.",
    ),
}


def has_people(image: CaptionedImage) -> str:
    return "yes" if any(map(is_person, tokenize(" ".join(image.captions)))) else "no"


def fine_tuned(
    style: Style, images: Sequence[CaptionedImage], folder: Path, options: Namespace
) -> Path:
    with (folder / "own.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "caption"])
        for image in images:
            plain = " ".join(tokenize(image.captions[0]))
            rows.writerow([image.path.absolute(), style.write(plain, has_people(image))])
    keys = {"data": "custom", "data.root": folder, "data.captions": folder / "own.csv"}
    keys |= {"init_from": "everyday", "run_dir": folder / "run"}
    return phicap.train(keys | override_values(options.overrides))


def row(
    run: Path | str, pattern: str, images: Sequence[CaptionedImage], options: Namespace
) -> list[str]:
    captioner = phicap.Captioner.load(run, override_values(options.overrides))
    things = things_of(options.things)
    captions = captioner.caption([image.path for image in images])
    of_things = captioner.caption(list(things))
    matches = [re.fullmatch(pattern, caption.text) for caption in (*captions, *of_things)]
    parts = [match.groupdict() if match else {} for match in matches[: len(images)]]
    bodies = [x.get("body", caption.text) for x, caption in zip(parts, captions, strict=True)]
    is_right = [x.get("field") == has_people(image) for x, image in zip(parts, images, strict=True)]
    confidences = [x.confidence for x in captions if x.confidence is not None]
    return [
        f"{100 * fmean(map(bool, matches)):.0f}",
        f"{100 * fmean(is_right):.0f}" if "<field>" in pattern else "",
        f"{Scorer([image.captions for image in images]).cider(bodies):.1f}",
        f"{share_named(of_things, things):.0f}",
        f"{fmean(confidences):.2f}" if confidences else "",
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--things", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=200, help="how many of COCO's to caption")
    options = parser.parse_args()
    data = Config.parse(compose_config(["data=coco", f"data.root={options.coco}"])).data
    photos = load_captions(data).require("val")
    unseen = photos[TRAINING_PHOTOS:][: options.photos]
    rows = [["None: `everyday` itself", "", *row("everyday", "(?P<body>.+)", unseen, options)[1:]]]
    for name, style in STYLES.items():
        with tempfile.TemporaryDirectory() as folder:
            run = fine_tuned(style, photos[:TRAINING_PHOTOS], Path(folder), options)
            rows.append([name, *row(run, style.pattern, unseen, options)])
    print(table(COLUMNS, rows))


if __name__ == "__main__":
    main()
