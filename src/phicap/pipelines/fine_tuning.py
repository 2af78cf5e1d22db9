"""Starting from an earlier run's weights: `init_from`."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from phicap.errors import PhicapError, some
from phicap.layers.tied_embedding import SCALE
from phicap.models.base import parse_model
from phicap.pipelines.config import Config
from phicap.runs.captioner import PHOTO_MODEL
from phicap.runs.folder import RunFolder
from phicap.runs.trained import stored_config
from phicap.vision.identity import EncoderIdentity

ATTENTION = {"attention", "patch_input"}
WITHOUT_ATTENTION = PHOTO_MODEL.with_name("photo_model_without_attention")
"""Most of what the photo model knows of an image lies in its attention, and is lost with it."""


def bundled_model(attention: bool) -> Path:
    return PHOTO_MODEL if attention else WITHOUT_ATTENTION


def earlier_run(init_from: str | Path, attention: bool = True) -> RunFolder:
    """`attention` says whether the new run has it."""
    folder = RunFolder(bundled_model(attention) if init_from == "bundled" else Path(init_from))
    folder.require_finished()
    stored_config(folder)  # Names the file, if it is damaged.
    if folder.members() != [folder]:
        raise PhicapError(f"init_from={init_from} is an ensemble. Fine-tune its runs one by one.")
    return folder


def require_alike(earlier: RunFolder, config: Config, identity: EncoderIdentity) -> None:
    if (name := parse_model(earlier.config())[0].name) != config.model.name:
        raise PhicapError(f"init_from={config.init_from} is model={name}. Choose that model.")
    if not (theirs := earlier.encoder()).same_as(identity):
        raise PhicapError(
            f"init_from={config.init_from} reads {theirs.width:,} features of {theirs.name} "
            f"(weights {theirs.checksum}), and this run {identity.width:,} of {identity.name} "
            f"({identity.checksum}). Choose its encoder and weights."
        )


@torch.no_grad()
def carry_over(model: nn.Module, weights: Mapping[str, Tensor], new_words: int) -> None:
    """The new words' ids follow the old ones', and their rows keep their starting values."""
    ours, weights = model.state_dict(), dict(weights)
    for name in ours.keys() - weights.keys():  # Tied embeddings may be untied.
        if (output := name.replace(".embedding.", ".output.")) in weights:
            weights[name] = SCALE * weights[output]
    # Attention only adds to a decoder's state, so it may be taken up or left behind.
    unlike = [x for x in ours.keys() ^ weights.keys() if not ATTENTION & set(x.split("."))]
    for name in ours.keys() & weights.keys():
        new, old = ours[name], weights[name]
        if new.shape == old.shape:
            new.copy_(old)
        elif new.shape[1:] == old.shape[1:] and len(new) - len(old) == new_words:
            new[: len(old)] = old
        else:
            unlike.append(name)
    if unlike:
        raise PhicapError(
            f"The run of init_from has another shape, in {some(sorted(unlike), 1)}. "
            "Leave model.width and the model's other sizes as they are in its config.yaml."
        )
