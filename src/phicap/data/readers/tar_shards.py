"""WebDataset's shards, as img2dataset writes them: tar files of `KEY.jpg` and `KEY.txt`."""

import re
from itertools import groupby
from pathlib import Path

from phicap.data.captions import problem
from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.cells import captions_in
from phicap.data.readers.columns import ColumnNames
from phicap.data.readers.embedded import add_photo, whole_shards
from phicap.data.shards.index import index_of
from phicap.data.shards.members import Embedded, Member
from phicap.data.shards.tar import RECORD_SUFFIX, TEXT_SUFFIXES, sample_key
from phicap.data.structure import Structure
from phicap.errors import PhicapError
from phicap.utils.files import parse_json
from phicap.utils.limits import require_caption


def tar_set(path: Path) -> tuple[Path, str]:
    """Returns a key that all shards of one set share. Their names differ only in numbers."""
    return path.parent, re.sub(r"\d+", "0", path.name)


def read_tar_shards(path: Path, named: ColumnNames, is_test: bool) -> Listing:
    """Reads a tar file, and the other shards of its set that lie beside it."""
    siblings = sorted(file for file in path.parent.iterdir() if tar_set(file) == tar_set(path))
    shards = siblings if path in siblings else [path]
    listing = Listing(path, Structure("tar", named, shards=shards), columns="WebDataset's shards")
    damaged = []
    for shard in whole_shards(listing):
        damaged += _add_samples(shard, named, listing)
    if damaged and not listing.images:
        raise PhicapError(f"{path.parent}/{damaged[0]}.")
    listing.problems += problem("Samples that are damaged, which are left out", damaged)
    if not (is_test or any(image.captions for image in listing.images)):
        raise NotCaptions(f"{path} has no photos with a .txt, or with a caption in their .json.")
    return listing


def _add_samples(shard: Path, named: ColumnNames, listing: Listing) -> list[str]:
    """Adds a shard's samples to `listing`. Returns the damaged ones, each with the cause."""
    damaged = []
    for key, members in groupby(index_of(shard).members(), lambda x: sample_key(x.stored_name)):
        place = f"{shard.name}, {key}"
        sample = list(members)
        try:
            captions = _captions(sample, named, listing, place)
            require_caption(max(captions, key=len, default=""), place)
        except PhicapError as error:
            damaged.append(str(error).rstrip("."))
            continue
        photos = [Embedded(shard, member) for member in sample if member.digest]
        for photo in photos:
            add_photo(listing, place, photo, [], captions, None)
        if captions and not photos:
            damaged.append(f"{place}: it has no photo")
    return damaged


def _captions(sample: list[Member], named: ColumnNames, listing: Listing, place: str) -> list[str]:
    """Returns a sample's captions.

    They come from its text file, or from its JSON if it has no text or the user has named a key.
    """
    texts = [x.text or b"" for x in sample if x.stored_name.lower().endswith(TEXT_SUFFIXES)]
    records = [x.text or b"" for x in sample if x.stored_name.lower().endswith(RECORD_SUFFIX)]
    try:
        if texts and not (named.caption and records):
            text = texts[0].decode("utf-8-sig")
            return text.strip().splitlines() if named.parts == "several" else [text]
        fields = parse_json(records[0].decode("utf-8-sig"), Path(place)) if records else {}
    except UnicodeError as error:
        raise PhicapError(f"{place}: its caption is not UTF-8 text.") from error
    key = named.caption or "caption"
    is_there = isinstance(fields, dict) and key in fields
    return list(captions_in(fields[key], listing, place)) if is_there else []
