"""This module gives each family of hub captioners its prompt, and keeps the photos small."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from PIL import Image

from phicap.errors import PhicapError
from phicap.inputs.hub_files import HubModel

CHAT_PROMPT = "Write a short caption for this image."
CAPTION_TASKS = {
    "florence2": "<CAPTION>",
    "instructblip": "A short image caption:",
    "kosmos-2": "An image of",
    "paligemma": "caption en",
}
"""These prompts, by `model_type`, tell a model that has no chat what its task is."""
CONTINUING = ("blip", "git")
"""These families go on from their prompt, which is thus the caption's start."""
TILING_SWITCHES = (
    "do_image_splitting crop_to_patches do_pan_and_scan split_image slice_mode".split()
)
# A processor with one of these has no switch, but gives a small photo a single tile.
TILE_LIMITS = "max_patches max_image_tiles max_num_tiles max_crops merge_size".split()
USUAL_TILE = 448


class HubInputs:
    """Makes a network's inputs with its own processor."""

    def __init__(self, files: HubModel, config: Any, split_images: bool | None) -> None:
        """`config` is the network's own, which some families must have changed to stop tiling."""
        from transformers import AutoProcessor

        self.files = files
        self.family = config.model_type
        self.split_images = split_images
        self.processor = files.load(AutoProcessor)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        files.require_words(self.tokenizer)
        self.tokenizer.padding_side = "left"
        # LLaVA-NeXT has no switch for tiling, so it is offered a grid of only one tile.
        if split_images is False and hasattr(self.images, "image_grid_pinpoints"):
            one_tile = [[self._tile_side, self._tile_side]]
            config.image_grid_pinpoints = self.images.image_grid_pinpoints = one_tile

    @cached_property
    def images(self) -> Any:
        """Returns the image processor, which is loaded apart if the processor holds none."""
        from transformers import AutoImageProcessor

        included = getattr(self.processor, "image_processor", None)
        return included or self.files.load(AutoImageProcessor)

    def __call__(self, photos: Sequence[Image.Image], prompt: str | None, max_pixels: int) -> Any:
        options: dict[str, Any] = {"return_tensors": "pt"}
        switches = [name for name in TILING_SWITCHES if hasattr(self.images, name)]
        if self.split_images is not None:
            options |= dict.fromkeys(switches, self.split_images)
        has_limit = any(hasattr(self.images, name) for name in TILE_LIMITS)
        is_one_tile = self.split_images is False and has_limit and not switches
        longest = self._tile_side if is_one_tile else math.inf
        photos = [_scaled_down(photo, max_pixels, longest) for photo in photos]

        # A vision encoder that is joined to a text decoder has only a tokenizer as its processor.
        if self.tokenizer is self.processor:
            if prompt:
                raise PhicapError(f"{self.files.name} takes no prompt. Drop search.prompt.")
            return self.images(images=photos, **options)
        if self.processor.chat_template and self.family not in CAPTION_TASKS:
            return self._for_chat(photos, prompt or CHAT_PROMPT, options)
        return self._for_task(photos, prompt or CAPTION_TASKS.get(self.family), options)

    @property
    def _tile_side(self) -> int:
        size = self.images.size
        side = size.get("height") or size.get("shortest_edge")
        # For a processor with `merge_size`, the "edges" are counts of pixels and not lengths.
        return int(side) if side and not hasattr(self.images, "merge_size") else USUAL_TILE

    def _for_chat(self, photos: list[Image.Image], prompt: str, options: dict[str, Any]) -> Any:
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
        text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        start = self.tokenizer.bos_token
        if start and text.startswith(start):
            options["add_special_tokens"] = False
        nested = [[photo] for photo in photos]
        return self.processor(images=nested, text=[text] * len(photos), padding=True, **options)

    def _for_task(
        self, photos: list[Image.Image], prompt: str | None, options: dict[str, Any]
    ) -> Any:
        texts = [prompt] * len(photos) if prompt else None
        inputs = self.processor(images=photos, text=texts, **options)
        inputs.pop("labels", None)  # PaliGemma's processor adds labels, for training.
        if self.family == "git" and prompt:
            # GIT's tokenizer ends a text with [SEP], after which the caption would be over.
            inputs.pop("token_type_ids", None)
            for name in ("input_ids", "attention_mask"):
                inputs[name] = inputs[name][:, :-1]
        return inputs


def _scaled_down(photo: Image.Image, max_pixels: int, longest_side: float) -> Image.Image:
    scale = min(math.sqrt(max_pixels / math.prod(photo.size)), longest_side / max(photo.size))
    if scale >= 1:
        return photo
    width, height = (max(1, int(side * scale)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC)
