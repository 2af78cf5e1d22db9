"""Stores what a stage of training needs to resume, as tensors and JSON, without pickle."""

import json
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.runs.folder import RunFolder
from phicap.utils.tensors import DAMAGE, read_tensors, write_tensors


@dataclass(frozen=True)
class Checkpoint:
    groups: dict[str, dict[str, Tensor]]
    facts: dict[str, Any]

    def write(self, folder: RunFolder, stage: str) -> None:
        tensors = {}
        for group, members in self.groups.items():
            for name, tensor in members.items():
                tensors[f"{group}/{name}"] = tensor
        write_tensors(folder.checkpoint(stage), tensors, {"facts": json.dumps(self.facts)})

    @classmethod
    def read(cls, folder: RunFolder, stage: str) -> "Checkpoint | None":
        path = folder.checkpoint(stage)
        if not path.exists():
            return None
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            tensors, metadata = read_tensors(path)
            for key, tensor in tensors.items():
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = tensor
            return cls(groups, json.loads(metadata["facts"]))
        except (*DAMAGE, KeyError) as error:
            raise unusable(folder, stage, first_line(error)) from error


def unusable(folder: RunFolder, stage: str, cause: str) -> PhicapError:
    path = folder.checkpoint(stage)
    fix = (
        "Its finished model is whole. To train that further, use another run_dir and init_from=RUN."
        if folder.has_model
        else f"Choose another run_dir, or delete {path.parent} to start afresh."
    )
    return PhicapError(f"Cannot go on from {path}: {cause.rstrip('.')}.\n{fix}")
