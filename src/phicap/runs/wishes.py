"""What a user may ask of a caption: that it includes phrases, or that there are several."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch

from phicap.devices import memory_set_by, without_tf32
from phicap.errors import PhicapError
from phicap.limits import MAX_CAPTIONS_OF_AN_IMAGE
from phicap.models.base import CaptionModel, SearchSettings
from phicap.text.caption import Caption
from phicap.text.tokens import has_words, tokenize

# Most of a beam's sentences share their phrases.
BEAMS_PER_CAPTION = 12


@dataclass(frozen=True)
class Wishes:
    include: tuple[str, ...]
    count: int
    words: int
    """Of `include`, in the model's tokens."""

    @classmethod
    def checked(
        cls, model: CaptionModel[Any], include: Iterable[str] | str, count: int
    ) -> "Wishes":
        given = [include] if isinstance(include, str) else list(include)
        if not 1 <= count <= MAX_CAPTIONS_OF_AN_IMAGE:
            raise PhicapError(f"Ask for 1 to {MAX_CAPTIONS_OF_AN_IMAGE} captions, not {count}.")
        if given and not model.most_included_words:
            raise PhicapError(
                f"model={model.settings.name} cannot be told to include a phrase. phi_lstm can."
            )
        if empty := [text for text in given if not has_words(text)]:
            raise PhicapError(f"The phrase to include, {empty[0]!r}, has no word.")
        spaced = {f" {' '.join(tokenize(text))} ": text for text in given}
        # A phrase that lies inside another is included with it.
        kept = tuple(spaced[x] for x in spaced if sum(x in y for y in spaced) == 1)
        wishes = cls(kept, count, sum(len(model.vocabulary.tokenize.typed(x)) for x in kept))
        if wishes.words > model.most_included_words:
            raise PhicapError(
                f"The phrases to include have {wishes.words} words, and this model takes "
                f"{model.most_included_words} at most."
            )
        return wishes

    def captions(
        self, model: CaptionModel[Any], inputs: Any, search: SearchSettings
    ) -> list[Caption]:
        """An image's first caption is the same whatever the count."""
        if self.include:
            firsts = list(map(next, self._beams(model, inputs, search)))
        else:
            firsts = model.caption(inputs, search)
        if self.count == 1:
            return firsts
        wider = search.model_copy(update={"bs": max(search.bs, BEAMS_PER_CAPTION * self.count)})
        beams = zip(firsts, self._beams(model, inputs, wider), strict=True)
        others = (_novel(first, beam, model.reads_phrases) for first, beam in beams)
        return [
            replace(first, alternatives=tuple(islice(its, self.count - 1)))
            for first, its in zip(firsts, others, strict=True)
        ]

    @torch.no_grad()
    def _beams(
        self, model: CaptionModel[Any], inputs: Any, search: SearchSettings
    ) -> Iterator[Iterator[Caption]]:
        size = max(1, search.images_per_batch // (self.words + 1))  # Each word adds a beam.
        for start in range(0, len(inputs), size):
            with memory_set_by("search.beams_per_batch", search.beams_per_batch), without_tf32():
                beams = model.ranked(inputs[start : start + size], search, self.include)
            yield from beams


def _novel(first: Caption, beam: Iterable[Caption], by_phrases: bool) -> Iterator[Caption]:
    def parts(caption: Caption) -> set[str]:
        return {x.text for x in caption.phrases} if by_phrases else set(caption.text.split())

    said, texts = parts(first), {first.text}
    for caption in beam:
        if parts(caption) - said and caption.text not in texts:
            said |= parts(caption)
            texts.add(caption.text)
            yield caption
