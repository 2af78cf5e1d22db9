"""The training images' features and captions, which a run keeps once it has used consensus."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from phicap.errors import PhicapError, first_line
from phicap.runs.folder import NEIGHBOURS, RunFolder
from phicap.runs.tensors import DAMAGE, read_tensors, write_tensors

if TYPE_CHECKING:
    from phicap.search.consensus import Neighbours


def keep_neighbours(
    folder: RunFolder, features_MD: Tensor, captions: Sequence[Sequence[str]]
) -> None:
    # As bytes, since the file's header has a size limit.
    text = torch.frombuffer(bytearray(json.dumps(captions).encode()), dtype=torch.uint8)
    write_tensors(folder.path / NEIGHBOURS, {"features": features_MD.bfloat16(), "captions": text})


def has_neighbours(folder: RunFolder) -> bool:
    return (folder.path / NEIGHBOURS).exists()


def load_neighbours(folder: RunFolder) -> "Neighbours":
    from phicap.search.consensus import Neighbours  # It brings SciPy.

    if not has_neighbours(folder):
        raise PhicapError(
            f"search.consensus needs the training captions, which {folder.path} does not hold. "
            "For a run of yours, `phicap eval RUN --split val search.consensus=1.5` adds them."
        )
    try:
        stored, _ = read_tensors(folder.path / NEIGHBOURS)
        return Neighbours(stored["features"], json.loads(stored["captions"].numpy().tobytes()))
    except (*DAMAGE, KeyError) as error:
        raise folder.damaged(NEIGHBOURS, first_line(error)) from error
