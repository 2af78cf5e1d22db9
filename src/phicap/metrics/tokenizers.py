"""How captions are cut for scoring, and when pycocoevalcap's way means nothing."""

from collections.abc import Callable, Sequence

import regex

from phicap.metrics.ptb import ptb_tokenize
from phicap.text.tokens import tokenize

TEXTS_LOOKED_AT = 500
MOST_UNFIT = 0.2
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# A longer run of such a script than any word is: characters, or the letters of Thai and its like.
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
    """A warning, if that tokenizer does not find the words of these texts."""
    sample = texts[:: 1 + len(texts) // TEXTS_LOOKED_AT]
    foreign, most = [x for x in sample if not x.isascii()], MOST_UNFIT * len(sample)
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
    return bool(_SENTENCE.search(text) or regex.fullmatch(rf"(?:{_UNSPACED}|\pM|\pP){{3,}}", text))


def _loses_letters(text: str) -> bool:
    return len(_WRITTEN.findall(ptb_tokenize(text))) < len(_WRITTEN.findall(text))
