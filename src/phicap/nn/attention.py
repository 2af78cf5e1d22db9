"""Attention over an image's patches.

Shapes: U images, P patches, C channels, S steps, T steps of one image, H heads, K = H·J width,
E a pretrained decoder's width.
"""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from phicap.nn.fast_cpu import round_up
from phicap.nn.feature_input import FeatureInput
from phicap.utils.devices import on_device


def attention_kernel(tensor: Tensor) -> AbstractContextManager[object]:
    """For attention among a caption's words. The CPU's fused kernel trains slowly in bfloat16."""
    is_slow = tensor.is_cpu and torch.is_autocast_enabled("cpu")
    return sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext()


class PatchInput(nn.Module):
    """Keys and values, made once for all of a model's decoders and an image's captions."""

    def __init__(self, channels: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.channels = FeatureInput(channels, dropout)
        self.content = nn.Linear(channels, 2 * width)
        self.place = nn.Linear(2, 2 * width, bias=False)

    def forward(self, patches_UPC: Tensor) -> Tensor:
        """(U, 2, H, P, J)."""
        images, patches, _ = patches_UPC.shape
        side = torch.linspace(-1, 1, math.isqrt(patches), device=self.place.weight.device)
        places = self.place(torch.cartesian_prod(side, side))
        both: Tensor = (self.content(self.channels(patches_UPC)) + places).unflatten(2, (2, -1))
        both = functional.layer_norm(both, both.shape[-1:])
        return both.view(images, patches, 2, self.heads, -1).permute(0, 2, 3, 1, 4).contiguous()


class Attention(nn.Module):
    """After the LSTM, as in Luong et al. (2015), and gated.

    Nothing feeds back into the LSTM, so training still runs that over whole sequences at once.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_and_gate = nn.Linear(width, 2 * width)

    def forward(self, hidden_SK: Tensor, keys_values: Tensor, images_S: Tensor) -> Tensor:
        """Each state, with what it sees in its image added."""
        steps = len(hidden_SK)
        padded = functional.pad(hidden_SK, (0, 0, 0, round_up(steps, 64) - steps))
        queries_SK, gates_SK = self.query_and_gate(padded)[:steps].chunk(2, dim=1)
        found_SK: Tensor = gates_SK.sigmoid() * attend(queries_SK, keys_values, images_S)
        return hidden_SK + found_SK.to(hidden_SK.dtype)


class PatchAttention(nn.Module):
    """That attention for a pretrained decoder, whose states it leaves as they are until trained."""

    def __init__(
        self, channels: int, width: int, heads: int, decoder_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.patch_input = PatchInput(channels, width, heads, dropout)
        self.input, self.attention = nn.Linear(decoder_width, width), Attention(width)
        self.output = nn.Linear(width, decoder_width, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, hidden_SE: Tensor, keys_values: Tensor, images_S: Tensor) -> Tensor:
        # Without tanh, the few huge channels of a language model's states would drown the rest.
        found_SK = self.attention(self.input(hidden_SE.tanh()), keys_values, images_S)
        found_SE: Tensor = self.output(found_SK)
        return hidden_SE + found_SE


def attend(queries_SK: Tensor, keys_values: Tensor, images_S: Tensor) -> Tensor:
    """What each query finds (S, K) among its image's patches, as `PatchInput` made them."""
    # The steps are laid out by image, so that no image's patches are copied for a step.
    images, _, heads, _, depth = keys_values.shape
    counts_U, order_S = images_S.bincount(minlength=images), images_S.argsort(stable=True)
    most = round_up(int(counts_U.max()), 4)
    places_S = images_S * most + order_S.argsort() - (counts_U.cumsum(0) - counts_U)[images_S]
    places_S = on_device(places_S, queries_SK.device)
    queries = queries_SK.new_zeros(images * most, heads * depth)
    queries = queries.index_copy(0, places_S, queries_SK / math.sqrt(depth))
    queries_UHTJ = queries.view(images, most, heads, depth).transpose(1, 2)
    found_UHTJ = (queries_UHTJ @ keys_values[:, 0].mT).softmax(3) @ keys_values[:, 1]
    return found_UHTJ.transpose(1, 2).reshape(-1, heads * depth).index_select(0, places_S)


def values_in(keys_values: Tensor) -> Tensor:
    """(U, P, K): what each patch hands to a decoder that attends to it."""
    return keys_values[:, 1].transpose(1, 2).flatten(2)
