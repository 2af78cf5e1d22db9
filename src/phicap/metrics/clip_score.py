"""CLIPScore and RefCLIPScore (Hessel et al., 2021), as the authors' code computes them.

Shapes: N images, U distinct photos, B photos or texts of a batch, D features.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from phicap.data.images import open_image
from phicap.errors import PhicapError
from phicap.inputs.hub_files import HubModel
from phicap.metrics.scores import Texts
from phicap.metrics.statistics import Array, as_mean
from phicap.utils.devices import without_tf32
from phicap.utils.progress import in_batches

PREFIX = "A photo depicts "
WEIGHT = 2.5
BATCH = 32


class ClipScore:
    """Scores how well a caption matches its photo, with the CLIP model called `name`."""

    def __init__(self, name: str, photos: Sequence[Path], device: torch.device) -> None:
        from transformers import AutoProcessor, CLIPModel

        files = HubModel.find(name, "--image-model")
        if files.config().get("model_type") != "clip":
            raise PhicapError(f"--image-model takes a CLIP model, and {name} is none.")
        self.processor = files.load(AutoProcessor)
        self.device = device
        self.model = files.load_model(CLIPModel).eval().to(device)
        self.signature = f"clipscore:{Path(name).name}-{files.checksum}"
        places = {path: at for at, path in enumerate(dict.fromkeys(photos))}
        distinct_UD = self._embedded(self._embed_photos, list(places), "photos")
        self.images_ND = distinct_UD[[places[path] for path in photos]]

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]:
        """Returns CLIPScore and, if every image has references, RefCLIPScore."""
        texts = list(dict.fromkeys(chain(captions, *references)))
        rows = dict(zip(texts, self._embedded(self._embed_texts, texts, "texts"), strict=True))
        captions_ND = torch.stack([rows[caption] for caption in captions])
        scores_N = WEIGHT * (captions_ND * self.images_ND).sum(1).clamp(min=0)
        if not all(references):
            return {"image_score": as_mean(scores_N)}
        closest = []
        for caption_D, image_references in zip(captions_ND, references, strict=True):
            closest.append(max(caption_D @ rows[text] for text in image_references))
        closest_N = torch.stack(closest).relu()
        harmonic_N = (2 * scores_N * closest_N / (scores_N + closest_N)).nan_to_num(0)
        return {"image_score": as_mean(scores_N), "ref_image_score": as_mean(harmonic_N)}

    @torch.no_grad()
    def _embedded(self, embed: Callable[[Any], Tensor], items: Sequence[Any], unit: str) -> Tensor:
        """Returns a unit vector for each item, by calling `embed` on batches of them."""
        with without_tf32():
            batches = [embed(batch).cpu() for batch in in_batches(items, BATCH, "CLIP", unit)]
        return functional.normalize(torch.cat(batches))

    def _embed_photos(self, paths: Sequence[Path]) -> Tensor:
        processed = (self.processor(images=open_image(path), return_tensors="pt") for path in paths)
        pixels = torch.cat([photo["pixel_values"] for photo in processed]).to(self.device)
        pooled = self.model.vision_model(pixels).pooler_output
        embeddings_BD: Tensor = self.model.visual_projection(pooled)
        return embeddings_BD

    def _embed_texts(self, texts: Sequence[str]) -> Tensor:
        tokens = self.processor.tokenizer(
            [PREFIX + text for text in texts],
            padding=True,
            truncation=True,
            max_length=self.model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        pooled = self.model.text_model(**tokens.to(self.device)).pooler_output
        embeddings_BD: Tensor = self.model.text_projection(pooled)
        return embeddings_BD
