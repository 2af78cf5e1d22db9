"""Makes false claims and false sentences of what people truly said. They are model-labelled."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from checker_training.photos import Photo
from checker_training.words import NOUNS
from phicap.checking.lexicon import Lexicon
from phicap.checking.rewording import reworded, with_words
from phicap.chunking.claims import Claim, Sentence
from phicap.text import word_groups as groups
from phicap.text.inflection import plural, with_article
from phicap.text.tokens import tokenize

FLATTENING = 0.3
"""A word is drawn by its count to the power of 1 minus this, so that rare ones occur too."""
PLAUSIBILITY = 0.6
"""A rival is drawn by its probability to this power. At 0, its rarity would give it away."""
KIND_WEIGHTS = {"object": 3, "attribute": 4, "count": 3, "action": 2, "relation": 1, "scene": 2}
"""How readily a claim of each kind is the one that makes a sentence false."""
TRIES = 30
LIKE_NOUNS = 25
ABSENT_CLASSES = 3
SYMMETRIC = ("next to", "at", "across", "along", "past", "against", "between", "around")
NEARLY_ALIKE = ({"in", "inside"}, {"in", "on"}, {"at", "in"}, {"at", "on"}, {"at", "next to"})
MASS_NOUNS = frozenset("broccoli cheese food grass meat rice sand sky snow water".split())


class Falsehoods:
    def __init__(self, photos: Sequence[Photo], lexicon: Lexicon, seed: int) -> None:
        self.lexicon = lexicon
        self.usage = lexicon.usage
        self.rng = random.Random(seed)
        counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for claim in (claim for photo in photos for claim in photo.claims if not claim.negated):
            counts[claim.kind, ""][claim.word] += 1
            counts[claim.kind, claim.thing][claim.word] += bool(claim.thing)
        self._pools = {
            key: [word for word, count in words.items() for _ in range(_flattened(count))]
            for key, words in counts.items()
        }
        self._together = Counter(
            (first, second) for photo in photos for first in photo.areas for second in photo.areas
        )
        self._noun_places = {noun: place for place, noun in enumerate(lexicon.nouns[:NOUNS])}
        self._classes = sorted({name for name, _ in self._together})

    def labelled_claims(self, photo: Photo) -> Iterator[tuple[Claim, bool]]:
        """Yields the photo's true claims, and about as many false ones of each kind."""
        true = {claim.placeless: None for claim in photo.claims if not claim.negated}
        true |= {Claim("object", name, name): None for name in photo.plain_classes}
        true |= dict.fromkeys(self._single_things(photo))
        for claim in true:
            yield claim, True
            if false := self._false_twin(claim, photo):
                yield false, False
        for name in self._absent_classes(photo):
            yield Claim("object", name, name), False

    def false_sentence(self, caption: str, sentence: Sentence, photo: Photo) -> str | None:
        """Returns a caption with one thing changed, added or swapped."""
        ways = self._replaced, self._with_more, self._swapped
        for way in self.rng.choices(ways, (6, 5, 1), k=TRIES):
            if (changed := way(caption, sentence, photo)) and changed != caption:
                return changed
        return None

    def recounted(self, caption: str, sentence: Sentence, photo: Photo) -> tuple[str, str] | None:
        """Returns a caption that gives one thing's true number, and one with a false number."""
        single = {claim.thing for claim in self._single_things(photo)}
        for claim in self.rng.sample(sentence.claims, len(sentence.claims)):
            is_several = claim.word == groups.SEVERAL and claim.start == claim.end
            if not (is_several or (claim.names_a_thing and claim.thing in single)):
                continue
            phrase = sentence.phrases[claim.phrases[0]]
            place = phrase.start, phrase.start + len(phrase.text)
            many = "some" if is_several else self.rng.choice(["some", "two", "three"])
            as_one = with_words(caption, *place, f"one {claim.thing}")
            as_many = with_words(caption, *place, f"{many} {plural(claim.thing)}")
            return (as_many, as_one) if is_several else (as_one, as_many)
        return None

    def _replaced(self, caption: str, sentence: Sentence, photo: Photo) -> str | None:
        weights = [KIND_WEIGHTS[claim.kind] for claim in sentence.claims]
        (claim,) = self.rng.choices(sentence.claims, weights)
        word = self._false_word(claim, photo)
        return word and reworded(caption, claim, word)

    def _with_more(self, caption: str, sentence: Sentence, photo: Photo) -> str | None:
        claim = self.rng.choice(sentence.claims)
        if not claim.names_a_thing:
            return None
        if self.rng.random() < 0.35:
            word = self._false_word(Claim("attribute", "", claim.thing), photo)
            return word and with_words(caption, claim.start, claim.start, f"{word} ")
        noun = self._false_word(Claim("object", claim.word, claim.word), photo)
        addition = noun and f" {self.rng.choice(['and', 'with'])} {with_article(noun)}"
        return addition and caption[: claim.end] + addition + caption[claim.end :]

    def _swapped(self, caption: str, sentence: Sentence, _: Photo) -> str | None:
        first, second = sorted(self.rng.choices(sentence.claims, k=2), key=lambda x: x.start)
        if first.kind != second.kind or first.thing == second.thing or first.end > second.start:
            return None
        half_done = reworded(caption, second, first.word)
        return half_done and reworded(half_done, first, second.word)

    def _false_twin(self, claim: Claim, photo: Photo) -> Claim | None:
        is_directed = claim.other not in ("", claim.thing) and claim.word not in SYMMETRIC
        if is_directed and self.rng.random() < 0.2:
            return replace(claim, thing=claim.other, other=claim.thing)
        if claim.kind == "attribute" and self.rng.random() < 0.15:
            moved = replace(claim, thing=self.rng.choice(photo.claims).thing)
            if moved.thing and not self.usage.go_together(moved.thing, claim.thing):
                return None if moved in (x.placeless for x in photo.claims) else moved
        word = self._false_word(claim, photo)
        return claim.with_word(word) if word else None

    def _false_word(self, claim: Claim, photo: Photo) -> str | None:
        drawn = (self._drawn(claim) for _ in range(TRIES))
        return next((x for x in drawn if x and self._is_false(claim, x, photo)), None)

    def _drawn(self, claim: Claim) -> str | None:
        if claim.kind == "object":
            return self._like_noun(claim.word)
        rivals = self.usage.rivals(claim)
        if claim.kind == "count" and claim.word == "one" and self.rng.random() < 0.7:
            return groups.SEVERAL
        if rivals and (claim.kind in ("count", "relation") or self.rng.random() < 0.55):
            if claim.kind == "relation":
                rivals = [word for group in groups.RELATIONS for word in group]
            usual = (self.usage.usualness(claim.with_word(rival)) for rival in rivals)
            weights = [math.exp(PLAUSIBILITY * sum(logs) / len(logs)) for logs in usual]
            return self.rng.choices(rivals, weights)[0]
        is_of_thing = self.rng.random() < 0.5 and not claim.names_a_thing
        pool = self._pools.get((claim.kind, claim.thing if is_of_thing else ""))
        return self.rng.choice(pool) if pool else None

    def _like_noun(self, noun: str) -> str:
        """Draws any noun, or more often one that is like `noun`."""
        pool = self._pools["object", ""]
        places = self._noun_places
        if noun not in places or self.rng.random() < 0.4:
            return self.rng.choice(pool)
        queries_ND = self.lexicon.noun_queries_ND[:NOUNS]
        like = (queries_ND @ queries_ND[places[noun]]).topk(LIKE_NOUNS).indices.tolist()
        nouns: list[str] = [self.lexicon.nouns[at] for at in like]
        counts = self.usage.counts["object"]
        return self.rng.choices(nouns, [_flattened(counts[x]) for x in nouns])[0]

    def _is_false(self, claim: Claim, word: str, photo: Photo) -> bool:
        """Says whether nothing that is known of the photo speaks for `word` in the claim."""
        if claim.kind == "count":
            said = {x.word for x in photo.claims if x.kind == "count" and x.thing == claim.thing}
            return word != claim.word and (word == "one" or word not in said)
        if claim.kind == "relation":
            said = {x.word for x in photo.claims if x.kind == "relation" and x.other == claim.other}
            return word not in said and {word, claim.word} not in NEARLY_ALIKE
        written = {token for caption in photo.captions for token in tokenize(caption)}
        if written & {*word.split(), plural(word)} or word in photo.areas:
            return False
        if claim.kind == "object" and word in groups.PEOPLE and claim.word not in groups.PEOPLE:
            return "person" not in photo.areas
        suggested = (self.usage.companions.get(x.word, ()) for x in photo.claims)
        is_likely = word not in self._classes and any(word in words for words in suggested)
        is_same = any(x.word == word for x in photo.claims)
        return not (is_likely or is_same or self.usage.go_together(word, claim.word))

    def _single_things(self, photo: Photo) -> Iterator[Claim]:
        """Yields "one" for things that no caption and no set of boxes has several of."""
        counted = {claim.thing for claim in photo.claims if claim.kind == "count"}
        has_people = len(photo.areas.get("person", ())) > 1
        things = dict.fromkeys(claim.thing for claim in photo.claims if claim.names_a_thing)
        for thing in things:
            is_several = len(photo.areas.get(thing, ())) > 1 or (thing == "person" and has_people)
            is_countable = thing not in MASS_NOUNS and not thing.endswith("s")
            if is_countable and not (is_several or thing in counted) and self.rng.random() < 0.5:
                yield Claim("count", "one", thing)

    def _absent_classes(self, photo: Photo) -> list[str]:
        """Draws classes that the photo lacks but its objects suggest, as captioners invent them."""
        said = {claim.word for claim in photo.claims}
        absent = [
            name
            for name in self._classes
            if name not in photo.areas and said.isdisjoint([name, *name.split()])
        ]
        weights = [1 + sum(self._together[x, name] for x in photo.areas) for name in absent]
        return sorted(set(self.rng.choices(absent, weights, k=ABSENT_CLASSES)))


def _flattened(count: int) -> int:
    return round(math.pow(count, 1 - FLATTENING))
