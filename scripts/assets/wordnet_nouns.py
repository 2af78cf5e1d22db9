"""Choosing from WordNet 3.0 the nouns that name a thing which a photo can show."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from wordfreq import word_frequency, zipf_frequency
from wordnet_files import ANIMAL, ARTIFACT, CONCRETE, Synset, lines, read_synsets, synsets_under

from phicap.text.function_words import FUNCTION_WORDS
from phicap.text.inflection import with_article

# With all their kinds. The first would fit any photo, and the rest are never a caption's subject.
BARRED = ("representation", "drug", "microorganism", "taxonomic_group", "particle", "hominid")
RUDE_USAGES = ("obscenity", "disparagement", "ethnic_slur")
# WordNet marks none of these, but SigLIP knows them mostly as words for people.
RUDE = frozenset(
    """
    ass beast bitch booby brat broody brute cheat cock cougar creature critter dope douche dyke
    fetish flasher freak fruitcake glutton hag hoe hooker hulk jackass jock john knave male negroid
    neophyte pinhead predator pud punky shit slasher starlet stinker stray stud sucker sulky
    vagabond vermin vixen
    """.split()
)
# A wrong guess of one of these would shame whoever is in the photo.
SHAMING = frozenset(
    """
    bordello boudoir breast brothel butt condom contraceptive dildo erection harem hovel massage
    naked nipple nude orphanage rape slammer stigma stoma straitjacket tampon thong toupee vibrator
    whorehouse
    """.split()
)
# So would a compound with one of these, such as "refugee camp" or "nursing home".
GRIM = frozenset(
    """
    bomb boy chamber confederate crazy death detention funeral labor labour lady man nursing paddy
    prison psychiatric refugee slave torture
    """.split()
)
# These are things to WordNet, but to SigLIP they are names, people, verbs or idioms.
MISREAD = frozenset(
    """
    adjunct adjutant admiral affluent afters anachronism angler berlin body_bag boxers brazil briny
    brit chew choke climb climber combine cope cul dandy dive diver draw eater electric_chair
    emperor export feed finisher ford grab import irons japan khan launch leak loaner lucifer martin
    meander middling mix muffle must napoleon nymph override oxen oxford paraphernalia peacekeeper
    peewee piedmont poke privateer provisions racer release remake revere rocker samba second_base
    sharpshooter shoot skim spit stretch teeter tester tom traverse treat trump trumpeter tuck
    upgrade viewer wallow warren wash
    """.split()
)
# The rules for countable nouns would give each of these an article.
UNCOUNTED = frozenset(
    """
    ammo ammunition armour artillery asparagus baggage bedding bullion cannabis cattle charcuterie
    chess cinnamon circuitry confetti cookware couscous cows cutlery drywall fencing flax flooring
    flotsam footwear freight hardware hemp heraldry hummus ironing ironwork jewellery khakis
    knitting landscaping latex lingerie livestock makeup masonry padding paving piping plankton
    plumbing plywood pork poultry produce rigging roofing scaffolding seating sesame sewing
    shellfish shrapnel spandex sushi swimwear tobacco tofu transportation tubing underwear weaponry
    wiring wreckage
    """.split()
)
LEAST_ZIPF = 2.2
"""About one word in six million."""
LEAST_COMPOUND_ZIPF = 3.0
UNKNOWN_COMPOUND_WEIGHT = 0.4
AMPLE_CONCRETE_SHARE = 0.3
LEAST_COMPOUND_COUNT = 3
LEAST_EVIDENCE = 5
LEAST_CAPTIONS = 20
LEAST_PLURAL_SHARE = 0.02
DESCRIPTIVE_PARTS = ("3", "4", "5")
"""A sense key of WordNet's starts with one of these for an adjective or an adverb."""


def concrete_nouns(folder: Path, texts: Sequence[str]) -> dict[str, float]:
    """Returns each noun with its article, if it takes one, and with a weight of at most 1.

    A word weighs less if it seldom means a thing. `texts` show which compounds people use.
    """
    synsets = dict(read_synsets(folder / "data.noun"))
    files = _concrete_senses(synsets)
    uses, concrete_uses, descriptive_uses = _uses(folder)
    grams = _ngram_counts([*texts, *(synset.gloss for synset in synsets.values())])

    first_of_all = _concrete_first(folder, synsets)
    in_captions = _named_in(texts)

    def weight_of_use(lemma: str) -> float:
        zipf = float(zipf_frequency(lemma.replace("_", " "), "en"))
        if "_" not in lemma:
            return float(zipf >= LEAST_ZIPF)
        if grams[lemma] + grams[f"{lemma}s"] >= LEAST_COMPOUND_COUNT:
            return 1
        # With an adjective, an unknown compound is often an idiom, as "white elephant" is.
        first = lemma.partition("_")[0]
        has_adjective = 2 * descriptive_uses[first] > uses[first]
        return UNKNOWN_COMPOUND_WEIGHT * (zipf >= LEAST_COMPOUND_ZIPF and not has_adjective)

    def weight_of_sense(lemma: str) -> float:
        concrete = concrete_uses[lemma] + len(files[lemma])
        share = concrete / uses[lemma]
        if share >= AMPLE_CONCRETE_SHARE or (lemma in first_of_all and lemma in in_captions):
            return 1
        is_a_thing_too = lemma in first_of_all and descriptive_uses[lemma] <= concrete
        return is_a_thing_too * share / AMPLE_CONCRETE_SHARE

    weights = {}
    for lemma, kinds in sorted(files.items()):
        weight = weight_of_use(lemma) * weight_of_sense(lemma)
        if weight and not _is_unsafe(lemma):
            noun = lemma.replace("_", " ")
            weights[with_article(noun) if _is_countable(lemma, kinds, grams) else noun] = weight
    return weights


