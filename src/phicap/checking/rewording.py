"""Changes or drops the word that makes a claim, and keeps the sentence grammatical."""

import regex

from phicap.chunking.claims import Claim
from phicap.text import word_groups as groups
from phicap.text.inflection import article, plural, with_article

ARTICLE_BEFORE = regex.compile(r"\b(?P<first>[Aa])n? $")
JOINED_BEFORE = regex.compile(r"(?:,| and|, and| or) $")
JOINED_AFTER = regex.compile(r"(?:, and|,| and| or)? (?=\S)")
HANGS_ON_THE_NEXT = regex.compile(r"(?:-|\b(?:very|too|so|most|more|least|exactly|\w+ly) )$")
# Such words would no longer agree with a noun that became singular.
AGREES_WITH_MANY = regex.compile(r"\b(?:are|were|have|they|them|their|each|both|other|together)\b")
SAFE_AFTER_A_NOUN = regex.compile(
    r"$|,| (?:\w+ing|\w+ed|and|at|by|in|near|next|of|on|under|with)\b"
)


def reworded(sentence: str, claim: Claim, word: str) -> str | None:
    """Returns the sentence with `word` for the claim's, or None if more would have to change."""
    written = sentence[claim.start : claim.end]
    if claim.negated or not written:
        return None
    if claim.kind == "count" and ("one" in (claim.word, word) or word == groups.SEVERAL):
        return None  # The noun and its verb would have to follow.
    if claim.kind == "action" and not (written.endswith("ing") and word.endswith("ing")):
        return None
    if claim.names_a_thing:
        if written.lower() in groups.PRONOUNS:
            return None
        is_plural = written.lower().split()[-1] != claim.word.split()[-1]
        word = plural(word) if is_plural else word
    return with_words(sentence, claim.start, claim.end, word)


def without_modifier(sentence: str, claim: Claim) -> str | None:
    """Makes "a frisbee" of "a blue frisbee", and "a red bus" of "a red and white bus"."""
    before = sentence[: claim.start]
    after = JOINED_AFTER.match(sentence, claim.end)
    if claim.start == claim.end or after is None or HANGS_ON_THE_NEXT.search(before):
        return None
    if claim.kind == "count" and claim.word == "one" and not ARTICLE_BEFORE.search(before):
        return with_words(sentence, claim.start, claim.end, article(sentence[after.end() :]))
    joint = JOINED_BEFORE.search(before)
    # In "a cup and white plates", the "and" joins two things and stays.
    if joint and after[0] == " ":
        kept = before[: joint.start()]
        if kept.split()[-1].lower() in groups.ATTRIBUTE_WORDS:
            return kept + sentence[claim.end :]
    return with_words(sentence, claim.start, after.end(), "")


def as_one(sentence: str, claim: Claim, start: int, phrase: str) -> str | None:
    """Makes "a boat" of "three boats", which is the `phrase` at `start`."""
    end = start + len(phrase)
    if AGREES_WITH_MANY.search(sentence) or not SAFE_AFTER_A_NOUN.match(sentence, end):
        return None
    words = phrase.lower().split()
    several = plural(claim.thing).split()
    is_counted = claim.start == start and claim.end > start
    if not (is_counted or words[0] in ("some", "several", "many")):
        return None
    if words[-len(several) :] != several:
        return None
    adjectives = phrase.split()[1 : -len(several)]
    return with_words(sentence, start, end, with_article(" ".join([*adjectives, claim.thing])))


def with_words(sentence: str, start: int, end: int, words: str) -> str:
    """Replaces a stretch of a sentence, and makes "a" or "an" and a capital fit what follows."""
    before = sentence[:start]
    rest = words + sentence[end:]
    if match := ARTICLE_BEFORE.search(before):
        before = f"{before[: match.start()]}{match['first']}{article(rest)[1:]} "
    if not before.strip() and sentence[start : start + 1].isupper():
        rest = rest[:1].upper() + rest[1:]
    return before + rest
