"""English's articles and plurals, by spelling, with the commonest exceptions."""

import re
from collections.abc import Iterator

VOWEL_SOUND = re.compile(r"(?!uni[cfotv]|u[bkrst][aeiou]|eu|ew|one\b)[aeiou]|hour|heir|x-", re.I)
ENDINGS = {"s": "", "es": "", "ies": "y", "ives": "ife", "ves": "f", "men": "man"}
ENDINGS |= {"children": "child", "geese": "goose", "mice": "mouse", "teeth": "tooth"}


def article(word: str) -> str:
    return "an" if VOWEL_SOUND.match(word) else "a"


def with_article(noun: str) -> str:
    return f"{article(noun)} {noun}"


def is_plural(phrase: str) -> bool:
    is_one = phrase.lower().startswith(("a ", "an ")) or phrase.endswith(("ss", "us", "is"))
    return phrase.endswith("s") and not is_one


def singulars(noun: str) -> Iterator[str]:
    """Yields the noun itself, and then all that it could be the plural of, words or not."""
    yield noun
    for plural, singular in ENDINGS.items():
        # "Skies" is no plural of "ski".
        if noun.endswith(plural) and (plural != "es" or re.search("([sxzo]|[cs]h)es$", noun)):
            yield noun.removesuffix(plural) + singular
