"""With `model.lm`, a pretrained language model reads the regions' phrases and writes the caption.

Shapes: U distinct images, M prompt positions, E the language model's width.
"""

import math
import random
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.decoding.beam import Hypothesis
from phicap.decoding.subwords import Subwords, Tokens
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, Regions
from phicap.models.base import Beam, InputShape
from phicap.models.lm.decoder import CausalDecoder
from phicap.models.lm.packing import teacher_force
from phicap.models.lm.pretrained import PretrainedModel
from phicap.models.lm.prompt import PAD, Prompt
from phicap.models.lm.t5 import T5Decoder, teacher_force_t5
from phicap.models.settings import CaptionOptions
from phicap.models.swell_shrink.noun_swap import NounSwap
from phicap.models.swell_shrink.regions import (
    LEAST_CONFIDENCE,
    REMEMBERED_PHRASES,
    regions_to_read,
    with_regions,
)
from phicap.models.swell_shrink.settings import (
    PretrainedShrinkSearchSettings,
    PretrainedShrinkSettings,
)
from phicap.models.swell_shrink.support import by_support
from phicap.models.word_model import search_words
from phicap.nn.trainable import Loss
from phicap.text.caption import Caption
from phicap.text.sources import word_sources
from phicap.text.tokens import tokenize
from phicap.text.vocabulary import Vocabulary
from phicap.utils.devices import on_device

INSTRUCTION = "Describe a photo of:"  # Stored runs have learnt this prompt, so it cannot change.


class Example(NamedTuple):
    text: str
    tokens: Tokens


