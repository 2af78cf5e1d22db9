"""Which nouns WordNet 3.0 has as other names, or as broader names, of a thing."""

from collections.abc import Collection, Iterator
from pathlib import Path

from wordnet_files import PERSON, VISIBLE, lines, read_synsets

SENSES = 2


def other_names(folder: Path, nouns: Collection[str]) -> dict[str, set[str]]:
    """Returns, for each of `nouns`, those of them that are true wherever it is."""
    synsets = dict(read_synsets(folder / "data.noun"))

    def upwards(offset: str) -> Iterator[str]:
        yield from (lemma.lower().replace("_", " ") for lemma in synsets[offset].lemmas)
        for kind, target in synsets[offset].pointers:
            if kind == "@":
                yield from upwards(target)

    names = {}
    for lemma, _, count, *rest in map(str.split, lines(folder / "index.noun")):
        noun = lemma.replace("_", " ")
        if noun in nouns:
            offsets = [x for x in rest[-int(count) :] if synsets[x].file in VISIBLE]
            # Later senses as a person are slang: "cat" for a man, or "dog" for a cad.
            senses = offsets[:1] + [x for x in offsets[1:SENSES] if synsets[x].file != PERSON]
            names[noun] = {name for x in senses for name in upwards(x) if name in nouns} - {noun}
    return names
