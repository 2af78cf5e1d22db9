"""CLIPScore and RefCLIPScore (Hessel et al., 2021), as the authors' code computes them."""

from collections.abc import Callable, Sequence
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

PREFIX, WEIGHT = "A photo depicts ", 2.5
BATCH = 32


class ClipScore:
    def __init__(self, name: str, photos: Sequence[Path], device: torch.device) -> None:
        from transformers import AutoProcessor, CLIPModel

        files = HubModel.find(name, "--image-model")
        if files.config().get("model_type") != "clip":
            raise PhicapError(f"--image-model takes a CLIP model, and {name} is none.")
        self.processor, self.device = files.load(AutoProcessor), device
        self.model = files.load_model(CLIPModel).eval().to(device)
        self.signature = f"clipscore:{Path(name).name}-{files.checksum}"
        places = {path: at for at, path in enumerate(dict.fromkeys(photos))}
        distinct_UD = self._embedded(self._of_photos, list(places), "photos")
        self.images_ND = distinct_UD[[places[path] for path in photos]]

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]:
        texts = list(dict.fromkeys([*captions, *(x for own in references for x in own)]))
        rows = dict(zip(texts, self._embedded(self._of_texts, texts, "texts"), strict=True))
        captions_ND = torch.stack([rows[caption] for caption in captions])
        scores_N = WEIGHT * (captions_ND * self.images_ND).sum(1).clamp(min=0)
        if not all(references):
            return {"image_score": as_mean(scores_N)}
        both = zip(captions_ND, references, strict=True)
        closest_N = torch.stack([max(x @ rows[text] for text in own) for x, own in both]).relu()
        harmonic_N = (2 * scores_N * closest_N / (scores_N + closest_N)).nan_to_num(0)
        return {"image_score": as_mean(scores_N), "ref_image_score": as_mean(harmonic_N)}

    @torch.no_grad()
    def _embedded(self, embed: Callable[[Any], Tensor], items: Sequence[Any], unit: str) -> Tensor:
        with without_tf32():
            batches = [embed(batch).cpu() for batch in in_batches(items, BATCH, "CLIP", unit)]
        return functional.normalize(torch.cat(batches))

    def _of_photos(self, paths: Sequence[Path]) -> Tensor:
        each = (self.processor(images=open_image(x), return_tensors="pt") for x in paths)
        pixels = torch.cat([x["pixel_values"] for x in each]).to(self.device)
        found: Tensor = self.model.visual_projection(self.model.vision_model(pixels).pooler_output)
        return found

    def _of_texts(self, texts: Sequence[str]) -> Tensor:
        longest = self.model.config.text_config.max_position_embeddings
        cut = {"padding": True, "truncation": True, "max_length": longest, "return_tensors": "pt"}
        tokens = self.processor.tokenizer([PREFIX + text for text in texts], **cut).to(self.device)
        found: Tensor = self.model.text_projection(self.model.text_model(**tokens).pooler_output)
        return found
