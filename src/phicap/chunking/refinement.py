"""Algorithm 1: trimming a caption's phrases to what the phrase decoder says of its image."""

from collections.abc import Sequence
from dataclasses import dataclass

from phicap.chunking.pair import Pair


def refine(pair: Pair, generated: Sequence[Sequence[str]]) -> Pair:
    """Trimmed words go back into the sentence, and so does a phrase left with one word."""
    first_words = {phrase[0] for phrase in generated}  # Gs
    last_words = {phrase[-1] for phrase in generated}  # Ge
    tokens, spans = pair.tokens, []
    for start, end in pair.spans:
        while start < end and tokens[start] not in first_words:
            start += 1
        while start < end and tokens[end - 1] not in last_words:
            end -= 1
        spans.append((start, end))
    return Pair.from_spans(tokens, spans)


@dataclass(frozen=True)
class Changes:
    phrases: int
    trimmed: int
    restored: int
    """Phrases that went back into the sentence whole."""

    @classmethod
    def between(cls, before: Sequence[Pair], after: Sequence[Pair]) -> "Changes":
        phrases, left = (sum(len(pair.spans) for pair in pairs) for pairs in (before, after))
        same = sum(len({*old.spans} & {*new.spans}) for old, new in zip(before, after, strict=True))
        return cls(phrases, trimmed=left - same, restored=phrases - left)
