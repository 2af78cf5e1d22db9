"""English's articles and plurals, by spelling, with the commonest exceptions."""

import re
from collections.abc import Iterator

VOWEL_SOUND = re.compile(r"(?!uni[cfotv]|u[bkrst][aeiou]|eu|ew|one\b)[aeiou]|hour|heir|x-", re.I)
ENDINGS = {"s": "", "es": "", "ies": "y", "ives": "ife", "ves": "f", "men": "man"}
ENDINGS |= {"children": "child", "geese": "goose", "mice": "mouse", "teeth": "tooth"}
IRREGULAR_PLURALS = {"person": "people", "child": "children", "goose": "geese", "mouse": "mice"}
IRREGULAR_PLURALS |= {"knife": "knives", "shelf": "shelves", "leaf": "leaves", "foot": "feet"}
IRREGULAR_PLURALS |= {
    "man": "men",
    "tooth": "teeth",
    "sheep": "sheep",
    "deer": "deer",
    "fish": "fish",
}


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
    for ending, singular in ENDINGS.items():
        # "Skies" is no plural of "ski".
        if noun.endswith(ending) and (ending != "es" or re.search("([sxzo]|[cs]h)es$", noun)):
            yield noun.removesuffix(ending) + singular


def plural(noun: str) -> str:
    for singular, irregular in IRREGULAR_PLURALS.items():
        if noun.endswith(singular) and noun != "human":
            return noun.removesuffix(singular) + irregular
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search("([sxz]|[cs]h|ato)$", noun) else "s")


def participles(verb: str) -> list[str]:
    """Returns all that a verb's form in "-ing" could be, words or not. The likeliest is first."""
    if verb.endswith("ing"):
        return [verb]
    forms = []
    for stem in singulars(verb):
        forms += [stem + stem[-1] + "ing", re.sub("ie$", "y", stem).removesuffix("e") + "ing"]
    return forms[::-1]
