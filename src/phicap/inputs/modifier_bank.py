"""The modifiers that a noun of the noun bank can take, such as "red" and "on a beach".

Embedding each noun with each modifier would take days. So a modifier has one shift, which is what
it adds to the embedding of "a photo of an object". That estimates what it adds to any noun's.
Shapes: M modifiers, K nouns that captions have, D features.
"""

import gzip
import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from phicap.inputs.noun_bank import NOUNS
from phicap.inputs.packed import packed, unpacked
from phicap.text.description import Modifier
from phicap.utils.files import write_bytes
from phicap.utils.tensors import read_tensors, write_tensors

WORDS_FILE = "modifiers.json.gz"
SHIFTS_FILE = "modifiers.safetensors"
FEW_MENTIONS = 20  # A noun with this many mentions counts half, since its shares are noisy.


class Mentions(NamedTuple):
    """How often captions have one noun."""

    total: int
    modified: Sequence[tuple[int, int]]
    """Each pair is the place of a modifier, and how often the noun has it."""


@dataclass(frozen=True)
class ModifierBank:
    modifiers: Sequence[Modifier]
    shifts_MD: Tensor
    mentions: Mapping[str, Mentions]
    """These are by noun. A noun that captions lack is taken to behave as those most like it."""
    settings: Set[str]
    """These nouns are places themselves, as "library" is."""

    @classmethod
    def read(cls, folder: Path = NOUNS) -> Self:
        words = json.loads(gzip.decompress((folder / WORDS_FILE).read_bytes()))
        modifiers = [Modifier(*each) for each in words["modifiers"]]
        mentions = {noun: Mentions(*each) for noun, each in words["mentions"].items()}
        stored, _ = read_tensors(folder / SHIFTS_FILE)
        return cls(modifiers, unpacked(stored), mentions, frozenset(words["settings"]))

    def write(self, folder: Path) -> None:
        words = {
            "modifiers": self.modifiers,
            "mentions": self.mentions,
            "settings": sorted(self.settings),
        }
        write_bytes(folder / WORDS_FILE, gzip.compress(json.dumps(words).encode(), mtime=0))
        write_tensors(folder / SHIFTS_FILE, packed(self.shifts_MD))

    def shares(self, weights_K: Tensor) -> Tensor:
        """Returns (M) how often a mix of the mentioned nouns, with these weights, has each."""
        trusted_K = weights_K * self._totals_K / (self._totals_K + FEW_MENTIONS)
        return (trusted_K / self._totals_K) @ self._counts_KM / trusted_K.sum()

    @cached_property
    def _totals_K(self) -> Tensor:
        return torch.tensor([float(each.total) for each in self.mentions.values()])

    @cached_property
    def _counts_KM(self) -> Tensor:
        entries = [
            (noun, modifier, count)
            for noun, each in enumerate(self.mentions.values())
            for modifier, count in each.modified
        ]
        nouns, modifiers, counts = torch.tensor(entries).T
        counts_KM = torch.zeros(len(self.mentions), len(self.modifiers))
        return counts_KM.index_put_((nouns, modifiers), counts.float())
