"""Finds the slips of English that a small model makes, above all around words that it was given."""

import re
from itertools import pairwise

from phicap.text.inflection import article
from phicap.text.tokens import tokenize
from phicap.text.word_groups import ATTRIBUTE_WORDS, NUMBERS

SEVERAL = "|".join([*NUMBERS[1:], "several", "many"])
PLURALS = "men|women|people|children"
PLURAL = rf"{PLURALS}|(?!(?:lens|canvas|series|christmas)\b)\w+[^siu ]s"
ADJECTIVES = "|".join(["and", *sorted(ATTRIBUTE_WORDS)])
AMOUNTS = "lots?|few|couple|pair|bunch|group|number|variety|herd|flock|crowd|dozen"
PHRASE_END = r"(?= (?:are|in|on|with|\w+ing)\b|$)"
DISAGREEMENTS = (
    rf"there is (?:{SEVERAL}|(?:some )?(?:{PLURALS}))",
    rf"there are (?:an?|one) (?!(?:\w+ )?(?:{AMOUNTS})\b)(?!.* and )\w+",
    rf"an? (?:(?:{ADJECTIVES}) )*(?:{PLURAL}){PHRASE_END}",
    # A compound such as "a two story house" has a singular after its number.
    rf"an? (?:{SEVERAL}) (?:\w+ )?(?:{PLURAL}){PHRASE_END}",
    rf"^(?:{SEVERAL}) (?:\w+ )?\w+ (?:is|has|stands|sits)",
    rf"^an? (?:(?!\b(?:and|another|{AMOUNTS}|{PLURAL})\b).)* each other",
    r"^(?:an?|one) (?!couple|family|group|team)\w+ are",
)
SYNONYMS = (
    *("tv|television", "donut|doughnut", "plane|airplane", "bike|bicycle", "couch|sofa"),
    *("fridge|refrigerator", "tub|bathtub", "cell ?phone", "surf ?board", "group of|crowd of"),
)
REPEATS = (
    *(rf"(?:{words})s?\b.* (?:{words})s?" for words in SYNONYMS),
    r"(?:an?|the) (?:an?|the)",
    r"top of top",
    r"(?P<word>\w+) (?:and )?(?P=word)",
    r"(?P<link>top of|front of|close up of|photo of|next to)\b.* (?P=link)",
)
SLIPS = re.compile("|".join(rf"\b(?:{slip})\b" for slip in (*DISAGREEMENTS, *REPEATS)))


def has_a_slip(text: str) -> bool:
    """Says whether a text has one of the slips that are known here. It may have others."""
    words = tokenize(text)
    has_wrong_article = any(x in ("a", "an") and x != article(y) for x, y in pairwise(words))
    return has_wrong_article or bool(SLIPS.search(" ".join(words)))
