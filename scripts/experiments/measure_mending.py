"""Measures what `phicap check --mend` does to a published system's invented and true objects.

    python scripts/experiments/measure_mending.py --coco FOLDER --chair FOLDER

The folder for CHAIR has LLaVA-1.5's descriptions, `llava-beam5.jsonl`, and their photos'
`captions.json`, `instances.json` and `synonyms.txt`. Only the descriptions whose photos are in the
COCO folder are scored.
"""

import logging
from argparse import ArgumentParser, RawTextHelpFormatter
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import phicap
from phicap.data.caption_files import read_caption_file
from phicap.data.captions import CaptionedImage
from phicap.data.results import NO_KEYS
from phicap.launch.arguments import override_values
from phicap.metrics.chair import Chair, ChairFiles
from phicap.utils.files import read_json


def described_photos(coco: Path, chair: Path) -> tuple[list[CaptionedImage], list[str]]:
    """Returns the photos that are there, with their references, and LLaVA's text for each."""
    references = defaultdict(list)
    for annotation in read_json(chair / "captions.json")["annotations"]:
        references[str(annotation["image_id"])].append(annotation["caption"])
    images = []
    texts = []
    for entry in read_caption_file(chair / "llava-beam5.jsonl", coco, NO_KEYS).entries:
        if entry.photo:
            own = tuple(references[entry.key])
            images.append(CaptionedImage(entry.photo.name, entry.photo, own, entry.key))
            texts.append(entry.caption)
    return images, texts


def true_objects(chair: Chair, texts: Sequence[str]) -> int:
    """Counts the classes that the texts rightly name, once for each photo."""
    both = zip(texts, chair.present, strict=True)
    return sum(len(present.intersection(chair.named(text))) for text, present in both)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--chair", type=Path, required=True)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[0.4])
    given = parser.parse_args(arguments)
    images, originals = described_photos(given.coco, given.chair)
    files = ChairFiles([given.chair / "instances.json"], given.chair / "synonyms.txt")
    chair = Chair(files, images)
    rows = {"As written": originals}
    photos = [image.path for image in images]
    keys = override_values(given.overrides)
    for threshold in given.thresholds:
        checked = phicap.check(photos, originals, mend=True, threshold=threshold, overrides=keys)
        kept = [result.caption if result.supported else result.mended or "" for result in checked]
        rows[f"Mended at {threshold}"] = kept

    print(f"| {len(images)} descriptions | Kept | CHAIRi | True objects | Words |")
    print("|---" * 5 + "|")
    for name, texts in rows.items():
        absent, named = chair.counts(texts).sum(0)
        kept_count = sum(map(bool, texts))
        words = sum(len(text.split()) for text in texts)
        figures = f"{100 * absent / named:.1f} | {true_objects(chair, texts)} | {words:,}"
        print(f"| {name} | {kept_count} | {figures} |")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
