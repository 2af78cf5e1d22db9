"""Region proposals: Faster R-CNN's network, on a narrow neck over the frozen feature map.

Shapes: B images, C channels, H × W patches. Boxes are in units of which a patch has `PATCH`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead

PATCH = 16  # torchvision rounds its anchors to whole units.
NECK = 64
ANCHOR_SIDES = (0.17, 0.3, 0.52, 0.9)  # As shares of the image's.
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
        # An anchor is far wider than the head's 3×3 patches, so these show it what lies around.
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
        size = (self.side, self.side)
        # It reads only the images' sizes, and gives losses only in training mode.
        frames = ImageList(torch.empty(len(neck), 0, *size), [size] * len(neck))
        targets = [{"boxes": boxes} for boxes in true_boxes or ()]
        boxes, losses = self.network.train(bool(targets))(frames, {"map": neck}, targets)
        return Proposals(boxes, neck, losses)
