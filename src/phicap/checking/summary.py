"""What a check of many captions has found, in a few lines."""

from collections import Counter
from collections.abc import Sequence

from phicap.text.checked import CheckedCaption, CheckedPhrase
from phicap.text.function_words import DETERMINERS
from phicap.utils.terminal import printable_field

COMMONEST = 10


def summary(checked: Sequence[CheckedCaption]) -> list[str]:
    flagged = [result for result in checked if result.false_phrases]
    share = len(flagged) / len(checked)
    lines = [f"{len(flagged):,} of {len(checked):,} captions were flagged ({share:.0%})."]
    if unchecked := sum(not result.phrases for result in checked):
        lines.append(
            f"Captions that name nothing to look for, and were not checked: {unchecked:,}."
        )
    claims: Counter[str] = Counter()
    for result in flagged:
        claims.update(dict.fromkeys(map(_claim, result.false_phrases), 1))
    if claims:
        counts = [f"{claim} ({count:,})" for claim, count in claims.most_common(COMMONEST)]
        lines.append(f"The commonest false claims: {printable_field(', '.join(counts))}.")
    return lines


def _claim(phrase: CheckedPhrase) -> str:
    """Returns a phrase in the form in which "A dog" and "the dog" count as one."""
    words = [word for word in phrase.text.lower().split() if word not in DETERMINERS]
    is_denial_missing = phrase.negated and words[:1] != ["no"]
    return " ".join(["no", *words] if is_denial_missing else words)
