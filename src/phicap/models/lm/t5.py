"""T5 reads a prompt with its encoder, once for all of an image's captions, and then writes.

Shapes: U distinct images, M prompt positions, L steps of an image's captions, N hypotheses,
E the language model's width.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from phicap.decoding.subwords import Subwords, Tokens
from phicap.decoding.word_search import PrimedDecoder
from phicap.inputs.batch import nothing
from phicap.models.lm.decoder import CachedState, SubwordDecoder, cache_argument
from phicap.models.lm.packing import ForcedSteps, PackedCaptions, packed_mask
from phicap.models.lm.prompt import Prompt
from phicap.nn.attention import attention_kernel
from phicap.nn.step_decoder import EncodedImages


def teacher_force_t5(
    lm: Any, prompt: Prompt, captions: Sequence[Tokens], index: Sequence[int], end_token: int
) -> ForcedSteps:
    """Runs T5 over the captions. `index` has each one's row of the prompt.

    An image's captions lie end to end in one sequence. They need no positions of their own,
    because T5 knows only the distances between tokens.
    """
    start_token = lm.config.decoder_start_token_id
    packed = PackedCaptions.of(captions, index, prompt, start_token, end_token)
    no_prompt_U0 = prompt.is_real_UM[:, :0]
    with attention_kernel(prompt.vectors_UME):
        encoded_UME = _encoded(lm, prompt)
        output = lm.get_decoder()(
            input_ids=packed.inputs_UL,
            attention_mask=packed_mask(no_prompt_U0, packed.rows_UL).to(encoded_UME.dtype),
            encoder_hidden_states=encoded_UME,
            encoder_attention_mask=prompt.is_real_UM,
            use_cache=False,
        )
    return packed.steps(_for_output_layer(lm, output.last_hidden_state))


class T5Decoder(SubwordDecoder):
    """A state's `memory` has the encoded prompt (N, M, E), and its mask (N, M)."""

    def __init__(self, lm: Any, subwords: Subwords) -> None:
        super().__init__(lm, subwords)
        self.cache_name = cache_argument(lm.get_decoder())

    def prime(self, prompt: Prompt, images_N: Tensor) -> PrimedDecoder:
        """Returns this decoder, ready to write a caption for each of these rows of the prompt."""
        from transformers import DynamicCache, EncoderDecoderCache

        memory = _encoded(self.lm, prompt)[images_N], prompt.is_real_UM[images_N]
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        unread = CachedState(nothing(), images_N, EncodedImages(nothing()), memory, cache)
        starts_N = torch.full_like(images_N, self.lm.config.decoder_start_token_id)
        return PrimedDecoder(self, self.step(unread, starts_N))

    def step(self, state: CachedState, tokens_N: Tensor) -> CachedState:
        encoded_NME, is_real_NM = state.memory
        output = self.lm.get_decoder()(
            input_ids=tokens_N[:, None],
            encoder_hidden_states=encoded_NME,
            encoder_attention_mask=is_real_NM,
            use_cache=True,
            **{self.cache_name: state.cache},
        )
        return replace(state, hidden=_for_output_layer(self.lm, output.last_hidden_state[:, -1]))


def _encoded(lm: Any, prompt: Prompt) -> Tensor:
    output = lm.get_encoder()(inputs_embeds=prompt.vectors_UME, attention_mask=prompt.is_real_UM)
    encoded_UME: Tensor = output.last_hidden_state
    return encoded_UME


def _for_output_layer(lm: Any, hidden: Tensor) -> Tensor:
    """Scales the decoder's last states as the original T5 does. Flan-T5 leaves them as they are."""
    config = lm.config
    # Before version 5, transformers told the two apart by whether the embeddings are tied.
    is_scaled = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    scale: float = config.d_model**-0.5
    return hidden * scale if is_scaled else hidden
