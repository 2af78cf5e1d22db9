"""English's articles and plurals, by spelling, with the commonest exceptions."""

import re
from collections.abc import Iterator

VOWEL_SOUND = re.compile(r"(?!uni[cfotv]|u[bkrst][aeiou]|eu|ew|one\b)[aeiou]|hour|heir|x-", re.I)
ENDINGS = {"s": "", "es": "", "ies": "y", "ives": "ife", "ves": "f", "men": "man"}
ENDINGS |= {"children": "child", "geese": "goose", "mice": "mouse", "teeth": "tooth"}
IRREGULAR_PLURALS = {
    "child": "children",
    "foot": "feet",
    "fungus": "fungi",
    "goose": "geese",
    "man": "men",
    "mouse": "mice",
    "person": "people",
    "sis": "ses",
    "tooth": "teeth",
}
"""These are endings, so "woman" and "oasis" are covered too."""
PLURAL_IN_VES = re.compile("(kni|cal|el|hal|hoo|lea|loa|scar|shea|thie|whar|wol)fe?$")
OWN_PLURALS = ("aircraft", "bison", "chassis", "deer", "fish", "moose", "salmon", "sheep")
ONLY_LOOK_IRREGULAR = ("caiman", "doberman", "human", "mongoose", "ottoman", "shaman", "talisman")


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
    if noun.endswith(OWN_PLURALS):
        return noun
    for singular, irregular in IRREGULAR_PLURALS.items():
        if noun.endswith(singular) and not noun.endswith(ONLY_LOOK_IRREGULAR):
            return noun.removesuffix(singular) + irregular
    if PLURAL_IN_VES.search(noun):
        return re.sub("fe?$", "ves", noun)
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search("([sxz]|[cs]h|ato|torpedo)$", noun) else "s")


def participles(verb: str) -> list[str]:
    """Returns all that a verb's form in "-ing" could be, words or not. The likeliest is first."""
    if verb.endswith("ing"):
        return [verb]
    forms = []
    for stem in singulars(verb):
        forms += [stem + stem[-1] + "ing", re.sub("ie$", "y", stem).removesuffix("e") + "ing"]
    return forms[::-1]
