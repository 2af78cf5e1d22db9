"""Splits an English caption into claims, each of which a photo can bear out or contradict.

It goes by the caption's noun phrases and by rules of word order, so it needs no parser.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypedDict

from phicap.chunking.claims import Claim, Sentence
from phicap.chunking.mentions import NEGATIONS, QUANTIFIERS, SENTENCE, Mention, MentionFinder
from phicap.text import word_groups as groups
from phicap.text.checked import ClaimKind
from phicap.text.function_words import FUNCTION_WORDS
from phicap.text.inflection import participles, plural
from phicap.text.tokens import word_places

SCENE_WORDS = frozenset(word for group in groups.SCENES for word in group)
FILLERS = FUNCTION_WORDS | QUANTIFIERS | NEGATIONS | groups.EMPTY_WORDS
STARTS_A_CLAUSE = frozenset("while as where when whilst".split())
PREDICATES = frozenset("is are was were".split())
TAKE_PARTICLES = frozenset("cutting holding picking pulling putting showing taking".split())
PARTICLES = ("up", "down", "off")
MANY = frozenset("several many multiple numerous few group bunch herd flock number lots".split())
WORN_IN_PAIRS = frozenset("binoculars clothes glasses goggles jeans pants scissors shorts".split())
LONGEST_PREPOSITION = 3


class _Word(NamedTuple):
    text: str
    start: int
    end: int


class _Span(TypedDict):
    start: int
    end: int


class ClaimFinder:
    """Called with a caption, returns its sentences with their claims."""

    def __init__(self) -> None:
        self.mentions = MentionFinder()

    def __call__(self, caption: str) -> list[Sentence]:
        spans = (match.span() for match in SENTENCE.finditer(caption))
        readers = (_SentenceReader(self.mentions, caption, start, end) for start, end in spans)
        return [reader.read() for reader in readers if reader.words]


class _SentenceReader:
    """Reads one sentence from left to right, and remembers what its words can refer to."""

    def __init__(self, finder: MentionFinder, caption: str, start: int, end: int) -> None:
        self.finder = finder
        self.caption = caption
        self.start = start
        self.text = caption[start:end]
        self.words = [
            _Word(self.text[left:right].lower(), start + left, start + right)
            for left, right in word_places(self.text)
        ]
        self.mentions = {x.start: x for x in finder.in_sentence(caption, start, end)}
        self.phrases: list[Mention] = []
        self.claims: list[Claim] = []
        self.unchecked: list[str] = []
        self.things: dict[int, str] = {}
        """The noun of each phrase that asserts a thing, by the phrase's place."""
        self.subject: int | None = None
        self.latest: int | None = None
        self.awaits_subject = True

    def read(self) -> Sentence:
        between: list[_Word] = []
        done = 0
        for at, word in enumerate(self.words):
            if word.start < done:
                continue
            mention = self._mention_at(word)
            if mention is None:
                between.append(word)
                continue
            done = mention.start + len(mention.text)
            inside = [x for x in self.words[at : at + len(mention.text)] if x.start < done]
            self._read_phrase(mention, inside, between)
            between = []
        self._read_links(between, None)
        claims = sorted(self.claims, key=lambda claim: claim.start)
        phrases = tuple(self.phrases)
        return Sentence(self.text, self.start, phrases, tuple(claims), tuple(self.unchecked))

    def _mention_at(self, word: _Word) -> Mention | None:
        if word.start in self.mentions:
            mention = self.mentions[word.start]
            return None if self._is_verb(mention) else mention
        noun = groups.PRONOUNS.get(word.text)
        return Mention(self._written(word), word.start, noun, noun) if noun else None

    def _is_verb(self, mention: Mention) -> bool:
        """Says whether a lone noun is in truth its subject's verb, as in "four men ski"."""
        if not self.phrases or " " in mention.text or self.latest is None:
            return False
        previous = self.phrases[-1]
        is_adjacent = self.caption[previous.start + len(previous.text) : mention.start] == " "
        can_act = self.things[self.latest] in groups.ANIMATE
        return is_adjacent and can_act and bool(self._participle(mention.text.lower()))

    def _participle(self, verb: str) -> str | None:
        return next((form for form in participles(verb) if self.finder.tag(form)), None)

    def _read_phrase(self, mention: Mention, words: list[_Word], before: list[_Word]) -> None:
        place = len(self.phrases)
        is_idiom = self._is_idiom(mention, words, before)
        if mention.noun and not is_idiom:
            claims = list(self._thing_claims(mention, words))
        else:
            claims = list(self._scene_claims(mention, words))
        is_there = bool(claims) and claims[0].names_a_thing and not mention.negated
        if is_there:
            self.things[place] = claims[0].thing
        self._read_links(before, place if is_there else None)
        if claims:
            self.phrases.append(mention)
            self.claims += [replace(claim, phrases=(place,)) for claim in claims]
        else:
            self.unchecked.append(mention.text)
        if is_there:
            self.latest = place
            self.subject = place if self.awaits_subject else self.subject
            self.awaits_subject = False

    def _is_idiom(self, mention: Mention, words: list[_Word], before: list[_Word]) -> bool:
        """Says whether a noun names no thing here: "playing baseball", "looks at the camera"."""
        lead = [word.text for word in before[-2:]]
        if len(words) == 1 and mention.noun in groups.SPORTS:
            return any(word.startswith("play") for word in lead)
        is_the_camera = mention.text.lower() == "the camera"
        return is_the_camera and not any(word.startswith("hold") for word in lead)

    def _thing_claims(self, mention: Mention, words: list[_Word]) -> Iterator[Claim]:
        """Yields the claim that a thing is there, and then those on its number and its looks."""
        noun = str(mention.noun)
        if mention.negated:  # "No red car" denies only the whole.
            whole = mention.description
            yield Claim("object", whole, whole, negated=True, **_span(words[0], words[-1]))
            return
        if noun.split()[0] in groups.ATTRIBUTE_WORDS:  # "Young man" is listed as one noun.
            noun = noun.split()[-1]
        first = max(0, len(words) - len(noun.split()))
        kind: ClaimKind = "scene" if noun in groups.PLACES else "object"
        yield Claim(kind, noun, noun, **_span(words[first], words[-1]))
        after_of = max((at + 1 for at, word in enumerate(words) if word.text == "of"), default=0)
        modifiers = words[after_of:first]
        yield from self._count_claims(noun, modifiers, words)
        for word in modifiers:
            if _is_large_number(word.text):
                self.unchecked.append(self._written(word))
            elif self._is_modifier(word.text):
                plain = groups.SPELLINGS.get(word.text, word.text)
                claim = Claim("attribute", plain, noun, **_span(word, word))
                if _is_about_descent(claim):
                    self.unchecked.append(self._written(word))
                else:
                    yield claim
        # "Two slices of pizza" counts no pizzas.
        if any(_number(word.text) for word in words[:after_of]) and after_of > 2:
            self.unchecked.append(self.caption[words[0].start : words[after_of - 2].end])

    def _count_claims(
        self, noun: str, modifiers: list[_Word], words: list[_Word]
    ) -> Iterator[Claim]:
        head = words[-1]
        if head.text in WORN_IN_PAIRS or head.text in groups.PRONOUNS:
            return
        is_many = head.text != noun.split()[-1]
        says_many = any(word.text in MANY for word in words)
        for word in modifiers:
            number = _number(word.text)
            # "A two story house" counts no houses, but "two sheep" does count sheep.
            if number and (is_many or number == "one" or plural(noun) == noun):
                yield Claim("count", number, noun, **_span(word, word))
                return
        if is_many or (says_many and plural(noun) == noun):
            yield Claim("count", groups.SEVERAL, noun, start=head.end, end=head.end)

    def _scene_claims(self, mention: Mention, words: list[_Word]) -> Iterator[Claim]:
        """Yields the claims of a phrase that no box can hold, such as "a sunny day"."""
        head = self.finder.singular(words[-1].text)
        is_denied = mention.negated or any(word.text in NEGATIONS for word in words)
        if is_denied or head == "camera":
            return
        is_seen = head not in groups.UNSEEN_NOUNS and self._is_modifier(head)
        for word in words:
            if word.text in SCENE_WORDS or (is_seen and self._is_modifier(word.text)):
                yield Claim("scene", word.text, **_span(word, word))

    def _is_modifier(self, word: str) -> bool:
        is_counting = word in groups.ONLY_ONE or word in MANY or not word.isalpha()
        is_empty = word in FILLERS or word in groups.UNSEEN_NOUNS or _is_adverb(word)
        return not (is_counting or is_empty)

    def _read_links(self, words: list[_Word], following: int | None) -> None:
        """Finds the claims in the words between two phrases. `following` is the second's place."""
        preposition, link = _preposition_ending(words)
        actor = self.latest
        verb = ""
        is_denied = False
        rest = words[: len(words) - len(link)]
        for at, word in enumerate(rest):
            is_denied = is_denied or word.text in NEGATIONS
            self.awaits_subject = self.awaits_subject or self._starts_a_clause(word)
            if word.text in FILLERS or word.text in groups.PREPOSITIONS:
                continue
            doer = self._doer(word, rest[:at])
            follows = rest[at - 1].text if at else ""
            claim = None if is_denied else self._claim_of(word, follows, doer)
            if claim is None:
                self.unchecked.append(self._written(word))
                continue
            if claim.kind == "action":
                actor, verb = doer, claim.word
                self.awaits_subject = False  # "While eating a pie" keeps the subject.
                if word is words[-1] and following is not None:
                    both = (*claim.phrases, following)
                    claim = replace(claim, other=self.things[following], phrases=both)
            self.claims.append(claim)
        if not preposition or following is None:
            return
        is_predicate = any(word.text in PREDICATES for word in rest)
        if not verb and (is_predicate or self.things[following] in groups.PLACES):
            actor = self.subject
        if is_denied:
            self.unchecked.append(self.caption[link[0].start : link[-1].end])
        elif actor is not None and not (verb in TAKE_PARTICLES and preposition in PARTICLES):
            things = self.things[actor], self.things[following]
            claim = Claim("relation", preposition, *things, verb, **_span(link[0], link[-1]))
            self.claims.append(replace(claim, phrases=(actor, following)))

    def _starts_a_clause(self, word: _Word) -> bool:
        is_after_comma = self.caption.endswith(", ", 0, word.start)
        return word.text in STARTS_A_CLAUSE or (word.text == "and" and is_after_comma)

    def _doer(self, word: _Word, before: list[_Word]) -> int | None:
        """Returns the phrase that a verb or an adjective speaks of.

        That is the nearest, as in "a cat on a bed covered in toys", or else the clause's subject,
        as in "a cat on a bed sleeping".
        """
        if self.latest is None or self.subject is None:
            return self.subject
        lead = [word.text for word in before]
        if lead and lead[0] in PREDICATES | STARTS_A_CLAUSE | {"and"}:
            return self.subject
        is_about_nearest = word.text.endswith("ed") or bool({"that", "who", "which"} & set(lead))
        can_act = self.things[self.latest].split()[-1] in groups.ANIMATE
        subject_can_act = self.things[self.subject].split()[-1] in groups.ANIMATE
        return self.latest if is_about_nearest or can_act or not subject_can_act else self.subject

    def _claim_of(self, word: _Word, follows: str, doer: int | None) -> Claim | None:
        """Returns the claim of a word that lies in no phrase, given the word before it."""
        where = _span(word, word)
        text = groups.SPELLINGS.get(word.text, word.text)
        tag = self.finder.tag(text)
        is_attribute = text in groups.ATTRIBUTE_WORDS or tag.startswith("ADJ")
        if text in SCENE_WORDS and not (is_attribute and doer is not None):
            return Claim("scene", text, **where)
        if doer is None or text in groups.UNSEEN_NOUNS:
            return None
        # "A woman in white" is not white, and "a truck with designs" does not design.
        if follows in ("in", "with", "of", "wearing") and not text.endswith("ing"):
            return None
        if is_attribute:
            claim = Claim("attribute", text, self.things[doer], phrases=(doer,), **where)
            return None if _is_about_descent(claim) else claim
        is_participle = text.endswith(("ing", "ed")) or tag.startswith("VERBed")
        verb = text if is_participle else self._participle(text)
        if verb or "VERB" in tag or (not tag and text.endswith("s")):
            return Claim("action", verb or text, self.things[doer], phrases=(doer,), **where)
        return None

    def _written(self, word: _Word) -> str:
        return self.caption[word.start : word.end]


def _span(first: _Word, last: _Word) -> _Span:
    return {"start": first.start, "end": last.end}


def _is_about_descent(claim: Claim) -> bool:
    """Says whether a claim gives a person's skin colour or origin, which is not ours to judge."""
    return claim.word in groups.DESCENT and claim.thing.split()[-1] in groups.PEOPLE


def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and word not in ("elderly", "curly", "family", "sparkly", "jelly")


def _number(word: str) -> str | None:
    """Returns the count that a word gives, if that is from one to ten."""
    if word in groups.ONLY_ONE:
        return "one"
    digits = {str(number): name for number, name in enumerate(groups.NUMBERS, 1)}
    return word if word in groups.NUMBERS else digits.get(word)


def _is_large_number(word: str) -> bool:
    return word in groups.LARGE_NUMBERS or (word.isdigit() and _number(word) is None)


def _preposition_ending(words: list[_Word]) -> tuple[str, list[_Word]]:
    """Returns the relation that `words` end in, with its words, or "" and none."""
    for length in range(min(LONGEST_PREPOSITION, len(words)), 0, -1):
        written = " ".join(word.text for word in words[-length:])
        if written in groups.PREPOSITIONS:
            return groups.PREPOSITIONS[written], words[-length:]
    return "", []
