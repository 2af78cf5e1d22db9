"""What the HTML reports share: one file that loads nothing, in which all text is escaped."""

import base64
import io
from importlib import resources
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from phicap.data.images import open_reduced
from phicap.errors import ImageError, PhicapError
from phicap.text.caption import Box
from phicap.utils.files import replacing, require_writable_folder
from phicap.utils.sharing import without_folders

PAGE_SUFFIXES = (".html", ".htm")
FIGURE_CREATOR = "phicap compare --curves"
LARGEST_FIGURE_BYTES = 20_000_000
SIDES = (720, 560, 440, 340, 260, 200, 140, 100)
# A page's photos share `PHOTO_BYTES`, counted before base64 adds a third. Each is allowed at least
# `LEAST_BYTES`, so a page with very many photos grows beyond that.
PHOTO_BYTES = 24_000_000
LEAST_BYTES, MOST_BYTES = 24_000, 120_000


def require_writable(
    path: Path, flag: str = "--report", suffixes: tuple[str, ...] = PAGE_SUFFIXES
) -> None:
    """Refuses a path that cannot be written, or that holds a file which phicap did not write."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise PhicapError(
            f"{flag} takes the name of a file to write, FILE{suffixes[0]}, not {path}."
        )
    require_writable_folder(path)
    if path.exists() and not _is_replaceable(path):
        raise PhicapError(
            f"{path} is there already, and phicap did not write it. "
            f"Give {flag} another name, or delete that file."
        )


def _is_replaceable(path: Path) -> bool:
    """Returns whether the file is empty, or is a page or a figure that phicap wrote.

    A page is known by its first lines, and a figure by the creator in its metadata.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(LARGEST_FIGURE_BYTES).replace(b"\r\n", b"\n")
    template = resources.files(__package__).joinpath("pages/base.html").read_text("utf-8")
    if path.suffix.lower() in PAGE_SUFFIXES:
        return not start or start.startswith(template.partition("<title>")[0].encode())
    return not start or FIGURE_CREATOR.encode() in start


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fills a template of `pages/` with `values`, and writes the page atomically."""
    pages = Environment(
        loader=PackageLoader(__package__, "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["without_folders"] = without_folders
    require_writable(path)  # The command checked at its start, but a file may have appeared since.
    # Errors are escaped, because a photo's file name need not be valid text.
    with (
        replacing(path.resolve()) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(pages.get_template(template).generate(values))


def place_in_percent(box: Box, size: tuple[int, int]) -> Box:
    """Returns the box's left, top, width and height, in percent of an image of that size."""
    width, height = size
    sides = (width, height, width, height)
    left, top, right, bottom = (100 * edge / side for edge, side in zip(box, sides, strict=True))
    return round(left, 1), round(top, 1), round(right - left, 1), round(bottom - top, 1)


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def bytes_per_photo(photos_on_page: int) -> int:
    return min(max(PHOTO_BYTES // photos_on_page, LEAST_BYTES), MOST_BYTES)


def thumbnail(photo: str | Path, allowed: int) -> str | None:
    """Returns the photo as the URL of a small JPEG, or None if it cannot be opened.

    The JPEG has no metadata, and is as large as the `allowed` bytes let it be.
    """
    try:
        image, _ = open_reduced(photo, SIDES[0])
    except ImageError:
        return None
    image.info = {}
    for side in SIDES:
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        file = io.BytesIO()
        image.save(file, "JPEG", quality=75, optimize=True)
        if file.tell() <= allowed:
            break
    return data_url("image/jpeg", file.getvalue())
