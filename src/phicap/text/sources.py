"""Which of an image's phrases each word of its caption came from."""

from collections.abc import Sequence

from phicap.text.function_words import is_content_word

Words = Sequence[str]
Pulls = Sequence[Sequence[float]]
"""These say, for each word, how hard each phrase pulled the writer towards it."""


def word_sources(
    words: Words, phrases: Sequence[Words], pulls: Pulls | None = None
) -> list[int | None]:
    """Returns for each word the place of its phrase, or None if it is the writer's own.

    A content word comes from a phrase that holds it. Among several, the one with the greatest of
    the word's `pulls` wins or, without those, the first that shares the longest run of words.
    A word such as "a" comes from the phrase of a neighbour, if that has both side by side.
    """
    sources: list[int | None] = []
    for at, word in enumerate(words):
        holders = [place for place, phrase in enumerate(phrases) if word in phrase]
        claims = {
            place: pulls[at][place] if pulls else _shared_run(words, at, phrases[place])
            for place in holders
        }
        is_claimed = claims and is_content_word(word)
        sources.append(max(claims, key=claims.__getitem__) if is_claimed else None)

    # A function word mostly belongs to what follows it, so that neighbour is asked first.
    backwards = [(at, at + 1) for at in reversed(range(len(words) - 1))]
    forwards = [(at, at - 1) for at in range(1, len(words))]
    for at, neighbour in backwards + forwards:
        source = sources[neighbour]
        if sources[at] is None and source is not None:
            start = min(at, neighbour)
            if _holds(phrases[source], words[start : start + 2]):
                sources[at] = source
    return sources


def _shared_run(words: Words, at: int, phrase: Words) -> int:
    """Returns the length of the longest run around `words[at]` that the phrase has too."""
    starts = range(max(0, at - len(phrase) + 1), at + 1)
    ends = range(at + 1, min(len(words), at + len(phrase)) + 1)
    return max(end - start for start in starts for end in ends if _holds(phrase, words[start:end]))


def _holds(phrase: Words, run: Words) -> bool:
    return f" {' '.join(run)} " in f" {' '.join(phrase)} "
