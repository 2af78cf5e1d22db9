"""Has the model write sentences around a noun of the bank, which it need not know.

The model swells the photo into phrases as always. Those that the photo does not support are
dropped, and so are its own guesses at the noun, such as "a bird" for a goose. The sentence decoder
then joins the noun with what is left, as it does for `--include`.
"""

from collections.abc import Sequence
from typing import Any

from phicap.inputs.batch import ImageBatch
from phicap.models.base import CaptionGenerator
from phicap.models.settings import CaptionOptions
from phicap.rerankers.noun_captions import with_noun_as_phrase
from phicap.rerankers.seen_nouns import SeenNouns
from phicap.text.caption import Caption
from phicap.text.tokens import tokenize

BEAM = 20
LEAST_SCORE = -3.0
"""Under this mean log₂ probability, the model has found no place for the noun, and babbles."""
FILLERS = frozenset({"close", "each", "it", "itself", "one", "something", "them", "who"})
"""A model with nothing to say about a strange photo runs on with these."""
STOCK_LINKS = (" in front of", " on top of")
"""The model puts these before a noun that it does not know, whatever the photo shows."""


def sentences_around(
    model: CaptionGenerator, image: ImageBatch, seen: SeenNouns, options: CaptionOptions[Any]
) -> list[Caption]:
    """Returns the sentences that have the photo's likeliest noun, the best first, if any hold."""

    def supports(row: int, texts: Sequence[str]) -> list[float]:
        return [float(_fits(text, seen)) for text in texts]

    search = options.search.model_copy(update={"bs": BEAM, "check_threshold": 1.0})
    (beam,) = model.generate(image, CaptionOptions(search, (seen.noun.phrase,), supports=supports))
    return [with_noun_as_phrase(x, seen.noun, seen.nats) for x in beam if _holds(x, seen)]


def _holds(caption: Caption, seen: SeenNouns) -> bool:
    text, noun = (f" {' '.join(tokenize(x))} " for x in (caption.text, seen.noun.phrase))
    before, _, after = text.partition(noun)
    others = f"{before} {after}".split()
    if caption.score < LEAST_SCORE or FILLERS.intersection(others) or before.endswith(STOCK_LINKS):
        return False
    other_nouns = [word for word in seen.nouns_of(caption) if word in others]
    return bool(others) and all(_fits(word, seen) for word in other_nouns)


def _fits(text: str, seen: SeenNouns) -> bool:
    """Says whether a word or a phrase may stand beside the noun."""
    return not (seen.doubts(text) or any(map(seen.is_a_guess_at_the_noun, tokenize(text)[-1:])))
