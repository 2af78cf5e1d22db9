"""Refusing other languages where phicap knows only English."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from phicap.chunking.tagger import bundled_tagger
from phicap.errors import PhicapError
from phicap.text.tokens import tokenize

CAPTIONS_SAMPLED = 200
KNOWN_SHARE = 0.75
"""A text is taken for English, untested, if the chunker knows this share of its words."""
LEAST_ODDS = 0.01
"""Below these odds of English against the likeliest language, a text is not English.

They are low because a short English caption often loses narrowly.
"""
WITHOUT_CHUNKER = "Use model=flat or model=transformer, which need no chunker."
TRANSLATE = "Translate the captions into English first."


def other_language(text: str) -> str | None:
    """Returns the text's language code if it is clearly not English, and otherwise None."""
    words = [word for word in tokenize(text) if not word.isdigit()]
    lexicon = bundled_tagger().lexicon
    if sum(word in lexicon for word in words) >= KNOWN_SHARE * len(words):
        return None
    ranked = _identifier().rank(text)
    language, chance = ranked[0]
    return str(language) if dict(ranked)["en"] < LEAST_ODDS * chance else None


def require_english(captions: Sequence[str], what: str, way_on: str) -> None:
    """Refuses captions of which half or more are in another language."""
    sample = captions[:: 1 + len(captions) // CAPTIONS_SAMPLED]
    others = [caption for caption in sample if other_language(caption)]
    if others and 2 * len(others) >= len(sample):
        raise PhicapError(not_english(others[0], what, way_on))


def not_english(caption: str, what: str, way_on: str) -> str:
    """Returns the message that `what` cannot read `caption`, followed by the advice `way_on`."""
    return (
        f"{what} reads only English, but {caption[:60]!r} seems to be in the language "
        f"{other_language(caption)!r}. {way_on}"
    )


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
