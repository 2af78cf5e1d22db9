"""`.safetensors` files, each of which carries a checksum of its own content."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
    """Writes the tensors atomically, with their checksum among the metadata."""
    write_bytes(path, tensors_as_bytes(tensors, metadata))


def tensors_as_bytes(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> bytes:
    # safetensors refuses tensors that share memory, as cuDNN's LSTM weights do, so they are copied.
    copies = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    with_checksum = {**(metadata or {}), CHECKSUM: tensors_checksum(copies, metadata)}
    return save(copies, with_checksum)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Returns a file's tensors and metadata, after checking its checksum if it has one."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        metadata = dict(file.metadata() or {})
    stored = metadata.pop(CHECKSUM, None)
    if stored and stored != tensors_checksum(tensors, metadata):
        raise ValueError("its content does not match its checksum")
    return tensors, metadata


def as_tensor(value: Any) -> Tensor:
    """Returns a value's JSON as a tensor of bytes, for what would not fit a file's header."""
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def from_tensor(stored: Tensor) -> Any:
    """Undoes `as_tensor`."""
    return json.loads(stored.numpy().tobytes())


def tensors_checksum(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
) -> str:
    """Returns the CRC-32, in hex, of the metadata and of the tensors' names and bytes."""
    crc = zlib.crc32(repr(sorted((metadata or {}).items())).encode())
    for name in sorted(tensors):
        content = tensors[name].detach().cpu().contiguous().flatten().view(torch.uint8)
        crc = zlib.crc32(content.numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"
