"""In training, a language model reads an image's prompt once for all its captions.

The captions lie end to end in one sequence, and a mask keeps them from seeing each other. For a
causal model, that sequence begins with the prompt.

Shapes: U distinct images, M prompt positions, L steps of an image's captions, S real steps of all
captions, E the language model's width.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from phicap.decoding.subwords import Tokens
from phicap.models.lm.prompt import PAD, Prompt
from phicap.nn.attention import attention_kernel
from phicap.utils.devices import on_device

IN_PROMPT = -2  # In the attention mask, this stands for a caption's row at the prompt's positions.


class ForcedSteps(NamedTuple):
    """Holds the steps of teacher forcing, with one for each token and end of every caption."""

    hidden_SE: Tensor
    targets_S: Tensor
    images_S: Tensor
    """This gives each step's image, and is on the host."""


class PackedCaptions(NamedTuple):
    """Holds each image's captions end to end, as the inputs of one padded sequence."""

    inputs_UL: Tensor
    targets_UL: Tensor
    rows_UL: Tensor
    """This gives the row of each step's caption, and is `PAD` at padding."""
    times_UL: Tensor
    """This gives each step's place in its own caption."""
    real_S: Tensor
    """This gives the places of the steps that are no padding, and is on the host."""

    @classmethod
    def of(
        cls,
        captions: Sequence[Tokens],
        index: Sequence[int],
        prompt: Prompt,
        start_token: int,
        end_token: int,
    ) -> "PackedCaptions":
        """`index` has each caption's row of the prompt."""
        table = _packed_steps(captions, index, len(prompt.is_real_UM), start_token, end_token)
        real_S = (table[..., 1] != PAD).flatten().nonzero()[:, 0]
        on_prompts_device = on_device(table, prompt.vectors_UME.device)
        inputs_UL, targets_UL, rows_UL, times_UL = on_prompts_device.unbind(2)
        return cls(inputs_UL, targets_UL, rows_UL, times_UL, real_S)

    def steps(self, hidden_ULE: Tensor) -> ForcedSteps:
        """Picks the real steps from the language model's states for these inputs."""
        real_S = on_device(self.real_S, hidden_ULE.device)
        return ForcedSteps(
            hidden_SE=hidden_ULE.flatten(0, 1)[real_S],
            targets_S=self.targets_UL.flatten()[real_S],
            images_S=self.real_S // hidden_ULE.shape[1],
        )


def teacher_force(
    lm: Any, prompt: Prompt, captions: Sequence[Tokens], index: Sequence[int], end_token: int
) -> ForcedSteps:
    """Runs a causal language model over the captions. `index` has each one's row of the prompt.

    The end token also separates the prompt from a caption.
    """
    packed = PackedCaptions.of(captions, index, prompt, end_token, end_token)
    vectors = torch.cat([prompt.vectors_UME, lm.get_input_embeddings()(packed.inputs_UL)], dim=1)
    positions_UL = prompt.lengths_U[:, None] + packed.times_UL
    with attention_kernel(vectors):
        output = lm.base_model(
            inputs_embeds=vectors,
            attention_mask=packed_mask(prompt.is_real_UM, packed.rows_UL).to(vectors.dtype),
            position_ids=torch.cat([prompt.positions_UM, positions_UL], dim=1),
            use_cache=False,
        )
    prompt_width = prompt.is_real_UM.shape[1]
    return packed.steps(output.last_hidden_state[:, prompt_width:])


def _packed_steps(
    captions: Sequence[Tokens], index: Sequence[int], images: int, start_token: int, end_token: int
) -> Tensor:
    """Returns each image's captions end to end, as a padded table (U, L, 4).

    A step holds its input token, its target, its caption's row, and its time in that caption.
    """
    by_image: list[list[tuple[int, int, int, int]]] = [[] for _ in range(images)]
    for row, (image, tokens) in enumerate(zip(index, captions, strict=True)):
        for time, (token, target) in enumerate(pairwise((start_token, *tokens, end_token))):
            by_image[image].append((token, target, row, time))
    longest = max(map(len, by_image))
    padding = (end_token, PAD, PAD, 0)
    return torch.tensor([steps + [padding] * (longest - len(steps)) for steps in by_image])


def packed_mask(is_real_UM: Tensor, rows_UL: Tensor) -> Tensor:
    """Returns an additive mask, by which a token sees the prompt and its own caption so far."""
    shared = torch.where(is_real_UM, IN_PROMPT, PAD)
    owners = torch.cat([shared, rows_UL], dim=1)
    sees = ((owners[:, :, None] == owners[:, None]) | (owners[:, None] == IN_PROMPT)).tril()
    return torch.where(sees, 0, -1e9)[:, None]
