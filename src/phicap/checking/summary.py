"""What a check of many captions has found, in a few lines."""

from collections import Counter
from collections.abc import Sequence

from phicap.text.checked import CheckedCaption
from phicap.utils.terminal import printable_field

COMMONEST = 10


def summary(checked: Sequence[CheckedCaption]) -> list[str]:
    flagged = [result for result in checked if result.flagged]
    share = len(flagged) / len(checked)
    lines = [f"{len(flagged):,} of {len(checked):,} captions were flagged ({share:.0%})."]
    if unchecked := sum(not result.claims for result in checked):
        lines.append(
            f"Captions that name nothing to look for, and were not checked: {unchecked:,}."
        )
    claims: Counter[str] = Counter()
    for result in flagged:
        claims.update({claim.text: 1 for claim in result.faults if not claim.supported})
    if claims:
        counts = [f"{claim} ({count:,})" for claim, count in claims.most_common(COMMONEST)]
        lines.append(f"The commonest false claims: {printable_field(', '.join(counts))}.")
    return lines
