"""A checkpoint stores only the trained weights of a pretrained network."""

from typing import Any

from torch import Tensor, nn


def trained_weights(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def store_only_trained(module: nn.Module) -> None:
    """Makes the module's state dict leave out untrained weights, and load without them."""
    untrained = module.state_dict().keys() - trained_weights(module).keys()

    def leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
        for name in untrained:
            state.pop(prefix + name, None)

    def fill_in(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
        current = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers()])
        for name in untrained:
            state.setdefault(prefix + name, current[name])

    module.register_state_dict_post_hook(leave_out)
    module.register_load_state_dict_pre_hook(fill_in)
