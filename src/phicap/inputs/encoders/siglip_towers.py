"""SigLIP-base's two towers, with the layers' names of its weights file.

transformers has them too, but importing it takes longer than captioning a photo.
Shapes: B images or texts, T tokens, D width.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 768
HEADS = 12
LAYERS = 12
PATCH = 16
PATCHES = 196
TOKENS = 64
VOCABULARY = 32000
EPSILON = 1e-6


def _table(rows: int) -> nn.Embedding:
    """Returns an embedding table whose weights are not initialised.

    To draw random numbers, the meta device would import a compiler.
    """
    return nn.Embedding.from_pretrained(torch.empty(rows, WIDTH))  # type: ignore[no-any-return]


class MLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(WIDTH, 4 * WIDTH)
        self.fc2 = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.fc2(functional.gelu(self.fc1(x), approximate="tanh"))
        return output


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        names = "q_proj", "k_proj", "v_proj", "out_proj"
        self.layer_norm1 = nn.LayerNorm(WIDTH, EPSILON)
        self.self_attn = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH) for name in names})
        self.layer_norm2 = nn.LayerNorm(WIDTH, EPSILON)
        self.mlp = MLP()

    def forward(self, x_BTD: Tensor, first: int = 0) -> Tensor:
        """Returns the new states of the tokens from `first` on, which attend to all tokens."""
        query, key, value, output = self.self_attn.values()
        normed = self.layer_norm1(x_BTD)
        parts = query(normed[:, first:]), key(normed), value(normed)
        by_head = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        x_BTD = x_BTD[:, first:] + output(attended)
        states_BTD: Tensor = x_BTD + self.mlp(self.layer_norm2(x_BTD))
        return states_BTD


def _layers() -> nn.ModuleDict:
    return nn.ModuleDict({"layers": nn.ModuleList(Layer() for _ in range(LAYERS))})


class PoolingHead(nn.Module):
    """Pools the patches' states into one embedding, by attention with a learned query."""

    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.layernorm = nn.LayerNorm(WIDTH, EPSILON)
        self.mlp = MLP()

    def forward(self, x_BTD: Tensor) -> Tensor:
        attended, _ = self.attention(self.probe.expand(len(x_BTD), -1, -1), x_BTD, x_BTD)
        pooled_BD: Tensor = (attended + self.mlp(self.layernorm(attended)))[:, 0]
        return pooled_BD

    def of_regions(self, x_TD: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns a function that pools one image's patches, given a weight (T) for each."""
        weights = self.attention.in_proj_weight.chunk(3)
        biases = self.attention.in_proj_bias.chunk(3)
        projected = map(functional.linear, (self.probe[0], x_TD, x_TD), weights, biases)
        by_head = [part.unflatten(1, (HEADS, -1)).transpose(0, 1) for part in projected]

        def pooled(weights_T: Tensor) -> Tensor:
            query, keys, values = by_head
            mask = weights_T.log()[None]
            heads = functional.scaled_dot_product_attention(query, keys, values, mask)
            attended_D = self.attention.out_proj(heads.flatten())
            pooled_D: Tensor = attended_D + self.mlp(self.layernorm(attended_D))
            return pooled_D

        return pooled


class VisionTower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        tables = {"patch_embedding": patches, "position_embedding": _table(PATCHES)}
        self.embeddings = nn.ModuleDict(tables)
        self.encoder = _layers()
        self.post_layernorm = nn.LayerNorm(WIDTH, EPSILON)
        self.head = PoolingHead()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the images' embeddings (B, D), and the patches' states (B, T, D)."""
        patches, positions = self.embeddings.values()
        x_BTD = patches(pixels).flatten(2).mT.contiguous() + positions.weight
        for layer in self.encoder["layers"].children():
            x_BTD = layer(x_BTD)
        x_BTD = self.post_layernorm(x_BTD)
        return self.head(x_BTD), x_BTD


class TextTower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        tables = {"token_embedding": _table(VOCABULARY), "position_embedding": _table(TOKENS)}
        self.embeddings = nn.ModuleDict(tables)
        self.encoder = _layers()
        self.final_layer_norm = nn.LayerNorm(WIDTH, EPSILON)
        self.head = nn.Linear(WIDTH, WIDTH)

    def forward(self, ids_BT: Tensor) -> Tensor:
        """Returns the texts' embeddings (B, D).

        They come from the last token's state, so the last layer computes only that.
        """
        words, positions = self.embeddings.values()
        x_BTD = words(ids_BT) + positions.weight
        *layers, last = self.encoder["layers"].children()
        for layer in layers:
            x_BTD = layer(x_BTD)
        embeddings_BD: Tensor = self.head(self.final_layer_norm(last(x_BTD, first=-1)[:, 0]))
        return embeddings_BD


Tower = TypeVar("Tower", bound=nn.Module)


def with_weights(kind: type[Tower], weights: Mapping[str, Tensor], prefix: str) -> Tower:
    """Returns a tower that holds those of `weights` whose names start with `prefix`.

    The tensors are not copied, so the disk is read only as they are used.
    """
    with torch.device("meta"):
        tower = kind()
    renamed = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    missing = tower.load_state_dict(renamed, strict=False, assign=True).missing_keys
    if missing:
        raise RuntimeError(f"Missing: {missing}")
    return tower
