"""How people use words in captions: which claims are usual, and which words go together."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from phicap.chunking.claims import Claim
from phicap.text import word_groups as groups

SMOOTHING = 10
"""A context's counts are mixed with so many claims from all contexts."""
RIVAL_VERBS = 8
RIVAL_NUMBERS = groups.NUMBERS[:5]
Context = str


def contexts(claim: Claim) -> list[Context]:
    """Returns the contexts in which a claim's word is counted. The first is its kind alone."""
    if claim.kind in ("object", "scene"):
        return [claim.kind]
    parts = [f"of {claim.thing}"]
    if claim.kind in ("action", "relation"):
        parts += [f"to {claim.other}", f"of {claim.thing} to {claim.other}"]
    if claim.kind == "relation":
        parts += [f"by {claim.verb}", f"by {claim.verb} to {claim.other}"]
    return [claim.kind, *(f"{claim.kind} {part}" for part in parts)]


@dataclass(frozen=True)
class Usage:
    counts: dict[Context, dict[str, int]]
    companions: dict[str, list[str]]
    """For each word, those that other people often wrote of the same photo."""
    substitutes: dict[str, list[str]]
    """For each noun, those that can name the same thing, as "couch" and "furniture" do a sofa."""

    def usualness(self, claim: Claim) -> list[float]:
        """Returns the log probability of the claim's word, in each of its contexts."""
        general, *narrower = contexts(claim)
        overall = (self._count(general, claim.word) + 0.5) / self._totals[general]
        shares = [
            (self._count(context, claim.word) + SMOOTHING * overall)
            / (self._totals[context] + SMOOTHING)
            for context in narrower
        ]
        return [math.log(share) for share in (overall, *shares)]

    def go_together(self, first: str, second: str) -> bool:
        """Says whether one word is no reason to doubt the other, as with "ski" and "snow"."""
        shares_a_word = not set(first.split()).isdisjoint(second.split())
        return shares_a_word or (first, second) in self._pairs or (second, first) in self._pairs

    def may_be_one(self, first: str, second: str) -> bool:
        """Says whether two nouns can name one thing, so that neither is the other's rival."""
        shares_a_word = not set(first.split()).isdisjoint(second.split())
        is_listed = second in self.substitutes.get(first, ())
        return shares_a_word or is_listed or first in self.substitutes.get(second, ())

    def are_of_a_kind(self, first: str, second: str) -> bool:
        """Says whether two nouns have a broader name in common, as a banana and a carrot do."""
        broader = set(self.substitutes.get(first, ()))
        return not broader.isdisjoint(self.substitutes.get(second, ()))

    def rivals(self, claim: Claim) -> list[str]:
        """Returns the words that could stand in a claim's place, and would contradict it.

        An object's rivals depend on its box, so they are not found here.
        """
        if claim.kind == "count":
            numbers = ("one",) if claim.word == groups.SEVERAL else RIVAL_NUMBERS
            return [number for number in numbers if number != claim.word]
        if claim.kind == "action":
            verbs = self._rival_verbs(claim)
            return [verb for verb, _ in zip(verbs, range(RIVAL_VERBS), strict=False)]
        by_kind = {"attribute": groups.ATTRIBUTES, "scene": groups.SCENES}
        words = _in_groups_of(claim.word, by_kind.get(claim.kind, groups.RELATIONS))
        if claim.kind == "relation":
            words += [word for word in groups.RELATIONS[0] if word not in (claim.word, *words)]
        if claim.kind == "scene":
            return [word for word in words if not self.go_together(word, claim.word)]
        return words

    def _rival_verbs(self, claim: Claim) -> Iterator[str]:
        """Yields the verbs that are most often said in the claim's place."""
        counts: Counter[str] = Counter()
        for context in contexts(claim)[1:]:
            for verb, count in self.counts.get(context, {}).items():
                counts[verb] += count * 1000 // self._totals[context]
        for verb, _ in counts.most_common():
            if not self.go_together(verb, claim.word):
                yield verb

    def _count(self, context: Context, word: str) -> int:
        return self.counts.get(context, {}).get(word, 0)

    @cached_property
    def _totals(self) -> Counter[Context]:
        return Counter({context: sum(words.values()) for context, words in self.counts.items()})

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return {(word, other) for word, others in self.companions.items() for other in others}


def _in_groups_of(word: str, all_groups: Iterable[tuple[str, ...]]) -> list[str]:
    members = (member for group in all_groups if word in group for member in group)
    return [member for member in dict.fromkeys(members) if member != word]
