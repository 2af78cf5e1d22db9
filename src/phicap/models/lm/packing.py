"""In training, a causal language model reads an image's prompt once for all its captions.

The captions follow the prompt in one sequence, and a mask keeps them from seeing each other.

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


def teacher_force(
    lm: Any, prompt: Prompt, captions: Sequence[Tokens], index: Sequence[int], end_token: int
) -> ForcedSteps:
    """Runs the language model over the captions. `index` has each one's row of the prompt.

    The end token also separates the prompt from a caption.
    """
    device = prompt.vectors_UME.device
    images, prompt_length = prompt.is_real_UM.shape
    table = _packed_steps(captions, index, images, end_token)
    places_S = (table[..., 1] != PAD).flatten().nonzero()[:, 0]
    real_S = on_device(places_S, device)
    inputs_UL, targets_UL, rows_UL, times_UL = on_device(table, device).unbind(2)

    vectors = torch.cat([prompt.vectors_UME, lm.get_input_embeddings()(inputs_UL)], dim=1)
    positions_UM = torch.arange(prompt_length, device=device).expand(images, -1)
    with attention_kernel(vectors):
        output = lm.base_model(
            inputs_embeds=vectors,
            attention_mask=_packed_mask(prompt.is_real_UM, rows_UL).to(vectors.dtype),
            position_ids=torch.cat([positions_UM, prompt_length + times_UL], dim=1),
            use_cache=False,
        )
    hidden_ULE = output.last_hidden_state[:, prompt_length:]
    return ForcedSteps(
        hidden_SE=hidden_ULE.flatten(0, 1)[real_S],
        targets_S=targets_UL.flatten()[real_S],
        images_S=places_S // table.shape[1],
    )


def _packed_steps(
    captions: Sequence[Tokens], index: Sequence[int], images: int, end_token: int
) -> Tensor:
    """Returns each image's captions end to end, as a padded table (U, L, 4).

    A step holds its input token, its target, its caption's row, and its time in that caption.
    """
    by_image: list[list[tuple[int, int, int, int]]] = [[] for _ in range(images)]
    for row, (image, tokens) in enumerate(zip(index, captions, strict=True)):
        for time, (token, target) in enumerate(pairwise((end_token, *tokens, end_token))):
            by_image[image].append((token, target, row, time))
    longest = max(map(len, by_image))
    padding = (end_token, PAD, PAD, 0)
    return torch.tensor([steps + [padding] * (longest - len(steps)) for steps in by_image])


def _packed_mask(is_real_UM: Tensor, rows_UL: Tensor) -> Tensor:
    """Returns an additive mask, by which a token sees the prompt and its own caption so far."""
    shared = torch.where(is_real_UM, IN_PROMPT, PAD)
    owners = torch.cat([shared, rows_UL], dim=1)
    sees = ((owners[:, :, None] == owners[:, None]) | (owners[:, None] == IN_PROMPT)).tril()
    return torch.where(sees, 0, -1e9)[:, None]
