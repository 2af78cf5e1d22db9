"""These decoders let the one word search run a pretrained language model, a subword a step.

Shapes: U distinct images, N hypotheses, L positions read, T new ones, E the language model's width,
V its vocabulary.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.decoding.subwords import Subwords
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import nothing
from phicap.models.lm.prompt import Prompt
from phicap.nn.step_decoder import BITS_PER_NAT, DecoderState, EncodedImages

Attend = Callable[[Tensor, Tensor], Tensor]
"""This takes states (N, E) and their rows of the prompt (N), and returns changed states."""


@dataclass(frozen=True)
class CachedState(DecoderState):
    cache: Any = None
    """This is the cache of transformers. A step changes it, so a state can be advanced once."""


class SubwordDecoder(ABC):
    """This is a `Searchable`. A subclass makes the first state, and defines `step`."""

    def __init__(self, lm: Any, subwords: Subwords) -> None:
        self.lm = lm
        self.subwords = subwords

    @abstractmethod
    def step(self, state: CachedState, tokens_N: Tensor, /) -> CachedState:
        """Returns the state after one more token."""

    @property
    def embeddings(self) -> Tensor:
        weight: Tensor = self.lm.get_input_embeddings().weight
        return weight

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState:
        """`table` is not read, since a language model's own layer may also scale its rows."""
        assert isinstance(state, CachedState)
        state.cache.reorder_cache(rows)
        return self.step(state.select(rows), self.subwords.tokens_of(ids))

    def log2_probs(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        """`prior_weight` is not read, since a language model's output layer holds no prior."""
        logits_NV = self.lm.get_output_embeddings()(hidden_NK)
        return self.subwords.by_id(logits_NV.log_softmax(1).mul_(BITS_PER_NAT))


class CausalDecoder(SubwordDecoder):
    """A causal language model reads a prompt, then its end token, and then writes.

    A state's `memory` has a mask (N, L), which is false at the prompt's padding, and the position
    (N, 1) of the last token that was read.
    """

    def __init__(self, lm: Any, subwords: Subwords, attend: Attend | None = None) -> None:
        super().__init__(lm, subwords)
        self.attend = attend
        self.cache_name = cache_argument(lm.base_model)

    def prime(self, prompt: Prompt, images_N: Tensor) -> PrimedDecoder:
        """Returns this decoder, ready to write a caption for each of these rows of the prompt."""
        is_real_NL = prompt.is_real_UM[images_N]
        ends_N1 = torch.full_like(images_N[:, None], self.subwords.end_token)
        ends_N1E = self.lm.get_input_embeddings()(ends_N1)
        vectors_NTE = torch.cat([prompt.vectors_UME[images_N], ends_N1E], dim=1)
        positions_UT = torch.cat([prompt.positions_UM, prompt.lengths_U[:, None]], dim=1)
        unread = CachedState(nothing(), images_N, EncodedImages(nothing()), (is_real_NL,))
        return PrimedDecoder(self, self._read(unread, vectors_NTE, positions_UT[images_N]))

    def step(self, state: CachedState, tokens_N: Tensor) -> CachedState:
        _, last_positions_N1 = state.memory
        vectors_N1E = self.lm.get_input_embeddings()(tokens_N[:, None])
        return self._read(state, vectors_N1E, last_positions_N1 + 1)

    def _read(self, state: CachedState, vectors_NTE: Tensor, positions_NT: Tensor) -> CachedState:
        """Reads more positions. The state's mask must cover all of them but the last."""
        is_real_NL = functional.pad(state.memory[0], (0, 1), value=True)
        output = self.lm.base_model(
            inputs_embeds=vectors_NTE,
            attention_mask=is_real_NL,
            position_ids=positions_NT,
            use_cache=True,
            **{self.cache_name: state.cache},
        )
        hidden_NE = output.last_hidden_state[:, -1]
        if self.attend:
            hidden_NE = self.attend(hidden_NE, state.images)
        memory = is_real_NL, positions_NT[:, -1:]
        return replace(state, hidden=hidden_NE, memory=memory, cache=output[self.cache_name])


def cache_argument(network: nn.Module) -> str:
    """Returns which of two names a network of transformers takes its cache under."""
    arguments = inspect.signature(network.forward).parameters
    return "cache" if "cache" in arguments else "past_key_values"
