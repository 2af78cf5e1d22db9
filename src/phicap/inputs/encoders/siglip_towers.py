"""SigLIP-base's two towers, with the layers' names of its weights file.

transformers has them too, but importing it takes longer than captioning a photo.
Shapes: B images or texts, T tokens, D width.
"""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, PATCH, PATCHES, TOKENS, VOCABULARY = 768, 12, 12, 16, 196, 64, 32000
EPSILON = 1e-6


def _table(rows: int) -> nn.Embedding:
    """Without random numbers, which the meta device would import a compiler to draw."""
    return nn.Embedding.from_pretrained(torch.empty(rows, WIDTH))  # type: ignore[no-any-return]


class MLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        found: Tensor = self.fc2(functional.gelu(self.fc1(x), approximate="tanh"))
        return found


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        names = "q_proj", "k_proj", "v_proj", "out_proj"
        self.layer_norm1 = nn.LayerNorm(WIDTH, EPSILON)
        self.self_attn = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH) for name in names})
        self.layer_norm2, self.mlp = nn.LayerNorm(WIDTH, EPSILON), MLP()

    def forward(self, x_BTD: Tensor, first: int = 0) -> Tensor:
        """The states of the tokens from `first` on."""
        query, key, value, output = self.self_attn.values()
        normed = self.layer_norm1(x_BTD)
        parts = query(normed[:, first:]), key(normed), value(normed)
        by_head = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        found = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        x_BTD = x_BTD[:, first:] + output(found)
        states_BTD: Tensor = x_BTD + self.mlp(self.layer_norm2(x_BTD))
        return states_BTD


def _layers() -> nn.ModuleDict:
    return nn.ModuleDict({"layers": nn.ModuleList(Layer() for _ in range(LAYERS))})


class PoolingHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.layernorm, self.mlp = nn.LayerNorm(WIDTH, EPSILON), MLP()

    def forward(self, x_BTD: Tensor) -> Tensor:
        found, _ = self.attention(self.probe.expand(len(x_BTD), -1, -1), x_BTD, x_BTD)
        pooled_BD: Tensor = (found + self.mlp(self.layernorm(found)))[:, 0]
        return pooled_BD


class VisionTower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        tables = {"patch_embedding": patches, "position_embedding": _table(PATCHES)}
        self.embeddings, self.encoder = nn.ModuleDict(tables), _layers()
        self.post_layernorm, self.head = nn.LayerNorm(WIDTH, EPSILON), PoolingHead()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings (B, D), and the patches' states (B, T, D)."""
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
        self.embeddings, self.encoder = nn.ModuleDict(tables), _layers()
        self.final_layer_norm, self.head = nn.LayerNorm(WIDTH, EPSILON), nn.Linear(WIDTH, WIDTH)

    def forward(self, ids_BT: Tensor) -> Tensor:
        """It reads only the last token's state."""
        words, positions = self.embeddings.values()
        x_BTD, (*layers, last) = words(ids_BT) + positions.weight, self.encoder["layers"].children()
        for layer in layers:
            x_BTD = layer(x_BTD)
        embeddings_BD: Tensor = self.head(self.final_layer_norm(last(x_BTD, first=-1)[:, 0]))
        return embeddings_BD


Tower = TypeVar("Tower", bound=nn.Module)


def with_weights(kind: type[Tower], weights: Mapping[str, Tensor], prefix: str) -> Tower:
    """The tensors are not copied, so the disk is read only as they are used."""
    with torch.device("meta"):
        tower = kind()
    own = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    if missing := tower.load_state_dict(own, strict=False, assign=True).missing_keys:
        raise RuntimeError(f"Missing: {missing}")
    return tower
