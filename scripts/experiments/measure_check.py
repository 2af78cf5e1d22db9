"""Measures the image scores, `search.check`, CHAIR and the heatmaps.

    python scripts/experiments/measure_check.py --coco FOLDER --instances FILE --split test
    python scripts/experiments/measure_check.py --flickr8k FOLDER --chair FOLDER

Flickr8k's expert judgments are of its test split. The folder for CHAIR has `llava-beam5.jsonl`,
and those photos' `captions.json`, `instances.json` and `synonyms.txt`.
"""

import logging
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from coco_objects import CocoObjects, data_settings
from scipy.stats import kendalltau

import phicap
from phicap.data.sources import load_captions
from phicap.inference.boxes import with_boxes
from phicap.inference.trained import TrainedRun
from phicap.launch.arguments import override_values
from phicap.metrics.extras import Extras
from phicap.metrics.image_score import ImageScore
from phicap.metrics.scores import Scorer
from phicap.runs.shipped import EVERYDAY
from phicap.text.caption import Box, Caption
from phicap.utils.devices import pick_device
from phicap.utils.files import read_text
from phicap.utils.progress import in_batches

Figures = dict[str, Any]


def everyday(coco: CocoObjects, split: str, overrides: Figures) -> Figures:
    scorer = Scorer([image.captions for image in coco.images], image_metrics=[coco.chair])
    figures: Figures = {}
    for check in (False, True):
        captions = list(_captions(coco, split, overrides | {"search.check": check}))
        texts = [caption.text for caption in captions]
        scores = scorer.scores(texts, meteor=False)
        scores["invented_objects"] = float(coco.chair.counts(texts)[:, 0].sum())
        shown = "cider", "bleu_4", "chair_s", "invented_objects"
        figures |= {f"{name}, search.check={check}".lower(): scores[name] for name in shown}
        figures |= {} if check else _heatmaps(coco, captions)
    return figures


def _captions(coco: CocoObjects, split: str, overrides: Figures) -> Iterator[Caption]:
    run = TrainedRun.load(EVERYDAY, overrides)
    source, generator = run.source(data=coco.data), run.generator()
    table = source.table(source.extract(load_captions(coco.data), [split]).require(split))
    for rows in in_batches(range(len(table)), 32, "captioning", "images"):
        for at, caption in enumerate(generator.caption(images := table[rows], run.search)):
            yield with_boxes(generator, images[at : at + 1], caption, (1, 1))


def _heatmaps(coco: CocoObjects, captions: Sequence[Caption]) -> Figures:
    """Of the phrases that name a class which the photo has."""
    trials = []
    for at, caption in enumerate(captions):
        for phrase in caption.phrases:
            names = coco.chair.named(phrase.text)
            if phrase.heat and names and (boxes := coco.boxes(at, names[-1])):
                inside = _patches_in(boxes, side := len(phrase.heat))
                middle = inside[(side - 1) // 2 : side // 2 + 1, (side - 1) // 2 : side // 2 + 1]
                trials.append((inside.flat[np.argmax(phrase.heat)], inside.mean(), middle.mean()))
    names = [f"heatmap_peaks_on_object (of {len(trials)})", "a_random_patch", "a_middle_patch"]
    return dict(zip(names, 100 * np.mean(trials, axis=0), strict=True))


def _patches_in(boxes: Sequence[Box], side: int) -> np.ndarray:
    """For each patch, whether its middle lies in one of the boxes."""
    at = (np.arange(side) + 0.5) / side
    each = [np.outer((y <= at) & (at <= y2), (x <= at) & (at <= x2)) for x, y, x2, y2 in boxes]
    return np.asarray(np.any(each, axis=0))


def expert_judgments(root: Path, image_model: str | None, has_references: bool) -> Figures:
    """As Hessel et al. (2021) do: each rating counts, and a photo's own captions are left out."""
    images = {x.name: x for x in load_captions(data_settings("flickr8k", root)).require("test")}
    judged, captions, ratings = [], [], []
    for line in read_text(next(root.rglob("ExpertAnnotations.txt"))).splitlines():
        name, source, *grades = line.split()
        other, _, nth = source.partition("#")
        if other != name:
            judged.append(images[name])
            captions.append(images[other].captions[int(nth)])
            ratings.append(list(map(int, grades)))
    if has_references:
        scorer = Extras(image_score=True, image_model=image_model).scorer(judged, "ptb")
        (statistics,) = scorer.statistics([captions], meteor=False)
        ratios = statistics.ratios | {"cider": statistics.cider[:, None]}
    else:
        image_score = ImageScore([image.path for image in judged], pick_device("auto"))
        ratios = image_score.ratios(captions, [()] * len(judged))
    scores = {name: values[:, 0] for name, values in ratios.items()}
    return {
        f"tau_c of {name} ({len(judged)} pairs)": 100
        * kendalltau(np.repeat(values, len(ratings[0])), np.ravel(ratings), variant="c").statistic
        for name, values in scores.items()
    }


def published_chair(folder: Path) -> Figures:
    files: Figures = {"instances": folder / "instances.json", "synonyms": folder / "synonyms.txt"}
    results, references = folder / "llava-beam5.jsonl", folder / "captions.json"
    scores = phicap.score(results, references, meteor=False, **files)
    return {f"{name} of LLaVA-1.5": scores[name] for name in ("chair_s", "chair_i")}


def measurements(given: Namespace) -> Iterator[Figures]:
    if given.chair:
        yield published_chair(given.chair)
    if given.coco:
        coco = CocoObjects(given.coco, given.instances, given.synonyms, given.split)
        yield everyday(coco, given.split, override_values(given.overrides))
    if given.flickr8k:
        yield expert_judgments(given.flickr8k, given.image_model, not given.no_references)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="search.KEY=VALUE")
    parser.add_argument("--split", choices=["val", "test"], default="val", help="of COCO")
    for flag in ("--coco", "--instances", "--synonyms", "--flickr8k", "--chair"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--image-model", metavar="NAME", help="a CLIP model, for CLIPScore")
    parser.add_argument("--no-references", action="store_true", help="only image_score, quickly")
    options = parser.parse_args()
    if bool(options.coco) != bool(options.instances):
        parser.error("--coco and --instances go together.")
    logging.basicConfig(format="%(message)s")
    for measured in measurements(options):
        for key, value in measured.items():
            print(f"{key:<44}{value:7.2f}", flush=True)
