"""`--detail`: a long draft keeps only what its photo supports."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from phicap.checking.checker import Checker
from phicap.checking.mending import SENTENCE, Check, mended
from phicap.chunking.claims import plain_text
from phicap.chunking.language import require_english
from phicap.inputs.batch import ImageBatch
from phicap.models.base import Beam
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranker
from phicap.text.caption import Caption


class Trimmed(Reranker):
    def __init__(self, checker: Checker) -> None:
        self.checker = checker

    def rerank(
        self, images: ImageBatch, beams: Sequence[Beam], options: CaptionOptions[Any]
    ) -> Sequence[Beam]:
        trimmed = []
        for at, beam in zip(images.index.tolist(), beams, strict=True):
            sight = self.checker.eyes.see(images.photos[at])
            check = cache(partial(self.checker.check, sight))
            trimmed.append([self._trimmed(draft, check) for draft in beam])
        return trimmed

    def _trimmed(self, draft: Caption, check: Check) -> Caption:
        """If nothing is supported, the least doubtful sentence stays, and is marked as unsure."""
        require_english([draft.text], "--detail", "Ask for English in search.prompt.")
        sentences = whole_sentences(draft.text)
        # A rival would be the checker's own guess, so false claims are only cut.
        text = mended(" ".join(sentences), check, self.checker.find_claims, takes_rivals=False)
        text = text or max(sentences, key=lambda x: check(x).support or 0, default=draft.text)
        result = check(text)
        phrases = tuple(phrase for phrase in draft.phrases if phrase.text in text)
        candidates = tuple(replace(x, used=x in phrases) for x in draft.candidates)
        return replace(
            draft,
            text=text,
            phrases=phrases,
            candidates=candidates,
            confidence=result.support or 0.0,
            unsure=not result.supported,
        )


def whole_sentences(text: str) -> list[str]:
    """Returns a draft's sentences without repeats, and without a last one that was cut short."""
    matches = list(SENTENCE.finditer(text))
    if len(matches) > 1 and not matches[-1]["end"]:
        matches.pop()
    sentences: dict[str, str] = {}
    for match in matches:
        sentences.setdefault(plain_text(match["words"]), match[0].strip())
    return list(sentences.values())
