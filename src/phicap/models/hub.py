"""Any captioner that transformers loads as image-text-to-text. It is used as it is."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NoReturn

import torch
from PIL import Image
from torch import Tensor

from phicap.chunking.chunkers.builtin import bundled_tagger
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, Need
from phicap.inputs.hub_files import HubModel
from phicap.inputs.photo_source import PhotoSource
from phicap.inputs.source import InputSetup, InputSource
from phicap.inputs.weights import quietly
from phicap.models.base import Beam, CaptionModel, InputShape
from phicap.models.settings import CaptionOptions, ModelSettings, SearchSettings
from phicap.nn.frozen import store_only_trained
from phicap.runs.folder import RunFolder
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import word_places
from phicap.text.vocabulary import Vocabulary
from phicap.utils.files import cache_folder, cache_key, read_cached, write_json
from phicap.utils.settings import Length

CHAT_PROMPT = "Write a short caption for this image."
Written = tuple[str, list[tuple[int, float]]]
"""A text, with each token's end in it and its log₂ probability."""


class HubSettings(ModelSettings):
    source: str
    revision: str | None

    @property
    def needs(self) -> set[Need]:
        return {"photos"}

    def resolved(self) -> NoReturn:
        raise PhicapError("model=hub is not trained. Caption with it, as in --run hf:NAME.")


class HubSearchSettings(SearchSettings):
    prompt: str | None
    max_new_tokens: Length
    split_images: bool | None
    precision: Literal["float32", "bfloat16", "float16"] | None


class HubCaptioner(CaptionModel[Any]):
    Settings, Search, has_own_tokenizer = HubSettings, HubSearchSettings, True

    def __init__(self, settings: HubSettings, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__(settings, vocabulary, shape)
        self.files = HubModel.find(settings.source, "--run", settings.revision)
        store_only_trained(self)  # Nothing is.
        self._networks: dict[str | None, Any] = {}

    @staticmethod
    def input_source(settings: Any, setup: InputSetup, run: RunFolder) -> InputSource[Any]:
        return PhotoSource(setup)

    def network(self, precision: str | None) -> Any:
        """On a CPU in float32 by default, since most processors are slow at anything less."""
        from transformers import AutoModelForImageTextToText

        if precision not in self._networks:
            kind = precision or ("float32" if self.device.type == "cpu" else "auto")
            loaded = self.files.load_model(AutoModelForImageTextToText, kind)
            self._networks = {precision: loaded.to(self.device).eval()}
        return self._networks[precision]

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoProcessor

        return self.files.load(AutoProcessor)

    def example(self, *_: object) -> NoReturn:
        raise NotImplementedError

    forward = example

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        """Each photo's captions are cached, so a job that is stopped goes on where it was."""
        search, photos = options.search, [images.photos[at] for at in images.index.tolist()]
        asked = search.model_dump(exclude={"beams_per_batch", "check_threshold", "check_weight"})
        digests = [hashlib.sha256(repr(x.size).encode() + x.tobytes()).hexdigest() for x in photos]
        keys = [cache_key(self.files.checksum, self.device.type, asked, x) for x in digests]
        paths = [cache_folder("captions") / f"{key}.json" for key in keys]
        new = [at for at, path in enumerate(paths) if not path.exists()]
        # Samples are drawn photo by photo, so that each photo has a seed of its own.
        for batch in filter(None, [[at] for at in new] if search.sampling else [new]):
            with torch.random.fork_rng([self.device] * (self.device.type == "cuda")), quietly():
                torch.manual_seed(int(cache_key(search.seed, digests[batch[0]])[:15], 16))
                written = list(self._write([photos[at] for at in batch], search))
            for nth, at in enumerate(batch):
                write_json(paths[at], written[nth * search.bs :][: search.bs], indent=None)
        return [read_cached(path, lambda beam: [self._caption(*x) for x in beam]) for path in paths]

    def _write(self, photos: list[Image.Image], search: HubSearchSettings) -> Iterator[Written]:
        how: dict[str, float] = {"do_sample": False, "num_beams": search.bs}
        if drawing := search.sampling:
            limits = {"top_k": drawing.top_k or 0, "top_p": drawing.top_p}
            how = {"do_sample": True, "num_beams": 1, "temperature": drawing.temperature, **limits}
        # First, since its error says best that this is no captioner.
        network = self.network(search.precision)
        inputs = self._inputs(photos, search).to(self.device, network.dtype)
        output = network.generate(
            **inputs,
            **how,
            num_return_sequences=search.bs,
            max_new_tokens=search.max_new_tokens,
            return_dict_in_generate=True,
            output_logits=True,
        )
        nats_NT = network.compute_transition_scores(
            output.sequences, output.logits, output.get("beam_indices"), normalize_logits=True
        )
        # BLIP and GIT go on from their prompt, which is thus the caption's start.
        is_continued = network.config.model_type in ("blip", "git")
        for ids_L, nats_T in zip(output.sequences, nats_NT, strict=True):
            first = len(ids_L) - len(nats_T)
            yield self._written(ids_L[:first] if is_continued else ids_L[:0], ids_L[first:], nats_T)

    def _inputs(self, photos: list[Image.Image], search: HubSearchSettings) -> Any:
        processor, options = self.processor, dict[str, Any](return_tensors="pt")
        if not hasattr(processor, "tokenizer"):  # A vision encoder joined to a text decoder.
            if search.prompt:
                raise PhicapError(f"{self.files.name} takes no prompt. Drop search.prompt.")
            return self._image_processor(images=photos, **options)
        if search.split_images is not None:
            options["do_image_splitting"] = search.split_images
        processor.tokenizer.padding_side = "left"
        if not processor.chat_template:
            texts = [search.prompt] * len(photos) if search.prompt else None
            return processor(images=photos, text=texts, **options)
        question = {"type": "text", "text": search.prompt or CHAT_PROMPT}
        chat = [{"role": "user", "content": [{"type": "image"}, question]}]
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        if (start := processor.tokenizer.bos_token) and text.startswith(start):
            options["add_special_tokens"] = False
        nested = [[photo] for photo in photos]
        return processor(images=nested, text=[text] * len(photos), padding=True, **options)

    @cached_property
    def _image_processor(self) -> Any:
        from transformers import AutoImageProcessor

        return self.files.load(AutoImageProcessor)

    def _written(self, start_L: Tensor, ids_T: Tensor, nats_T: Tensor) -> Written:
        tokenizer = getattr(self.processor, "tokenizer", self.processor)
        start, ids, special = start_L.tolist(), ids_T.tolist(), set(tokenizer.all_special_ids)
        texts = [
            " ".join(tokenizer.decode(start + ids[:end], skip_special_tokens=True).split())
            for end in range(len(ids) + 1)
        ]
        each = zip(ids, texts[1:], nats_T.tolist(), strict=True)
        return texts[-1], [(len(y), z / math.log(2)) for x, y, z in each if x not in special]

    def _caption(self, text: str, tokens: list[tuple[int, float]]) -> Caption:
        def score(start: int, end: int) -> float:
            bits = [x for stop, x in tokens if start < stop <= end]
            return sum(bits) / max(1, len(bits))

        pair, places = bundled_tagger().chunk(text), word_places(text)
        spans = [(places[first][0], places[last - 1][1]) for first, last in pair.spans]
        phrases = tuple(Phrase(text[x:y], score(x, y), kept=True, used=True) for x, y in spans)
        ranked = tuple(sorted(phrases, key=lambda phrase: -phrase.score))
        return Caption(text, score(-1, len(text)), pair.sentence, phrases, ranked)
