"""The bank holds nouns with their SigLIP embeddings, so a photo can pick one without training.

Shapes: N nouns, D features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self, cast

import torch
from torch import Tensor
from torch.nn import functional

from phicap.errors import PhicapError
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.identity import EncoderIdentity
from phicap.inputs.packed import packed, unpacked
from phicap.inputs.text_cache import embedded_texts
from phicap.text.function_words import DETERMINERS
from phicap.text.inflection import is_plural, singulars, with_article
from phicap.utils.files import BUNDLED, read_text, write_bytes
from phicap.utils.tensors import read_tensors, write_tensors

NOUNS = BUNDLED / "nouns"
LOGIT_SCALE = 117.3  # SigLIP turns cosines into nats by this factor.
USERS_PRIOR_QUANTILE = 0.95
HUBNESS = 0.4  # A noun that matches all photos, such as "dog", loses this share of that match.
Kind = Literal["thing", "person", "picture"]
"""A person is only looked for, never named. A picture is a whole image that is no photo."""


def require_siglip(identity: EncoderIdentity) -> None:
    if identity.checksum != WEIGHTS.checksum:
        raise PhicapError(
            "search.open_vocabulary needs encoder=siglip_base with its published weights, which "
            f"embedded the nouns. This run has {identity.name}."
        )


class Noun(NamedTuple):
    phrase: str
    """The phrase includes the noun's article, if it takes one."""
    kind: Kind
    log_prior: float
    """Without a prior, a rare word that SigLIP half knows would often beat the everyday one."""

    @property
    def prompt(self) -> str:
        return self.phrase if self.kind == "picture" else f"a photo of {self.phrase}"

    @property
    def bare(self) -> str:
        first, _, rest = self.phrase.partition(" ")
        return (rest if rest and first.lower() in DETERMINERS else self.phrase).lower()


def read_nouns(folder: Path = NOUNS) -> list[Noun]:
    """Returns the bank's nouns, without reading their embeddings."""
    rows = (line.split("\t") for line in read_text(folder / "nouns.tsv").splitlines()[1:])
    return [Noun(phrase, cast(Kind, kind), float(prior)) for phrase, kind, prior in rows]


@dataclass(frozen=True)
class NounBank:
    nouns: Sequence[Noun]
    embeddings_ND: Tensor
    usual_D: Tensor
    """This is the mean direction of everyday photos."""

    @classmethod
    def read(cls, folder: Path = NOUNS) -> Self:
        stored, _ = read_tensors(folder / "siglip_base.safetensors")
        return cls(read_nouns(folder), functional.normalize(unpacked(stored)), stored["usual"])

    def write(self, folder: Path) -> None:
        lines = ["noun\tkind\tlog_prior"]
        lines += [f"{phrase}\t{kind}\t{prior:.2f}" for phrase, kind, prior in self.nouns]
        write_bytes(folder / "nouns.tsv", "".join(f"{line}\n" for line in lines).encode())
        stored = packed(self.embeddings_ND) | {"usual": self.usual_D}
        write_tensors(folder / "siglip_base.safetensors", stored)

    def with_words(self, words: Sequence[str], encoder: Encoder) -> "NounBank":
        """Returns a bank with a user's words added, which count as common ones."""
        prior = float(self.log_priors_N.nan_to_num(neginf=-99).quantile(USERS_PRIOR_QUANTILE))
        added = [Noun(self._as_phrase(word), "thing", prior) for word in words]
        embeddings = embedded_texts(encoder, [noun.prompt for noun in added])
        joined_ND = torch.cat([self.embeddings_ND, embeddings])
        return NounBank([*self.nouns, *added], joined_ND, self.usual_D)

    def find(self, word: str) -> int | None:
        for form in singulars(word.lower()):
            if form in self._places:
                return self._places[form]
        return None

    def log_posteriors(self, cosines_N: Tensor) -> Tensor:
        special_N = cosines_N - HUBNESS * self._usual_cosines_N
        return (LOGIT_SCALE * special_N + self.log_priors_N).log_softmax(0)

    def centred(self, places: int | list[int]) -> Tensor:
        """Returns these nouns' embeddings, without what all the prompts share."""
        return self.embeddings_ND[places] - self._mean_D

    def likeness(self, first: int, second: int) -> float:
        return float(functional.cosine_similarity(self.centred(first), self.centred(second), dim=0))

    def likenesses(self, place: int, bare_nouns: Sequence[str]) -> Tensor:
        """Returns how like one noun each of several others is, which must be in the bank."""
        others = self.centred([self._places[bare] for bare in bare_nouns])
        return functional.cosine_similarity(others, self.centred([place]))

    @cached_property
    def people(self) -> list[int]:
        """Returns the places of the nouns for a person."""
        return [place for place, noun in enumerate(self.nouns) if noun.kind == "person"]

    @cached_property
    def _usual_cosines_N(self) -> Tensor:
        return self.embeddings_ND @ self.usual_D

    @cached_property
    def _mean_D(self) -> Tensor:
        return self.embeddings_ND.mean(0)

    @cached_property
    def log_priors_N(self) -> Tensor:
        return torch.tensor([noun.log_prior for noun in self.nouns])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {noun.bare: place for place, noun in enumerate(self.nouns)}

    def _as_phrase(self, word: str) -> str:
        """Adds an article to a word, unless it is a name or a plural, or already has one."""
        if word.lower() in self._places:
            return self.nouns[self._places[word.lower()]].phrase
        is_whole = is_plural(word) or word.istitle() or word.split()[0].lower() in DETERMINERS
        return word if is_whole else with_article(word)
