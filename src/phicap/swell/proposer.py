"""Faster R-CNN's network proposes regions, from a narrow neck over the frozen feature map.

Shapes: B images, C channels, H × W patches, A anchors of all images.
Boxes are on the host, in units of which a patch has `PATCH`.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import (
    RegionProposalNetwork,
    RPNHead,
    concat_box_prediction_layers,
)

from phicap.utils.devices import on_device

PATCH = 16  # torchvision rounds its anchors to whole units.
NECK = 64
ANCHOR_SIDES = (0.17, 0.3, 0.52, 0.9)  # These are shares of the image's side.
ANCHOR_RATIOS = (0.4, 1.0, 2.5)
TRAINING_PROPOSALS = 32


class Proposals(NamedTuple):
    boxes: list[Tensor]
    neck_BCHW: Tensor
    losses: dict[str, Tensor]


class Proposer(nn.Module):
    def __init__(self, channels: int, patches: int, proposals: int) -> None:
        super().__init__()
        self.side = PATCH * patches
        self.narrow = nn.Conv2d(channels, NECK, 1)
        self.place = nn.Parameter(torch.zeros(NECK, patches, patches))
        # An anchor is wider than the head's 3×3 patches, so two layers show what lies around.
        self.around = nn.Conv2d(NECK, NECK, 3, padding=3, dilation=3)
        self.whole = nn.Conv2d(NECK, NECK, 1)
        sides = tuple(share * self.side for share in ANCHOR_SIDES)
        self.network = RegionProposalNetwork(
            AnchorGenerator((sides,), (ANCHOR_RATIOS,)),
            RPNHead(NECK, len(ANCHOR_SIDES) * len(ANCHOR_RATIOS)),
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 10 * TRAINING_PROPOSALS, "testing": 10 * proposals},
            post_nms_top_n={"training": TRAINING_PROPOSALS, "testing": proposals},
            nms_thresh=0.7,
        )

    def forward(self, maps_BCHW: Tensor, true_boxes: list[Tensor] | None = None) -> Proposals:
        neck = (self.narrow(maps_BCHW) + self.place).relu()
        neck = (neck + self.around(neck) + self.whole(neck.mean((2, 3), keepdim=True))).relu()
        # torchvision's own `forward` would wait for a GPU some twenty times an image.
        network = self.network.train(bool(true_boxes))
        size = (self.side, self.side)
        logits_A1, deltas_A4 = concat_box_prediction_layers(*network.head([neck]))
        found_A5 = torch.cat([logits_A1, deltas_A4], dim=1).detach().cpu()
        frames = ImageList(torch.empty(len(neck), 0, *size), [size] * len(neck))
        anchors = network.anchor_generator(frames, [torch.empty(0, 0, *neck.shape[2:])])
        candidates = network.box_coder.decode(found_A5[:, 1:], anchors).view(len(neck), -1, 4)
        boxes, _ = network.filter_proposals(
            candidates, found_A5[:, :1], frames.image_sizes, [len(anchors[0])]
        )
        losses = self._losses(logits_A1, deltas_A4, anchors, true_boxes) if true_boxes else {}
        return Proposals(boxes, neck, losses)

    def _losses(
        self, logits_A1: Tensor, deltas_A4: Tensor, anchors: list[Tensor], true_boxes: list[Tensor]
    ) -> dict[str, Tensor]:
        network = self.network
        to_device = partial(on_device, device=logits_A1.device)
        targets = [{"boxes": boxes} for boxes in true_boxes]
        labels, matched = network.assign_targets_to_anchors(anchors, targets)
        wanted_A4 = torch.cat(network.box_coder.encode(matched, anchors))
        object_masks, background_masks = network.fg_bg_sampler(labels)
        objects = torch.cat(object_masks).nonzero()[:, 0]
        background = torch.cat(background_masks).nonzero()[:, 0]
        sampled = torch.cat([objects, background])
        deltas = deltas_A4[to_device(objects)]
        logits = logits_A1[to_device(sampled), 0]
        box_loss = functional.smooth_l1_loss(
            deltas, to_device(wanted_A4[objects]), beta=1 / 9, reduction="sum"
        )
        is_object = to_device(torch.cat(labels)[sampled])
        return {
            "objectness": functional.binary_cross_entropy_with_logits(logits, is_object),
            "boxes": box_loss / len(sampled),
        }
