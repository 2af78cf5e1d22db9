"""WebDataset's shards, as img2dataset writes them: tar files of `KEY.jpg` and `KEY.txt`."""

import re
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath

from phicap.data.folders import is_image_name
from phicap.data.listing import Listing, NotCaptions, Unreadable
from phicap.data.readers.cells import captions_in
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.embedded import add_photo
from phicap.data.structure import Structure
from phicap.errors import PhicapError, first_line
from phicap.utils.files import parse_json
from phicap.utils.limits import MAX_FILE_BYTES, require_size

TEXT_SUFFIXES = (".txt", ".caption")
Sample = dict[str, bytes]
"""The files that share a key, by their names."""


def tar_set(path: Path) -> tuple[Path, str]:
    """Returns a key that all shards of one set share. Their names differ only in numbers."""
    return path.parent, re.sub(r"\d+", "0", path.name)


def read_tar_shards(path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a tar file, and the other shards of its set that lie beside it."""
    siblings = sorted(file for file in path.parent.iterdir() if tar_set(file) == tar_set(path))
    shards = siblings if path in siblings else [path]
    listing = Listing(path, Structure("tar", named, shards=shards), columns="WebDataset's shards")
    for shard in shards:
        for key, sample in samples_of(shard):
            place = f"{shard.name}, {key}"
            captions = _captions(sample, named, listing, place)
            for name in filter(is_image_name, sample):
                photo = {"bytes": sample[name], "path": name}
                add_photo(listing, place, photo, [], captions, None)
    if not (is_test or any(image.captions for image in listing.images)):
        raise NotCaptions(f"{path} has no photos with a .txt, or with a caption in their .json.")
    return listing


def samples_of(shard: Path) -> Iterator[tuple[str, Sample]]:
    """Yields each sample of a shard, after its key.

    A sample's files follow each other, and their names agree up to the first full stop.
    """

    def key(member: tarfile.TarInfo) -> str:
        name = PurePosixPath(member.name)
        return str(name.parent / name.name.partition(".")[0])

    try:
        with tarfile.open(shard) as archive:
            files = (
                member
                for member in archive
                if member.isfile() and PurePosixPath(member.name).name[0] != "."
            )
            for name, members in groupby(files, key):
                yield name, {member.name: _content(archive, member) for member in members}
    except (tarfile.TarError, EOFError) as error:
        raise Unreadable(f"Cannot read {shard} as a tar file: {first_line(error)}.") from error


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    require_size(member.size, MAX_FILE_BYTES, f"{archive.name!s}, {member.name},")
    file = archive.extractfile(member)
    return file.read() if file else b""


def _captions(sample: Sample, named: ColumnNames, listing: Listing, place: str) -> list[str]:
    """Returns a sample's captions.

    They come from its text file, or from its JSON if it has no text or the user has named a key.
    """
    where = f"{listing.source.parent}/{place}"
    texts = [name for name in sample if name.lower().endswith(TEXT_SUFFIXES)]
    records = [name for name in sample if name.lower().endswith(".json")]
    try:
        if texts and not (named.caption and records):
            text = sample[texts[0]].decode("utf-8-sig")
            return text.strip().splitlines() if named.parts == "several" else [text]
        fields = parse_json(sample[records[0]].decode("utf-8-sig"), Path(where)) if records else {}
    except UnicodeError as error:
        raise PhicapError(f"{where}: its caption is not UTF-8 text.") from error
    key = named.caption or "caption"
    is_there = isinstance(fields, dict) and key in fields
    return list(captions_in(fields[key], listing, where)) if is_there else []
