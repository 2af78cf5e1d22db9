"""`.safetensors` files, each of which carries a checksum of its own content."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from phicap.utils.files import write_bytes

CHECKSUM = "crc32"
DAMAGE = (OSError, SafetensorError, ValueError)
"""What `read_tensors` raises for a file that is not as it was written."""


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> None:
    # Copied: safetensors refuses tensors that share memory, as cuDNN's LSTM weights do.
    own = {name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    write_bytes(path, save(own, {**(metadata or {}), CHECKSUM: tensors_checksum(own, metadata)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """With the file's metadata. A file of an earlier release has no checksum."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        metadata = dict(file.metadata() or {})
    if (stored := metadata.pop(CHECKSUM, None)) and stored != tensors_checksum(tensors, metadata):
        raise ValueError("its content does not match its checksum")
    return tensors, metadata


def tensors_checksum(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> str:
    crc = zlib.crc32(repr(sorted((metadata or {}).items())).encode())
    for name in sorted(tensors):
        content = tensors[name].detach().cpu().contiguous().flatten().view(torch.uint8)
        crc = zlib.crc32(content.numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"
