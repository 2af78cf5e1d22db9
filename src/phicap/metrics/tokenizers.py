"""The tokenizers that cut captions for scoring, and a warning for one that does not fit."""

from collections.abc import Callable, Sequence

import regex

from phicap.metrics.ptb import ptb_tokenize
from phicap.text.tokens import tokenize

TEXTS_LOOKED_AT = 500
MOST_UNFIT = 0.2
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# A run without spaces that is too long to be one word: five Han or Hiragana characters, or twelve
# letters of any unspaced script.
_SENTENCE = regex.compile(rf"[\p{{Han}}\p{{Hiragana}}]{{5}}|(?:{_UNSPACED}\pM*){{12}}")
_WRITTEN = regex.compile(r"[\pL\pM]")


def _words(text: str) -> str:
    return " ".join(tokenize(text))


def _characters(text: str) -> str:
    return " ".join(regex.findall(r"\X", "".join(tokenize(text))))


TOKENIZERS: dict[str, Callable[[str], str]] = {
    "ptb": ptb_tokenize,
    "words": _words,
    "characters": _characters,
}


def unfit(tokenizer: str, texts: Sequence[str]) -> str | None:
    """Returns a warning if the tokenizer does not find the words of these texts, or else None."""
    sample = texts[:: 1 + len(texts) // TEXTS_LOOKED_AT]
    foreign = [text for text in sample if not text.isascii()]
    most = MOST_UNFIT * len(sample)
    if tokenizer != "characters" and sum(map(_is_unspaced, foreign)) > most:
        return (
            "The captions have no spaces, so each counts as one word or a few, and the scores mean "
            "nothing. To score by characters, set data.score_tokenizer=characters"
        )
    if tokenizer == "ptb" and sum(map(_loses_letters, foreign)) > most:
        return (
            "pycocoevalcap's tokenizer drops letters of this script and cuts its words apart, so "
            "the scores mean little. To keep them whole, set data.score_tokenizer=words"
        )
    return None


def _is_unspaced(text: str) -> bool:
    """Returns whether the text is written without spaces between its words."""
    return bool(_SENTENCE.search(text) or regex.fullmatch(rf"(?:{_UNSPACED}|\pM|\pP){{3,}}", text))


def _loses_letters(text: str) -> bool:
    """Returns whether pycocoevalcap's tokenizer drops some of the text's letters."""
    return len(_WRITTEN.findall(ptb_tokenize(text))) < len(_WRITTEN.findall(text))
