"""Reads the files of WordNet 3.0."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

# WordNet's lexicographer files.
ANIMAL, ARTIFACT, FOOD, OBJECT, PLANT = CONCRETE = 5, 6, 13, 17, 20
"""People are left out of these, so that no job or origin is guessed from looks."""
BODY, PERSON = 8, 18
VISIBLE = (*CONCRETE, BODY, PERSON)


class Synset(NamedTuple):
    file: int
    lemmas: list[str]
    pointers: list[tuple[str, str]]
    gloss: str


def lines(path: Path) -> list[str]:
    """Without the licence, which is indented."""
    return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def read_synsets(path: Path) -> Iterator[tuple[str, Synset]]:
    """The format is in WordNet's manual page, wndb(5)."""
    for line in lines(path):
        head, _, gloss = line.partition("|")
        offset, file, _, count, *rest = head.split()
        lemmas, pointers = rest[: 2 * int(count, 16) : 2], rest[2 * int(count, 16) + 1 :]
        pairs = list(zip(pointers[::4], pointers[1::4], strict=True))
        yield offset, Synset(int(file), lemmas, pairs, gloss)


def synsets_under(synsets: Mapping[str, Synset], classes: Collection[str]) -> set[str]:
    """Returns the offsets of the synsets that are one of these classes, or lie below one."""

    @cache
    def belongs(offset: str) -> bool:
        above = (target for kind, target in synsets[offset].pointers if kind == "@")
        return synsets[offset].lemmas[0] in classes or any(map(belongs, above))

    return set(filter(belongs, synsets))


def kinds_of(folder: Path, classes: Collection[str]) -> set[str]:
    """Returns the nouns whose commonest sense is one of these classes, or lies below one."""
    under = synsets_under(dict(read_synsets(folder / "data.noun")), classes)
    # A line of the index ends with the word's senses, the commonest first.
    entries = map(str.split, lines(folder / "index.noun"))
    return {x.replace("_", " ") for x, _, senses, *rest in entries if rest[-int(senses)] in under}
