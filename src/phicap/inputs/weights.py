"""This module fetches, checks and reads an encoder's weights."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from phicap.errors import PhicapError
from phicap.inputs.downloads import cached_file, explaining_failure, snapshot
from phicap.utils.files import cache_folder, file_status, sha256_of, write_bytes

LARGE_BYTES = 10**7
SHA256_DIGITS = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubFile:
    """Names one published file by its commit, and by the first digits of its SHA-256."""

    repository: str
    revision: str
    checksum: str
    name: str = "model.safetensors"

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.name}"

    def fetch(self) -> Path:
        """Returns the file in the hub's cache, and goes online only if it is not there."""
        if cached := cached_file(self.repository, self.revision, self.name):
            return cached
        log.info("Downloading %s of %s, once.", self.name, self.repository)
        path = snapshot(self.repository, self.revision, [self.name]) / self.name
        if not path.is_file():
            raise FileNotFoundError(
                f"{self.name} is not in the cache, and the hub did not send it."
            )
        return path


@dataclass(frozen=True)
class TorchvisionFile:
    """Names a file that torchvision may have downloaded. phicap itself never does."""

    url: str

    @property
    def checksum(self) -> str:
        return Path(self.url).stem.rpartition("-")[2]

    @property
    def path(self) -> Path:
        """Returns the path at which torchvision keeps the file."""
        return Path(torch.hub.get_dir(), "checkpoints", Path(self.url).name)


def download(source: HubFile, encoder: str, then: str = "pass encoder.weights=FILE") -> Path:
    """Returns an encoder's published file, which is fetched if need be, and checked."""
    remedy = f"Fetch {source.url} on a machine that is online, and {then}."
    with explaining_failure(f"the weights of {encoder}", source.repository, remedy):
        path = source.fetch()
    return undamaged(path, source.checksum)


def undamaged(path: Path, published_checksum: str) -> Path:
    """Returns the path of a downloaded file, or raises if it differs from the published one."""
    if checksum(path) != published_checksum:
        raise PhicapError(f"{path.resolve()} is damaged. Delete it, to have it downloaded again.")
    return path


def beside_weights(source: HubFile, weights: Path | None, encoder: str) -> Path:
    """Returns a tokenizer's file, from beside `encoder.weights` or else from the hub."""
    file = weights.with_name(source.name) if weights else None
    if file is None or not file.exists():
        return download(source, encoder, f"put it beside encoder.weights as {source.name}")
    if checksum(file) != source.checksum:
        raise PhicapError(f"{file} is not that of {encoder}, which is at {source.url}.")
    return file


def checksum(path: Path, digits: int = 8) -> str:
    """Returns the first digits of a file's SHA-256.

    A large file's checksum is remembered for as long as the file's status stays the same.
    """
    try:
        if path.stat().st_size < LARGE_BYTES:
            return sha256_of(path)[:digits]
        name = f"{file_status(path).hex()}.txt"
        with suppress(OSError, UnicodeError):
            known = (cache_folder("checksums") / name).read_text()
            if len(known) == SHA256_DIGITS:
                return known[:digits]
        found = sha256_of(path)
    except OSError as error:
        raise PhicapError(f"Cannot read encoder.weights={path}: {error.strerror}.") from error
    with suppress(OSError):  # Captioning needs no cache that can be written.
        write_bytes(cache_folder("checksums") / name, found.encode())
    return found[:digits]


def read_weights(path: Path) -> dict[str, Tensor]:
    """Reads a `.safetensors` file, or a state dict from `torch.save` without running its code."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # Unpickling a file that is no pickle raises nearly anything.
        raise PhicapError(
            f"{path} is neither a .safetensors file nor a state dict saved by torch."
        ) from error


def without_hub_code() -> dict[str, Any]:
    """Returns the options for `from_pretrained` with which a model fetches and runs no kernels.

    By default transformers takes them from the hub on a GPU, and a model's config may name one.
    """
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # Some layers ask for theirs only as they run.
    return {"use_kernels": False, "attn_implementation": None, "output_loading_info": True}


def built_from(kind: Any, config: Any, weights: dict[str, Tensor]) -> nn.Module:
    """Returns a transformers model that has these weights.

    `load_state_dict` would not do, because the layers' names differ between releases.
    """
    with quietly():
        network, report = kind.from_pretrained(
            None, config=config, state_dict=weights, **without_hub_code()
        )
    if report["missing_keys"]:
        raise RuntimeError(f"Missing: {report['missing_keys']}")
    return cast(nn.Module, network)


@contextmanager
def quietly() -> Iterator[None]:
    """Hides transformers' progress bar and its table of missing weights."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
