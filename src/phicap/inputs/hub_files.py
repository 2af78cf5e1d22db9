"""This module finds a model's files on the Hugging Face hub, or in a folder laid out like one."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from phicap.errors import PhicapError, first_line, some
from phicap.inputs.downloads import cached_file, explaining_failure, snapshot
from phicap.inputs.weights import checksum, quietly, without_hub_code
from phicap.utils.files import read_json
from phicap.utils.random_state import own_random_state

CONFIGS = ("config.json", "preprocessor_config.json", "processor_config.json")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # The first that matches is used.
TOKENIZERS = (
    *("tokenizer*", "vocab.*", "merges.txt", "spiece.model", "*_tokens*.json"),
    *("chat_template.*", "additional_chat_templates/*", "generation_config.json"),
    *("sentencepiece*.model", "qformer_tokenizer/*", "video_preprocessor_config.json"),
)
SAFELY = {"trust_remote_code": False, "local_files_only": True}
FALLBACK_TOKENS = 2  # A tokenizer without its vocabulary may still have a space or a full stop.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubModel:
    """Locates a model that reads or writes text. Loading it never runs code that came with it."""

    name: str
    folder: Path
    revision: str | None = None
    """This is the commit, if the model came from the hub."""

    @classmethod
    def find(cls, name: str, key: str, revision: str | None = None) -> Self:
        """Finds the model in the folder `name`, or else under that name on the hub.

        `key` is the setting by which the user named it, for messages.
        """
        local = Path(name).expanduser()
        if local.is_dir():
            return cls(name, local)
        folder = fetch(name, revision, TOKENIZERS, f"{name}, for {key}", "give its folder")
        return cls(name, folder, folder.name)

    @property
    def source(self) -> str:
        """Returns a name by which `find` finds this model from any working folder."""
        return self.name if self.revision else str(self.folder.resolve())

    @cached_property
    def checksum(self) -> str:
        return folder_checksum(self.folder)

    @cached_property
    def settings_checksums(self) -> dict[str, str]:
        """Returns the checksums of the files besides the weights that decide what it writes."""
        checksums = {}
        for pattern in (*CONFIGS, *TOKENIZERS):
            for path in self.folder.glob(pattern):
                if path.is_file():
                    checksums[str(path.relative_to(self.folder))] = checksum(path)
        return checksums

    def require_words(self, tokenizer: Any) -> None:
        """Without its vocabulary's file, transformers makes a tokenizer that writes nothing."""
        if len(tokenizer) <= len(tokenizer.get_added_vocab()) + FALLBACK_TOKENS:
            raise PhicapError(
                f"{self.folder} lacks its tokenizer's vocabulary, as a download that was stopped "
                "does. Fetch the model again, on a machine that is online."
            )

    def config(self) -> dict[str, Any]:
        return dict(read_json(self.folder / CONFIGS[0]))

    def load(self, kind: Any, **options: Any) -> Any:
        try:
            with quietly(), own_random_state():
                return kind.from_pretrained(self.folder, **SAFELY, **options)
        except Exception as error:  # transformers raises nearly anything for another kind.
            cause = first_line(error).partition(". ")[0].rstrip(".")
            raise PhicapError(f"Cannot load {self.name} as {kind.__name__}: {cause}.") from error

    def load_model(self, kind: Any, dtype: object = torch.float32) -> Any:
        """Loads the network, and refuses missing weights, which transformers would make up."""
        model, report = self.load(kind, dtype=dtype, **without_hub_code())
        if missing := sorted(report["missing_keys"]):
            raise PhicapError(f"{self.name} lacks weights that its model needs: {some(missing)}.")
        return model


def fetch(
    name: str,
    revision: str | None,
    also: Sequence[str] = (),
    what: str = "",
    then: str = "pass encoder.weights=FOLDER",
) -> Path:
    """Returns the cached folder, which is named for its commit. Only what it lacks is fetched."""
    config = cached_file(name, revision, CONFIGS[0])
    if not (config and _is_whole(config.parent)):
        log.info("Downloading %s, once.", name)
    if config:  # The cached commit is asked for, so that a model never changes by itself.
        revision = config.parent.name
    with explaining_failure(what or f"encoder.name={name}", name, _remedy(then)):
        for weights in WEIGHTS:
            folder = snapshot(name, revision, [*CONFIGS, *also, "*.index.json", weights])
            if _is_whole(folder):
                break
    return folder


def snapshot_with(
    name: str, revision: str | None, marker: str, patterns: Sequence[str]
) -> Path | None:
    """Returns the folder of a repository's fetched `patterns`, or None if it lacks `marker`."""
    if cached_file(name, revision, CONFIGS[0]) and not cached_file(name, revision, marker):
        return None
    with explaining_failure(name, name, _remedy("give its folder")):
        folder = snapshot(name, revision, [marker, CONFIGS[0], *patterns])
    return folder if (folder / marker).is_file() else None


def _remedy(then: str) -> str:
    return f"Check the name, or fetch the model on a machine that is online, and {then}."


def folder_checksum(folder: Path) -> str:
    """Returns a checksum of all that decides the network: its config and its weights."""
    if not _is_whole(folder):
        raise PhicapError(
            f"{folder} is not a model's folder, with {CONFIGS[0]} and {' or '.join(WEIGHTS)}."
        )
    parts = "".join(map(checksum, [folder / CONFIGS[0], *_weights(folder)]))
    return hashlib.sha256(parts.encode()).hexdigest()[:8]


def _weights(folder: Path) -> list[Path]:
    for pattern in WEIGHTS:
        if files := sorted(folder.glob(pattern)):
            return files
    return []


def _is_whole(folder: Path) -> bool:
    files = _weights(folder)
    if not files:
        return False
    # A shard's name, such as model-00001-of-00003, says how many there must be.
    _, _, shards = files[0].stem.partition("-of-")
    expected = int(shards) if shards.isdigit() else 1
    return len(files) >= expected and (folder / CONFIGS[0]).is_file()
