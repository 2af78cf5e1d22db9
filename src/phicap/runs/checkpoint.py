"""What one stage of training needs to go on: tensors, and a little JSON. No pickle."""

import json
from dataclasses import dataclass
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.files import write_bytes
from phicap.runs.folder import RunFolder


@dataclass(frozen=True)
class Checkpoint:
    groups: dict[str, dict[str, Tensor]]
    facts: dict[str, Any]

    def write(self, folder: RunFolder, stage: str) -> None:
        # Cloned: safetensors refuses tensors that share memory, as cuDNN's LSTM weights do.
        tensors = {
            f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
            for group, its in self.groups.items()
            for name, tensor in its.items()
        }
        write_bytes(folder.checkpoint(stage), save(tensors, {"facts": json.dumps(self.facts)}))

    @classmethod
    def read(cls, folder: RunFolder, stage: str) -> "Checkpoint | None":
        if not (path := folder.checkpoint(stage)).exists():
            return None
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118, for it is no dict
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return cls(groups, json.loads(file.metadata()["facts"]))
        except (SafetensorError, TypeError, ValueError, KeyError) as error:
            raise unusable(folder, stage, first_line(error)) from error


def unusable(folder: RunFolder, stage: str, cause: str) -> PhicapError:
    path = folder.checkpoint(stage)
    return PhicapError(
        f"Cannot go on from {path}: {cause.rstrip('.')}.\n"
        f"Choose another run_dir, or delete {path.parent} to start afresh."
    )
