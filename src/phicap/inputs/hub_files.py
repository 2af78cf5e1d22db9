"""The files of a model on the Hugging Face hub, or in a folder laid out like one."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from phicap.errors import PhicapError, first_line, some
from phicap.inputs.weights import checksum, quietly
from phicap.utils.files import read_json

CONFIGS = ("config.json", "preprocessor_config.json", "processor_config.json")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # The first that there is.
TOKENIZERS = (
    *("tokenizer*", "vocab.*", "merges.txt", "spiece.model", "*_tokens*.json"),
    *("chat_template.*", "generation_config.json"),
)
SAFELY = {"trust_remote_code": False, "local_files_only": True}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubModel:
    """A model that reads or writes text. Loading it never runs code that came with it."""

    name: str
    folder: Path
    revision: str | None = None
    """The commit, for one from the hub."""

    @classmethod
    def find(cls, name: str, key: str, revision: str | None = None) -> Self:
        """`name` is a folder's, or else one on the hub. `key` is how the user gave it."""
        if (local := Path(name).expanduser()).is_dir():
            return cls(name, local)
        folder = fetch(name, revision, TOKENIZERS, f"{name}, for {key}", "give its folder")
        return cls(name, folder, folder.name)

    @property
    def source(self) -> str:
        """What `find` takes for it from any working folder."""
        return self.name if self.revision else str(self.folder.resolve())

    @cached_property
    def checksum(self) -> str:
        return folder_checksum(self.folder)

    def config(self) -> dict[str, Any]:
        return dict(read_json(self.folder / CONFIGS[0]))

    def load(self, kind: Any, **options: Any) -> Any:
        try:
            with quietly(), torch.random.fork_rng(devices=[]):
                return kind.from_pretrained(self.folder, **SAFELY, **options)
        except Exception as error:  # transformers raises nearly anything for another kind.
            cause = first_line(error).partition(". ")[0].rstrip(".")
            raise PhicapError(f"Cannot load {self.name} as {kind.__name__}: {cause}.") from error

    def load_model(self, kind: Any, dtype: object = torch.float32) -> Any:
        """transformers would fill what a file lacks with random numbers."""
        model, report = self.load(kind, output_loading_info=True, dtype=dtype)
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
    """The cached folder, which is named for its commit. Goes online only if there is none."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with suppress(ValueError):  # The download says what is wrong with the name.
        config = try_to_load_from_cache(name, CONFIGS[0], revision=revision)
        cached = Path(config).parent if isinstance(config, str) else None
        # Another program may have fetched the model without its preprocessing or tokenizer.
        if (
            cached
            and _is_whole(cached)
            and (_has_tokenizer if also else _has_preprocessing)(cached)
        ):
            return cached
    log.info("Downloading %s, once.", name)
    try:
        for weights in WEIGHTS:
            patterns = [*CONFIGS, *also, "*.index.json", weights]
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
            if _is_whole(folder):
                break
    except Exception as error:  # Each HTTP library has errors of its own.
        raise PhicapError(
            f"Cannot download {what or f'encoder.name={name}'}: {first_line(error)}\nCheck the "
            f"name, or fetch the model on a machine that is online, and {then}."
        ) from error
    return folder


def snapshot_with(
    name: str, revision: str | None, marker: str, patterns: Sequence[str]
) -> Path | None:
    """These files of a repository that has the file `marker`. None for another kind."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = (try_to_load_from_cache(name, x, revision=revision) for x in (marker, CONFIGS[0]))
        if [isinstance(file, str) for file in cached] == [False, True]:
            return None
        # Offline, this gives the cached copy.
        wanted = [marker, CONFIGS[0], *patterns]
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:  # Each HTTP library has errors of its own.
        raise PhicapError(
            f"Cannot download {name}: {first_line(error)}\nCheck the name, or fetch it on a "
            "machine that is online, and give its folder."
        ) from error
    return folder if (folder / marker).is_file() else None


def folder_checksum(folder: Path) -> str:
    """Of all that decides the network: its config and its weights."""
    if not _is_whole(folder):
        raise PhicapError(
            f"{folder} is not a model's folder, with {CONFIGS[0]} and {' or '.join(WEIGHTS)}."
        )
    parts = "".join(map(checksum, [folder / CONFIGS[0], *_weights(folder)]))
    return hashlib.sha256(parts.encode()).hexdigest()[:8]


def _weights(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS)), [])


def _has_preprocessing(folder: Path) -> bool:
    is_timms = b"pretrained_cfg" in (folder / CONFIGS[0]).read_bytes()
    return is_timms or any((folder / name).is_file() for name in CONFIGS[1:])


def _has_tokenizer(folder: Path) -> bool:
    return any((folder / x).is_file() for x in ("tokenizer.json", "tokenizer_config.json"))


def _is_whole(folder: Path) -> bool:
    files = _weights(folder)
    _, is_sharded, shards = files[0].stem.partition("-of-") if files else ("", "", "")
    enough = len(files) >= (int(shards) if is_sharded and shards.isdigit() else 1)
    return enough and (folder / CONFIGS[0]).is_file()
