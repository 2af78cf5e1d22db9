"""Stores a large data set's caption table in the cache, so that it is read only once.

The stored table is used for as long as none of the files that it came from has changed.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from phicap.data.captions import CaptionSet
from phicap.data.folders import files_in, is_image_name
from phicap.data.formats import SUFFIXES
from phicap.data.readers import sidecars
from phicap.data.shards.index import index_all
from phicap.data.table import CaptionTable, Images, text_at, text_column
from phicap.utils import ranks
from phicap.utils.files import cache_folder, cache_key, cache_root, job_lock
from phicap.utils.kept import KIND, read_table, source_digest, write_table
from phicap.utils.views import all_rows

LEAST_STORED = 20_000
"""A set with fewer images is read anew each time, which takes about a second."""


class Places(NamedTuple):
    """Where a data set's files lie."""

    captions: Path
    """This is a file, or the folder in which the caption files are looked for."""
    root: Path
    images: Path


def stored_captions(
    settings: object, places: Sequence[Places], read: Callable[[], CaptionSet]
) -> CaptionSet:
    """Returns what `read` makes of the files at `places`, from the cache if it is there.

    `settings` are all else that decides the result. Of the ranks and jobs that start together, only
    one reads the files.
    """
    found = ranks.on_first(lambda: _find_or_store(settings, places, read))
    return found if isinstance(found, CaptionSet) else _opened(found)


def _find_or_store(
    settings: object, places: Sequence[Places], read: Callable[[], CaptionSet]
) -> Path | CaptionSet:
    whereabouts = [str(path.resolve()) for own in places for path in own]
    name = cache_key(source_digest("data", "text"), settings, whereabouts)
    file = cache_folder(KIND) / f"{cache_key(name, list(map(_survey, places)))}.arrow"
    if _is_current(file):
        return file
    with job_lock(cache_folder(KIND) / f"{name}.lock"):
        if _is_current(file):
            return file
        captions = read()
        if len(captions.images) < LEAST_STORED:
            return captions
        _store(captions, file)
    return file


def _survey(places: Places) -> str:
    """Returns a digest of the names and statuses of all the files that reading may look at."""
    captions, _, images = places
    if captions.stem == "*":  # A name such as `*.txt` chooses the texts beside the photos.
        captions = captions.parent
    suffixes = (*SUFFIXES, *sidecars.SUFFIXES, captions.suffix.lower() or ".txt")

    def is_read(name: str) -> bool:
        return is_image_name(name) or name.lower().endswith(suffixes)

    digests = []
    for folder in dict.fromkeys(path.resolve() for path in (captions, images) if path.is_dir()):
        names = filter(is_read, files_in(folder, lambda _: None, _is_phicaps))
        digests.append(_statuses(f"{folder}/{name}" for name in names))
    if captions.is_file():  # The other splits' files, and lists of names, lie beside it.
        alike = (captions.suffix.lower(), ".txt")
        folder = captions.parent.resolve()
        beside = (name for name in sorted(os.listdir(folder)) if name.lower().endswith(alike))
        digests.append(_statuses(f"{folder}/{name}" for name in beside))
    return cache_key(digests)


def _is_phicaps(folder: str, files: list[str]) -> bool:
    """Runs and the cache may lie below a data set's root, and change without changing the set."""
    return ("run.json" in files and "config.yaml" in files) or Path(folder) == cache_root()


def _statuses(paths: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            digest.update(b"absent\0")
            continue
        facts = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        digest.update(f"{path}\0{facts}".encode(errors="surrogatepass"))
    return digest.hexdigest()


def _is_current(file: Path) -> bool:
    """Checks what the survey cannot: files that lie elsewhere, and shards that had failed."""
    if not (file.exists() and _elsewhere_file(file).exists()):
        return False
    notes = _notes(read_table(file))
    damaged = list(map(Path, notes["damaged"]))
    if len(index_all(damaged)) < len(damaged):
        return False
    return bool(_statuses(_elsewhere(file)) == notes["elsewhere"])


def _elsewhere_file(file: Path) -> Path:
    return file.with_suffix(".elsewhere.arrow")


def _elsewhere(file: Path) -> Iterator[str]:
    column = read_table(_elsewhere_file(file))["path"]
    return (text_at(column, row) for row in range(len(column)))


def _store(captions: CaptionSet, file: Path) -> None:
    """All paths become absolute, so that jobs in any folder share the table."""
    import pyarrow

    here = os.getcwd()
    elsewhere = text_column(os.path.join(here, path) for path in captions.elsewhere)
    write_table(_elsewhere_file(file), pyarrow.record_batch({"path": elsewhere}))

    images = captions.images
    batch = images.table.batch.take(images.rows)
    listed = (text_at(batch["path"], row) for row in range(len(batch)))
    paths = text_column(os.path.join(here, path) for path in listed)
    ends = accumulate(map(len, captions.splits.values()), initial=0)
    notes = {
        "source": str(captions.source.absolute()),
        "splits": dict(zip(captions.splits, pairwise(ends), strict=True)),
        "problems": captions.problems,
        "split_by": captions.split_by,
        "comparable": captions.comparable,
        "files": captions.files,
        "first_pairs": [(str(path.absolute()), text) for path, text in captions.first_pairs],
        "damaged": [str(shard.absolute()) for shard in captions.damaged],
        "elsewhere": _statuses(_elsewhere(file)),
    }
    columns = {name: batch[name] for name in batch.schema.names} | {"path": paths}
    write_table(file, pyarrow.record_batch(columns, metadata={"notes": json.dumps(notes)}))


def _opened(file: Path) -> CaptionSet:
    batch = read_table(file)
    notes = _notes(batch)
    rows = {split: range(*ends) for split, ends in notes["splits"].items()}
    table = CaptionTable(batch, cache_key(file.name, notes), list(rows.values()))
    whole = Images(table, all_rows(len(batch)))
    splits = {split: whole[own.start : own.stop] for split, own in rows.items()}
    return CaptionSet(
        source=Path(notes["source"]),
        splits=splits,
        problems=notes["problems"],
        split_by=notes["split_by"],
        comparable=notes["comparable"],
        files=tuple(notes["files"]),
        first_pairs=tuple((Path(path), text) for path, text in notes["first_pairs"]),
        damaged=tuple(map(Path, notes["damaged"])),
    )


def _notes(batch: Any) -> Any:
    return json.loads(batch.schema.metadata[b"notes"])
