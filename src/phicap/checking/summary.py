"""What a check of many captions has found, in a few lines."""

from collections import Counter
from collections.abc import Iterable, Iterator

from phicap.text.checked import CheckedCaption
from phicap.utils.terminal import printable_field

COMMONEST = 10


class Summary:
    """Counts results as they come, so that none has to be kept."""

    def __init__(self, checked: Iterable[CheckedCaption] = ()) -> None:
        self.captions = 0
        self.has_phrases = False
        self._flagged = 0
        self._unchecked = 0
        self._false_claims: Counter[str] = Counter()
        for result in checked:
            self.add(result)

    def add(self, result: CheckedCaption) -> None:
        self.captions += 1
        self.has_phrases |= bool(result.claims or result.unchecked)
        self._unchecked += not result.claims
        if result.flagged:
            self._flagged += 1
            self._false_claims.update({x.text: 1 for x in result.faults if not x.supported})

    def lines(self) -> Iterator[str]:
        share = self._flagged / self.captions
        yield f"{self._flagged:,} of {self.captions:,} captions were flagged ({share:.0%})."
        if count := self._unchecked:
            yield f"Captions that name nothing to look for, and were not checked: {count:,}."
        if commonest := self._false_claims.most_common(COMMONEST):
            counts = ", ".join(f"{claim} ({count:,})" for claim, count in commonest)
            yield f"The commonest false claims: {printable_field(counts)}."
