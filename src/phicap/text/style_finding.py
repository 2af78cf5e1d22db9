"""Finds the house style of a set of captions, by peeling off what nearly all of them share."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence

from phicap.text.function_words import DETERMINERS, FUNCTION_WORDS
from phicap.text.house_style import WORD, Case, HouseStyle, Slot, peel, without_last_mark

NEARLY_ALL = 0.9
MOST_VALUES = 8  # A field such as "People: no" may take so many values.
FEWEST_BODIES = 10  # Among fewer distinct captions, anything would look like a frame.
LONGEST_PIECE = 200

_MARKS = r".,;:|!?()\[\]{}<>\"#=–—\n"
MARK = re.compile(f"[{_MARKS}]")
# A field reaches to a punctuation mark, and may vary. A word must be the same in every caption.
OPENING_FIELD = re.compile(rf"\A[^{_MARKS}]*[{_MARKS}]+\s*")
OPENING_WORD = re.compile(r"\A\S+\s+")
CLOSING_FIELD = re.compile(rf"\s*[{_MARKS}]+[^{_MARKS}]*\Z")
CLOSING_WORD = re.compile(r"\s+\S+\Z")
STARTS_A_PHRASE = DETERMINERS | {"one", "two", "three", "four", "several", "many"}


def find_style(captions: Sequence[str], known: Container[str], may_vary: bool) -> HouseStyle | None:
    """Returns the captions' style, or None if they are written as a model writes.

    `known` holds the words that the model knows. Unless `may_vary`, each slot has only one text.
    """
    values = MOST_VALUES if may_vary else 1
    bodies = list(map(without_last_mark, captions))
    if len(set(bodies)) < FEWEST_BODIES:
        return None

    openings = _peeled(bodies, values, at_end=False)
    while openings and not _can_end_an_opening(openings, bodies, known):
        openings.pop()
    bodies = list(map(HouseStyle(openings=tuple(openings)).body, bodies))
    closings = _peeled(bodies, values, at_end=True)
    while closings and not _can_begin_a_closing(closings[-1], known):
        closings.pop()
    bodies = list(map(HouseStyle(closings=tuple(closings)).body, bodies))

    last_marks = Counter(text.strip().removeprefix(without_last_mark(text)) for text in captions)
    case = _case(bodies)
    style = HouseStyle(
        openings=tuple(openings),
        closings=tuple(closings),
        last_mark=last_marks.most_common(1)[0][0],
        case=case,
        spellings={} if case == "upper" else _spellings(bodies),
        takes_a_noun=bool(openings or closings) and _most(_starts_a_phrase, bodies),
    )
    return None if style == HouseStyle() else style


def _peeled(bodies: list[str], values: int, at_end: bool) -> list[Slot]:
    """Returns the slots at one end of the captions, for as long as distinct bodies remain."""
    field, word = (CLOSING_FIELD, CLOSING_WORD) if at_end else (OPENING_FIELD, OPENING_WORD)
    slots: list[Slot] = []
    while True:
        ends = [body[-LONGEST_PIECE:] if at_end else body[:LONGEST_PIECE] for body in bodies]
        slot = _shared(ends, field, values) or _shared(ends, word, 1)
        bodies = [peel(body, slot, at_end)[0] for body in bodies]
        if not slot or len(set(bodies)) < FEWEST_BODIES:
            return slots
        slots.append(slot)


def _shared(texts: Sequence[str], piece: re.Pattern[str], values: int) -> Slot:
    """Returns the few pieces of which nearly every text has one, or nothing."""
    counts = Counter(found[0] for found in map(piece.search, texts) if found)
    common = {text: count for text, count in counts.most_common(values) if count > 1}
    return tuple(common) if sum(common.values()) >= NEARLY_ALL * len(texts) else ()


def _can_end_an_opening(openings: list[Slot], texts: list[str], known: Container[str]) -> bool:
    """A subject that all captions share, such as "a dog", is no frame. A trigger word is one."""
    last = openings[-1][0].strip().lower()
    if MARK.match(last[-1:]) or last not in known:
        return True
    bodies = list(map(HouseStyle(openings=tuple(openings)).body, texts))
    return _most(_starts_a_phrase, bodies)


def _can_begin_a_closing(slot: Slot, known: Container[str]) -> bool:
    """A closing may be "on a white background", but not the "car" of "a red car"."""
    first = slot[0].strip().lower()
    return bool(MARK.match(first)) or first not in known or first in FUNCTION_WORDS - DETERMINERS


def _starts_a_phrase(body: str) -> bool:
    return body.partition(" ")[0].lower() in STARTS_A_PHRASE


def _most(holds: Callable[[str], bool], texts: Sequence[str]) -> bool:
    return 2 * sum(map(holds, texts)) > len(texts)


def _case(bodies: Sequence[str]) -> Case:
    def has_capital(text: str) -> bool:
        return text[:1].isupper()

    if _most(str.isupper, bodies):
        return "upper"
    if not _most(has_capital, bodies):
        return "plain"
    later_words = [word for body in bodies for word in body.split()[1:]]
    return "title" if _most(has_capital, later_words) else "sentence"


def _spellings(bodies: Sequence[str]) -> dict[str, str]:
    """A body's first word is left out, because it may have a capital only for standing there."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for body in bodies:
        for word in WORD.findall(body)[1:]:
            counts[word.lower()][word] += 1
    usual = {word: spellings.most_common(1)[0][0] for word, spellings in counts.items()}
    return {word: spelling for word, spelling in usual.items() if spelling != word}
