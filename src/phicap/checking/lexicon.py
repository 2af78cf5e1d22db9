"""What the checker knows of words before it sees a photo. `build_checker.py` makes it.

Shapes: N nouns, W probed words, D features.
"""

import gzip
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from phicap.checking.usage import Usage
from phicap.utils.files import BUNDLED, write_bytes
from phicap.utils.tensors import read_tensors, write_tensors

FOLDER = BUNDLED / "checker"
WORDS_FILE = "lexicon.json.gz"
TENSORS_FILE = "lexicon.safetensors"
ALL = slice(None)
TABLES = ("noun_queries_ND", "prompts_PD", "probes_WD")
VECTORS = ("base_rates_W", "usual_photo_D", "usual_text_D", "usual_logit_D")


def shown(noun: str) -> str:
    """Returns the name of the probe for a thing, whether captions name one of it or several."""
    return f"[{noun}]"


@dataclass(frozen=True)
class Lexicon:
    usage: Usage
    nouns: list[str]
    """The nouns among which an object's rivals are sought. Those of captions come first."""
    noun_queries_ND: Tensor
    """The detector's embeddings of those nouns."""
    prompts: list[str]
    prompts_PD: Tensor
    """SigLIP's embeddings of common prompts, each of which takes a tenth of a second to make."""
    probed: list[str]
    probes_WD: Tensor
    """A ridge regression from a photo's embedding to the share of its captions that have a word."""
    base_rates_W: Tensor
    usual_photo_D: Tensor
    usual_text_D: Tensor
    usual_logit_D: Tensor
    """Its product with a query estimates the detector's logit where that thing is absent."""

    @classmethod
    def read(cls, folder: Path = FOLDER) -> Self:
        words = json.loads(gzip.decompress((folder / WORDS_FILE).read_bytes()))
        stored, _ = read_tensors(folder / TENSORS_FILE)
        tables = {
            name: stored[name] * stored[f"{name}.steps"] + stored[f"{name}.mean"] for name in TABLES
        }
        vectors = {name: stored[name] for name in VECTORS}
        return cls(**words | {"usage": Usage(**words["usage"])} | tables | vectors)

    def write(self, folder: Path = FOLDER) -> None:
        """Writes the lexicon, with its tables at one byte a number."""
        words = {name: getattr(self, name) for name in ("nouns", "prompts", "probed")}
        content = json.dumps(words | {"usage": asdict(self.usage)}).encode()
        write_bytes(folder / WORDS_FILE, gzip.compress(content, mtime=0))
        stored = {name: getattr(self, name) for name in VECTORS}
        for name in TABLES:
            table = getattr(self, name)
            mean = table.mean(0)
            steps = (table - mean).abs().amax(1, keepdim=True) / 127
            levels = ((table - mean) / steps).round().to(torch.int8)
            stored |= {name: levels, f"{name}.steps": steps, f"{name}.mean": mean}
        write_tensors(folder / TENSORS_FILE, stored)

    def predicted_shares(self, embedding_D: Tensor, places: list[int] | slice = ALL) -> Tensor:
        """Returns, for probed words, the share of a photo's captions that may have each."""
        unusual_D = embedding_D - self.usual_photo_D
        return self.probes_WD[places] @ unusual_D + self.base_rates_W[places]

    @cached_property
    def probe_places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.probed)}

    @property
    def noun_prompts_ND(self) -> Tensor:
        """The prompts start with those of the nouns."""
        return self.prompts_PD[: len(self.nouns)]

    @cached_property
    def usual_prompt_D(self) -> Tensor:
        return self.prompts_PD.mean(0)
