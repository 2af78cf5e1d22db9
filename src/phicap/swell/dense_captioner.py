"""The swell (section 3.1): a dense captioner, which gives each box a confidence and a phrase.

Shapes: B images, C channels, H × W patches, R boxes of all images, G true boxes, K width.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops

from phicap.data.regions import Region
from phicap.decoding.beam import Hypothesis
from phicap.decoding.word_search import WordSearch
from phicap.inputs.batch import ImageBatch
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.nn.fast_cpu import Dropout
from phicap.nn.feature_input import FeatureInput
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.nn.step_decoder import EncodedImages
from phicap.nn.trainable import Loss, Trainable
from phicap.swell.proposer import NECK, PATCH, Proposer
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import Vocabulary

MATCHING_OVERLAP = 0.5
BINS, WIDE_BINS = 2, 4
LABELS_PER_IMAGE = 64


class DenseCaptioner(Trainable[Sequence[Region]]):
    def __init__(
        self, settings: SwellSettings, vocabulary: Vocabulary, map_shape: tuple[int, int, int]
    ) -> None:
        super().__init__()
        channels, width = map_shape[0], settings.width
        self.settings = settings
        self.vocabulary = vocabulary
        self.input = FeatureInput(channels, 0)
        self.proposer = Proposer(channels, map_shape[1], settings.proposals)
        self.dropout = Dropout(settings.feature_dropout)
        self.inside = nn.Linear(channels * BINS**2 + NECK * WIDE_BINS**2, width)
        self.whole = nn.Linear(channels, width)
        self.place = nn.Linear(4, width)
        self.recognise = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.confidence = nn.Linear(width, 1)
        self.offsets = nn.Linear(width, 4)
        nn.init.zeros_(self.offsets.weight)
        self.decoder = LSTMDecoder(settings, vocabulary.size, width)

    def words(self, region: Region) -> tuple[int, ...]:
        return self.vocabulary.encode(tokenize(region.text)[: self.settings.max_length])

    def forward(self, images: ImageBatch, examples: Sequence[Sequence[Region]]) -> Loss:
        """Returns the loss, in which each part is a mean that counts once for each image."""
        maps_BCHW = self.input.of_maps(images.maps)
        device = self.input.mean.device
        true = [torch.tensor([x.box for x in own]) * self.proposer.side for own in examples]
        with torch.autocast(device.type, enabled=False):  # bfloat16 is too coarse for boxes.
            proposals = self.proposer(maps_BCHW, true)
        boxes = [
            torch.cat([x, y.unique(dim=0)]) for x, y in zip(proposals.boxes, true, strict=True)
        ]
        codes_RK = self._codes(maps_BCHW, proposals.neck_BCHW, boxes)

        saliences, targets, phrases, owners = [], [], [], []
        first = 0
        for image_boxes, image_true, regions in zip(boxes, true, examples, strict=True):
            overlaps_GR = ops.box_iou(image_true, image_boxes)
            matches_GR = overlaps_GR >= MATCHING_OVERLAP
            # What is described most often is the most salient, and so should be read first.
            saliences.append(matches_GR.sum(dim=0) / matches_GR.sum(dim=0).max())
            targets.append(image_true[overlaps_GR.argmax(dim=0)])
            # A phrase is learnt from one of the boxes that match its own, drawn afresh each time.
            drawn = (torch.rand_like(overlaps_GR) + matches_GR).argmax(dim=1)
            labels = torch.randperm(len(regions))[:LABELS_PER_IMAGE].tolist()
            phrases += [self.words(regions[label]) for label in labels]
            owners += (first + drawn[labels]).tolist()
            first += len(image_boxes)

        moved = self.decoder.moved
        saliences_R = torch.cat(saliences)
        matches = saliences_R.nonzero()[:, 0]
        wanted = self.proposer.network.box_coder.encode_single(torch.cat(targets), torch.cat(boxes))
        encoded = EncodedImages(codes_RK.index_select(0, self.decoder.ids([owners])))
        hidden = self.decoder(encoded, phrases, self.decoder.ids([range(len(phrases))]))
        parts = {
            "proposals": torch.stack(list(proposals.losses.values())).sum(),
            "confidence": functional.binary_cross_entropy_with_logits(
                self.confidence(codes_RK)[:, 0], moved(saliences_R)
            ),
            "boxes": functional.smooth_l1_loss(
                self.offsets(codes_RK)[moved(matches)], moved(wanted[matches]), beta=1 / 9
            ),
            "phrases": self.decoder.log2_loss(hidden, phrases) / len(hidden),
        }
        sums = {name: part * len(examples) for name, part in parts.items()}
        counts = {
            "confidence": len(codes_RK),
            "boxes": len(matches),
            "phrases": len(hidden),
        }
        return Loss(sums, len(examples), counts)

    @torch.no_grad()
    def swell(self, maps_BCHW: Tensor) -> list[list[Region]]:
        """Returns each image's regions, the most confident first."""
        self.eval()
        settings = self.settings
        maps_BCHW = self.input.of_maps(maps_BCHW.to(self.input.mean.device))
        proposals = self.proposer(maps_BCHW)
        codes_RK = self._codes(maps_BCHW, proposals.neck_BCHW, proposals.boxes)
        confidences_R = self.confidence(codes_RK)[:, 0].sigmoid().cpu()
        coder = self.proposer.network.box_coder
        boxes_R4 = coder.decode_single(self.offsets(codes_RK).cpu(), torch.cat(proposals.boxes))
        boxes_R4 = (boxes_R4 / self.proposer.side).clamp(0, 1)
        usable_R = (confidences_R >= settings.min_confidence) & (ops.box_area(boxes_R4) > 0)

        kept = []
        counts = [len(boxes) for boxes in proposals.boxes]
        for rows in torch.arange(len(boxes_R4)).split(counts):
            rows = rows[usable_R[rows]]
            best = ops.nms(boxes_R4[rows], confidences_R[rows], settings.max_overlap)
            kept.append(rows[best[: settings.max_regions]])
        if len(chosen := torch.cat(kept)) == 0:
            return [[] for _ in kept]
        search = WordSearch(self.decoder, settings.beam, (1, settings.max_length))
        beams = iter(search.run(self.decoder.begin(EncodedImages(codes_RK[chosen])), "mean"))
        return [
            list(self._phrased(boxes_R4[rows], confidences_R[rows], codes_RK[rows], beams))
            for rows in kept
        ]

    def _phrased(
        self, boxes: Tensor, confidences: Tensor, codes: Tensor, beams: Iterator[list[Hypothesis]]
    ) -> Iterator[Region]:
        """Gives each box a phrase. With `distinct`, boxes that overlap never share one."""
        touching = (ops.box_iou(boxes, boxes) > 0).tolist()
        said: dict[str, list[int]] = {}
        each = zip(boxes.tolist(), confidences.tolist(), codes.half().cpu().numpy(), strict=True)
        for at, (box, confidence, code) in enumerate(each):
            for phrase in next(beams):
                text = self.vocabulary.decode(phrase.ids)
                earlier = said.setdefault(text, [])
                if not (self.settings.distinct and any(touching[at][x] for x in earlier)):
                    earlier.append(at)
                    yield Region(text, tuple(box), confidence, code)
                    break

    def _codes(self, maps_BCHW: Tensor, neck_BCHW: Tensor, boxes: list[Tensor]) -> Tensor:
        """Returns a vector for each box, from its inside, surroundings, image and place."""
        owners_R = self.decoder.ids([image] * len(each) for image, each in enumerate(boxes))
        boxes_R4 = self.decoder.moved(torch.cat(boxes))
        both = boxes_R4, boxes_R4 + (boxes_R4 - boxes_R4.roll(2, dims=1)) / 2
        own, doubled = (torch.cat([owners_R[:, None].float(), x], dim=1) for x in both)
        pooled = [
            ops.roi_align(maps_BCHW, own, BINS, 1 / PATCH, aligned=True),
            ops.roi_align(neck_BCHW, doubled, WIDE_BINS, 1 / PATCH, sampling_ratio=2, aligned=True),
        ]
        inside_RK = self.inside(self.dropout(torch.cat([x.flatten(1) for x in pooled], dim=1)))
        whole_RK = self.whole(self.dropout(maps_BCHW.mean((2, 3)))).index_select(0, owners_R)
        place_R4 = ops.box_convert(boxes_R4 / self.proposer.side, "xyxy", "cxcywh")
        codes_RK: Tensor = self.recognise(inside_RK + whole_RK + self.place(4 * place_R4 - 2))
        return codes_RK
