"""Lists the words that name something to put a box around, and those that do not, for `check`.

    python scripts/assets/build_word_kinds.py /usr/share/wordnet

It needs `pip install wordfreq`, and WordNet 3.0's files, as in Debian's `wordnet-base`.
"""

import gzip
import json
import re
import sys
from collections import Counter
from pathlib import Path

from wordfreq import zipf_frequency
from wordnet_files import VISIBLE, lines, read_synsets

from phicap.chunking.mentions import KINDS_FILE

LEAST_ZIPF = 2.0
LEAST_VISIBLE_SHARE = 0.3
"""Of a word's uses as a noun. Captions lean to the visible senses more than WordNet's texts do."""
LEAST_NOUN_SHARE = 0.6
# Where captions mean another sense than WordNet's texts mostly do.
THINGS = """
    animal apple baseball basketball bat batter board book cap case cloud coat counter couple court
    crowd dirt dress drink field fire flag food football forest fork glass kite lawn light log
    magazine meadow meter microwave mirror monitor mouse net newspaper notebook orange paper park
    passenger pasture penny people person plant poster racket remote sand sign signal sink smoke
    snow softball stoplight television tie tv uniform volleyball water wave woods yard
""".split()
OTHERS = """
    accessory addition air angle architecture area arrangement array art article attraction back
    backdrop background base being belongings bit body border bottom catch center centerpiece centre
    closer closeup collage collection color colour companion component composition construction
    content contents corner cozy creation creature cut decor decoration delicious depiction design
    detail display edge element end enthusiast equipment essential exterior extra facility fan
    favorite feature figure fixture focus foreground fragment frame front gameplay gear good goods
    grain habitat half highlight horizon illustration image indoors infrastructure ingredient inside
    interior internet item jump landscape layer layout left level line load location look lover main
    match material member middle mix model nature novelty object option other outdoors outside
    overlapping owner pair part pattern perspective photo photograph picture piece place point
    portion position presence primary product rest ride right row run scene scenery section serving
    set setting shade shadow shape shot side sight site slice snack snapshot space spirit spot
    spread star start steep structure stuff style subject supply support surface surroundings system
    terrain than thing tip top total touch track transportation treat trick type unit upright view
    viewer way white whole work world
""".split()


def word_kinds(folder: Path) -> dict[str, list[str]]:
    """`things` are mostly nouns. `ambiguous` words are things only where they are nouns."""
    uses, noun_uses, visible_uses = Counter[str](), Counter[str](), Counter[str]()
    for part in ("noun", "verb", "adj", "adv"):
        for lemma, _, senses, *_ in map(str.split, lines(folder / f"index.{part}")):
            uses[lemma] += int(senses)
    for _, synset in read_synsets(folder / "data.noun"):
        if not any(kind == "@i" for kind, _ in synset.pointers):  # Not one named person or place.
            noun_uses.update(lemmas := [lemma.lower() for lemma in synset.lemmas])
            visible_uses.update(lemmas * (synset.file in VISIBLE))
    for key, _, count in map(str.split, lines(folder / "cntlist.rev")):
        lemma, _, sense = key.partition("%")
        of_speech, file = map(int, sense.split(":")[:2])
        uses[lemma] += int(count)
        noun_uses[lemma] += int(count) * (of_speech == 1)
        visible_uses[lemma] += int(count) * (of_speech == 1 and file in VISIBLE)

    kinds: dict[str, list[str]] = {"things": [], "ambiguous": [], "others": []}
    for lemma in sorted({*uses, *THINGS, *OTHERS}):
        word, least = lemma.replace("_", " "), LEAST_VISIBLE_SHARE * max(1, noun_uses[lemma])
        is_thing = word in THINGS or (visible_uses[lemma] >= least and word not in OTHERS)
        if re.fullmatch("[a-z]+( [a-z]+)?", word) and zipf_frequency(word, "en") >= LEAST_ZIPF:
            if is_thing:
                is_noun = noun_uses[lemma] >= LEAST_NOUN_SHARE * uses[lemma]
                kinds["things" if is_noun else "ambiguous"].append(word)
            elif " " not in word:
                kinds["others"].append(word)
    return kinds


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    content = json.dumps(word_kinds(Path(sys.argv[1]))).encode()
    KINDS_FILE.write_bytes(gzip.compress(content, mtime=0))