def _concrete_senses(synsets: Mapping[str, Synset]) -> dict[str, list[int]]:
    """Returns the lexicographer file of each concrete sense, for the words that are never rude."""
    barred = synsets_under(synsets, BARRED)
    files, rude = defaultdict(list), set()
    for offset, synset in synsets.items():
        usages = {synsets[to].lemmas[0] for kind, to in synset.pointers if kind == ";u"}
        if usages.intersection(RUDE_USAGES):
            rude.update(synset.lemmas)
        # A usage marks slang, slurs and trade names, but also plurals such as "scissors".
        is_one_named_thing = any(kind == "@i" for kind, _ in synset.pointers)
        is_marked = is_one_named_thing or bool(usages - {"plural"})
        if synset.file in CONCRETE and not is_marked and offset not in barred:
            for lemma in synset.lemmas:
                if re.fullmatch(r"([A-Za-z]+_)?[a-z]{3,}", lemma):
                    files[lemma.lower()].append(synset.file)
    return {lemma: kinds for lemma, kinds in files.items() if lemma not in rude}


def _is_unsafe(lemma: str) -> bool:
    words = set(lemma.split("_"))
    return lemma in MISREAD or bool(words & (RUDE | SHAMING)) or bool("_" in lemma and words & GRIM)


def _concrete_first(folder: Path, synsets: Mapping[str, Synset]) -> set[str]:
    """Returns the nouns whose commonest sense, other than somebody's name, is concrete."""
    found = set()
    # A line of the index ends with the word's senses, the commonest first.
    for lemma, _, count, *rest in map(str.split, lines(folder / "index.noun")):
        senses = (synsets[offset] for offset in rest[-int(count) :])
        kinds = (sense for sense in senses if all(kind != "@i" for kind, _ in sense.pointers))
        first = next(kinds, None)
        if first and first.file in CONCRETE:
            found.add(lemma)
    return found


def _named_in(texts: Sequence[str]) -> set[str]:
    """Returns the words that often make a noun phrase with nothing but an article."""
    counts = Counter[str]()
    for text in texts:
        for word, following in re.findall(r"\ban? ([a-z]+)(?=\W*([a-z]*))", text.lower()):
            counts[word] += not following or following in FUNCTION_WORDS
    return {word for word, count in counts.items() if count >= LEAST_CAPTIONS}


def _ngram_counts(texts: Sequence[str]) -> Counter[str]:
    """Counts the runs of two and of three words, joined as WordNet joins its compounds."""
    counts = Counter[str]()
    for text in texts:
        words = re.findall("[a-z]+", text.lower())
        for size in (2, 3):
            counts.update("_".join(words[x : x + size]) for x in range(len(words) - size + 1))
    return counts


def _uses(folder: Path) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Returns three counts for each word.

    They are its senses and tagged uses in any part of speech, its tagged uses for a concrete thing,
    and its senses and tagged uses as an adjective or an adverb.
    """
    uses, concrete, descriptive = Counter[str](), Counter[str](), Counter[str]()
    for part in ("noun", "verb", "adj", "adv"):
        for lemma, _, senses, *_ in map(str.split, lines(folder / f"index.{part}")):
            uses[lemma] += int(senses) if part != "verb" else 1
            descriptive[lemma] += int(senses) * (part in ("adj", "adv"))
    for key, _, count in map(str.split, lines(folder / "cntlist.rev")):
        lemma, _, sense = key.partition("%")
        part, file = sense.split(":")[:2]
        uses[lemma] += int(count)
        concrete[lemma] += int(count) * (int(file) in CONCRETE)
        descriptive[lemma] += int(count) * (part in DESCRIPTIVE_PARTS)
    return uses, concrete, descriptive


def _is_countable(lemma: str, files: list[int], grams: Counter[str]) -> bool:
    """Not "scissors", nor "broccoli", which people write bare and which hardly has a plural."""
    word = lemma.split("_")[-1]
    if word in UNCOUNTED:
        return False
    if ANIMAL in files or word.endswith(("us", "is", "x")):
        return True
    if word.endswith("s") and not word.endswith("ss"):
        return False
    counted = sum(grams[f"{x}_{lemma}"] for x in ("a", "an"))
    bare = sum(grams[f"{x}_{lemma}"] for x in ("of", "with", "some"))
    if counted + bare >= LEAST_EVIDENCE:
        return 2 * counted >= bare
    plurals = {f"{word}s", f"{word}es", f"{word[:-1]}ies", f"{word.rstrip('e')[:-1]}ves"}
    share = sum(word_frequency(x, "en") for x in plurals) / max(word_frequency(word, "en"), 1e-9)
    return ARTIFACT in files or share >= LEAST_PLURAL_SHARE
