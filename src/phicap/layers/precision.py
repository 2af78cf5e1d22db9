"""The number type and shapes of matrix products, for layers that write their own gradients."""

import torch
from torch import Tensor


def product_type(operand: Tensor) -> torch.dtype:
    """Autocast's type where it is on, and otherwise the operand's."""
    device = operand.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else operand.dtype


def round_up(rows: int, multiple: int) -> int:
    """oneDNN compiles and keeps a bfloat16 kernel for each new shape, so shapes are kept few."""
    return rows + -rows % multiple
