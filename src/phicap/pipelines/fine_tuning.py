"""Starting from an earlier run's weights: `init_from`."""

from pathlib import Path

from phicap.errors import PhicapError
from phicap.inference.trained import stored_config
from phicap.inputs.identity import EncoderIdentity
from phicap.models.registry import parse_model
from phicap.pipelines.config import Config
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import EVERYDAY, PHOTO_MODEL, run_path

WITHOUT_ATTENTION = PHOTO_MODEL.with_name("photo_model_without_attention")
"""Most of what the photo model knows of an image lies in its attention, and is lost with it."""


def bundled_model(attention: bool) -> Path:
    return PHOTO_MODEL if attention else WITHOUT_ATTENTION


def earlier_run(init_from: str | Path, attention: bool = True) -> RunFolder:
    """`attention` says whether the new run has it."""
    folder = RunFolder(bundled_model(attention) if init_from == "bundled" else run_path(init_from))
    folder.require_finished()
    stored_config(folder)  # Names the file, if it is damaged.
    if folder.members() != [folder] and folder.path != EVERYDAY:  # It gives its first member.
        raise PhicapError(f"init_from={init_from} is an ensemble. Fine-tune its runs one by one.")
    return folder


def require_alike(earlier: RunFolder, config: Config, identity: EncoderIdentity) -> None:
    if (name := parse_model(earlier.config())[0].name) != config.model.name:
        raise PhicapError(f"init_from={config.init_from} is model={name}. Choose that model.")
    if not (stored := earlier.encoder()).same_as(identity):
        raise PhicapError(
            f"init_from={config.init_from} reads {stored.width:,} features of {stored.name} "
            f"(weights {stored.checksum}), and this run {identity.width:,} of {identity.name} "
            f"({identity.checksum}). Choose its encoder and weights."
        )
