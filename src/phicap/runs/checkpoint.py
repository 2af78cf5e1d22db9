"""Stores what a stage of training needs to resume, as tensors and JSON, without pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.runs.folder import RunFolder
from phicap.runs.upgrade import with_parameter_names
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
    def read(cls, folder: RunFolder, stage: str, parameters: Sequence[str]) -> "Checkpoint | None":
        """Returns the stage's checkpoint, if it has one. `parameters` names what it trains."""
        if not folder.checkpoint(stage).exists():
            return None
        written = _as_written(folder, stage)
        optimizer = written.groups.get("optimizer", {})
        try:
            optimizer = with_parameter_names(optimizer, parameters, stage, folder.config)
        except ValueError as error:
            raise unusable(folder, stage, first_line(error)) from error
        return cls(written.groups | {"optimizer": optimizer}, written.facts)


def require_whole_checkpoints(folder: RunFolder) -> None:
    """Raises an error that names a damaged checkpoint, if the run has one."""
    for path in folder.checkpoints():
        _as_written(folder, path.stem)


def _as_written(folder: RunFolder, stage: str) -> Checkpoint:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        tensors, metadata = read_tensors(folder.checkpoint(stage))
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        return Checkpoint(groups, json.loads(metadata["facts"]))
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
