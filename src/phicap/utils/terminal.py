"""Keeping users' text from acting on a terminal."""

import re

# The control characters, and the marks that reorder or break a line. Zero-width joiners are not
# among them, because they are part of words.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_IN_TEXT = re.compile(f"[{_UNSAFE}]")
_IN_FIELD = re.compile(rf"[\t\n{_UNSAFE}]")


def printable(text: str) -> str:
    """Spells out control characters, as in `\\x1b`. Tabs and line breaks stay."""
    return _IN_TEXT.sub(_spelled, text)


def printable_field(text: object) -> str:
    """Spells out control characters, tabs and line breaks.

    A name then cannot pass for a column or a row of the output.
    """
    return _IN_FIELD.sub(_spelled, str(text))


def _spelled(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
