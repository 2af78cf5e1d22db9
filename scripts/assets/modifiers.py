"""Building the modifier bank from what captions say of things."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from wordnet_files import kinds_of

from phicap.chunking.pair import Pair
from phicap.chunking.tagger import bundled_tagger
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.modifier_bank import Mentions, ModifierBank
from phicap.inputs.noun_bank import NounBank
from phicap.inputs.text_cache import embedded_texts
from phicap.text import word_groups as groups
from phicap.text.description import Description, Kind, Modifier
from phicap.text.function_words import AUXILIARIES, is_content_word
from phicap.utils.progress import in_batches

Unit = tuple[str, ...]
ANY_NOUN = Description("an object")
MOST: dict[Kind, int] = {"handling": 12, "count": 9, "quality": 45, "place": 280}
LEAST_MENTIONS = 5
# Sizes are left out, since a photo of one thing seldom shows its size.
COLOURS, MATERIALS = groups.ATTRIBUTES[:2]
QUALITIES = frozenset({*COLOURS, *MATERIALS, "old", "striped", "sliced", "and"})
NOT_QUALITIES = ({"and"}, {"black", "and", "white"})  # The second is mostly said of the photo.
NUMBERS = ("two", "three", "four", "several")
# "With" and "next to" are left out. They bring a second thing, which captions often invent.
PREPOSITIONS = {word: word for word in ("in", "on", "at", "under", "behind", "against")}
PREPOSITIONS["on top of"] = "on"
PEOPLE = groups.PEOPLE | {"people", "men", "women", "children", "kids"}
# With these, the grammar that we look for gives no sense: "taking a goose", "in the process".
NOT_HANDLINGS = groups.EMPTY_WORDS | {"taking", "putting", "watching", "doing", "jumping"}
NOT_COUNTS = {"couple", "lot", "number"}
NOT_PLACES = frozenset(
    "camera circle leash line middle mouth pile pin process row side stop television".split()
)
# The captions that we learn from are of snapshots, and so have these seldom or never.
MEDIA = (
    *("a close up of", "a black and white photo of", "a drawing of", "a painting of"),
    *("a cartoon of", "a statue of", "an aerial view of"),
)
STUDIO_PLACES = (
    *("on a white background", "on a black background", "at night", "at sunset"),
    *("on a leaf", "on a flower", "on a carpet", "in a museum", "on a stage"),
)
SETTINGS = ("location", "building", "housing", "room", "establishment", "way", "body_of_water")


def build_modifier_bank(
    wordnet: Path, texts: Sequence[str], nouns: NounBank, encoder: Encoder
) -> ModifierBank:
    totals, counts = count_modifiers(texts, nouns)
    modifiers = [Modifier("medium", text) for text in MEDIA]
    modifiers += [Modifier("place", text) for text in STUDIO_PLACES]
    modifiers += [each for each in _widest_used(counts) if each not in modifiers]

    modified = defaultdict(list)
    for place, modifier in enumerate(modifiers):
        for noun, count in counts.get(modifier, {}).items():
            modified[noun].append((place, count))
    kept = sorted(noun for noun, total in totals.items() if total >= LEAST_MENTIONS)
    mentions = {noun: Mentions(totals[noun], modified[noun]) for noun in kept}

    prompts = [ANY_NOUN.with_modifier(modifier).prompt for modifier in modifiers]
    shifts_MD = embedded_texts(encoder, prompts) - embedded_texts(encoder, [ANY_NOUN.prompt])
    settings = kinds_of(wordnet, SETTINGS) & {noun.bare for noun in nouns.nouns}
    return ModifierBank(modifiers, shifts_MD, mentions, settings)


def count_modifiers(
    texts: Sequence[str], nouns: NounBank
) -> tuple[Counter[str], dict[Modifier, Counter[str]]]:
    """Returns how often the captions have each of the bank's things, and with each modifier."""
    totals: Counter[str] = Counter()
    counts: dict[Modifier, Counter[str]] = defaultdict(Counter)
    chunk = bundled_tagger().chunk
    for text in chain.from_iterable(in_batches(texts, 1000, "finding modifiers", "captions")):
        for word, modifiers in modifiers_in(chunk(text)):
            place = nouns.find(word)
            if place is None or nouns.nouns[place].kind != "thing":
                continue
            noun = nouns.nouns[place].bare
            totals[noun] += 1
            for modifier in modifiers:
                counts[modifier][noun] += 1
    return totals, counts


def modifiers_in(pair: Pair) -> Iterator[tuple[str, list[Modifier]]]:
    """Yields the last word of each noun phrase that names a thing, with its modifiers."""
    units = [unit for unit in pair.units if len(unit) > 1 or unit[0] not in AUXILIARIES]
    places = [place for place, unit in enumerate(units) if len(unit) > 1]
    between = [x[0] for x in units[places[0] + 1 : places[1]]] if len(places) > 1 else []
    for rank, place in enumerate(places):
        phrase = units[place]
        if not _names_a_thing(phrase):
            continue
        modifiers = list(_within(phrase))
        if rank == 0 and between:
            modifiers += _place(between, units[places[1]])
        if rank == 1 and units[places[0]][-1] in PEOPLE and _is_lone_verb(between):
            modifiers.append(Modifier("handling", between[0]))
        yield phrase[-1], modifiers


def _names_a_thing(phrase: Unit) -> bool:
    noun = phrase[-1]
    return is_content_word(noun) and noun not in PEOPLE and noun not in groups.UNSEEN_NOUNS


def _within(phrase: Unit) -> Iterator[Modifier]:
    first, *middle, _ = phrase
    qualities = [groups.SPELLINGS.get(word, word) for word in middle]
    is_one_quality = len(middle) == 1 or (len(middle) == 3 and middle[1] == "and")
    if first in NUMBERS:
        yield Modifier("count", first)
    elif first == "a" and middle[1:2] == ["of"] and middle[0] not in NOT_COUNTS:
        if phrase[-1].endswith("s"):
            yield Modifier("count", " ".join(phrase[:3]))
    elif is_one_quality and QUALITIES.issuperset(qualities) and set(qualities) not in NOT_QUALITIES:
        yield Modifier("quality", " ".join(qualities))


def _place(between: list[str], following: Unit) -> Iterator[Modifier]:
    """Yields where a subject is, if the words up to the next noun phrase say so."""
    has_verb = is_content_word(between[0])
    preposition = PREPOSITIONS.get(" ".join(between[1:] if has_verb else between))
    has_article = following[0] in ("a", "an", "the")
    is_place = _names_a_thing(following) and NOT_PLACES.isdisjoint(following)
    if preposition and has_article and is_place:
        yield Modifier("place", " ".join([preposition, *following]))


def _is_lone_verb(words: list[str]) -> bool:
    return len(words) == 1 and words[0].endswith("ing") and words[0] not in NOT_HANDLINGS


def _widest_used(counts: dict[Modifier, Counter[str]]) -> Iterator[Modifier]:
    """Yields those of each kind that go with most nouns, and one of several that are alike."""
    breadths = {each: sum(count**0.5 for count in counts[each].values()) for each in counts}
    taken: dict[Kind, set[frozenset[str]]] = defaultdict(set)
    for modifier in sorted(counts, key=lambda each: (-breadths[each], each)):
        # "On the beach" has the content of "at a beach", and "red and white" of "white and red".
        content = frozenset(filter(is_content_word, modifier.text.split()))
        if content not in taken[modifier.kind] and len(taken[modifier.kind]) < MOST[modifier.kind]:
            taken[modifier.kind].add(content)
            yield modifier
