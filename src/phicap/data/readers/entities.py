"""Flickr30k Entities: `Sentences/ID.txt` has the phrases, and `Annotations/ID.xml` their boxes."""

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from phicap.data.regions import BoxedImage, RegionMaker, box_around
from phicap.errors import PhicapError, first_line
from phicap.text.caption import Box
from phicap.text.function_words import AUXILIARIES, is_content_word
from phicap.utils.files import read_text

PHRASE = re.compile(r"\[/EN#(\d+)/\S+ ([^\]]*)\]")
MOST_WORDS = 8  # By default, a swell writes no longer phrase.
NEW_CLAUSE = frozenset(", . ; : and while as but or when where".split())
WORN = frozenset(["wearing", "dressed"])  # What follows them describes the subject.


class Mention(NamedTuple):
    chain: str
    """Mentions of one thing share this id, and the thing's boxes."""
    text: str


def read_entities(root: Path, photos: Path, make: RegionMaker, relations: bool) -> list[BoxedImage]:
    """Returns the annotated images below `root`.

    A phrase with several boxes gets the box around them, and a phrase with none is left out.
    """
    if (photos / "flickr30k-images").is_dir():
        photos /= "flickr30k-images"
    images = []
    for path in sorted((root / "Annotations").glob("[!.]*.xml")):
        size, boxes = _boxes(path)
        regions = []
        for sentence in read_text(root / "Sentences" / f"{path.stem}.txt").splitlines():
            for chain, text in with_relations(sentence) if relations else PHRASE.findall(sentence):
                if chain in boxes:
                    regions += make(text, box_around(boxes[chain]), size)
        ids = frozenset([f"flickr:{path.stem}"])
        images.append(BoxedImage(photos / f"{path.stem}.jpg", regions, ids))
    return images


def with_relations(sentence: str) -> list[Mention]:
    """Returns the noun phrases, each with the verb or relation that the sentence gives it.

    In "[a boy] in [a helmet] rides [a bike]", the verb goes to the subject and not to the helmet.
    The result is "a boy in a helmet", "a boy rides a bike", "a helmet" and "a bike".
    """
    _, *parts = PHRASE.split(sentence)
    nouns = list(map(Mention, parts[0::3], parts[1::3]))
    longer: list[list[Mention]] = [[] for _ in nouns]
    named = (at for at, noun in enumerate(nouns) if noun.text.lower() != "there")
    subject = next(named, 0)
    subject_waits = True
    for place, gap in enumerate(parts[2::3]):
        words = gap.split()
        link = list(takewhile(lambda word: word not in NEW_CLAUSE, words))
        leads_on = link == words and place + 1 < len(nouns)
        link = [word for word in link if word not in AUXILIARIES]
        has_verb = any(is_content_word(word) and word not in WORN for word in link)
        owner = min(subject, place) if has_verb and subject_waits else place
        subject_waits = subject_waits and not has_verb

        text = nouns[owner].text.split() + link
        whole = text + nouns[place + 1].text.split() if leads_on else text
        if link and leads_on and len(whole) <= MOST_WORDS:
            longer[owner].append(Mention(nouns[owner].chain, " ".join(whole)))
        elif has_verb:
            verb = next(word for word in link if is_content_word(word) and word not in WORN)
            longer[owner].append(Mention(nouns[owner].chain, f"{nouns[owner].text} {verb}"))
    return [mention for noun, own in zip(nouns, longer, strict=True) for mention in own or [noun]]


def _boxes(path: Path) -> tuple[tuple[int, int], dict[str, list[Box]]]:
    """Returns an annotation's image size, and the boxes of each chain of phrases, by its id."""
    boxes = defaultdict(list)
    try:
        tree = ElementTree.fromstring(read_text(path))
        width, height = (int(tree.findtext(f"size/{side}", "")) for side in ("width", "height"))
        if min(width, height) < 1:
            raise ValueError("its size is empty")
        for thing in tree.iterfind("object[bndbox]"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (int(thing.findtext(f"bndbox/{at}", "")) for at in corners)
            for chain in thing.iterfind("name"):
                # Pixels count from 1, and the last is inside the box.
                box = (x1 - 1.0, y1 - 1.0, float(x2), float(y2))
                boxes[(chain.text or "").strip()].append(box)
    except (ElementTree.ParseError, ValueError) as error:
        raise PhicapError(
            f"{path} is no Flickr30k Entities annotation: {first_line(error)}."
        ) from error
    return (width, height), dict(boxes)
