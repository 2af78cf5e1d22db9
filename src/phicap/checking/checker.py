"""OWL-ViT looks for each phrase, and a logistic regression makes a probability of its best logit.

Shapes: C channels, H × W = P patches, Q queries, D features.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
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
"""Under a half, because most phrases that people check are true."""
KEYS = ("device", "encoder.weights", "encoder.batch_size", "encoder.precision")
PHOTOS_PER_BATCH, QUERIES_PER_BATCH = 4, 256


class Calibration(NamedTuple):
    """The log odds are linear in the logit and in the query.

    The query's part allows for the detector being shy of some things, such as a street.
    """

    slope: float
    bias: float
    query_weights: list[float]

    def support(self, logits_Q: Tensor, queries_QD: Tensor) -> Tensor:
        of_queries_Q = queries_QD @ torch.tensor(self.query_weights)
        return (self.slope * logits_Q + self.bias + of_queries_Q).sigmoid()


class Checker:
    def __init__(self, detector: Encoder) -> None:
        self.detector, self.mentions = detector, MentionFinder()
        self._queries: dict[str, Tensor] = {}

    @classmethod
    def load(cls, overrides: Mapping[str, Any] | None = None) -> Self:
        """The detector itself is fetched when it is first needed."""
        given = dict(overrides or {})
        for key in given.keys() - KEYS:
            raise unknown_key(key, KEYS, f"These may be set here: {', '.join(KEYS)}.")
        device = pick_device(str(given.pop("device", "auto")))
        keys = {key.removeprefix("encoder."): value for key, value in given.items()}
        return cls(
            default_encoder("owlvit_base", device, **{"batch_size": PHOTOS_PER_BATCH} | keys)
        )

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(**read_json(CALIBRATION_FILE))

    @cached_property
    def store(self) -> MapStore:
        """A photo goes through the detector once, whatever is asked of it later."""
        return MapStore(self.detector)

    def maps_of_files(self, paths: Sequence[Path]) -> Iterable[Tensor]:
        maps = self.store.maps(paths)
        return (maps[[at]][0] for at in range(len(paths)))

    def maps_of_images(self, images: Sequence[Image.Image]) -> Tensor:
        """Rounded as the cache rounds."""
        return expand(compact(self.detector.encode(list(map(self.detector.pixels, images)))[1]))

    def check(
        self, map_CHW: Tensor, caption: str, size: tuple[int, int] = (1, 1)
    ) -> CheckedCaption:
        mentions = self.mentions(caption)
        things = [mention for mention in mentions if mention.noun]
        boxes_Q4, logits_Q, queries_QD = self.look_for(map_CHW, things)
        chances = self.calibration.support(logits_Q, queries_QD).tolist()
        boxes = (boxes_Q4 * torch.tensor(size * 2)).tolist()
        phrases = tuple(map(_judged, things, chances, map(tuple, boxes)))
        return CheckedCaption(caption, phrases, tuple(x.text for x in mentions if not x.noun), size)

    def look_for(self, map_CHW: Tensor, things: Sequence[Mention]) -> tuple[Tensor, Tensor, Tensor]:
        """Each one's best box, that box's logit, and its query."""
        queries_QD = self.queries(things)
        boxes_P4, logits_PQ = detections(map_CHW.cpu(), queries_QD)
        logits_Q, patches_Q = logits_PQ.max(0)
        return boxes_P4[patches_Q], logits_Q, queries_QD

    def prepare(self, captions: Iterable[str]) -> None:
        """Embeds their phrases together, which is quicker than caption by caption."""
        self.queries([x for caption in set(captions) for x in self.mentions(caption) if x.noun])

    def queries(self, things: Sequence[Mention]) -> Tensor:
        texts = [f"a photo of {with_article(thing.description)}" for thing in things]
        new = sorted(set(texts) - self._queries.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(new), QUERIES_PER_BATCH):
            batch = new[start : start + QUERIES_PER_BATCH]
            self._queries.update(zip(batch, self.detector.embed_texts(batch), strict=True))
        rows = [self._queries[text] for text in texts]
        return torch.stack(rows) if rows else torch.empty(0, self.detector.width)


def _judged(mention: Mention, is_there: float, box: Box) -> CheckedPhrase:
    support = 1 - is_there if mention.negated else is_there
    supported = support >= THRESHOLD
    found = box if supported != mention.negated else None
    return CheckedPhrase(mention.text, support, supported, found, mention.negated, mention.start)
