"""Choosing from WordNet 3.0 the nouns that name a thing which a photo can show."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from wordfreq import word_frequency, zipf_frequency
from wordnet_files import ANIMAL, ARTIFACT, CONCRETE, lines, read_synsets, synsets_under

from phicap.text.inflection import with_article

# With all their kinds. The first would fit any photo, and the rest are never a caption's subject.
BARRED = ("representation", "drug", "microorganism", "taxonomic_group", "particle", "hominid")
RUDE_USAGES = ("obscenity", "disparagement", "ethnic_slur")
# WordNet marks none of these, but SigLIP knows them mostly as words for people.
RUDE = frozenset(
    "beast bitch brute cougar creature critter douche dyke fetish freak hoe hooker jackass john "
    "negroid vixen".split()
)
# A wrong guess of one of these would shame whoever is in the photo.
SHAMING = frozenset("brothel butt condom dildo erection nipple nude tampon thong vibrator".split())
# The rules for countable nouns would give each of these an article.
UNCOUNTED = frozenset(
    """
    ammo ammunition armour artillery asparagus baggage bedding bullion cannabis cattle chess
    cinnamon circuitry confetti couscous cows cutlery fencing flax flooring footwear freight
    hardware hemp hummus ironing jewellery khakis knitting landscaping latex lingerie livestock
    makeup masonry padding paving piping plankton plumbing plywood pork poultry rigging roofing
    scaffolding seating sesame sewing shellfish shrapnel spandex sushi swimwear tobacco tofu
    transportation tubing underwear weaponry wiring wreckage
    """.split()
)
LEAST_ZIPF = 2.4
"""About one word in four million."""
LEAST_CONCRETE_SHARE = 0.3
LEAST_COMPOUND_COUNT = 3
LEAST_EVIDENCE = 5
LEAST_PLURAL_SHARE = 0.02


def concrete_nouns(folder: Path, texts: Sequence[str]) -> list[str]:
    """Each with its article, if it takes one. `texts` show which compounds people use."""
    synsets = dict(read_synsets(folder / "data.noun"))
    barred = synsets_under(synsets, BARRED)
    files, rude = defaultdict(list), set(RUDE | SHAMING)
    for offset, synset in synsets.items():
        if any(x == ";u" and synsets[y].lemmas[0] in RUDE_USAGES for x, y in synset.pointers):
            rude.update(synset.lemmas)
        # These pointers mark a single named thing, and slang, slurs and trade names.
        is_marked = any(kind in ("@i", ";u") for kind, _ in synset.pointers)
        if synset.file in CONCRETE and not is_marked and offset not in barred:
            for lemma in synset.lemmas:
                if re.fullmatch(r"([A-Za-z]+_)?[a-z]{3,}", lemma):
                    files[lemma.lower()].append(synset.file)

    uses, concrete_uses = _uses(folder)
    grams = _ngram_counts([*texts, *(synset.gloss for synset in synsets.values())])

    def is_used(lemma: str) -> bool:
        if "_" in lemma:
            return grams[lemma] + grams[f"{lemma}s"] >= LEAST_COMPOUND_COUNT
        return float(zipf_frequency(lemma, "en")) >= LEAST_ZIPF

    return [
        (with_article if _is_countable(lemma, kinds, grams) else str)(lemma.replace("_", " "))
        for lemma, kinds in sorted(files.items())
        if is_used(lemma) and lemma not in rude
        if concrete_uses[lemma] + len(kinds) >= LEAST_CONCRETE_SHARE * uses[lemma]
    ]


def _ngram_counts(texts: Sequence[str]) -> Counter[str]:
    """Counts the runs of two and of three words, joined as WordNet joins its compounds."""
    counts = Counter[str]()
    for text in texts:
        words = re.findall("[a-z]+", text.lower())
        for size in (2, 3):
            counts.update("_".join(words[x : x + size]) for x in range(len(words) - size + 1))
    return counts


def _uses(folder: Path) -> tuple[Counter[str], Counter[str]]:
    """Each word's senses and tagged uses in any part of speech, and its concrete tagged uses."""
    uses, concrete = Counter[str](), Counter[str]()
    for part in ("noun", "verb", "adj", "adv"):
        for lemma, _, senses, *_ in map(str.split, lines(folder / f"index.{part}")):
            uses[lemma] += int(senses) if part != "verb" else 1
    for key, _, count in map(str.split, lines(folder / "cntlist.rev")):
        lemma, _, sense = key.partition("%")
        uses[lemma] += int(count)
        concrete[lemma] += int(count) * (int(sense.split(":")[1]) in CONCRETE)
    return uses, concrete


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
