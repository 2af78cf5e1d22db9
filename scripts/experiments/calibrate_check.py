"""Fits what `search.check` and the image score take from COCO's validation photos.

    python scripts/experiments/calibrate_check.py --coco FOLDER --instances FILE

A photo's true phrases are those of its references. Its false ones are as many from other photos'
references, and the likeliest classes that it lacks.
"""

import logging
import random
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Iterator
from pathlib import Path

import torch
from coco_objects import CocoObjects
from torch import Tensor
from torch.nn import functional

from phicap.checking.detector_check import CALIBRATION_FILE, Calibration, DetectorCheck
from phicap.chunking.mentions import Mention
from phicap.inputs.encoders.base import default_encoder
from phicap.inputs.text_cache import embedded_texts
from phicap.metrics.image_score import MEANS_FILE, embedded_photos
from phicap.utils.devices import pick_device
from phicap.utils.files import write_json

ABSENT_CLASSES = 3
WEIGHT_DECAY = 5e-5


def labelled(
    coco: CocoObjects, checker: DetectorCheck
) -> Iterator[tuple[list[Mention], list[Mention]]]:
    """Each photo's true and false mentions."""
    said = [
        [x for text in image.captions for x in checker.mentions(text) if x.noun and not x.negated]
        for image in coco.images
    ]
    everything, rng = [mention for own in said for mention in own], random.Random(0)
    for at, own in enumerate(said):
        words, present = " ".join(coco.images[at].captions).lower(), coco.chair.present[at]
        false = (
            x
            for x in iter(lambda: rng.choice(everything), None)
            if str(x.noun).split()[-1] not in words and present.isdisjoint(coco.chair.named(x.text))
        )
        absent = [Mention(x, 0, x, x) for x in coco.likeliest_absent(at)[:ABSENT_CLASSES]]
        yield own, [*absent, *(next(false) for _ in own[ABSENT_CLASSES:])]


def fit(logits_N: Tensor, queries_ND: Tensor, labels_N: Tensor) -> Calibration:
    mean_D = queries_ND.mean(0)
    inputs = torch.column_stack([logits_N, torch.ones_like(logits_N), queries_ND - mean_D]).double()
    weights = inputs.new_zeros(inputs.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = functional.binary_cross_entropy_with_logits(inputs @ weights, labels_N.double())
        (total := total + WEIGHT_DECAY * weights[2:].square().sum()).backward()
        return total

    optimizer.step(loss)
    slope, bias, *of_queries = (round(x, 4) for x in weights.tolist())
    return Calibration(slope, round(bias - float(mean_D @ torch.tensor(of_queries)), 4), of_queries)


def write_calibration(coco: CocoObjects) -> None:
    checker, found, labels = DetectorCheck.load(), [], []
    maps = checker.maps_of_files([image.path for image in coco.images])
    checker.prepare(text for image in coco.images for text in image.captions)
    for map_CHW, (true, false) in zip(maps, labelled(coco, checker), strict=True):
        found.append(checker.look_for(map_CHW, true + false))
        labels += [1.0] * len(true) + [0.0] * len(false)
    logits_N, queries_ND = map(torch.cat, zip(*found, strict=True))
    calibration = fit(logits_N, queries_ND, torch.tensor(labels))
    write_json(CALIBRATION_FILE, calibration._asdict(), indent=None)
    print(f"Wrote {CALIBRATION_FILE}, from {len(labels):,} phrases.")


def write_means(coco: CocoObjects) -> None:
    siglip = default_encoder("siglip_base", pick_device("auto"))
    embeddings = {
        "image": embedded_photos(siglip, [image.path for image in coco.images]),
        "text": embedded_texts(siglip, [image.captions[0] for image in coco.images]),
    }
    means = {
        kind: [round(x, 5) for x in rows.mean(0).tolist()] for kind, rows in embeddings.items()
    }
    write_json(MEANS_FILE, means, indent=None)
    print(f"Wrote {MEANS_FILE}.")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--instances", type=Path, required=True)
    parser.add_argument("--synonyms", type=Path)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    photos = CocoObjects(given.coco, given.instances, given.synonyms, "val")
    write_calibration(photos)
    write_means(photos)
