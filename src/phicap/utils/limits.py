"""Limits past which input is refused at once. `docs/own-data.md` lists them for users."""

from phicap.errors import PhicapError

GB = 10**9
MAX_PIXELS = 256_000_000  # A phone's largest photo has 200 million.
MAX_SIDE = 65_535  # JPEG's own limit. Resizing a longer strip would take gigabytes.
MAX_CAPTION_CHARACTERS = 10_000
MAX_CAPTION_FILE_BYTES = 1 * GB
MAX_FILE_BYTES = 2 * GB  # This holds for a photo, and for any text file without its own limit.
MAX_PHOTOS = 10_000_000
MAX_FEATURE_BYTES = 16 * GB
MAX_ARCHIVE_BYTES = 64 * GB  # An archive is an exported model.
MAX_ARCHIVE_FILES = 10_000
MAX_RUN_TEXT_BYTES = 200_000_000
MAX_BEAM = 1000
MAX_WIDTH = 8192
MAX_WORDS = 2000
MAX_INCLUDED_WORDS = 20
MAX_NOUNS = 50_000
MAX_NOUN_WORDS = 6
MAX_CAPTIONS_OF_AN_IMAGE = 50
MAX_REPORT_PHOTOS = 10_000


def require_caption(text: str, place: object) -> None:
    """Refuses a caption that is too long. `place` tells the user where it stands."""
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise PhicapError(
            f"{place}: a caption has {len(text):,} characters, and the limit is "
            f"{MAX_CAPTION_CHARACTERS:,}. It starts {text[:40]!r}."
        )


def require_size(size: int, limit: int, what: object) -> None:
    """Refuses a size in bytes that is over the limit. `what` names the thing for the user."""
    if size > limit:
        raise PhicapError(f"{what} takes {size:,} bytes, and the limit is {limit // GB} GB.")


def require_photo_count(count: int, source: object) -> None:
    """Refuses a data set as soon as it is known to have too many photos."""
    if count > MAX_PHOTOS:
        raise PhicapError(
            f"{source} has more than {MAX_PHOTOS:,} photos, which is the limit. Use a part of it."
        )
