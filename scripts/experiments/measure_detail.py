"""Measures how many objects `phicap caption --detail` invents, against its drafts alone.

python scripts/experiments/measure_detail.py --coco FOLDER --instances FILE [--photos N]
"""

import logging
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from coco_objects import CocoObjects
from measure_mending import true_objects

from phicap import Captioner
from phicap.inference.captioner import DETAIL_KEYS, DETAIL_MODEL
from phicap.launch.arguments import override_values
from phicap.metrics.chair import Chair, ChairFiles
from phicap.rerankers.trimmed import whole_sentences


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--instances", type=Path, required=True)
    parser.add_argument("--synonyms", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="val")
    parser.add_argument("--photos", type=int, metavar="N", help="takes only the first N")
    parser.add_argument("--run", default=DETAIL_MODEL)
    given = parser.parse_args(arguments)
    overrides = override_values(given.overrides)
    coco = CocoObjects(given.coco, given.instances, given.synonyms, given.split)
    images = coco.images[: given.photos]
    chair = Chair(ChairFiles([given.instances], given.synonyms), images)
    photos = [image.path for image in images]
    drafts = Captioner.load(given.run, DETAIL_KEYS | overrides).caption(photos)
    detailed = Captioner.load(given.run, overrides, detail=True).caption(photos)
    rows = {
        "The drafts' whole sentences": [" ".join(whole_sentences(x.text)) for x in drafts],
        "`--detail`": [caption.text for caption in detailed],
    }
    print(f"| {len(images)} photos | Invented objects | CHAIRi | True objects | Words a photo |")
    print("|---" * 5 + "|")
    for name, texts in rows.items():
        absent, named = chair.counts(texts).sum(0)
        words = sum(len(text.split()) for text in texts) / len(texts)
        figures = f"{100 * absent / named:.1f} | {true_objects(chair, texts)} | {words:.0f}"
        print(f"| {name} | {absent:.0f} | {figures} |")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
