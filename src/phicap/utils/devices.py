"""The `device` setting, and the processors and memory that a job may use."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from phicap.errors import PhicapError, first_line
from phicap.utils import ranks
from phicap.utils.cpus import allowed_cpus

# Only CUDA's allocator has an error class of its own. These are the CPU's and MPS's words.
OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory")
TORCH_FOR_MPS = "2.10"  # Before it, MPS lacks `embedding_bag` and `unique(dim=0)`.

log = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    """With several ranks, each takes its own GPU."""
    # `train.deterministic` needs this, and cuBLAS reads it only before a process's first product.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    several = ranks.size() > 1
    if name == "auto":
        mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
        if name == "mps" and torch.__version__ < TORCH_FOR_MPS:
            log.warning("Using the CPU, because MPS needs torch %s or newer.", TORCH_FOR_MPS)
            name = "cpu"
    if name.startswith("mps") and torch.__version__ < TORCH_FOR_MPS:
        raise PhicapError(f"device=mps needs torch {TORCH_FOR_MPS} or newer. Or set device=cpu.")
    if several and name not in ("cpu", "cuda"):
        raise PhicapError(f"{ranks.size()} ranks cannot share {name}. Set device=cuda or cpu.")
    if several and name == "cuda":
        # A scheduler may show each rank only its own GPU.
        name += f":{0 if torch.cuda.device_count() == 1 else os.environ.get('LOCAL_RANK', 0)}"
    try:
        torch.zeros(1, device=name).cpu()
    # Which one depends on the name and on how torch was built.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise PhicapError(
            f"Cannot use device={name}: {first_line(error)[:160]}\n"
            + ("Start one rank a GPU." if several else "Choose from: auto, cpu, cuda, cuda:N, mps.")
        ) from error
    if several and name != "cpu":
        torch.cuda.set_device(name)
    return torch.device(name)


def require_own_gpu(device: torch.device) -> None:
    """NCCL would refuse only at the first step, after the features have been extracted."""
    if device.type == "cuda" and ranks.size() > 1:
        gpus = ranks.gathered(str(torch.cuda.get_device_properties(device).uuid))
        if len(set(gpus)) < len(gpus):
            raise PhicapError(
                f"{len(gpus)} ranks cannot train on {len(set(gpus))} GPU. Start one rank a GPU."
            )


def on_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Unlike `torch.tensor(values, device=…)`, it does not wait for a GPU's earlier work."""
    is_safe = device.type not in ("cpu", "mps")  # Those would read the copy before it is there.
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=is_safe)


@contextmanager
def deterministic_kernels() -> Iterator[None]:
    """A GPU's usual kernels add in any order, so two runs of one seed drift apart."""
    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False
    try:
        yield
    except RuntimeError as error:
        if "does not have a deterministic implementation" not in str(error):
            raise
        cause = first_line(error).partition(",")[0]
        raise PhicapError(f"{cause}. Set train.deterministic=false.") from error
    finally:
        torch.use_deterministic_algorithms(before[0])
        torch.backends.cudnn.benchmark = before[1]


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default, cuDNN rounds the operands of float32 LSTMs and convolutions to ten bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def describe_device(device: torch.device) -> str:
    threads = torch.get_num_threads()
    detail = f"{threads} thread{'s' * (threads > 1)}"
    detail = torch.cuda.get_device_name(device) if device.type == "cuda" else detail
    if ranks.size() > 1:
        return f"{ranks.size()} ranks of {device.type} ({detail})"
    return f"{device} ({detail})"


def limit_threads() -> None:
    """torch counts the machine's cores, though a job may have been given two of them."""
    if (cpus := allowed_cpus()) < torch.get_num_threads():
        torch.set_num_threads(cpus)


@contextmanager
def memory_set_by(key: str, value: object) -> Iterator[None]:
    """Names the setting to lower if the block runs out of memory."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, RuntimeError) and not any(x in str(error) for x in OUT_OF_MEMORY):
            raise
        raise PhicapError(f"The device ran out of memory. Lower {key} (now {value}).") from error
