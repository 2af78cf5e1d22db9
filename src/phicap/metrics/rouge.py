"""ROUGE-L, as pycocoevalcap computes it."""

from collections.abc import Sequence

BETA = 1.2


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """Returns the ROUGE-L, from 0 to 1, of a tokenized caption against tokenized references.

    The best precision and the best recall may come from two different references.
    """
    words = caption.split(" ")
    # Each word's bits mark where it stands in the caption.
    places: dict[str, int] = {}
    for at, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << at
    precision = recall = 0.0
    for reference in references:
        other = reference.split(" ")
        # Hyyrö's bit-parallel row of the longest common subsequence: it grows at each 0 bit.
        row = -1
        for word in other:
            if word in places:
                matches = row & places[word]
                row = (row + matches) | (row - matches)
        common = (~row).bit_count()
        precision = max(precision, common / len(words))
        recall = max(recall, common / len(other))
    if precision == 0:
        return 0.0
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)
