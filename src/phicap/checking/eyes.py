"""The checker's two encoders, and what they make of one photo.

The detector, OWL-ViT, finds a thing's boxes. The matcher, SigLIP, says how well a text fits the
whole photo, or one box. Shapes: P patches, K boxes, Q queries, W probed words, D features.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area

from phicap.checking.lexicon import Lexicon
from phicap.checking.prompts import Embeddings, of_thing, prompts_of
from phicap.chunking.claims import Claim
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import WIDTH, detections
from phicap.inputs.maps import MapStore, maps_as_stored

PHOTOS_PER_BATCH = 4
BOXES = 11
"""So many boxes are kept for a thing, which is one more than the largest count that is checked."""
CANDIDATES = 60
MOST_OVERLAP = 0.6
"""Two boxes are of one thing if they share more than this share of the smaller."""
NO_LOGIT = -10.0
LEAST_WEIGHT = 1e-4


class Found(NamedTuple):
    """A thing's boxes, the likeliest first. Their corners are fractions of the photo."""

    patches: list[int]
    boxes_K4: Tensor
    logits: list[float]
    """There are always `BOXES` of them. `NO_LOGIT` stands for a box that is lacking."""
    usual_logit: float


class Eyes:
    def __init__(self, detector: Encoder, matcher: Encoder, lexicon: Lexicon) -> None:
        self.detector = detector
        self.matcher = matcher
        self.lexicon = lexicon
        queries = zip(map(of_thing, lexicon.nouns), lexicon.noun_queries_ND, strict=True)
        self.queries = Embeddings(detector, dict(queries))
        self.texts = Embeddings(
            matcher, dict(zip(lexicon.prompts, lexicon.prompts_PD, strict=True))
        )

    def prepare(self, claims: Iterable[Claim], sentences: Iterable[str], stores: bool) -> None:
        """Embeds all the texts that some claims need. With `stores`, they go into the cache."""
        queries, texts = prompts_of(claims, self.lexicon.usage)
        texts.update(sentences)
        for embeddings, wanted in ((self.queries, queries), (self.texts, texts)):
            (embeddings.store if stores else embeddings.prepare)(list(wanted))

    def likeness(self, first: str, second: str) -> float:
        """Returns how alike two nouns are to the detector, as the cosine of their queries."""
        first_D, second_D = self.queries([of_thing(first), of_thing(second)])
        return float(first_D @ second_D)

    def see(self, image: Image.Image) -> "Sight":
        (detector_map,) = maps_as_stored(self.detector, [image])
        (matcher_map,) = maps_as_stored(self.matcher, [image])
        return Sight(self, detector_map, matcher_map)

    def see_files(self, paths: Sequence[Path]) -> Callable[[int], "Sight"]:
        """Fills the cache, and returns a function that reads the sight of one of `paths`."""
        detector_maps = MapStore(self.detector).maps(paths)
        matcher_maps = MapStore(self.matcher).maps(paths)
        return lambda at: Sight(self, detector_maps[[at]][0], matcher_maps[[at]][0])


