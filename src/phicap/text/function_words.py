"""English words that name nothing by themselves. All others are content words."""

from phicap.text.tokens import has_words

DETERMINERS = frozenset("a an the this that these those my your his her its our their some".split())
AUXILIARIES = frozenset("is are was were who that".split())
"""These stand between a noun and its verb, and add nothing: "a dog that is running"."""
FUNCTION_WORDS = DETERMINERS | frozenset(
    """
    each one another other he she it they him them s who which there
    is are was were be being been has have had
    and or but as while
    about above across against along around at behind below beside between by down for from
    in inside into near next of off on onto out outside over through to toward towards under up with
    front top
    """.split()  # The last two are parts of prepositions: "in front of", "on top of".
)


def is_content_word(word: str) -> bool:
    return has_words(word) and word.lower() not in FUNCTION_WORDS
