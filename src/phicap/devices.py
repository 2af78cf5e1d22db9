"""The `device` setting."""

import torch

from phicap.errors import PhicapError, first_line


def pick_device(name: str) -> torch.device:
    if name == "auto":
        mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    # Which one depends on the name and on how torch was built.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise PhicapError(
            f"Cannot use device={name}: {first_line(error)[:160]}\n"
            "Choose from: auto, cpu, cuda, cuda:N, mps."
        ) from error
    return torch.device(name)
