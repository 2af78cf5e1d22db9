"""The quick check of `search.check`, which has to judge whole beams, and so looks only for things.

OWL-ViT looks for each phrase, and a logistic regression makes a probability of its best logit.
Shapes: C channels, H × W = P patches, Q queries, D features.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from phicap.checking.eyes import PHOTOS_PER_BATCH
from phicap.checking.prompts import Embeddings, of_thing
from phicap.chunking.mentions import Mention, MentionFinder
from phicap.inputs.encoders.base import Encoder, default_encoder
from phicap.inputs.encoders.owlvit_base import detections
from phicap.inputs.maps import MapStore
from phicap.utils.devices import pick_device
from phicap.utils.files import BUNDLED, read_json

CALIBRATION_FILE = BUNDLED / "check.json"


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


class DetectorCheck:
    """Judges whether the things that a caption names are in its photo."""

    def __init__(self, detector: Encoder) -> None:
        self.detector = detector
        self.mentions = MentionFinder()
        self._queries = Embeddings(detector, known={})

    @classmethod
    def load(cls, device: object = "auto") -> Self:
        """The detector's weights are fetched only when they are first needed."""
        on_device = pick_device(str(device))
        return cls(default_encoder("owlvit_base", on_device, batch_size=PHOTOS_PER_BATCH))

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

    def support(self, map_CHW: Tensor, caption: str) -> float | None:
        """Returns the support of the most doubtful phrase, or None if no thing is named."""
        things = [mention for mention in self.mentions(caption) if mention.noun]
        chances = self.calibration.support(*self.look_for(map_CHW, things)).tolist()
        pairs = zip(things, chances, strict=True)
        return min((1 - chance if x.negated else chance for x, chance in pairs), default=None)

    def look_for(self, map_CHW: Tensor, things: Sequence[Mention]) -> tuple[Tensor, Tensor]:
        """Returns the logit of each thing's best box, and the thing's query."""
        queries_QD = self.queries(things)
        _, logits_PQ = detections(map_CHW.cpu(), queries_QD)
        return logits_PQ.amax(0), queries_QD

    def prepare(self, captions: Iterable[str]) -> None:
        """Embeds all the captions' phrases at once, which is quicker than caption by caption."""
        things = []
        for caption in set(captions):
            things += [mention for mention in self.mentions(caption) if mention.noun]
        self.queries(things)

    def queries(self, things: Sequence[Mention]) -> Tensor:
        """Returns the detector's text embedding of each thing. Each text is embedded once."""
        texts = [of_thing(thing.description) for thing in things]
        return self._queries(texts) if texts else torch.empty(0, self.detector.width)
