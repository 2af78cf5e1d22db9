"""Any captioner that transformers loads as image-text-to-text. It is used as it is."""

import hashlib
import logging
import math
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from PIL import Image
from pydantic import PositiveInt

from phicap.chunking.tagger import bundled_tagger
from phicap.inputs.batch import ImageBatch
from phicap.inputs.hub_files import HubModel
from phicap.inputs.weights import quietly
from phicap.models.base import Beam, CaptionGenerator
from phicap.models.hub_inputs import CONTINUING, HubInputs
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.text.caption import Caption, Phrase
from phicap.text.tokens import word_places
from phicap.text.vocabulary import Vocabulary
from phicap.utils.files import cache_folder, cache_key, read_cached, write_json
from phicap.utils.random_state import own_random_state
from phicap.utils.settings import Length

VERSION = 2  # Raise it when the path from photo to caption changes: it is part of the cache key.
MOST_TOKENS = 1024
WHOLE_SENTENCES = re.compile(r"^.*[.!?。](?= |$)")
Written = tuple[str, list[tuple[int, float]]]
"""A text, with each token's end in it and its log₂ probability."""

log = logging.getLogger(__name__)


class HubSearchSettings(SearchSettings):
    prompt: str | None
    max_new_tokens: Length | None
    max_pixels: PositiveInt
    split_images: bool | None
    precision: Literal["float32", "bfloat16", "float16"] | None


class _Photo(NamedTuple):
    image: Image.Image
    digest: str
    cache_file: Path


class HubCaptioner(CaptionGenerator):
    """Writes captions from whole photos. Its network is loaded only for one that is not cached."""

    def __init__(self, files: HubModel, device: torch.device) -> None:
        super().__init__()
        self.files = files
        self.vocabulary = Vocabulary([])  # Its own tokenizer knows its words.
        self._device = device
        self._identity = (files.checksum, files.settings_checksums, version("transformers"))
        self._loaded: dict[object, tuple[Any, HubInputs]] = {}

    @property
    def device(self) -> torch.device:
        return self._device

    def loaded(self, search: HubSearchSettings) -> tuple[Any, HubInputs]:
        """Returns the network and what makes its inputs.

        On a CPU it is in float32 by default, since most processors are slow at anything less.
        """
        from transformers import AutoModelForImageTextToText

        if (key := (search.precision, search.split_images)) not in self._loaded:
            kind = search.precision or ("float32" if self.device.type == "cpu" else "auto")
            # First, since its error says best that this is no captioner.
            network = self.files.load_model(AutoModelForImageTextToText, kind)
            inputs = HubInputs(self.files, network.config, search.split_images)
            self._loaded = {key: (network.to(self.device).eval(), inputs)}
        return self._loaded[key]

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        """Each photo's captions are cached, so a job that is stopped goes on where it was."""
        search = options.search
        photos = [self._with_cache_file(images.photos[at], search) for at in images.index.tolist()]
        new = [photo for photo in photos if not photo.cache_file.exists()]
        if search.sampling:  # Each photo is drawn alone, so that it has a seed of its own.
            for photo in new:
                self._write_into_cache([photo], search)
        elif new:
            self._write_into_cache(new, search)
        return [read_cached(photo.cache_file, self._beam) for photo in photos]

    def _with_cache_file(self, image: Image.Image, search: HubSearchSettings) -> _Photo:
        digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
        asked = search.model_dump(exclude={"beams_per_batch", "check_threshold", "check_weight"})
        key = cache_key(VERSION, self._identity, self.device.type, asked, digest)
        return _Photo(image, digest, cache_folder("captions") / f"{key}.json")

    def _write_into_cache(self, photos: list[_Photo], search: HubSearchSettings) -> None:
        gpus = [self.device] if self.device.type == "cuda" else []
        with own_random_state(gpus), quietly():
            torch.manual_seed(int(cache_key(search.seed, photos[0].digest)[:15], 16))
            written = self._write([photo.image for photo in photos], search)
            beams = [list(islice(written, search.bs)) for _ in photos]
        for photo, beam in zip(photos, beams, strict=True):
            write_json(photo.cache_file, beam, indent=None)

    def _beam(self, cached: list[Written]) -> list[Caption]:
        return [self._caption(text, tokens) for text, tokens in cached]

    def _write(self, photos: list[Image.Image], search: HubSearchSettings) -> Iterator[Written]:
        how: dict[str, float] = {"do_sample": False, "num_beams": search.bs}
        if drawing := search.sampling:
            limits = {"top_k": drawing.top_k or 0, "top_p": drawing.top_p}
            how = {"do_sample": True, "num_beams": 1, "temperature": drawing.temperature, **limits}
        network, prepare = self.loaded(search)
        inputs = prepare(photos, search.prompt, search.max_pixels).to(self.device, network.dtype)
        limit = search.max_new_tokens or _room_for_tokens(network.config, inputs)
        output = network.generate(
            **inputs,
            **how,
            num_return_sequences=search.bs,
            max_new_tokens=limit,
            return_dict_in_generate=True,
            output_logits=True,
        )
        nats_NT = network.compute_transition_scores(
            output.sequences, output.logits, output.get("beam_indices"), normalize_logits=True
        )
        for ids_L, nats_T in zip(output.sequences.tolist(), nats_NT.tolist(), strict=True):
            first = len(ids_L) - len(nats_T)
            start = ids_L[:first] if prepare.family in CONTINUING else []
            text, tokens = _written(prepare.tokenizer, start, ids_L[first:], nats_T)
            if len(tokens) >= limit and not search.max_new_tokens:
                log.warning("A caption had not ended after %d tokens, and was cut.", limit)
                text = "".join(WHOLE_SENTENCES.findall(text)) or text
            yield text, [(end, bits) for end, bits in tokens if end <= len(text)]

    def _caption(self, text: str, tokens: list[tuple[int, float]]) -> Caption:
        def score(start: int, end: int) -> float:
            bits = [x for stop, x in tokens if start < stop <= end]
            return sum(bits) / max(1, len(bits))

        pair, places = bundled_tagger().chunk(text), word_places(text)
        spans = [(places[first][0], places[last - 1][1]) for first, last in pair.spans]
        phrases = tuple(Phrase(text[x:y], score(x, y), kept=True, used=True) for x, y in spans)
        ranked = tuple(sorted(phrases, key=lambda phrase: -phrase.score))
        return Caption(text, score(-1, len(text)), pair.sentence, phrases, ranked)


def _room_for_tokens(config: Any, inputs: Any) -> int:
    """Returns how many tokens a model may write before it runs out of positions."""
    positions = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
    used = inputs["input_ids"].shape[1] if "input_ids" in inputs else 1
    if not positions or config.is_encoder_decoder or used >= positions:
        return min(MOST_TOKENS, positions - 2) if positions else MOST_TOKENS
    return max(1, min(MOST_TOKENS, positions - used - getattr(config, "num_query_tokens", 0)))


def _written(tokenizer: Any, start: list[int], ids: list[int], nats: list[float]) -> Written:
    special = set(tokenizer.all_special_ids)
    texts = [
        " ".join(tokenizer.decode(start + ids[:end], skip_special_tokens=True).split())
        for end in range(len(ids) + 1)
    ]
    each = zip(ids, texts[1:], nats, strict=True)
    return texts[-1], [
        (min(len(text), len(texts[-1])), nat / math.log(2))
        for token, text, nat in each
        if token not in special
    ]
