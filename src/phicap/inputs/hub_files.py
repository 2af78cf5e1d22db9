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
from tqdm import tqdm

from phicap.errors import PhicapError, first_line, some
from phicap.inputs.weights import checksum, quietly, without_hub_code
from phicap.utils.files import read_json
from phicap.utils.random_state import own_random_state

CONFIGS = ("config.json", "preprocessor_config.json", "processor_config.json")
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # The first that there is.
TOKENIZERS = (
    *("tokenizer*", "vocab.*", "merges.txt", "spiece.model", "*_tokens*.json"),
    *("chat_template.*", "additional_chat_templates/*", "generation_config.json"),
    *("sentencepiece*.model", "qformer_tokenizer/*", "video_preprocessor_config.json"),
)
LOG_IN = "log in with `hf auth login` or by setting HF_TOKEN"
SAFELY = {"trust_remote_code": False, "local_files_only": True}
FALLBACK_TOKENS = 2  # Such an empty tokenizer may have a space, or a full stop.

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

    @cached_property
    def settings_checksums(self) -> dict[str, str]:
        """Of each file besides the weights that decides what it writes, such as its template."""
        found = (path for pattern in (*CONFIGS, *TOKENIZERS) for path in self.folder.glob(pattern))
        return {str(x.relative_to(self.folder)): checksum(x) for x in found if x.is_file()}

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
        """transformers would fill what a file lacks with random numbers."""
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
    what = what or f"encoder.name={name}"
    cached = _cached_folder(name, revision, CONFIGS[0])
    if not (cached and _is_whole(cached)):
        log.info("Downloading %s, once.", name)
    for weights in WEIGHTS:
        patterns = [*CONFIGS, *also, "*.index.json", weights]
        # The cached commit, so that a model never changes under a user by itself.
        folder = _snapshot(name, cached.name if cached else revision, patterns, what, then)
        if _is_whole(folder):
            break
    return folder


def snapshot_with(
    name: str, revision: str | None, marker: str, patterns: Sequence[str]
) -> Path | None:
    """These files of a repository that has the file `marker`. None for another kind."""
    if _cached_folder(name, revision, CONFIGS[0]) and not _cached_folder(name, revision, marker):
        return None
    folder = _snapshot(name, revision, [marker, CONFIGS[0], *patterns], name, "give its folder")
    return folder if (folder / marker).is_file() else None


def _cached_folder(name: str, revision: str | None, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # The download says what is wrong with the name.
        if isinstance(found := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(found).parent
    return None


def _snapshot(name: str, revision: str | None, patterns: list[str], what: str, then: str) -> Path:
    """huggingface_hub knows a commit's files, so it completes or refuses a partial download."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        bars: dict[str, Any] = {"tqdm_class": _LateBar}
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, **bars))
    except Exception as error:  # Each HTTP library has errors of its own.
        causes = (error, error.__cause__)
        fix = f"Check the name, or fetch the model on a machine that is online, and {then}."
        if any(isinstance(cause, GatedRepoError) for cause in causes):
            fix = f"It is gated. Accept its terms at huggingface.co/{name}, and {LOG_IN}."
        elif any(isinstance(cause, RepositoryNotFoundError) for cause in causes):
            fix += f" If it is private, {LOG_IN}."
        raise PhicapError(f"Cannot download {what}: {first_line(error)}\n{fix}") from error


class _LateBar(tqdm):  # type: ignore[type-arg]
    """Shows nothing for files that are in the cache, which take no time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # huggingface_hub's own bars have one.
        options.update(delay=2, disable=None)
        super().__init__(*arguments, **options)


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


def _is_whole(folder: Path) -> bool:
    files = _weights(folder)
    _, is_sharded, shards = files[0].stem.partition("-of-") if files else ("", "", "")
    enough = len(files) >= (int(shards) if is_sharded and shards.isdigit() else 1)
    return enough and (folder / CONFIGS[0]).is_file()
