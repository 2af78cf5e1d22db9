"""ROUGE-L, as pycocoevalcap computes it."""

from collections.abc import Sequence

BETA = 1.2


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """Of tokenized texts. The best precision and the best recall may be of two references."""
    words = caption.split(" ")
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
        precision, recall = max(precision, common / len(words)), max(recall, common / len(other))
    return precision and (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)
