"""SigLIP's vision tower with its products in 8-bit integers, for a CPU.

torch gives a layer's whole input one scale, and a few huge channels and tokens would take all of
its range. So the channels are evened out as in SmoothQuant (Xiao et al., 2023), and the tokens are
scaled one by one where that matters. Shapes: B images, T tokens, D width.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.errors import PhicapError
from phicap.inputs.encoders.siglip_towers import VisionTower

SIZE, NOISE_SIDES = 224, (3, 7, 14, 28, 56)
LOWEST_GELU = 0.17


class ByToken(nn.Module):
    """For the layer after GELU."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        linear.register_parameter("bias", None)
        self.product = _quantized(linear)

    def forward(self, x_BTD: Tensor) -> Tensor:
        scales = x_BTD.amax(-1, keepdim=True).clamp_(min=LOWEST_GELU)
        return torch.addcmul(self.bias, self.product(x_BTD.div_(scales)), scales)


class Int8Tower(nn.Module):
    @torch.no_grad()
    def __init__(self, tower: VisionTower) -> None:
        super().__init__()
        self.tower, outputs = tower, _norms_outputs(tower)
        layers: Any = tower.encoder["layers"]
        for layer in layers:
            attention, mlp = layer.self_attn, layer.mlp
            _smooth(layer.layer_norm1, list(attention.values())[:3], outputs[layer.layer_norm1])
            _smooth(layer.layer_norm2, [mlp.fc1], outputs[layer.layer_norm2])
            attention.update({name: _quantized(linear) for name, linear in attention.items()})
            mlp.fc1, mlp.fc2 = _quantized(mlp.fc1), ByToken(mlp.fc2)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Photo by photo, or the scales would depend on the batch."""
        with warnings.catch_warnings(action="ignore"):
            return tuple(map(torch.cat, zip(*map(self.tower, pixels.split(1)), strict=True)))


def _norms_outputs(tower: VisionTower) -> dict[nn.Module, Tensor]:
    """For seeded noise with a photo's spectrum. The same channels are large for any image."""
    outputs: dict[nn.Module, Tensor] = {}
    rng, norms = torch.Generator().manual_seed(0), list(tower.modules())
    hooks = [
        norm.register_forward_hook(lambda norm, _, x: outputs.update({norm: x.flatten(0, 1)}))
        for norm in norms
        if isinstance(norm, nn.LayerNorm)
    ]
    noises = (torch.randn(2, 3, side, side, generator=rng) for side in NOISE_SIDES)
    tower(torch.stack([functional.interpolate(x, SIZE, mode="bicubic") for x in noises]).mean(0))
    for hook in hooks:
        hook.remove()
    return outputs


def _smooth(norm: nn.LayerNorm, linears: Sequence[nn.Linear], outputs_TD: Tensor) -> None:
    """Moves each channel's mean, and half its range, from the norm into the layers after it."""
    mean_D, weights = outputs_TD.mean(0), torch.cat([linear.weight for linear in linears])
    scales_D = ((outputs_TD - mean_D).abs().amax(0) / weights.abs().amax(0)).sqrt()
    norm.weight.data, norm.bias.data = norm.weight / scales_D, (norm.bias - mean_D) / scales_D
    for linear in linears:
        linear.bias.data = linear.bias + linear.weight @ mean_D
        linear.weight.data = linear.weight * scales_D


def _quantized(linear: Any) -> nn.Module:
    """torch has deprecated these kernels, but torchao's are no quicker than float32 on a CPU."""
    with warnings.catch_warnings(action="ignore"):
        try:
            from torch.ao.nn.quantized.dynamic import Linear
            from torch.ao.quantization.qconfig import per_channel_dynamic_qconfig

            linear.qconfig = per_channel_dynamic_qconfig
            quantized: nn.Module = Linear.from_float(linear)
        except (ImportError, RuntimeError) as error:
            raise PhicapError(
                f"torch {torch.__version__} has no int8 kernels. Set encoder.precision=float32."
            ) from error
    return quantized