class PretrainedShrink(PretrainedModel[Example]):
    """Its prompt is an instruction and then the phrases, each with a semicolon after it.

    A learned vector, which is added to each of a phrase's tokens, tells the region's confidence.
    """

    Settings = PretrainedShrinkSettings
    Search = PretrainedShrinkSearchSettings
    settings: PretrainedShrinkSettings

    def __init__(
        self, settings: PretrainedShrinkSettings, vocabulary: Vocabulary, shape: InputShape
    ) -> None:
        super().__init__(settings, vocabulary, shape, _loading_class(settings))
        self.is_t5 = bool(self.lm.config.is_encoder_decoder)
        embeddings_VE = self.lm.get_input_embeddings().weight.detach()
        self.embedding_scale = float(embeddings_VE.std())
        self.confidence = nn.Linear(2, embeddings_VE.shape[1], bias=False)
        nn.init.zeros_(self.confidence.weight)  # At first, the prompt is plain text.

    def example(self, pair: Pair) -> Example:
        return Example(pair.text or " ".join(pair.tokens), self.caption_tokens(pair))

    def prepare(self, examples: Sequence[Example]) -> None:
        self.require_writable([example.text for example in examples])
        self.prepare_softmax(example.tokens for example in examples)

    def forward(self, images: ImageBatch, examples: Sequence[Example]) -> Loss:
        index = images.index.tolist()
        regions = regions_to_read(images.regions, self.settings, self.training)
        if self.training and self.settings.noun_swap:
            regions, examples = self._with_swapped_nouns(regions, examples, index)
            self.allow_targets(example.tokens for example in examples)
        captions = [example.tokens for example in examples]
        force = teacher_force_t5 if self.is_t5 else teacher_force
        steps = force(self.lm, self.prompt(regions), captions, index, self.subwords.end_token)
        bits = self.log2_loss(steps.hidden_SE, steps.targets_S, self.settings.label_smoothing)
        return Loss({"words": bits}, len(steps.targets_S))

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        prompt = self.prompt(regions_to_read(images.regions, self.settings, training=False))
        decoder = (T5Decoder if self.is_t5 else CausalDecoder)(self.lm, self.subwords)
        primed = decoder.prime(prompt, on_device(images.index, self.device))
        beams = search_words(primed, self.subwords, options.search, self.settings.max_length)
        regions = [images.regions[image][: self.settings.k] for image in images.index.tolist()]
        captions = map(self._captions, beams, regions)
        return list(map(partial(by_support, search=options.search), captions, regions))

    def prompt(self, images: Regions) -> Prompt:
        """Returns what the language model reads of each image's regions, in their given order."""
        tokens, confidences = zip(*map(self._prompt_tokens, images), strict=True)
        padded_UM = pad_sequence(list(map(torch.tensor, tokens)), True, PAD)
        self._require_room(padded_UM.shape[1])
        prompt = Prompt.of_texts(on_device(padded_UM, self.device), self.lm.get_input_embeddings())

        confidences_UM = pad_sequence(list(map(torch.tensor, confidences)), True, 1)
        confidences_UM = confidences_UM.clamp(LEAST_CONFIDENCE, 1)
        # Both measures of doubt are 0 for a certain phrase, such as a typed one, and 1 at most.
        logarithmic_UM = confidences_UM.log() / math.log(LEAST_CONFIDENCE)
        doubts_UM2 = torch.stack([1 - confidences_UM, logarithmic_UM], dim=2)
        doubts_UM2 = on_device(doubts_UM2, self.device).to(self.confidence.weight.dtype)
        marks_UME = self.embedding_scale * self.confidence(doubts_UM2)
        return prompt._replace(vectors_UME=prompt.vectors_UME + marks_UME)

    def _prompt_tokens(self, regions: Sequence[Region]) -> tuple[list[int], list[float]]:
        """Returns the tokens of one image's prompt, and the confidence of each."""
        parts = [(_tokens(self.subwords, INSTRUCTION), 1.0)]
        parts += [(self._phrase_tokens(region), float(region.confidence)) for region in regions]
        if self.is_t5:  # A causal model's end token is the first input of its caption instead.
            parts.append(((self.subwords.end_token,), 1.0))
        tokens = [token for part, _ in parts for token in part]
        confidences = [confidence for part, confidence in parts for _ in part]
        return tokens, confidences

    def _phrase_tokens(self, region: Region) -> Tokens:
        phrase = " ".join(region.text.split())
        return _tokens(self.subwords, f" {phrase};")

    def _require_room(self, prompt_length: int) -> None:
        """Refuses a prompt that leaves a causal model too few positions. T5 has no such limit."""
        positions = getattr(self.lm.config, "max_position_embeddings", math.inf)
        if prompt_length + 1 + self.settings.max_length > positions:
            raise PhicapError(
                f"An image's phrases make a prompt of {prompt_length} tokens. With "
                f"model.max_length={self.settings.max_length}, that is too long for the "
                f"{positions} positions of model.lm={self.settings.lm}. Give fewer or shorter "
                "phrases, or train with a lower model.k or model.max_length."
            )

    def _with_swapped_nouns(
        self, images: Regions, examples: Sequence[Example], index: Sequence[int]
    ) -> tuple[Regions, list[Example]]:
        """Swaps a noun in a share of the images, as `noun_swap.py` explains."""
        rng = random.Random(int(torch.randint(2**62, ())))
        swapped_images = list(images)
        swapped_examples = list(examples)
        for image, regions in enumerate(images):
            if rng.random() >= self.settings.noun_swap:
                continue
            rows = [row for row, owner in enumerate(index) if owner == image]
            phrases = [region.text for region in regions]
            swap = NounSwap.draw(phrases, [examples[row].text for row in rows], rng)
            if swap is None:
                continue
            swapped_images[image] = [
                region._replace(text=swap.applied_to(region.text)) for region in regions
            ]
            for row in rows:
                swapped_examples[row] = self.example(Pair((), swap.applied_to(examples[row].text)))
        return swapped_images, swapped_examples

    def _captions(self, beam: list[Hypothesis], regions: Sequence[Region]) -> Iterator[Caption]:
        # Words are traced to the phrases as they were read, where "piñata" may be "pinata".
        phrases = [self.subwords.text_of(self._phrase_tokens(region)) for region in regions]
        for found in beam:
            text = self.subwords.decode(found.ids)
            words = text.split()
            caption = Caption(text, found.score, sentence=text)
            yield with_regions(caption, regions, words, sources_of_written(words, phrases))


def sources_of_written(words: Sequence[str], phrases: Sequence[str]) -> list[int | None]:
    """Returns the place of each word's phrase, whatever the case and punctuation of either.

    A word of several parts, such as "T-shirt", takes the first source that one of them has.
    """
    parts_of_words = [tokenize(word) for word in words]
    all_parts = [part for parts in parts_of_words for part in parts]
    sources_of_parts = iter(word_sources(all_parts, [tokenize(phrase) for phrase in phrases]))
    sources = []
    for parts in parts_of_words:
        found = [next(sources_of_parts) for _ in parts]
        sources.append(next((source for source in found if source is not None), None))
    return sources


def _loading_class(settings: PretrainedShrinkSettings) -> Any:
    """Returns the class of transformers that loads the language model."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

    config = settings.files().load(AutoConfig)
    if not config.is_encoder_decoder:
        return AutoModelForCausalLM
    if config.model_type != "t5":
        raise PhicapError(
            f"model.lm={settings.lm} is an encoder-decoder of the type {config.model_type}. "
            "The shrink can be a T5, such as google/flan-t5-small, or a causal language model."
        )
    return AutoModelForSeq2SeqLM


@lru_cache(REMEMBERED_PHRASES)
def _tokens(subwords: Subwords, text: str) -> Tokens:
    return subwords.tokenize(text)
