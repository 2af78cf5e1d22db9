"""A pretrained causal language model reads a learned prefix of the image's patches.

Shapes: U distinct images, D features, S steps of all captions, E the language model's width.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from torch import nn

from phicap.chunking.pair import Pair
from phicap.decoding.beam import Hypothesis
from phicap.decoding.subwords import Tokens
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.statistics import channel_statistics
from phicap.models.base import Beam, InputShape
from phicap.models.lm.decoder import Attend, CausalDecoder
from phicap.models.lm.packing import teacher_force
from phicap.models.lm.phrases import (
    ChosenPhrases,
    PhraseClassifier,
    caption_with_phrases,
    empty_table,
    table_rows,
)
from phicap.models.lm.prefix import Prefix
from phicap.models.lm.pretrained import PretrainedModel
from phicap.models.lm.prompt import Prompt
from phicap.models.lm.settings import LMSearchSettings, LMSettings
from phicap.models.settings import CaptionOptions
from phicap.models.word_model import search_words
from phicap.nn.attention import PatchAttention
from phicap.nn.trainable import Loss
from phicap.text.caption import Caption
from phicap.text.vocabulary import Vocabulary
from phicap.utils.devices import on_device


class Example(NamedTuple):
    tokens: Tokens
    phrases: tuple[Tokens, ...]
    """These are the caption's noun phrases, as rows of the classifier's table."""


class Seen(NamedTuple):
    """Holds what the language model gets of a batch's distinct images."""

    prompt: Prompt
    phrases: ChosenPhrases | None
    attend: Attend | None


class LanguageModel(PretrainedModel[Example]):
    Settings = LMSettings
    Search = LMSearchSettings
    settings: LMSettings

    def __init__(self, settings: LMSettings, vocabulary: Vocabulary, shape: InputShape) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__(settings, vocabulary, shape, AutoModelForCausalLM)
        self.reads_phrases = settings.phrases
        self.prefix = Prefix(settings, shape, self.lm.get_input_embeddings().weight.detach())
        if settings.phrases:
            self.phrase_scores = nn.Linear(shape.features, settings.phrase_choices)
            self.phrase_ids = nn.Buffer(empty_table(settings.phrase_choices))
        self.attention: PatchAttention | None = None
        if settings.attention:
            self.attention = PatchAttention(
                shape.channels,
                settings.width,
                settings.attention_heads,
                decoder_width=self.prefix.output.out_features,
                dropout=settings.feature_dropout,
            )

    def standardise(self, images: ImageTable) -> None:
        super().standardise(images)
        if images.patches:
            statistics = channel_statistics(images.patches, dim=2)
            self.prefix.channels.standardise(*statistics)
            if self.attention:
                self.attention.patch_input.channels.standardise(*statistics)

    def example(self, pair: Pair) -> Example:
        return Example(self.caption_tokens(pair), table_rows(pair.phrases, self.subwords))

    def prepare(self, examples: Sequence[Example]) -> None:
        self.prepare_softmax(example.tokens for example in examples)
        if self.settings.phrases:
            mentions = chain.from_iterable(example.phrases for example in examples)
            self._classifier().start_at_prior(mentions)

    def forward(self, images: ImageBatch, examples: Sequence[Example]) -> Loss:
        index = images.index.tolist()
        seen = self._see(images, index)
        captions = [example.tokens for example in examples]
        steps = teacher_force(self.lm, seen.prompt, captions, index, self.subwords.end_token)
        hidden_SE = steps.hidden_SE
        if seen.attend:
            hidden_SE = seen.attend(hidden_SE, steps.images_S)
        parts = {"words": self.log2_loss(hidden_SE, steps.targets_S)}
        if seen.phrases:
            mentions = [example.phrases for example in examples]
            parts["phrases"] = seen.phrases.log2_loss(index, mentions)
        return Loss(parts, len(hidden_SE))

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        index = images.index.tolist()
        seen = self._see(images, index)
        primed = self._prime(seen, index)
        beams = search_words(primed, self.subwords, options.search, self.settings.max_length)
        return [self._captions(beam, seen, image) for beam, image in zip(beams, index, strict=True)]

    def _see(self, images: ImageBatch, index: list[int]) -> Seen:
        """`index` is that of `images`, on the host."""
        row_of_image = {image: row for row, image in enumerate(index)}
        rows_U = on_device([row_of_image[image] for image in sorted(row_of_image)], self.device)
        features_UD = self.feature_input(images.features.index_select(0, rows_U))
        prompt = Prompt.of_vectors(self.prefix(features_UD, images.patches))
        attend = self.attention.over(images.patches) if self.attention else None
        if not self.settings.phrases:
            return Seen(prompt, None, attend)
        phrases = self._classifier().choose(features_UD)
        text = Prompt.of_tokens(phrases.tokens_UM, self.lm.get_input_embeddings())
        return Seen(prompt.followed_by(text), phrases, attend)

    def _classifier(self) -> PhraseClassifier:
        return PhraseClassifier(self.phrase_scores, self.phrase_ids, self.settings.phrase_count)

    def _prime(self, seen: Seen, index: list[int]) -> PrimedDecoder:
        decoder = CausalDecoder(self.lm, self.subwords, seen.attend)
        return decoder.prime(seen.prompt, on_device(index, self.device))

    def _captions(self, beam: list[Hypothesis], seen: Seen, image: int) -> Iterator[Caption]:
        offered = seen.phrases.offered(image, self.subwords) if seen.phrases else {}
        for found in beam:
            yield caption_with_phrases(self.subwords.decode(found.ids), found.score, offered)
