"""Everything that phicap takes from the Hugging Face hub is downloaded by `snapshot`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from phicap.errors import PhicapError, first_line

LOG_IN = "log in with `hf auth login` or by setting HF_TOKEN"


def snapshot(repository: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Downloads the files that match `patterns`, and returns their folder in the hub's cache.

    The folder is named for its commit. huggingface_hub keeps a list of that commit's files, by
    which it completes a partial download. With no such list and no network, it returns the folder
    as it is, so the caller must look for what it needs.
    """
    from huggingface_hub import snapshot_download

    options: dict[str, Any] = {"allow_patterns": list(patterns), "tqdm_class": _LateBar}
    return Path(snapshot_download(repository, revision=revision, **options))


def cached_file(repository: str, revision: str | None, name: str) -> Path | None:
    """Returns a file if it is in the hub's cache, which holds only whole ones. It stays offline."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # The download says what is wrong with the repository's name.
        found = try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(found, str):
            return Path(found)
    return None


@contextmanager
def explaining_failure(what: str, repository: str, remedy: str) -> Iterator[None]:
    """Turns a failed download into an error that names `what` is missing, and how to get it."""
    try:
        yield
    except Exception as error:  # Each HTTP library has errors of its own.
        from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

        causes = (error, error.__cause__)
        if any(isinstance(cause, GatedRepoError) for cause in causes):
            remedy = f"It is gated. Accept its terms at huggingface.co/{repository}, and {LOG_IN}."
        elif any(isinstance(cause, RepositoryNotFoundError) for cause in causes):
            remedy += f" If it is private, {LOG_IN}."
        raise PhicapError(f"Cannot download {what}: {first_line(error)}\n{remedy}") from error


class _LateBar(tqdm):  # type: ignore[type-arg]
    """Shows nothing for files that are in the cache, which take no time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # huggingface_hub passes a name, which tqdm does not take.
        options.update(delay=2, disable=None)
        super().__init__(*arguments, **options)
