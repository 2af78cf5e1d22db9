"""Any captioner that transformers loads as image-text-to-text. It is used as it is."""

import hashlib
import logging
import math
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any, Literal, NoReturn

import torch
from PIL import Image
from pydantic import PositiveInt

from phicap.chunking.tagger import bundled_tagger
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, Need
from phicap.inputs.hub_files import HubModel
from phicap.inputs.weights import quietly
from phicap.models.base import Beam, CaptionModel, InputShape
from phicap.models.hub_inputs import CONTINUING, HubInputs
from phicap.models.settings import CaptionOptions, ModelSettings, SearchSettings
from phicap.nn.frozen import store_only_trained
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
    max_new_tokens: Length | None
    max_pixels: PositiveInt
    split_images: bool | None
    precision: Literal["float32", "bfloat16", "float16"] | None


class HubCaptioner(CaptionModel[Any]):
    Settings, Search, has_own_tokenizer = HubSettings, HubSearchSettings, True

    def __init__(self, settings: HubSettings, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__(settings, vocabulary, shape)
        self.files = HubModel.find(settings.source, "--run", settings.revision)
        store_only_trained(self)  # Nothing is.
        self._loaded: dict[object, tuple[Any, HubInputs]] = {}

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

    def example(self, *_: object) -> NoReturn:
        raise NotImplementedError

    forward = example

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        """Each photo's captions are cached, so a job that is stopped goes on where it was."""
        search, photos = options.search, [images.photos[at] for at in images.index.tolist()]
        asked = search.model_dump(exclude={"beams_per_batch", "check_threshold", "check_weight"})
        digests = [hashlib.sha256(repr(x.size).encode() + x.tobytes()).hexdigest() for x in photos]
        model = self.files.checksum, self.files.settings_checksums, version("transformers")
        keys = [cache_key(VERSION, model, self.device.type, asked, x) for x in digests]
        paths = [cache_folder("captions") / f"{key}.json" for key in keys]
        new = [at for at, path in enumerate(paths) if not path.exists()]
        # Samples are drawn photo by photo, so that each photo has a seed of its own.
        for batch in filter(None, [[at] for at in new] if search.sampling else [new]):
            with own_random_state([self.device] * (self.device.type == "cuda")), quietly():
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
