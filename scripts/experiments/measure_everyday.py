"""How right a run is about everyday photos: its scores, inventions, nouns and confidence.

    python scripts/experiments/measure_everyday.py --coco FOLDER --instances FILE --things FOLDER

The folder of things has photos, and a `names.tsv` with the words that count as naming each.
`--flickr8k FOLDER` adds snapshots of people, on which the noun bank should seldom speak.
"""

import csv
import json
import logging
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from phicap import Caption, Captioner
from phicap.data.sources import load_captions
from phicap.data.table import Images
from phicap.inference.trained import TrainedRun
from phicap.inputs.noun_bank import NounBank
from phicap.launch.arguments import override_values
from phicap.metrics.chair import Chair, ChairFiles
from phicap.metrics.scores import Scorer
from phicap.metrics.statistics import Array
from phicap.rerankers.confidence import is_right
from phicap.runs.finding import run_path
from phicap.text.inflection import singulars
from phicap.text.tokens import tokenize
from phicap.utils.progress import in_batches


def captioned(
    data: str, root: Path, options: Namespace, overrides: dict[str, Any]
) -> tuple[Images, list[Caption]]:
    keys = {"data.name": data, "data.root": root}
    run = TrainedRun.load(run_path(options.run), overrides | keys, tuple(keys))
    source, generator = run.source(), run.generator()
    images = source.extract(load_captions(run.data), [options.split]).require(options.split)
    table = source.table(images)
    batches = in_batches(range(len(images)), 32, "captioning", "images")
    return images, [x for rows in batches for x in generator.caption(table[rows], run.search)]


def only_a_noun(captions: Sequence[Caption]) -> float:
    """Returns the percentage of captions that are just "a photo of" a noun from the bank."""
    prompts = {noun.prompt for noun in NounBank.read().nouns}
    return 100 * float(np.mean([caption.text in prompts for caption in captions]))


def on_flickr8k(options: Namespace, overrides: dict[str, Any]) -> dict[str, Any]:
    images, captions = captioned("flickr8k", options.flickr8k, options, overrides)
    _save(options, f"flickr8k-{options.split}", [image.path for image in images], captions)
    cider = Scorer([image.captions for image in images]).cider([x.text for x in captions])
    return {"flickr8k_cider": cider, "flickr8k_only_a_noun": only_a_noun(captions)}


def on_coco(options: Namespace, overrides: dict[str, Any]) -> dict[str, Any]:
    images, captions = captioned("coco", options.coco, options, overrides)
    texts = [caption.text for caption in captions]
    chair = Chair(ChairFiles([options.instances], options.synonyms), images)
    scorer = Scorer([image.captions for image in images], image_metrics=[chair])
    scores, invented = scorer.scores(texts), chair.counts(texts)[:, 0]
    empty = [at for at, present in enumerate(chair.present) if "person" not in present]
    _save(options, options.split, [x.path for x in images], captions)
    return {
        **{key: scores[key] for key in ("bleu_4", "meteor", "cider", "chair_s")},
        "only_a_noun": only_a_noun(captions),
        "photos_without_people": len(empty),
        "chair_s_without_people": 100 * np.mean(invented[empty] > 0),
        "invented_people": 100 * np.mean(["person" in chair.named(texts[at]) for at in empty]),
        **_of_confidence(captions, is_right(scorer.each_cider(texts), invented)),
    }


def _of_confidence(captions: Sequence[Caption], right: Array) -> dict[str, float]:
    if captions[0].confidence is None:
        return {}
    confidences, is_good = np.array([x.confidence for x in captions]), right > 0
    unsure = np.array([bool(x.unsure) for x in captions])
    pairs = is_good.sum() * (~is_good).sum()
    return {
        "right": 100 * right.mean(),
        "mean_confidence": 100 * confidences.mean(),
        "confidence_auc": mannwhitneyu(confidences[is_good], confidences[~is_good])[0] / pairs,
        "unsure": 100 * unsure.mean(),
        "right_of_the_unsure": 100 * right[unsure].sum() / max(1, unsure.sum()),
    }


def things_of(folder: Path) -> dict[Path, list[str]]:
    """Returns each photo with the words that count as naming its thing."""
    with (folder / "names.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {folder / row["image"]: row["words"].split() for row in rows}


def share_named(captions: Sequence[Caption], things: dict[Path, list[str]]) -> float:
    named = [
        any(form in words for word in tokenize(caption.text) for form in singulars(word))
        for caption, words in zip(captions, things.values(), strict=True)
    ]
    return float(100 * np.mean(named))


def on_things(options: Namespace, overrides: dict[str, Any]) -> dict[str, Any]:
    things = things_of(options.things)
    captions = Captioner.load(options.run, overrides).caption(list(things))
    _save(options, "things", list(things), captions)
    return {"things_named": share_named(captions, things)}


def _save(options: Namespace, name: str, paths: list[Path], captions: list[Caption]) -> None:
    if options.captions:
        both = zip(paths, captions, strict=True)
        rows = [{"image": str(x), "caption": y.text, "confidence": y.confidence} for x, y in both]
        options.captions.mkdir(exist_ok=True)
        (options.captions / f"{name}.json").write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="search.KEY=VALUE")
    parser.add_argument("--run", default="everyday")
    parser.add_argument("--split", choices=["val", "test"], default="val")
    for flag in ("--coco", "--instances", "--synonyms", "--things", "--flickr8k"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--captions", type=Path, help="a folder to write the captions to")
    given = parser.parse_args()
    if bool(given.coco) != bool(given.instances) or not (
        given.coco or given.things or given.flickr8k
    ):
        parser.error("Give --coco with --instances, --things or --flickr8k, or several.")
    logging.basicConfig(format="%(message)s")
    measures = {on_coco: given.coco, on_things: given.things, on_flickr8k: given.flickr8k}
    for measure in filter(measures.get, measures):
        for key, value in measure(given, override_values(given.overrides)).items():
            print(f"{key:<24}{'n/a' if value is None else f'{value:.2f}'}")
