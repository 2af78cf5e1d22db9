"""Cutting a phrase out of a sentence, wherever a grammatical sentence is left.

Each rule knows one place where English can do without a phrase. It gives up rather than guess, as
a lost sentence does less harm to a data set than a false one.
"""

from collections.abc import Sequence

import regex

from phicap.chunking.mentions import QUANTIFIERS, Mention
from phicap.text.inflection import is_plural, with_article

PREPOSITION = (
    "(?:(?:in front|on top|to the (?:left|right)|out|inside|full) of|(?:next|close) to|along with"
    "|such as|above|across|against|along|around|at|behind|below|beside|by|down|from|in|inside|into"
    "|near|of|on|onto|over|through|towards?|under|underneath|with)"
)
LIST_GAP = regex.compile(r" ?, |(?: ?,)? (?P<conjunction>and|or) ")
# After other words, "a man on a horse and a dog" would become "a man on a dog".
OPENS_A_LIST = regex.compile(r"(?:^|\b(?:with|of|as|like|are|is|has|have|\w+ing|\w+es)|:) ?$")
NEEDS_TWO = regex.compile(r"\b(?:between|both|either|neither) $", regex.IGNORECASE)
ENDS_A_LIST = regex.compile(rf"$| ?,| (?!of ){PREPOSITION} ")
AFTER_A_SUBJECT = regex.compile(rf"$| (?:{PREPOSITION}|\w+ing|\w+ed|can|is|are)\b")
LINK = regex.compile(rf"(?: ?,)?(?: (?P<verb>[a-z]+(?:ing|ed)))?(?P<preposition> {PREPOSITION})? $")
FINITE = regex.compile(
    r"\b(?:is|are|was|were|has|have|can|(?:appear|seem|feature|show|depict|capture|include"
    r"|contain|display|showcase|sit|stand|walk|run|lie|sleep|play|ride|hold|wait|look)s)\b"
)
NEEDS_NO_OBJECT = regex.compile(
    r"\b(?:sit(?:s|ting)?|stand(?:s|ing)?|l(?:ies|ying|aying)|walk(?:s|ing)|run(?:s|ning)"
    r"|sleep(?:s|ing)|rest(?:s|ing)|fl(?:ies|ying)|graz(?:es|ing)|pos(?:es|ing)|visible)$"
)
OPENING_ASIDE = regex.compile(r"(?:In addition to|Besides|Apart from) [^,]+, (?=\S)")
CLOSING_ASIDE = regex.compile(
    r", (?:likely|possibly|perhaps|probably|as well as|along with|including|such as|which|with"
    r"|adding|creating|giving|indicating|making|providing|suggesting) "
)


def cut_aside(sentence: str, place: int) -> str | None:
    """Cuts a remark that holds character `place`, as in "A cat sits, likely waiting for food"."""
    opening = OPENING_ASIDE.match(sentence)
    if opening and place < opening.end():
        rest = sentence[opening.end() :]
        return rest[0].upper() + rest[1:]
    starts = [aside.start() for aside in CLOSING_ASIDE.finditer(sentence) if aside.start() < place]
    has_a_clause = starts and FINITE.search(sentence, 0, starts[-1])
    return sentence[: starts[-1]] if has_a_clause else None


def cut_out(sentence: str, mentions: Sequence[Mention], at: int) -> str | None:
    """Returns a sentence without its mention `at`, or None if no rule allows the cut."""
    if mentions[at].negated:
        return None
    first, last = _list_around(sentence, mentions, at)
    items = mentions[first : last + 1]
    shorter = _cut_from_list(sentence, items, at - first) if first < last else None
    shorter = shorter or _cut_modifier(sentence, mentions, first, last)
    if shorter and sentence[0].isupper():
        return shorter[0].upper() + shorter[1:]
    return shorter


def _end(mention: Mention) -> int:
    return mention.start + len(mention.text)


