"""Handles a user's requests for captions that include given phrases, or for several captions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch
from phicap.models.base import CaptionGenerator, CaptionModel
from phicap.models.settings import CaptionOptions
from phicap.text.caption import Caption
from phicap.text.tokens import has_words, tokenize
from phicap.utils.limits import MAX_CAPTIONS_OF_AN_IMAGE

# Most of a beam's sentences share their phrases, so it takes many to find a distinct one.
BEAMS_PER_CAPTION = 12


def phrases_to_include(
    model: CaptionModel[Any] | None, include: Iterable[str] | str
) -> tuple[str, ...]:
    """Returns the phrases that every caption must hold. A hub captioner has no `model`."""
    given = [include] if isinstance(include, str) else list(include)
    if not given:
        return ()
    if not (model and model.max_included_words):
        name = f"model={model.settings.name}" if model else "A hub captioner"
        raise PhicapError(f"{name} cannot be told to include a phrase. phi_lstm can.")
    if empty := [text for text in given if not has_words(text)]:
        raise PhicapError(f"The phrase to include, {empty[0]!r}, has no word.")
    kept = _outermost(given)
    words = sum(len(model.vocabulary.tokenize.typed(text)) for text in kept)
    if words > model.max_included_words:
        raise PhicapError(
            f"The phrases to include have {words} words, and this model takes "
            f"{model.max_included_words} at most."
        )
    return kept


def _outermost(phrases: list[str]) -> tuple[str, ...]:
    """Drops each phrase that lies inside another, since it is included with that one."""
    # The spaces at both ends keep "a cat" from matching inside "a catalogue".
    by_words = {f" {' '.join(tokenize(text))} ": text for text in phrases}
    kept = []
    for words, text in by_words.items():
        if not any(words in other for other in by_words if other != words):
            kept.append(text)
    return tuple(kept)


def require_count(count: int) -> None:
    if not 1 <= count <= MAX_CAPTIONS_OF_AN_IMAGE:
        raise PhicapError(f"Ask for 1 to {MAX_CAPTIONS_OF_AN_IMAGE} captions, not {count}.")


def with_alternatives(
    generator: CaptionGenerator,
    images: ImageBatch,
    options: CaptionOptions[Any],
    count: int,
    by_phrases: bool,
) -> list[Caption]:
    """Gives each image up to `count` captions. The first is the same whatever the count."""
    firsts = list(map(next, generator.beams(images, options)))
    if count == 1:
        return firsts
    width = count * (BEAMS_PER_CAPTION if by_phrases or not options.search.sampling else 2)
    wider = options.search.model_copy(update={"bs": max(options.search.bs, width)})
    beams = generator.beams(images, replace(options, search=wider))
    return [
        replace(first, alternatives=tuple(islice(_novel(first, beam, by_phrases), count - 1)))
        for first, beam in zip(firsts, beams, strict=True)
    ]


def _novel(first: Caption, beam: Iterable[Caption], by_phrases: bool) -> Iterator[Caption]:
    """Yields the beam's captions that have a phrase, or a word, that no earlier one has."""

    def parts(caption: Caption) -> set[str]:
        if by_phrases:
            return {phrase.text for phrase in caption.phrases}
        return set(caption.text.split())

    seen_parts = parts(first)
    seen_texts = {first.text}
    for caption in beam:
        if parts(caption) - seen_parts and caption.text not in seen_texts:
            seen_parts |= parts(caption)
            seen_texts.add(caption.text)
            yield caption
