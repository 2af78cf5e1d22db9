"""The phrases that section V-A's relations make of CoreNLP's dependencies, mistakes included.

CoreNLP's collapsed and cc-processed dependencies are a graph, in which a word can have several
governors. `dependencies.py` reads the trees of newer parsers, and mends some of those mistakes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from phicap.chunking.pair import Span

SELECTED = {"det", "nummod", "amod", "compound", "nmod:of", "nmod:poss"}
MARKERS = {"of", "'s", "'"}  # These mark the last two relations, and are part of the phrase.
JOINERS = {"and", "or", "&", ","}  # A phrase reaches across them: "a red , white and blue kite".


class Triplet(NamedTuple):
    """The paper's <relation (governor, dependent)>. Words are counted from 0."""

    relation: str
    governor: int
    dependent: int


def linked_spans(
    words: Sequence[str], tags: Sequence[str], triplets: Sequence[Triplet]
) -> list[Span]:
    """Returns the runs of two or more consecutive words that the selected relations link."""
    words = [word.lower() for word in words]
    groups = _groups(len(words), _selected(words, tags, triplets))
    spans: list[Span] = []
    for place, group in enumerate(groups):
        if words[place] in JOINERS:
            continue
        if spans and groups[spans[-1][0]] == group:
            spans[-1] = (spans[-1][0], place + 1)
        else:
            spans.append((place, place + 1))
    return [(start, end) for start, end in spans if end - start > 1]


def _selected(
    words: Sequence[str], tags: Sequence[str], triplets: Sequence[Triplet]
) -> Iterator[Triplet]:
    modifiers = {triplet.dependent for triplet in triplets if triplet.relation == "amod"}
    marked = {x.dependent for x in triplets if x.relation in ("nmod:of", "nmod:poss")}
    for triplet in triplets:
        relation, governor, dependent = triplet
        # An adverb counts only where it modifies an adjective, as in "dimly lit room".
        is_adjective = governor in modifiers or tags[governor].startswith("JJ")
        is_marker = governor in marked and words[dependent] in MARKERS
        if (
            relation in SELECTED
            or (relation == "advmod" and is_adjective)
            or (relation == "case" and is_marker)
        ):
            yield triplet


def _groups(length: int, triplets: Iterable[Triplet]) -> list[int]:
    """Returns a number for each word. Words that a chain of triplets links get the same."""
    groups = list(range(length))
    for _, governor, dependent in triplets:
        kept, merged = groups[governor], groups[dependent]
        groups = [kept if group == merged else group for group in groups]
    return groups
