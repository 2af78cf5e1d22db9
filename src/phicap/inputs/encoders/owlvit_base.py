"""OWL-ViT (Minderer et al., 2022), a detector that finds any phrase.

Each patch proposes a box. The feature map holds all that is needed to match a phrase with it, so a
cached photo can be asked for new phrases. Shapes: B images, P patches, Q queries, D features.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert

from phicap.inputs.encoders.base import Encoder, EncoderSettings
from phicap.inputs.identity import Preprocessing
from phicap.inputs.weights import HubFile, beside_weights, built_from

WEIGHTS = HubFile(
    "google/owlvit-base-patch32", "cbc355fb364588351c5d51c7f74465e8e7ec6f72", "4dbe0399"
)
VOCABULARY = replace(WEIGHTS, name="vocab.json", checksum="e089ad92")
MERGES = replace(WEIGHTS, name="merges.txt", checksum="9fd691f7")
WIDTH = 512
PATCH = 32
TOKENS = 16


class OwlViTSettings(EncoderSettings):
    size: Annotated[int, Field(ge=2 * PATCH, le=1536, multiple_of=PATCH)]


class OwlViTBase(Encoder):
    Settings = OwlViTSettings
    width = WIDTH
    mean = (0.48145466, 0.4578275, 0.40821073)  # The mean and the deviation are CLIP's.
    std = (0.26862954, 0.26130258, 0.27577711)
    map_channels = WIDTH + 6  # The six are a shift, a scale and a box's four edges.
    map_stride = PATCH
    source = WEIGHTS
    tokenizer_files = (VOCABULARY, MERGES)

    def __init__(
        self, settings: Any, device: torch.device, preprocessing: Preprocessing | None = None
    ) -> None:
        default = Preprocessing(size=settings.size, mean=self.mean, std=self.std)
        super().__init__(settings, device, preprocessing or default)

    def build(self, weights: dict[str, Tensor]) -> nn.Module:
        from transformers import OwlViTConfig, OwlViTForObjectDetection

        return built_from(OwlViTForObjectDetection, OwlViTConfig(), weights)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the mean of the patches' class embeddings, and the feature map.

        In the map, a patch has its class embedding, its logits' shift and scale, and its box's
        corners.
        """
        network: Any = self.network
        grid = network.image_embedder(pixels, interpolate_pos_encoding=True)[0]
        patches = grid.flatten(1, 2)
        head = network.class_head
        classes_BPD = functional.normalize(head.dense0(patches), dim=2)
        scales = functional.elu(head.logit_scale(patches)) + 1
        boxes = network.box_predictor(patches, grid, interpolate_pos_encoding=True)
        corners = box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1)
        joined = torch.cat([classes_BPD, head.logit_shift(patches), scales, corners], dim=2)
        return classes_BPD.mean(1), joined.mT.reshape(-1, *self.map_shape())

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        clip: Any = self.network.owlvit
        tokens = self._tokenizer(
            list(texts), padding=True, truncation=True, max_length=TOKENS, return_tensors="pt"
        )
        with self.in_precision():
            states = clip.text_model(**tokens.to(self.device)).pooler_output
            return functional.normalize(clip.text_projection(states).float()).cpu()

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import CLIPTokenizer

        vocabulary, merges = (
            beside_weights(file, self.settings.weights, self.settings.name)
            for file in self.tokenizer_files
        )
        return CLIPTokenizer(str(vocabulary), str(merges))


def detections(map_CHW: Tensor, queries_QD: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each patch's box (P, 4), and its logit for each query (P, Q)."""
    classes_PD, shifts, scales, boxes_P4 = map_CHW.flatten(1).T.split([WIDTH, 1, 1, 4], dim=1)
    return boxes_P4.clamp(0, 1), (classes_PD @ queries_QD.T + shifts) * scales
