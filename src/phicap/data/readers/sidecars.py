"""A text file beside each image, with a caption on each line, or one description in several."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.listing import Listing, read_caption_text
from phicap.data.names import clean_name
from phicap.data.readers.columns import ColumnNames
from phicap.data.structure import Structure
from phicap.errors import PhicapError

SUFFIXES = (".txt", ".caption")
# Signs that a file's lines are the parts of one text.
SECOND_SENTENCE = re.compile(r"[a-z]{3}[.!?][\"']? +[A-Z]")
CONTINUATION = re.compile(r"(It|Its|They|Their|Overall|In the (back|fore)ground)\b|\*\*|#+ ")


def find_sidecars(photos: Sequence[str], files: Sequence[str]) -> dict[str, dict[str, str]]:
    """Returns, for each suffix that occurs, each photo's text file: `dog.jpg.txt` or `dog.txt`."""
    sidecars: dict[str, dict[str, str]] = defaultdict(dict)
    for suffix in SUFFIXES:
        by_stem = {
            clean_name(file[: -len(suffix)]): file
            for file in files
            if file.lower().endswith(suffix)
        }
        if not by_stem:
            continue
        for photo in photos:
            name = clean_name(photo)
            texts = [by_stem[stem] for stem in (name, name.rpartition(".")[0]) if stem in by_stem]
            if len(texts) > 1:
                raise PhicapError(
                    f"The captions of {photo} may be {texts[0]} or {texts[1]}. Keep one."
                )
            if texts:
                sidecars[suffix][photo] = texts[0]
    return sidecars


def read_sidecars(folder: Path, sidecars: dict[str, str], encoding: str | None) -> Listing:
    """Reads each line of each photo's text as a caption. `join_paragraphs` may join them later."""
    structure = Structure("sidecars", sidecars=sidecars)
    listing = Listing(folder, structure, columns="a text beside each photo")
    for photo, file in sidecars.items():
        lines = read_caption_text(folder / file, encoding).split("\n")
        listing.add(file, photo, filter(str.strip, lines))
    return listing


def join_paragraphs(listing: Listing, named: ColumnNames) -> None:
    """Makes one caption of each file, if the files' lines are paragraphs of one description."""
    several = [image for image in listing.images if len(image.captions) > 1]
    if not several or named.parts == "several" or (named.version == 1 and not named.parts):
        return
    running = [image for image in several if is_one_text(image.captions)]
    if not named.parts and len(running) <= len(several) / 4:
        return
    if not named.parts and len(running) < len(several) * 3 / 4:
        raise PhicapError(
            f"{listing.source}: the lines of the texts beside the photos, such as that of "
            f"{running[0].name}, may be captions or paragraphs. Set data.parts=several if each "
            "line is a caption, or data.parts=one if each file is."
        )
    for image in several:
        image.captions = listing.checked(image.name, [" ".join(image.captions)])
    listing.problems.append(
        "Each text's lines are read as one caption. With data.parts=several, each line is a caption"
    )


def is_one_text(lines: list[str]) -> bool:
    """Says whether a text's lines look like the parts of one description."""
    is_wrapped = lines[-1].endswith(".") and lines[0][-1] not in ".!?" and lines[1][0].islower()
    has_paragraph = any(map(SECOND_SENTENCE.search, lines))
    return is_wrapped or has_paragraph or any(map(CONTINUATION.match, lines[1:]))
