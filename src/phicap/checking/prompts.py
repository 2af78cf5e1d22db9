"""The texts with which a claim is put to the two encoders, and a memory of their embeddings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from phicap.checking.usage import Usage
from phicap.chunking.claims import Claim
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.text_cache import TextStore
from phicap.text.inflection import plural, with_article

MOST_REMEMBERED = 50_000
TEXTS_PER_BATCH = 64


def of_thing(description: str) -> str:
    return f"a photo of {with_article(description)}"


def of_several(noun: str) -> str:
    return f"a photo of {plural(noun)}"


def detector_prompt(claim: Claim) -> str | None:
    """Returns what the detector looks for to test a claim, beside the claim's things."""
    if claim.kind == "attribute":
        return of_thing(f"{claim.word} {claim.thing}")
    if claim.kind == "action":
        return of_thing(f"{claim.thing} {claim.word}")
    return of_thing(claim.word) if claim.kind in ("object", "scene") else None


def matcher_prompt(claim: Claim) -> str:
    """Returns the claim's word as SigLIP gets it. It has no context, so it is seldom new."""
    return of_thing(claim.word) if claim.names_a_thing else claim.word


class Embeddings:
    """Called with texts, returns an encoder's embeddings of them, and makes each only once."""

    def __init__(self, encoder: Encoder, known: Mapping[str, Tensor]) -> None:
        self.encoder = encoder
        self._known = known
        self._made: dict[str, Tensor] = {}
        self._stored: set[str] = set()

    def __call__(self, texts: Sequence[str]) -> Tensor:
        self.prepare(texts)
        return torch.stack(
            [(self._known if text in self._known else self._made)[text] for text in texts]
        )

    def store(self, texts: Iterable[str]) -> None:
        """Puts a large job's embeddings into the cache, from where they are then read."""
        wanted = _by_length(text for text in set(texts) if text not in self._known)
        self._store.fill(wanted)
        self._stored.update(wanted)

    def leave_cache(self) -> None:
        """Stops reading from the cache, which a user may delete between two jobs."""
        self._stored = set()
        vars(self).pop("_store", None)

    def prepare(self, texts: Sequence[str]) -> None:
        """Embeds many texts at once, which is quicker than one by one."""
        wanted = {text for text in texts if text not in self._known}
        if len(self._made) > MOST_REMEMBERED:
            self._made = {}
        new = {text for text in wanted if text not in self._made}
        if stored := list(new & self._stored):
            self._made.update(zip(stored, self._store.read(stored), strict=True))
        others = _by_length(new - self._stored)
        for start in range(0, len(others), TEXTS_PER_BATCH):
            batch = others[start : start + TEXTS_PER_BATCH]
            self._made.update(zip(batch, self.encoder.embed_texts(batch), strict=True))

    @cached_property
    def _store(self) -> TextStore:
        return TextStore(self.encoder, TEXTS_PER_BATCH)


def _by_length(texts: Iterable[str]) -> list[str]:
    """Sorts texts so that those of one batch need little padding."""
    return sorted(texts, key=lambda text: (len(text), text))


def prompts_of(claims: Iterable[Claim], usage: Usage) -> tuple[set[str], set[str]]:
    """Returns the texts that judging these claims takes, for the detector and for the matcher."""
    queries: set[str] = set()
    texts: set[str] = set()
    for claim in claims:
        queries.update(of_thing(noun) for noun in (claim.thing, claim.other) if noun)
        if claim.kind == "relation":
            continue
        rivals = [] if claim.kind == "object" else usage.rivals(claim)
        candidates = [claim, *map(claim.with_word, rivals)]
        queries.update(filter(None, map(detector_prompt, candidates)))
        texts.update(map(matcher_prompt, candidates))
        if claim.kind == "count":
            texts.update((of_thing(claim.thing), of_several(claim.thing)))
    return queries, texts
