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
    """Returns the device that the `device` setting names, after checking that it works.

    With several ranks, each takes its own GPU.
    """
    several = ranks.size() > 1
    if name == "auto":
        name = _best_device()
    if name.startswith("cuda"):
        # `train.deterministic` needs this, and cuBLAS reads it only before the first product.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if name.startswith("mps") and torch.__version__ < TORCH_FOR_MPS:
        raise PhicapError(f"device=mps needs torch {TORCH_FOR_MPS} or newer. Or set device=cpu.")
    if several and name not in ("cpu", "cuda"):
        raise PhicapError(f"{ranks.size()} ranks cannot share {name}. Set device=cuda or cpu.")
    if several and name == "cuda":
        # A scheduler may show each rank only its own GPU.
        index = 0 if torch.cuda.device_count() == 1 else os.environ.get("LOCAL_RANK", 0)
        name = f"cuda:{index}"
    try:
        torch.zeros(1, device=name).cpu()
    # Which error is raised depends on the name and on how torch was built.
    except (RuntimeError, AssertionError, ImportError) as error:
        fix = "Start one rank a GPU." if several else "Choose from: auto, cpu, cuda, cuda:N, mps."
        raise PhicapError(f"Cannot use device={name}: {first_line(error)[:160]}\n{fix}") from error
    if several and name != "cpu":
        torch.cuda.set_device(name)
    return torch.device(name)


def _best_device() -> str:
    """Returns the name of the device that `device=auto` stands for."""
    if torch.cuda.is_available():
        return "cuda"
    if not torch.backends.mps.is_available():
        return "cpu"
    if torch.__version__ < TORCH_FOR_MPS:
        log.warning("Using the CPU, because MPS needs torch %s or newer.", TORCH_FOR_MPS)
        return "cpu"
    return "mps"


def require_own_gpu(device: torch.device) -> None:
    """Refuses ranks that share a GPU.

    NCCL would refuse them only at the first step, after the features have been extracted.
    """
    if device.type == "cuda" and ranks.size() > 1:
        gpus = ranks.gathered(str(torch.cuda.get_device_properties(device).uuid))
        if len(set(gpus)) < len(gpus):
            raise PhicapError(
                f"{len(gpus)} ranks cannot train on {len(set(gpus))} GPU. Start one rank a GPU."
            )


def on_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Returns `values` as a tensor on the device.

    Unlike `torch.tensor(values, device=…)`, it does not wait for a GPU's earlier work.
    """
    # Without blocking, the CPU and MPS would read the copy before it is there.
    is_safe = device.type not in ("cpu", "mps")
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=is_safe)


@contextmanager
def deterministic_kernels() -> Iterator[None]:
    """Makes the block use only kernels whose results repeat exactly.

    A GPU's usual kernels add in any order, so two runs of one seed drift apart.
    """
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    was_benchmarking = torch.backends.cudnn.benchmark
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
        torch.use_deterministic_algorithms(was_deterministic)
        torch.backends.cudnn.benchmark = was_benchmarking


@contextmanager
def without_tf32() -> Iterator[None]:
    """Makes cuDNN compute in full float32 within the block.

    By default, it rounds the operands of float32 LSTMs and convolutions to ten bits.
    """
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def describe_device(device: torch.device) -> str:
    """Returns a description for the log, such as `cpu (2 threads)`."""
    if device.type == "cuda":
        detail = torch.cuda.get_device_name(device)
    else:
        threads = torch.get_num_threads()
        detail = f"{threads} threads" if threads > 1 else f"{threads} thread"
    if ranks.size() > 1:
        return f"{ranks.size()} ranks of {device.type} ({detail})"
    return f"{device} ({detail})"


def limit_threads() -> None:
    """Lowers torch's number of threads to the CPUs that the job may use.

    torch counts the machine's cores, though a job may have been given two of them.
    """
    cpus = allowed_cpus()
    if cpus < torch.get_num_threads():
        torch.set_num_threads(cpus)


@contextmanager
def memory_set_by(key: str, value: object) -> Iterator[None]:
    """Names the setting to lower if the block runs out of memory."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        says_out_of_memory = any(words in str(error) for words in OUT_OF_MEMORY)
        if isinstance(error, RuntimeError) and not says_out_of_memory:
            raise
        raise PhicapError(f"The device ran out of memory. Lower {key} (now {value}).") from error
