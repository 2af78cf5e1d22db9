"""OWL-ViT looks for each phrase, and a logistic regression makes a probability of its best logit.

Shapes: C channels, H × W = P patches, Q queries, D features.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor

from phicap.chunking.mentions import Mention, MentionFinder
from phicap.inputs.encoders.base import Encoder, default_encoder
from phicap.inputs.encoders.owlvit_base import detections
from phicap.inputs.maps import MapStore, compact, expand
from phicap.text.caption import Box
from phicap.text.checked import CheckedCaption, CheckedPhrase
from phicap.text.inflection import with_article
from phicap.utils.devices import pick_device
from phicap.utils.files import BUNDLED, read_json
from phicap.utils.settings import unknown_key

CALIBRATION_FILE = BUNDLED / "check.json"
THRESHOLD = 0.4
"""A phrase with at least this support is supported.

It is under a half, because most phrases that people check are true.
"""
KEYS = ("device", "encoder.weights", "encoder.batch_size", "encoder.precision")
PHOTOS_PER_BATCH = 4
QUERIES_PER_BATCH = 256


class Calibration(NamedTuple):
    """A logistic regression on the detector's logit and on the query's embedding.

    The query's part allows for the detector giving low logits to some things, such as a street.
    """

    slope: float
    bias: float
    query_weights: list[float]

    def support(self, logits_Q: Tensor, queries_QD: Tensor) -> Tensor:
        """Returns the probability that each query's thing is in the photo."""
        query_terms_Q = queries_QD @ torch.tensor(self.query_weights)
        return (self.slope * logits_Q + self.bias + query_terms_Q).sigmoid()


class Checker:
    """Judges which of a caption's phrases its photo supports."""

    def __init__(self, detector: Encoder) -> None:
        self.detector = detector
        self.mentions = MentionFinder()
        self._queries: dict[str, Tensor] = {}

    @classmethod
    def load(cls, overrides: Mapping[str, Any] | None = None) -> Self:
        """Returns a checker, with `overrides` for any of `KEYS`.

        The detector's weights are fetched only when they are first needed.
        """
        given = dict(overrides or {})
        unknown = given.keys() - KEYS
        if unknown:
            raise unknown_key(unknown.pop(), KEYS, f"These may be set here: {', '.join(KEYS)}.")
        device = pick_device(str(given.pop("device", "auto")))
        keys = {key.removeprefix("encoder."): value for key, value in given.items()}
        keys.setdefault("batch_size", PHOTOS_PER_BATCH)
        return cls(default_encoder("owlvit_base", device, **keys))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(**read_json(CALIBRATION_FILE))

    @cached_property
    def store(self) -> MapStore:
        """The cache of the detector's maps, so that a photo goes through the detector once."""
        return MapStore(self.detector)

    def maps_of_files(self, paths: Sequence[Path]) -> Iterable[Tensor]:
        """Returns the detector's map (C, H, W) of each photo, read from the cache one by one."""
        maps = self.store.maps(paths)
        return (maps[[at]][0] for at in range(len(paths)))

    def maps_of_images(self, images: Sequence[Image.Image]) -> Tensor:
        """Returns the detector's maps of open images, rounded as the cache would round them."""
        _, maps = self.detector.encode([self.detector.pixels(image) for image in images])
        return expand(compact(maps))

    def check(
        self,
        map_CHW: Tensor,
        caption: str,
        size: tuple[int, int] = (1, 1),
        threshold: float = THRESHOLD,
    ) -> CheckedCaption:
        """Returns the caption with a verdict on each phrase. Boxes are scaled to `size`."""
        mentions = self.mentions(caption)
        things = [mention for mention in mentions if mention.noun]
        boxes_Q4, logits_Q, queries_QD = self.look_for(map_CHW, things)
        chances = self.calibration.support(logits_Q, queries_QD).tolist()
        width, height = size
        boxes = (boxes_Q4 * torch.tensor([width, height, width, height])).tolist()
        phrases = tuple(map(partial(_judged, threshold), things, chances, map(tuple, boxes)))
        unchecked = tuple(mention.text for mention in mentions if not mention.noun)
        return CheckedCaption(caption, phrases, unchecked, size)

    def look_for(self, map_CHW: Tensor, things: Sequence[Mention]) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each thing's best box, that box's logit, and the thing's query."""
        queries_QD = self.queries(things)
        boxes_P4, logits_PQ = detections(map_CHW.cpu(), queries_QD)
        logits_Q, patches_Q = logits_PQ.max(0)
        return boxes_P4[patches_Q], logits_Q, queries_QD

    def prepare(self, captions: Iterable[str]) -> None:
        """Embeds all the captions' phrases at once, which is quicker than caption by caption."""
        things = []
        for caption in set(captions):
            things += [mention for mention in self.mentions(caption) if mention.noun]
        self.queries(things)

    def queries(self, things: Sequence[Mention]) -> Tensor:
        """Returns the detector's text embedding of each thing. Each text is embedded once."""
        texts = [f"a photo of {with_article(thing.description)}" for thing in things]
        new = sorted(set(texts) - self._queries.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(new), QUERIES_PER_BATCH):
            batch = new[start : start + QUERIES_PER_BATCH]
            self._queries.update(zip(batch, self.detector.embed_texts(batch), strict=True))
        rows = [self._queries[text] for text in texts]
        return torch.stack(rows) if rows else torch.empty(0, self.detector.width)


def _judged(threshold: float, mention: Mention, is_there: float, box: Box) -> CheckedPhrase:
    """Returns the verdict on a mention, given the probability that its thing is in the photo."""
    support = 1 - is_there if mention.negated else is_there
    supported = support >= threshold
    # The thing was seen if "a dog" is supported, or if "no dog" is not.
    is_seen = supported != mention.negated
    seen_at = box if is_seen else None
    return CheckedPhrase(mention.text, support, supported, seen_at, mention.negated, mention.start)
