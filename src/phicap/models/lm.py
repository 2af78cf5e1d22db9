"""A pretrained causal language model reads a learned prefix of the image's patches.

Shapes: B rows, U distinct images, D features, K width, E the language model's width, M prompt
positions, L positions of a sequence, Q phrases to choose from, N hypotheses, V vocabulary.
"""

import inspect
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from phicap.chunking.pair import Pair
from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis
from phicap.decoding.no_repeat import repeating_tokens
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch, ImageTable
from phicap.inputs.hub_files import HubModel
from phicap.inputs.statistics import channel_statistics
from phicap.models.attention_model import PatchSettings
from phicap.models.base import Beam, CaptionModel, InputShape
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.nn.attention import PatchAttention, attention_kernel
from phicap.nn.factored_softmax import FactoredSoftmax
from phicap.nn.feature_input import FeatureInput
from phicap.nn.frozen import store_only_trained, trained_weights
from phicap.nn.step_decoder import BITS_PER_NAT
from phicap.nn.trainable import Loss
from phicap.text.caption import Caption, Phrase
from phicap.text.vocabulary import END, Vocabulary
from phicap.utils.devices import on_device
from phicap.utils.settings import Length, Probability

PHRASE_TOKENS = 5  # A phrase may have this many tokens, counting the comma after it.
PAD = -1
IN_PROMPT = -2  # In the attention mask, this stands for a caption's row at the prompt's positions.
Ids = tuple[int, ...]
Example = tuple[Ids, tuple[Ids, ...]]
"""An example holds a caption's tokens, and those of its noun phrases."""


class LMSettings(PatchSettings):
    lm: str
    lm_revision: str | None
    lm_checksum: str | None
    tuning: Literal["frozen", "lora", "whole"]
    lora_rank: Annotated[int, Field(ge=1, le=1024)]
    lm_learning_rate: PositiveFloat
    whole_softmax: Annotated[float, Field(gt=0, le=1)]
    prefix_length: Length
    attention: bool
    dropout: Probability
    phrases: bool
    phrase_count: Annotated[int, Field(ge=1, le=100)]
    phrase_choices: PositiveInt

    def files(self) -> HubModel:
        files = HubModel.find(self.lm, "model.lm", self.lm_revision)
        if self.lm_checksum not in (None, files.checksum):
            raise PhicapError(
                f"The run was trained with other weights than those of {self.lm}. "
                "Name their folder as model.lm=FOLDER."
            )
        return files

    def resolved(self) -> Self:
        files = self.files()
        pinned = {"lm": files.source, "lm_revision": files.revision, "lm_checksum": files.checksum}
        return self.model_copy(update=pinned)


class LMSearchSettings(SearchSettings):
    no_repeat_content_words: bool


class Prefix(nn.Module):
    """Learned queries, each with the image's features added, attend to its patches."""

    def __init__(self, settings: LMSettings, shape: InputShape, embeddings_VE: Tensor) -> None:
        super().__init__()
        width = settings.width
        self.scale = float(embeddings_VE.std())
        self.channels = FeatureInput(shape.channels, settings.feature_dropout)
        self.patch = nn.Linear(shape.channels, width)
        self.place = nn.Linear(2, width, bias=False)
        self.image = nn.Linear(shape.features, width)
        self.queries = nn.Parameter(torch.randn(settings.prefix_length, width))
        self.layer = nn.TransformerDecoderLayer(
            width, settings.attention_heads, 2 * width, settings.dropout, batch_first=True
        )
        self.output = nn.Linear(width, embeddings_VE.shape[1])

    def forward(self, features_UD: Tensor, patches_UPC: Tensor) -> Tensor:
        side = torch.linspace(-1, 1, math.isqrt(patches_UPC.shape[1]), device=self.queries.device)
        places_PK = self.place(torch.cartesian_prod(side, side))
        memory_UPK = self.patch(self.channels(patches_UPC)) + places_PK
        found = self.layer(self.queries + self.image(features_UD)[:, None], memory_UPK)
        prefix_UME: Tensor = self.scale * self.output(found)
        return prefix_UME


class Prompt(NamedTuple):
    vectors_UME: Tensor
    is_real_UM: Tensor
    log_probs_UQ: Tensor | None
    keys_values: Tensor | None


