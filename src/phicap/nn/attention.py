"""These layers let a decoder attend to an image's patches.

Shapes: U images, P patches, C channels, S steps, T steps of one image, H heads, K = H·J width,
E a pretrained decoder's width.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from phicap.nn.fast_cpu import round_up
from phicap.nn.feature_input import FeatureInput
from phicap.utils.devices import on_device


def attention_kernel(tensor: Tensor) -> AbstractContextManager[object]:
    """Returns a context that picks the kernel for attention among a caption's words.

    The CPU's fused kernel trains slowly in bfloat16, so the plain one is used there.
    """
    is_slow = tensor.is_cpu and torch.is_autocast_enabled("cpu")
    return sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext()


class PatchProjection(nn.Module):
    """A layer that reads patches derives from this, which projects them with their places."""

    content_layer: ClassVar[str] = "content"
    """A run stores the layer that reads a patch's channels under this name."""

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.channels = FeatureInput(channels, dropout)
        self.add_module(self.content_layer, nn.Linear(channels, width))
        self.place = nn.Linear(2, width, bias=False)

    def project(self, patches_UPC: Tensor) -> Tensor:
        """Returns a vector (U, P, K) of each patch's channels, row and column in a square grid."""
        side = math.isqrt(patches_UPC.shape[1])
        offsets = torch.linspace(-1, 1, side, device=self.place.weight.device)
        places_PK = self.place(torch.cartesian_prod(offsets, offsets))
        content = self.get_submodule(self.content_layer)
        projected_UPK: Tensor = content(self.channels(patches_UPC)) + places_PK
        return projected_UPK


class PatchInput(PatchProjection):
    """Makes the patches' keys and values once, for all decoders and all of an image's captions."""

    def __init__(self, channels: int, width: int, heads: int, dropout: float) -> None:
        super().__init__(channels, 2 * width, dropout)
        self.heads = heads

    def forward(self, patches_UPC: Tensor) -> Tensor:
        """Returns the keys and the values, stacked as (U, 2, H, P, J)."""
        images, patches, _ = patches_UPC.shape
        both = self.project(patches_UPC).unflatten(2, (2, -1))
        normed: Tensor = functional.layer_norm(both, both.shape[-1:])
        return normed.view(images, patches, 2, self.heads, -1).permute(0, 2, 3, 1, 4).contiguous()


class Attention(nn.Module):
    """Attends to the patches after the LSTM, as in Luong et al. (2015), and gates the result.

    Nothing feeds back into the LSTM, so training still runs that over whole sequences at once.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_and_gate = nn.Linear(width, 2 * width)

    def forward(
        self,
        hidden_SK: Tensor,
        keys_values: Tensor,
        images_S: Tensor,
        is_real_UP: Tensor | None = None,
    ) -> Tensor:
        """Returns each state with what it sees in its image added."""
        steps = len(hidden_SK)
        padded = functional.pad(hidden_SK, (0, 0, 0, round_up(steps, 64) - steps))
        queries_SK, gates_SK = self.query_and_gate(padded)[:steps].chunk(2, dim=1)
        seen_SK = attend(queries_SK, keys_values, images_S, is_real_UP)
        found_SK: Tensor = gates_SK.sigmoid() * seen_SK
        return hidden_SK + found_SK.to(hidden_SK.dtype)


class PatchAttention(nn.Module):
    """Gives a pretrained decoder attention, which leaves its states unchanged until trained."""

    def __init__(
        self, channels: int, width: int, heads: int, decoder_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.patch_input = PatchInput(channels, width, heads, dropout)
        self.input = nn.Linear(decoder_width, width)
        self.attention = Attention(width)
        self.output = nn.Linear(width, decoder_width, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, hidden_SE: Tensor, keys_values: Tensor, images_S: Tensor) -> Tensor:
        # Without tanh, the few huge channels of a language model's states would drown the rest.
        found_SK = self.attention(self.input(hidden_SE.tanh()), keys_values, images_S)
        found_SE: Tensor = self.output(found_SK)
        return hidden_SE + found_SE

    def over(self, patches_UPC: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """Returns this layer as a function of states (S, E) and their images' rows (S)."""
        keys_values = self.patch_input(patches_UPC)
        return lambda hidden_SE, images_S: self(hidden_SE, keys_values, images_S)


class StepsByImage:
    """Lays steps out by their image, so that no image's patches are copied for a step."""

    def __init__(self, images_S: Tensor, images: int, device: torch.device) -> None:
        counts_U = images_S.bincount(minlength=images)
        starts_U = counts_U.cumsum(0) - counts_U
        ranks_S = images_S.argsort(stable=True).argsort()
        most_steps = round_up(int(counts_U.max()), 4)
        self.shape = (images, most_steps)
        self.places_S = on_device(images_S * most_steps + ranks_S - starts_U[images_S], device)

    def spread(self, steps_SK: Tensor) -> Tensor:
        """Returns the steps as (U, T, K), padded with zeros."""
        zeros = steps_SK.new_zeros(math.prod(self.shape), steps_SK.shape[1])
        return zeros.index_copy(0, self.places_S, steps_SK).view(*self.shape, -1)

    def collect(self, spread_UTK: Tensor) -> Tensor:
        """Undoes `spread`."""
        return spread_UTK.flatten(0, 1).index_select(0, self.places_S)


def attend(
    queries_SK: Tensor, keys_values: Tensor, images_S: Tensor, is_real_UP: Tensor | None = None
) -> Tensor:
    """Returns what each query finds (S, K) in its image's keys and values.

    `is_real_UP` masks the padding, where the images have memories of different lengths.
    """
    images, _, heads, _, depth = keys_values.shape
    steps = StepsByImage(images_S, images, queries_SK.device)
    queries_UTK = steps.spread(queries_SK / math.sqrt(depth))
    queries_UHTJ = queries_UTK.unflatten(2, (heads, depth)).transpose(1, 2)
    scores_UHTP = queries_UHTJ @ keys_values[:, 0].mT
    if is_real_UP is not None:
        lowest = torch.finfo(scores_UHTP.dtype).min
        scores_UHTP = scores_UHTP.masked_fill(~is_real_UP[:, None, None], lowest)
    found_UHTJ = scores_UHTP.softmax(3) @ keys_values[:, 1]
    return steps.collect(found_UHTJ.transpose(1, 2).flatten(2))


def values_in(keys_values: Tensor) -> Tensor:
    """Returns the values (U, P, K), which each patch hands to a decoder that attends to it."""
    return keys_values[:, 1].transpose(1, 2).flatten(2)