def _list_around(sentence: str, mentions: Sequence[Mention], at: int) -> tuple[int, int]:
    """Returns the first and last mention of the list "A, B and C" that holds mention `at`.

    Both are `at` if it is in no list.
    """

    def gap_after(place: int) -> regex.Match[str] | None:
        if not 0 <= place < len(mentions) - 1:
            return None
        return LIST_GAP.fullmatch(sentence, _end(mentions[place]), mentions[place + 1].start)

    def is_comma(gap: regex.Match[str] | None) -> bool:
        return gap is not None and not gap["conjunction"]

    before = gap_after(at - 1)
    last = at
    if before is None or is_comma(before):
        while is_comma(gap_after(last)):
            last += 1
        if gap_after(last) is None:
            return at, at
        last += 1
    first = last - 1
    while is_comma(gap_after(first - 1)):
        first -= 1
    return first, last


def _cut_from_list(sentence: str, items: Sequence[Mention], at: int) -> str | None:
    """Makes "a cup and a spoon" of "a cup, a dog and a spoon"."""
    before = sentence[: items[0].start]
    after = sentence[_end(items[-1]) :]
    if NEEDS_TWO.search(before) or not (ENDS_A_LIST if before else AFTER_A_SUBJECT).match(after):
        return None
    # The first item may only end a clause, as in "On the table, a cup and a dog".
    is_sure = OPENS_A_LIST.search(before)
    if not is_sure and (at == 0 or len(items) > 2):
        return None
    texts = [item.text for item in items]
    if at == 0:
        texts[1] = _with_determiner_of(texts[0], texts[1])
    del texts[at]
    if len(texts) == 1 and not _is_many(texts[0]):
        after = after if before else regex.sub(r"\bare\b", "is", after, count=1)
        before = regex.sub(r"(?<=\b[Tt]here )are\b(?= $)", "is", before)
    last_gap = sentence[_end(items[-2]) : items[-1].start]
    last_gap = last_gap if len(texts) > 2 else last_gap.lstrip(" ,").join([" ", ""])
    listed = texts[0] if len(texts) == 1 else ", ".join(texts[:-1]) + last_gap + texts[-1]
    return before + listed + after


def _is_many(phrase: str) -> bool:
    return is_plural(phrase) or phrase.endswith(("people", "men", "children"))


def _with_determiner_of(first: str, second: str) -> str:
    """Returns the second item with the determiner that it shared, as in "a fork and knife"."""
    determiner = first.split()[0].lower()
    if second.split()[0].lower() in QUANTIFIERS or _is_many(second):
        return second
    if determiner in ("a", "an"):
        return with_article(second)
    return f"{determiner} {second}" if determiner in ("the", "his", "her", "their") else second


def _cut_modifier(sentence: str, mentions: Sequence[Mention], at: int, last: int) -> str | None:
    """Cuts "with a dog" or "holding a bat", and what follows, since that may describe the phrase.

    Only the subject's verb cannot, so "A man with a dog sits" keeps it. The modifier's object runs
    from mention `at` to mention `last`.
    """
    link = LINK.search(sentence[: mentions[at].start])
    if at == 0 or link is None or not (link["verb"] or link["preposition"]):
        return None
    keeps_verb = link["verb"] and link["preposition"] and NEEDS_NO_OBJECT.search(link["verb"])
    before = sentence[: link.end("verb") if keeps_verb else link.start()]
    after = sentence[_end(mentions[last]) :]
    previous = mentions[at - 1]
    follows_a_thing = len(before) == _end(previous) and previous.noun
    if not (follows_a_thing or NEEDS_NO_OBJECT.search(before)):
        return None
    is_subject = follows_a_thing and previous.start == 0
    if is_subject and FINITE.match(after, 1) and not link["verb"]:
        return before + after
    if FINITE.search(before):
        return before
    # Without its verb, "The dog is here" would leave no sentence, nor "Near a tree, a dog" a thing.
    return before if mentions[0].start == 0 and not FINITE.search(after) else None