class LanguageModel(CaptionModel[Example]):
    Settings = LMSettings
    Search = LMSearchSettings
    has_own_tokenizer = True
    settings: LMSettings

    def __init__(self, settings: LMSettings, vocabulary: Vocabulary, shape: InputShape) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        super().__init__(settings, vocabulary, shape)
        files = settings.files()
        self.reads_phrases = settings.phrases
        self.tokenizer = files.load(AutoTokenizer)
        self.lm = files.load_model(AutoModelForCausalLM)
        files.require_words(self.tokenizer)
        if self.tokenizer.eos_token_id is None:
            raise PhicapError(f"model.lm={settings.lm} has no end token, so it cannot write text.")
        _fuse_gelu(self.lm)
        self.lm.requires_grad_(settings.tuning == "whole")
        if settings.tuning == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            rank = settings.lora_rank
            adapter = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            # peft would warn that GPT-2's layers are transposed, which it handles itself.
            with warnings.catch_warnings(action="ignore"):
                inject_adapter_in_model(adapter, self.lm)
        store_only_trained(self.lm)
        # The end token also separates the prompt from the caption.
        self.end: int = self.tokenizer.eos_token_id
        self.prefix = Prefix(settings, shape, self.lm.get_input_embeddings().weight.detach())
        self.softmax = FactoredSoftmax(settings.whole_softmax)
        if settings.phrases:
            self.phrase_scores = nn.Linear(shape.features, settings.phrase_choices)
            self.phrase_ids = nn.Buffer(torch.full((settings.phrase_choices, PHRASE_TOKENS), PAD))
        self.attention: PatchAttention | None = None
        if settings.attention:
            self.attention = PatchAttention(
                shape.channels,
                settings.width,
                settings.attention_heads,
                decoder_width=self.prefix.output.out_features,
                dropout=settings.feature_dropout,
            )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.lm.train(mode and self.settings.tuning == "whole")
        return self

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        weights = trained_weights(self)
        if self.settings.tuning != "whole":
            return [{"params": list(weights.values()), "lr": learning_rate}]
        added = [weight for name, weight in weights.items() if not name.startswith("lm.")]
        pretrained = [weight for name, weight in weights.items() if name.startswith("lm.")]
        return [
            {"params": added, "lr": learning_rate},
            {"params": pretrained, "lr": self.settings.lm_learning_rate},
        ]

    def standardise(self, images: ImageTable) -> None:
        super().standardise(images)
        if images.patches:
            statistics = channel_statistics(images.patches, dim=2)
            self.prefix.channels.standardise(*statistics)
            if self.attention:
                self.attention.patch_input.channels.standardise(*statistics)

    def example(self, pair: Pair) -> Example:
        padded = []
        for phrase in pair.phrases:
            ids = self._ids(f" {phrase},")
            if len(ids) <= PHRASE_TOKENS:
                padded.append(ids + (PAD,) * (PHRASE_TOKENS - len(ids)))
        text = " ".join((pair.text or " ".join(pair.tokens)).split())
        return self._ids(text)[: self.settings.max_length], tuple(padded)

    def prepare(self, examples: Sequence[Example]) -> None:
        self.softmax.prepare(chain.from_iterable((*ids, self.end) for ids, _ in examples))
        if not self.settings.phrases:
            return
        counts = Counter(chain.from_iterable(phrases for _, phrases in examples))
        if common := counts.most_common(len(self.phrase_ids)):
            common_ids, common_counts = zip(*common, strict=True)
            self.phrase_ids[: len(common)] = torch.tensor(common_ids)
            self.phrase_scores.bias.data[: len(common)] = torch.tensor(common_counts).log()

    def forward(self, images: ImageBatch, examples: Sequence[Example]) -> Loss:
        """An image's captions follow its one prompt in one sequence, and cannot see each other."""
        index = images.index.tolist()
        prompt = self._prompt(images, index)
        start = prompt.is_real_UM.shape[1]
        table = self._packed_steps(examples, index, len(images.patches))
        longest = table.shape[1]
        places_S = (table[..., 1] != PAD).flatten().nonzero()[:, 0]
        real_S = on_device(places_S, self.device)
        inputs_UL, targets_UL, rows_UL, times_UL = on_device(table, self.device).unbind(2)

        vectors = torch.cat([prompt.vectors_UME, self.lm.get_input_embeddings()(inputs_UL)], dim=1)
        positions_M = torch.arange(start, device=self.device).expand(len(table), -1)
        with attention_kernel(vectors):
            hidden_ULE = self.lm.base_model(
                inputs_embeds=vectors,
                attention_mask=_packed_mask(prompt.is_real_UM, rows_UL).to(vectors.dtype),
                position_ids=torch.cat([positions_M, start + times_UL], dim=1),
                use_cache=False,
            ).last_hidden_state[:, start:]
        hidden_SE = hidden_ULE.flatten(0, 1)[real_S]
        targets_S = targets_UL.flatten()[real_S]
        if self.attention:
            hidden_SE = self.attention(hidden_SE, prompt.keys_values, places_S // longest)
        nats = self.softmax(self.lm.get_output_embeddings(), hidden_SE, targets_S)
        parts = {"words": nats * BITS_PER_NAT}
        if prompt.log_probs_UQ is not None:
            parts["phrases"] = self._phrase_loss(prompt.log_probs_UQ, index, examples)
        return Loss(parts, len(real_S))

    def generate(self, images: ImageBatch, options: CaptionOptions[Any]) -> Sequence[Beam]:
        index = images.index.tolist()
        search = options.search
        prompt = self._prompt(images, index)
        words = TokenSearch(
            self, prompt, search.words_to_choose_from, search.no_repeat_content_words
        )
        start = words.begin(on_device(index, self.device))
        beams = map(search.ranked, search.run(words, start, start.hidden))
        return [
            self._captions(beam, prompt, image) for beam, image in zip(beams, index, strict=True)
        ]

    def _packed_steps(self, examples: Sequence[Example], index: list[int], images: int) -> Tensor:
        """Returns each image's captions end to end, as a padded table (U, L, 4).

        A step holds its input token, its target, its caption's row, and its time in that caption.
        """
        by_image: list[list[tuple[int, int, int, int]]] = [[] for _ in range(images)]
        for row, (image, (ids, _)) in enumerate(zip(index, examples, strict=True)):
            for time, (token, target) in enumerate(pairwise((self.end, *ids, self.end))):
                by_image[image].append((token, target, row, time))
        longest = max(map(len, by_image))
        padding = (self.end, PAD, PAD, 0)
        return torch.tensor([steps + [padding] * (longest - len(steps)) for steps in by_image])

    def _ids(self, text: str) -> Ids:
        plain = {"add_special_tokens": False, "split_special_tokens": True}
        return tuple(self.tokenizer(text, **plain)["input_ids"])

    def _prompt(self, images: ImageBatch, index: list[int]) -> Prompt:
        rows = {image: row for row, image in enumerate(index)}
        rows_U = on_device([rows[image] for image in sorted(rows)], self.device)
        features_UD = self.feature_input(images.features.index_select(0, rows_U))
        vectors_UME = self.prefix(features_UD, images.patches)
        is_real_UM = torch.ones_like(vectors_UME[..., 0], dtype=torch.bool)
        keys_values = self.attention.patch_input(images.patches) if self.attention else None
        if not self.settings.phrases:
            return Prompt(vectors_UME, is_real_UM, None, keys_values)
        logits_UQ = self.phrase_scores(features_UD).masked_fill(self.phrase_ids[:, 0] == PAD, -1e4)
        ids = self.phrase_ids[self._likeliest(logits_UQ)].flatten(1)
        words = self.lm.get_input_embeddings()(ids.clamp(min=0))
        return Prompt(
            vectors_UME=torch.cat([vectors_UME, words], dim=1),
            is_real_UM=torch.cat([is_real_UM, ids != PAD], dim=1),
            log_probs_UQ=logits_UQ.float().log_softmax(1) * BITS_PER_NAT,
            keys_values=keys_values,
        )

    def _likeliest(self, scores: Tensor) -> Tensor:
        return scores.topk(min(self.settings.phrase_count, scores.shape[-1])).indices

    def _phrase_loss(
        self, log_probs_UQ: Tensor, index: list[int], examples: Sequence[Example]
    ) -> Tensor:
        mentions = []
        for image, (_, phrases) in zip(index, examples, strict=True):
            mentions += [(image, *phrase) for phrase in phrases]
        table = on_device(torch.tensor(mentions).long().view(-1, 1 + PHRASE_TOKENS), self.device)
        matches_RQ = (table[:, None, 1:] == self.phrase_ids).all(2)
        return -(log_probs_UQ.index_select(0, table[:, 0]) * matches_RQ).sum()

    def _offered_phrases(self, prompt: Prompt, image: int) -> dict[str, float]:
        """Returns the phrases in an image's prompt, with their log probabilities."""
        if prompt.log_probs_UQ is None:
            return {}
        offered = {}
        for choice in self._likeliest(prompt.log_probs_UQ[image]).tolist():
            ids = [token for token in self.phrase_ids[choice].tolist() if token != PAD]
            if ids:
                text = self.tokenizer.decode(ids).strip(" ,")
                offered[text] = float(prompt.log_probs_UQ[image, choice])
        return offered

    def _captions(self, beam: list[Hypothesis], prompt: Prompt, image: int) -> Iterator[Caption]:
        offered = self._offered_phrases(prompt, image)
        for found in beam:
            tokens = [choice - 1 for choice in found.ids]
            text = " ".join(self.tokenizer.decode(tokens).split())
            phrases = [
                Phrase(words, score, True, words in text.lower())
                for words, score in offered.items()
            ]
            used = [phrase for phrase in phrases if phrase.used]
            used.sort(key=lambda phrase: text.lower().index(phrase.text))
            yield Caption(text, found.score, text, tuple(used), tuple(phrases))


def _fuse_gelu(lm: nn.Module) -> None:
    """Swaps in torch's GELU for GPT-2's own, which takes a quarter of a CPU's training step."""
    from transformers.activations import NewGELUActivation

    for name, module in list(lm.named_modules()):
        if isinstance(module, NewGELUActivation):
            lm.set_submodule(name, nn.GELU(approximate="tanh"))


def _packed_mask(is_real_UM: Tensor, rows_UL: Tensor) -> Tensor:
    """Returns an additive mask, by which a token sees the prompt and its own caption so far."""
    shared = torch.where(is_real_UM, IN_PROMPT, PAD)
    owners = torch.cat([shared, rows_UL], dim=1)
    sees = ((owners[:, :, None] == owners[:, None]) | (owners[:, None] == IN_PROMPT)).tril()
    return torch.where(sees, 0, -1e9)[:, None]


class TokenState(NamedTuple):
    hidden: Tensor
    cache: Any
    is_real_NL: Tensor
    images_N: Tensor
    tokens_NT: Tensor


class TokenSearch:
    """A choice's id is its token's plus one, because search keeps 0 for the end."""

    def __init__(self, model: LanguageModel, prompt: Prompt, width: int, guard: bool) -> None:
        self.prompt = prompt
        self.attention = model.attention
        self.guard = guard
        self.lm = model.lm
        self.end = model.end
        self.width = width
        self.max_length = model.settings.max_length
        self.tokens = len(model.tokenizer)
        # The models of transformers take their cache under one of two names.
        arguments = inspect.signature(self.lm.base_model.forward).parameters
        self.cache_key = "cache" if "cache" in arguments else "past_key_values"
        self.special = [token for token in model.tokenizer.all_special_ids if token != self.end]
        # Some tokenizers drop the space of a text's first token, so the end token goes before it.
        decode = model.tokenizer.decode
        end_text = model.tokenizer.eos_token
        self.piece = lru_cache(None)(lambda token: decode([self.end, token]).removeprefix(end_text))

    def begin(self, images_N: Tensor) -> TokenState:
        prompt_NME = self.prompt.vectors_UME[images_N]
        is_real_NM = self.prompt.is_real_UM[images_N]
        ends_N1 = torch.full_like(is_real_NM[:, :1], self.end, dtype=torch.long)
        vectors = torch.cat([prompt_NME, self.lm.get_input_embeddings()(ends_N1)], dim=1)
        return self._read(vectors, None, is_real_NM, images_N, ends_N1[:, :0])

    def choices(self, state: TokenState, step: int) -> Choices:
        bits_NV = self.lm.get_output_embeddings()(state.hidden).log_softmax(1) * BITS_PER_NAT
        if step >= self.max_length:
            ending_N1 = bits_NV[:, [self.end]]
            return Choices(torch.full_like(ending_N1, END, dtype=torch.long), ending_N1)
        ruled_out = [*self.special, self.end] if step == 0 else self.special
        bits_NV[:, ruled_out] = IMPOSSIBLE
        if self.guard:
            banned = []
            for row, ids in enumerate(state.tokens_NT.tolist()):
                banned += [(row, token) for token in repeating_tokens(ids, self.piece)]
            if banned:
                bits_NV[on_device(banned, bits_NV.device).unbind(1)] = IMPOSSIBLE
        best = bits_NV[:, : self.tokens].topk(min(self.width, self.tokens))
        return Choices(torch.where(best.indices == self.end, END, best.indices + 1), best.values)

    def advance(self, state: TokenState, rows: Tensor, ids: Tensor) -> TokenState:
        state.cache.reorder_cache(rows)
        tokens_NT = torch.cat([state.tokens_NT[rows], ids[:, None] - 1], dim=1)
        vectors = self.lm.get_input_embeddings()(tokens_NT[:, -1:])
        return self._read(
            vectors, state.cache, state.is_real_NL[rows], state.images_N[rows], tokens_NT
        )

    def _read(
        self,
        vectors_NLE: Tensor,
        cache: Any,
        was_real_NL: Tensor,
        images_N: Tensor,
        tokens_NT: Tensor,
    ) -> TokenState:
        is_real_NL = functional.pad(was_real_NL, (0, 1), value=True)
        positions_L = torch.arange(is_real_NL.shape[1], device=is_real_NL.device)
        output = self.lm.base_model(
            inputs_embeds=vectors_NLE,
            attention_mask=is_real_NL,
            position_ids=positions_L[None, -vectors_NLE.shape[1] :],
            use_cache=True,
            **{self.cache_key: cache},
        )
        hidden_NE = output.last_hidden_state[:, -1]
        if self.attention:
            hidden_NE = self.attention(hidden_NE, self.prompt.keys_values, images_N)
        return TokenState(hidden_NE, output[self.cache_key], is_real_NL, images_N, tokens_NT)
