"""The files of a model on the Hugging Face hub, or in a folder laid out like one."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from phicap.errors import PhicapError, first_line
from phicap.inputs.weights import checksum

CONFIGS = ("config.json", "preprocessor_config.json", "processor_config.json")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # The first that there is.

log = logging.getLogger(__name__)


def fetch(name: str, revision: str | None) -> Path:
    """The cached folder, which is named for its commit. Goes online only if there is none."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with suppress(ValueError):  # The download says what is wrong with the name.
        config = try_to_load_from_cache(name, CONFIGS[0], revision=revision)
        cached = Path(config).parent if isinstance(config, str) else None
        # Another program may have fetched the model without its preprocessing.
        if cached and _is_whole(cached) and _has_preprocessing(cached):
            return cached
    log.info("Downloading %s, once.", name)
    try:
        for weights in WEIGHTS:
            patterns = [*CONFIGS, "*.index.json", weights]
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
            if _is_whole(folder):
                break
    except Exception as error:  # Each HTTP library has errors of its own.
        raise PhicapError(
            f"Cannot download encoder.name={name}: {first_line(error)}\nCheck the name, or fetch "
            "the model on a machine that is online, and pass encoder.weights=FOLDER."
        ) from error
    return folder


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


def _is_whole(folder: Path) -> bool:
    files = _weights(folder)
    _, is_sharded, shards = files[0].stem.partition("-of-") if files else ("", "", "")
    enough = len(files) >= (int(shards) if is_sharded and shards.isdigit() else 1)
    return enough and (folder / CONFIGS[0]).is_file()
