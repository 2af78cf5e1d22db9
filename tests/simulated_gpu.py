"""A GPU for machines without one. It computes on the CPU, but keeps CUDA's rules.

A tensor is "on the GPU" if its storage is marked, so views and parameters follow by themselves.
It finds mixed devices, and gradients that CUDA cannot repeat. It does not round as CUDA does.
"""

from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda:0")
PROPERTIES = {"device": GPU, "is_cuda": True, "is_cpu": False}
# These take the second tensor's shape, type or values, wherever it lies.
ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "tensor_split"}
ACROSS_DEVICES |= {"_has_compatible_shallow_copy_type", "__deepcopy__", "backward"}
# Their second argument, the lengths, must be on the CPU. So is their second result.
PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}
# From the documentation of `torch.use_deterministic_algorithms`.
NO_DETERMINISTIC_GRADIENT = {"adaptive_avg_pool2d", "adaptive_max_pool2d", "grid_sample"}


def is_on_gpu(value):
    is_dense = isinstance(value, Tensor) and not value.is_sparse  # A sparse one has no storage.
    return is_dense and hasattr(value.untyped_storage(), "on_gpu")


def tensors_in(values):
    return [x for x in tree_leaves(values) if isinstance(x, Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


def names_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class SimulatedGPU(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if name == "__get__":
            return self._property(function, arguments[0])
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *arguments, **options)
        if name in ("__set__", "_parse_to", "device"):
            return function(*arguments, **options)
        if options.get("device") is not None:
            return self._made(function, arguments, options)
        if not any(map(is_on_gpu, tensors_in((arguments, options)))):
            return function(*arguments, **options)
        self.operations += 1
        self._check(name, arguments, options)
        result = function(*arguments, **options)
        if name in PACKING:
            marked(result[0])
        elif name not in ACROSS_DEVICES or is_on_gpu(arguments[0]):
            marked(result)
        return result

    def _property(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if not is_on_gpu(tensor):
            return getter(tensor)
        return PROPERTIES[name] if name in PROPERTIES else marked(getter(tensor))

    def _moved(self, name, tensor, *arguments, **options):
        device, dtype = name, None
        if name == "to":
            copy = options.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
            device = GPU if arguments and is_on_gpu(arguments[0]) else device
            tensor = marked(tensor.clone()) if copy and is_on_gpu(tensor) else tensor
        if device is not None and torch.device(device).type == "meta":
            return tensor.to("meta")
        goes_there = is_on_gpu(tensor) if device is None else names_gpu(device)
        result = tensor.to(dtype or tensor.dtype, copy=goes_there != is_on_gpu(tensor))
        return marked(result) if goes_there else result

    def _made(self, function, arguments, options):
        if not names_gpu(options["device"]):
            result = function(*arguments, **options)
            return result.clone() if is_on_gpu(result) else result
        if options.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*arguments, **options | {"device": "cpu"})
        return result if is_on_gpu(result) else marked(result.clone())

    def _check(self, name, arguments, options):
        first = arguments[0] if arguments else None
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if options.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name in NO_DETERMINISTIC_GRADIENT and torch.are_deterministic_algorithms_enabled():
            is_a_mean = name == "adaptive_avg_pool2d" and arguments[1] in (1, (1, 1))
            if first.requires_grad and not is_a_mean:
                raise RuntimeError(f"{name} does not have a deterministic implementation")
        if name in PACKING or (name == "lstm" and isinstance(arguments[1], Tensor)):
            if is_on_gpu(arguments[1]):
                raise RuntimeError(f"{name}: the lengths must be a CPU tensor")
            arguments = first, *arguments[2:]
        if name in ("__getitem__", "__setitem__") and is_on_gpu(first):
            is_a_copy = not tensors_in(arguments[1])  # Indices may lie on the CPU.
            arguments = () if is_a_copy else (first, *arguments[2:])
        on_cpu = [x for x in tensors_in((arguments, options)) if not is_on_gpu(x) and x.ndim]
        if on_cpu and name not in ACROSS_DEVICES:
            raise RuntimeError(f"{name}: expected one device, but found cuda:0 and cpu")


@contextmanager
def simulated_gpu():
    """Within it, `device=auto` finds one GPU. It yields the mode, which counts what ran there."""
    random_state = torch.zeros(16, dtype=torch.uint8)
    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda *_: "a simulated GPU",
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "set_device": lambda *_: None,
        "get_rng_state": lambda *_: random_state.clone(),
        "set_rng_state": lambda *_: None,
    }
    with (
        patch.multiple(torch.cuda, **cuda),
        patch.object(torch.accelerator, "is_available", lambda: False),
        patch.object(torch.backends.cudnn, "is_acceptable", lambda _: False),
        # Or torchvision would compile a deterministic `roi_align` for the GPU.
        patch.object(
            import_module("torchvision.ops.roi_align"),
            "is_compile_supported",
            lambda _: False,
            create=True,
        ),
        SimulatedGPU() as gpu,
    ):
        yield gpu
