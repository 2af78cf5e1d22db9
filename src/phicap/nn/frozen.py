"""Storing only what is trained of a pretrained network."""

from typing import Any

from torch import Tensor, nn


def trained_weights(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: x for name, x in module.named_parameters() if x.requires_grad}


def store_only_trained(module: nn.Module) -> None:
    """Its state dict leaves out all else, and loading one does not miss that."""
    untrained = module.state_dict().keys() - trained_weights(module).keys()

    def leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
        for name in untrained:
            state.pop(prefix + name, None)

    def fill_in(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
        own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers()])
        for name in untrained:
            state.setdefault(prefix + name, own[name])

    module.register_state_dict_post_hook(leave_out)
    module.register_load_state_dict_pre_hook(fill_in)
