"""Matrix products by the CPU's quickest kernel."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# torch leaves float32 to MKL, which on AMD's processors has about two thirds of oneDNN's rate.
ON_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
HAS_ONEDNN = ON_X86 and torch.backends.mkldnn.is_available()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, which also serves wherever a gradient or another type is wanted."""
    plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or not inputs.numel()
    if plain or not (HAS_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32):
        return functional.linear(inputs, weight, bias)
    # The operator that `torch.compile` uses. It is slow with gaps in the weight, and misreads a
    # bias that has any.
    dense = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, dense, bias, "none", [], "")
    return product


class QuickLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
