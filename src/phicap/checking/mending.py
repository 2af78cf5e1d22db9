"""Mends a flagged caption. A false claim gives way to its rival, or else it is cut out."""

from collections.abc import Callable, Iterator

import regex

from phicap.checking.cutting import cut_aside, cut_out
from phicap.checking.rewording import as_one, reworded, without_modifier
from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.claims import Claim
from phicap.text.checked import CheckedCaption, CheckedClaim

Check = Callable[[str], CheckedCaption]
SENTENCE = regex.compile(r"\s*(?P<words>\S.*?)(?P<end>\s*[.!?]+(?=\s+[^\sa-z]|\s*$)|(?=\n)|$)")
# Such a sentence makes no sense once the one before it is gone.
REFERS_BACK = regex.compile(
    r"(?:He|His|She|Her|It|Its|They|Their|These|Those|Both|One|Some|Another|The other)\b"
)
MOST_EDITS = 8
"""A sentence that needs more edits than this is left out."""
SURE = 0.7
"""A rival is the checker's own guess, so a sentence needs this much support to keep one."""


def mended(
    caption: str, check: Check, find_claims: ClaimFinder, takes_rivals: bool = True
) -> str | None:
    """Returns the caption put right, or None if nothing supported would be left.

    A sentence that cannot be put right is left out whole.
    """
    pieces = []
    is_after_gap = False
    for match in SENTENCE.finditer(caption):
        sentence = _mended_sentence(match["words"], check, find_claims, takes_rivals)
        is_after_gap = sentence is None or (is_after_gap and bool(REFERS_BACK.match(sentence)))
        if sentence is not None and not is_after_gap:
            space = caption[match.start() : match.start("words")]
            pieces.append(space + sentence + match["end"])
    text = "".join(pieces).strip()
    return text if text and check(text).supported else None


def _mended_sentence(
    sentence: str, check: Check, find_claims: ClaimFinder, takes_rivals: bool
) -> str | None:
    result = check(sentence)
    for _ in range(MOST_EDITS):
        if not result.flagged or len(result.faults) > MOST_EDITS:
            break
        edited = map(check, _edits(result, find_claims, takes_rivals))
        better = next((x for x in edited if _is_better(x, result)), None)
        if better is None:
            break
        result = better
    is_unsure = result.caption != sentence and (result.support or 0) < SURE
    if takes_rivals and is_unsure:
        return _mended_sentence(sentence, check, find_claims, takes_rivals=False)
    return None if result.flagged else result.caption


def _is_better(edited: CheckedCaption, before: CheckedCaption) -> bool:
    return (edited.support or 0) > (before.support or 0)


def _edits(result: CheckedCaption, find_claims: ClaimFinder, takes_rivals: bool) -> Iterator[str]:
    """Yields sentences with one fault less. Those that keep the most come first."""
    claims = [claim for part in find_claims(result.caption) for claim in part.claims]
    by_verdict = dict(zip(result.claims, claims, strict=True))
    for fault in reversed(result.faults):
        claim = by_verdict[fault]
        if takes_rivals:
            yield from filter(None, _with_rival(result, fault, claim))
        yield from filter(None, _without(result, fault, claim, find_claims))
        yield from filter(None, [cut_aside(result.caption, claim.start)])


def _with_rival(result: CheckedCaption, fault: CheckedClaim, claim: Claim) -> Iterator[str | None]:
    if fault.instead == "one":
        phrase = result.phrases[fault.phrases[0]]
        yield as_one(result.caption, claim, phrase.start, phrase.text)
    elif fault.instead:
        yield reworded(result.caption, claim, fault.instead)


def _without(
    result: CheckedCaption, fault: CheckedClaim, claim: Claim, find_claims: ClaimFinder
) -> Iterator[str | None]:
    if not fault.phrases:
        return
    sentence = result.caption
    phrase = result.phrases[fault.phrases[-1]]
    is_inside = 0 <= claim.start - phrase.start < len(phrase.text)
    # Without its number, "three boats" would still say that there are several.
    if is_inside and claim.kind in ("attribute", "count") and fault.instead != "one":
        yield without_modifier(sentence, claim)
    # A verb or a preposition goes with the phrase that follows it.
    if claim.start <= phrase.start + len(phrase.text):
        mentions = find_claims.mentions(sentence)
        places = (at for at, mention in enumerate(mentions) if mention.start == phrase.start)
        yield from (cut_out(sentence, mentions, at) for at in places)
