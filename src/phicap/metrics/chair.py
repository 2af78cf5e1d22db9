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

COMMIT, CHECKSUM = "6e4d33c4bedf6dfcd24c61bf527f40714717be47", "b685537b"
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
    instances: Sequence[Path]
    synonyms: Path | None = None


class Chair:
    def __init__(self, files: ChairFiles, images: Sequence[CaptionedImage]) -> None:
        annotated = read_instances(files.instances, images)
        path = files.synonyms or _download()
        rows = [
            [x for word in re.split("[,;\t]", line.lower()) if (x := word.strip(' "'))]
            for line in read_text(path).splitlines()
        ]
        self._classes = {word: row[0] for row in rows for word in row}
        if unknown := sorted(set().union(*annotated) - self._classes.keys()):
            raise PhicapError(
                f"{path} has no words for these classes: {some(unknown)}. Each line holds a "
                "class's name and then its synonyms, with commas between."
            )
        self.signature = f"chair:{cache_key(self._classes)[:8]}"
        self._annotated = [{self._classes[name] for name in names} for names in annotated]
        self.present = self._present([image.captions for image in images])

    def named(self, caption: str) -> list[str]:
        """The class of each mention of an object."""
        tokens, words, at = TOKEN.findall(caption.lower()), [], 0
        while at < len(tokens):
            pair = " ".join(tokens[at : at + 2])
            known = (x for x in singulars(pair) if x in COMPOUNDS or x in self._classes)
            if " " in pair and (compound := next(known, None)):
                words.append(COMPOUNDS.get(compound, compound))
                at += 2
            else:
                words.append(next((x for x in singulars(tokens[at]) if x in self._classes), ""))
                at += 1
        if "toilet" in words:  # Then a seat is no chair.
            words = [word for word in words if word != "seat"]
        return [self._classes[word] for word in words if word in self._classes]

    def counts(self, captions: Sequence[str], present: Sequence[set[str]] = ()) -> Array:
        """For each image: the mentions of absent objects, and all mentions."""
        both = zip(map(self.named, captions), present or self.present, strict=True)
        return np.array([(sum(x not in shown for x in y), len(y)) for y, shown in both], float)

    def ratios(
        self, captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, Array]:
        counts = self.counts(captions, self._present(references))
        return {"chair_s": as_mean(counts[:, 0] > 0), "chair_i": counts}

    def _present(self, references: Sequence[Sequence[str]]) -> list[set[str]]:
        both = zip(self._annotated, references, strict=True)
        return [annotated.union(*map(self.named, texts)) for annotated, texts in both]


def _download() -> Path:
    if not (path := cache_folder("chair") / f"synonyms-{CHECKSUM}.txt").exists():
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