@dataclass
class Sight:
    """One photo, which can now be asked about any words."""

    eyes: Eyes
    detector_map: Tensor
    matcher_map: Tensor
    weighed: dict[Claim, tuple[float, list[str]]] = field(default_factory=dict)
    """The claims that have been weighed against it. A photo's captions share many."""
    _found: dict[str, Found] = field(default_factory=dict)
    _regions: dict[int, Tensor] = field(default_factory=dict)
    _noun_scores: dict[int, tuple[Tensor, Tensor, Tensor]] = field(default_factory=dict)

    @cached_property
    def embedding_D(self) -> Tensor:
        return self._pooled(torch.ones(self.matcher_map[0].numel()))

    @cached_property
    def shares_W(self) -> Tensor:
        return self.eyes.lexicon.predicted_shares(self.embedding_D)

    def logits(self, queries_QD: Tensor) -> Tensor:
        """Returns the detector's logit of each patch's box for each query (P, Q)."""
        return detections(self.detector_map, queries_QD)[1]

    def logits_at(self, patch: int, queries_QD: Tensor) -> Tensor:
        one_patch = self.detector_map.flatten(1)[:, patch, None]
        return detections(one_patch, queries_QD)[1][0]

    def find(self, noun: str) -> Found:
        if noun not in self._found:
            query_1D = self.eyes.queries([of_thing(noun)])
            best = self.logits(query_1D)[:, 0].topk(min(CANDIDATES, len(self._boxes_P4)))
            kept = _distinct(self._boxes_P4[best.indices])[:BOXES]
            patches = best.indices[kept]
            logits = best.values[kept].tolist() + [NO_LOGIT] * (BOXES - len(kept))
            usual = float(query_1D[0] @ self.eyes.lexicon.usual_logit_D)
            self._found[noun] = Found(patches.tolist(), self._boxes_P4[patches], logits, usual)
        return self._found[noun]

    def fits(self, texts_QD: Tensor, patch: int | None) -> list[Tensor]:
        """Returns how much better than usual the texts fit the photo, and the box of `patch`."""
        lexicon = self.eyes.lexicon
        views = [self.embedding_D] if patch is None else [self.embedding_D, self.region(patch)]
        unusual = (view_D - lexicon.usual_photo_D for view_D in views)
        return [texts_QD @ view_D - lexicon.usual_prompt_D @ view_D for view_D in unusual]

    def noun_scores(self, patch: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each listed noun's fit with a box, by either encoder, and with the photo."""
        if patch not in self._noun_scores:
            lexicon = self.eyes.lexicon
            by_box = self.logits_at(patch, lexicon.noun_queries_ND)
            by_photo, by_region = self.fits(lexicon.noun_prompts_ND, patch)
            self._noun_scores[patch] = by_box, by_region, by_photo
        return self._noun_scores[patch]

    def region(self, patch: int) -> Tensor:
        """Returns the matcher's embedding of what lies in the box of a detector's patch."""
        if patch not in self._regions:
            side = self.matcher_map.shape[-1]
            edges = side * self._boxes_P4[patch, :, None]
            before = (edges - torch.arange(side)).clamp(0, 1)
            across, down = before[2:] - before[:2]
            covered = torch.outer(down, across).flatten()
            self._regions[patch] = self._pooled(covered.clamp(min=LEAST_WEIGHT))
        return self._regions[patch]

    @cached_property
    def _boxes_P4(self) -> Tensor:
        return detections(self.detector_map, torch.empty(0, WIDTH))[0]

    @cached_property
    def _pool(self) -> Callable[[Tensor], Tensor]:
        network: Any = self.eyes.matcher.network
        patches_PD = self.matcher_map.flatten(1).T.to(self.eyes.matcher.device)
        pool: Callable[[Tensor], Tensor] = network.head.of_regions(patches_PD)
        return pool

    def _pooled(self, weights_P: Tensor) -> Tensor:
        pooled_D = self._pool(weights_P.to(self.eyes.matcher.device))
        return functional.normalize(pooled_D.cpu(), dim=0)


def shared_areas(first_K4: Tensor, second_K4: Tensor) -> Tensor:
    """Returns the area that each of the first boxes shares with each of the second."""
    starts = torch.maximum(first_K4[:, None, :2], second_K4[None, :, :2])
    ends = torch.minimum(first_K4[:, None, 2:], second_K4[None, :, 2:])
    return (ends - starts).clamp(min=0).prod(2)


def _distinct(boxes_K4: Tensor) -> list[int]:
    """Returns the places of the boxes that repeat no earlier one.

    Unlike in usual suppression, a box inside another repeats it, or a dog's head would count too.
    """
    areas_K = box_area(boxes_K4)
    smaller_KK = torch.minimum(areas_K[:, None], areas_K[None])
    repeats = (shared_areas(boxes_K4, boxes_K4) > MOST_OVERLAP * smaller_KK).tolist()
    kept: list[int] = []
    for at, repeated in enumerate(repeats):
        if not any(repeated[earlier] for earlier in kept):
            kept.append(at)
    return kept
