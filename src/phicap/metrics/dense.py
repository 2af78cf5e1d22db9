"""Dense-captioning mAP (Johnson, Karpathy and Fei-Fei, 2016), which judges boxes and words."""

import logging
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import box_iou

from phicap.data.regions import Region
from phicap.metrics.meteor import meteor_counts, meteor_from_counts
from phicap.text.tokens import tokenize
from phicap.utils.java import JavaError

OVERLAPS = (0.3, 0.4, 0.5, 0.6, 0.7)
METEORS = (0.05, 0.1, 0.15, 0.2, 0.25)
MERGING_OVERLAP = 0.7
RECALLS = np.linspace(0, 1, 101)

log = logging.getLogger(__name__)


class _Match(NamedTuple):
    """A predicted region, paired with the true box that it overlaps most."""

    confidence: float
    overlap: float
    """The boxes' intersection over union, or 0 if a more confident region took the true box."""
    wording: tuple[str, tuple[str, ...]]
    """The phrase and its references."""


def dense_scores(
    found: Sequence[Sequence[Region]], true: Sequence[Sequence[Region]]
) -> dict[str, float | None]:
    """Returns `map`, and `detection_map`, which ignores the words, as DenseCap's evaluator does.

    Both are times 100. `found` and `true` hold each image's predicted and annotated regions. `map`
    is None if METEOR could not run.
    """
    targets = [list(_merged(regions)) for regions in true]
    target_count = sum(map(len, targets))
    matches: list[_Match] = []
    for regions, image_targets in zip(found, targets, strict=True):
        matches.extend(_matches(regions, image_targets))
    matches.sort(key=lambda match: -match.confidence)
    overlaps = np.array([match.overlap for match in matches])
    meteors = _meteors(matches)

    def mean_precision(well_worded: NDArray[np.bool_] | bool) -> float:
        hits_by_overlap = [(overlaps >= least) & well_worded for least in OVERLAPS]
        return 100 * fmean(average_precision(hits, target_count) for hits in hits_by_overlap)

    with_words = None
    if meteors is not None:
        with_words = fmean(mean_precision(meteors > least) for least in METEORS)
    return {"map": with_words, "detection_map": mean_precision(True)}


def average_precision(hits: NDArray[np.bool_], targets: int) -> float:
    """Returns the mean, over recalls, of the best precision at that recall or more."""
    right = hits.cumsum()
    precisions = right / np.arange(1, len(hits) + 1)
    return fmean(precisions[right / targets >= recall].max(initial=0) for recall in RECALLS)


def _words(region: Region) -> str:
    return " ".join(tokenize(region.text))


def _merged(regions: Sequence[Region]) -> Iterator[tuple[Tensor, tuple[str, ...]]]:
    """Yields each target's box and references. True boxes that overlap much are one target."""
    boxes = torch.tensor([region.box for region in regions]).view(-1, 4)
    near = box_iou(boxes, boxes) >= MERGING_OVERLAP
    while near.any():
        group = near[near.sum(dim=1).argmax()].nonzero()[:, 0]
        yield boxes[group].mean(dim=0), tuple(_words(regions[at]) for at in group.tolist())
        near[group] = False
        near[:, group] = False


def _matches(
    predicted: Sequence[Region], targets: Sequence[tuple[Tensor, tuple[str, ...]]]
) -> Iterator[_Match]:
    """Yields a match for each predicted region of one image, the most confident first."""
    boxes = torch.stack([box for box, _ in targets])
    taken = set()
    for region in sorted(predicted, key=lambda region: -region.confidence):
        overlaps = box_iou(torch.tensor([region.box]), boxes)[0]
        best = int(overlaps.argmax())
        overlap = 0 if best in taken else float(overlaps[best])
        if overlap:
            taken.add(best)
        yield _Match(region.confidence, overlap, (_words(region), targets[best][1]))


def _meteors(matches: Sequence[_Match]) -> NDArray[np.float64] | None:
    """Returns each match's METEOR, or None if METEOR could not run.

    Only wordings whose box overlaps enough to be a hit are scored. The others get 0.
    """
    overlapping = [match.wording for match in matches if match.overlap >= min(OVERLAPS)]
    wordings = list(dict.fromkeys(overlapping))
    if not wordings:
        return np.zeros(len(matches))
    try:
        counts = meteor_counts([text for text, _ in wordings], [texts for _, texts in wordings])
    except (JavaError, OSError) as error:
        log.warning("Dense-captioning mAP needs METEOR, which was not computed: %s.", error)
        return None
    scores = dict(zip(wordings, meteor_from_counts(counts), strict=True))
    return np.array([scores.get(match.wording, 0) for match in matches])
