"""The error that a user can mend."""

from collections.abc import Sequence


class PhicapError(Exception):
    """A wrong call or unusable input. The message names the place, the cause and the fix."""


class ImageError(PhicapError):
    """An image that cannot be read."""


class DivergedError(PhicapError):
    """A loss that is no longer a number."""


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few of `names`, for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
