"""CHAIR (Rohrbach et al., 2018): the COCO objects that a caption names, and its image lacks.

An image has the objects of its annotations, and those that its reference captions name.
"""

import hashlib
import logging
import re
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phicap.data.captions import CaptionedImage
from phicap.data.instances import read_instances
from phicap.errors import PhicapError, first_line, some
from phicap.metrics.statistics import Array, as_mean
from phicap.text.inflection import singulars
from phicap.utils.files import cache_folder, cache_key, read_text, write_bytes

COMMIT = "6e4d33c4bedf6dfcd24c61bf527f40714717be47"
CHECKSUM = "b685537b"
URL = f"https://raw.githubusercontent.com/LisaAnne/Hallucination/{COMMIT}/data/synonyms.txt"
SILENT_SECONDS = 30
ANIMALS = "bird cat dog horse sheep cow elephant bear zebra giraffe animal cub".split()
# The authors' special cases. Read as two words, each would name a wrong object.
COMPOUNDS = (
    {f"{age} {animal}": animal for age in ("baby", "adult") for animal in ANIMALS}
    | {f"passenger {vehicle}": vehicle for vehicle in ("jet", "train")}
    | {"toilet seat": "toilet", "home plate": "", "train track": ""}
)
TOKEN = re.compile(r"\w+(?:-\w+)*|[^\w\s]")

log = logging.getLogger(__name__)


class ChairFiles(NamedTuple):
    """The files of the images' annotated objects, and a word list to replace the authors'."""

    instances: Sequence[Path]
    synonyms: Path | None = None


class Chair:
    """Counts the objects that captions name and that `images` do not show."""

    def __init__(self, files: ChairFiles, images: Sequence[CaptionedImage]) -> None:
        annotated = read_instances(files.instances, images)
        path = files.synonyms or _download()
        self._classes = _read_classes(path)
        unknown = sorted(set().union(*annotated) - self._classes.keys())
        if unknown:
            raise PhicapError(
                f"{path} has no words for these classes: {some(unknown)}. Each line holds a "
                "class's name and then its synonyms, with commas between."
            )
        self.signature = f"chair:{cache_key(self._classes)[:8]}"
        self._annotated = [{self._classes[name] for name in names} for names in annotated]
        self.present = self._present([image.captions for image in images])

    def named(self, caption: str) -> list[str]:
        """Returns the class of each object that the caption mentions, once for each mention."""
        tokens = TOKEN.findall(caption.lower())
        words = []
        at = 0
        while at < len(tokens):
            is_last = at == len(tokens) - 1
            compound = None if is_last else self._compound(tokens[at], tokens[at + 1])
            if compound:
                words.append(COMPOUNDS.get(compound, compound))
                at += 2
            else:
                words.append(self._listed_form(tokens[at]))
                at += 1
        if "toilet" in words:  # Beside a toilet, a seat is no chair.
            words = [word for word in words if word != "seat"]
        return [self._classes[word] for word in words if word in self._classes]

    def _compound(self, first: str, second: str) -> str | None:
        """Returns the two words in the singular if they are known as one name, or else None."""
        for form in singulars(f"{first} {second}"):
            if form in COMPOUNDS or form in self._classes:
                return form
        return None

    def _listed_form(self, word: str) -> str:
        """Returns the form of `word` that is in the word list, or "" if none is."""
        for form in singulars(word):
            if form in self._classes:
                return form
        return ""

    def counts(self, captions: Sequence[str], present: Sequence[set[str]] = ()) -> Array:
        """Returns each caption's number of mentions of absent objects, and of all objects."""
        counts = []
        for caption, shown in zip(captions, present or self.present, strict=True):
            mentions = self.named(caption)
            absent = sum(mention not in shown for mention in mentions)
            counts.append((absent, len(mentions)))
        return np.array(counts, float)

    def ratios(
        self, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, Array]:
        counts = self.counts(captions, self._present(references))
        return {"chair_s": as_mean(counts[:, 0] > 0), "chair_i": counts}

    def _present(self, references: Sequence[Sequence[str]]) -> list[set[str]]:
        """Returns each image's classes: those annotated, and those that its references name."""
        both = zip(self._annotated, references, strict=True)
        return [annotated.union(*map(self.named, texts)) for annotated, texts in both]


def _read_classes(path: Path) -> dict[str, str]:
    """Returns the class of each word in a word list, whose lines start with a class's name."""
    classes = {}
    for line in read_text(path).splitlines():
        fields = [field.strip(' "') for field in re.split("[,;\t]", line.lower())]
        words = [field for field in fields if field]
        for word in words:
            classes[word] = words[0]
    return classes


def _download() -> Path:
    """Returns the path of the authors' word list, and downloads it if the cache lacks it."""
    path = cache_folder("chair") / f"synonyms-{CHECKSUM}.txt"
    if not path.exists():
        log.info("Downloading CHAIR's word list, once.")
        fix = f"Fetch {URL} on a machine that is online, and pass --synonyms FILE."
        try:
            with urllib.request.urlopen(URL, timeout=SILENT_SECONDS) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise PhicapError(f"Cannot download it: {first_line(error)}\n{fix}") from error
        if not hashlib.sha256(content).hexdigest().startswith(CHECKSUM):
            raise PhicapError(f"What was downloaded is not CHAIR's word list.\n{fix}")
        write_bytes(path, content)
    return path
