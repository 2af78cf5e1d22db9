"""An open-vocabulary swell: a pretrained detector looks for the training captions' phrases.

Shapes: B images, M training photos, C channels, H × W = P patches, Q phrases, D features.
"""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import chain

import torch
from torch import Tensor, nn

from phicap.data.regions import Region
from phicap.errors import PhicapError
from phicap.inputs.batch import Column
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import WIDTH, detections
from phicap.inputs.text_cache import embedded_texts
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.text.vocabulary import Vocabulary
from phicap.utils.progress import in_batches

MOST_PHOTOS = 20_000
PSEUDOCOUNT = 3  # What few photos say of a phrase is shrunk as if so many more said nothing.


class Detector(nn.Module):
    """Each entry of its vocabulary is a whole phrase."""

    def __init__(self, settings: SwellSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        count = len(vocabulary.words)
        self.queries_QD = nn.Buffer(torch.zeros(count, WIDTH))
        self.slopes_Q = nn.Buffer(torch.ones(count))
        self.biases_Q = nn.Buffer(torch.zeros(count))

    @classmethod
    def fitted(
        cls, said: Sequence[Set[str]], maps: Column[Tensor], settings: SwellSettings, owl: Encoder
    ) -> "Detector":
        """Returns a detector of the commonest phrases. `said` has each training photo's."""
        if not (counts := Counter(chain.from_iterable(map(sorted, said)))):
            raise PhicapError("The training captions have no noun phrase for the detector to find.")
        phrases = [phrase for phrase, _ in counts.most_common(settings.queries)]
        detector = cls(settings, Vocabulary(phrases))
        queries_QD = embedded_texts(owl, phrases)
        photos = range(0, len(said), 1 + len(said) // MOST_PHOTOS)
        batches = in_batches(photos, 64, "calibrating the detector", "photos")
        logits = [detections(x, queries_QD)[1].amax(0) for rows in batches for x in maps[rows]]
        is_said_MQ = torch.tensor([[phrase in said[at] for phrase in phrases] for at in photos])
        detector.queries_QD.copy_(queries_QD)
        detector.slopes_Q[:], detector.biases_Q[:] = calibration(torch.stack(logits), is_said_MQ)
        return detector

    def words(self, region: Region) -> tuple[int, ...]:
        return self.vocabulary.encode([region.text])

    @torch.no_grad()
    def swell(self, maps_BCHW: Tensor) -> list[list[Region]]:
        return [self._regions(map_CHW) for map_CHW in maps_BCHW.to(self.queries_QD.device)]

    def _regions(self, map_CHW: Tensor) -> list[Region]:
        """Each phrase has its best box, and a box has at most `beam` phrases."""
        settings = self.settings
        boxes_P4, logits_PQ = detections(map_CHW, self.queries_QD)
        is_empty_P1 = (boxes_P4[:, :2] >= boxes_P4[:, 2:]).any(1, keepdim=True)
        logits_Q, patches_Q = logits_PQ.masked_fill(is_empty_P1, -1e4).max(0)
        confidences, order = (
            (logits_Q * self.slopes_Q + self.biases_Q).sigmoid().sort(descending=True)
        )
        boxes = boxes_P4.tolist()
        regions: list[Region] = []
        taken: Counter[int] = Counter()
        ranked = zip(order.tolist(), patches_Q[order].tolist(), confidences.tolist(), strict=True)
        for at, patch, confidence in ranked:
            if len(regions) == settings.max_regions or confidence < settings.min_confidence:
                break
            taken[patch] += 1
            if taken[patch] <= settings.beam:
                regions.append(Region(self.vocabulary.words[at], tuple(boxes[patch]), confidence))
        return regions


def calibration(logits_MQ: Tensor, is_said_MQ: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each phrase's slope and bias, from its logit to the log odds that a caption has it.

    Without them, "a photo" and "the day" are found everywhere. It is linear discriminant analysis.
    """
    std_Q, mean_Q = torch.std_mean(logits_MQ, dim=0, correction=0)
    std_Q, said_Q = std_Q.clamp(min=1e-6), is_said_MQ.sum(0)
    unsaid_Q, standard_MQ = len(logits_MQ) - said_Q, (logits_MQ - mean_Q) / std_Q
    sums_Q = (standard_MQ * is_said_MQ).sum(0).clamp(min=0)
    high_Q, low_Q = sums_Q / (said_Q + PSEUDOCOUNT), -sums_Q / (unsaid_Q + PSEUDOCOUNT)
    variances_Q = 1 - (said_Q * high_Q**2 + unsaid_Q * low_Q**2) / len(logits_MQ)
    slopes_Q = (high_Q - low_Q) / variances_Q / std_Q
    middles_Q = mean_Q + std_Q * (high_Q + low_Q) / 2
    return slopes_Q, torch.log((said_Q + 1) / (unsaid_Q + 1)) - slopes_Q * middles_Q
