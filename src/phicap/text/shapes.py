"""What a text looks like: a sentence, a single word or a number."""

import regex

# These scripts put no spaces between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_PROSE = regex.compile(rf"\pL\S*\s+\S+\s+\S*\pL|{_UNSPACED}{{5}}")
_SEVERAL_WORDS = regex.compile(rf"\S\s+\S|{_UNSPACED}{{3}}")
_NUMBERS = regex.compile(r"\PL*\pN\PL*(?:[eE][-+]?\pN+)?")


def is_prose(text: str) -> bool:
    """Says whether a text has three words or more."""
    return _PROSE.search(text) is not None


def is_single_word(text: str) -> bool:
    return bool(text.strip()) and _SEVERAL_WORDS.search(text) is None


def is_number(text: str) -> bool:
    """Says whether a text is a number, or several numbers as in a box or a list of token ids."""
    return _NUMBERS.fullmatch(text) is not None
