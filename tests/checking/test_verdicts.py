"""How the chances of claims become verdicts, with a checker whose chances are known."""

import pytest

from phicap.checking.summary import Summary
from tests.checking.fake_detector import FALSE, TRUE, FakeChecker

CHECKER = FakeChecker()


def check(caption, **options):
    return CHECKER.check(None, caption, (100, 40), **options)


def test_a_wrong_number_contradicts_a_phrase_whose_thing_is_found():
    result = check("Three boats on a lake.")
    boats, lake = result.phrases
    assert (boats.verdict, boats.box, lake.verdict) == (
        "contradicted",
        (25, 10, 75, 20),
        "supported",
    )
    assert [(x.text, x.instead) for x in result.faults] == [("three boats", "one")]
    assert result.support == pytest.approx(FALSE["three"] * TRUE**3) and not result.supported


def test_nothing_is_supported_of_a_thing_that_is_not_there():
    result = check("A brown dog is sleeping on a bed.")
    assert [x.text for x in result.claims if x.supported] == ["bed"]
    assert [x.text for x in result.faults] == ["dog"] and result.phrases[0].box is None


def test_many_doubts_flag_a_sentence_but_not_a_description():
    one_sentence = check("A doubtful cup and a doubtful spoon.")
    assert all(x.supported for x in one_sentence.claims) and one_sentence.flagged
    assert [x.word for x in CHECKER.find_claims("A doubtful cup.")[0].claims] == ["doubtful", "cup"]
    assert [x.text for x in one_sentence.faults] == ["doubtful cup"]
    assert check("A doubtful cup. A doubtful spoon.").supported


def test_claims_point_at_the_phrases_of_their_own_sentence():
    result = check("A cup. A cat on a bed.")
    (relation,) = (claim for claim in result.claims if claim.kind == "relation")
    assert [result.phrases[at].text for at in relation.phrases] == ["A cat", "a bed"]
    assert result.caption[relation.start : relation.end] == "on"


def test_what_was_not_checked_is_never_supported():
    result = check("The left side.", threshold=0)
    assert (result.support, result.supported, result.flagged) == (None, False, False)


def test_the_summary_counts_faults_and_not_what_follows_from_them():
    results = map(check, ["A brown dog.", "Dogs on a bed.", "A pink cup.", "A cup.", "Hello."])
    first, _, commonest = Summary(results).lines()
    assert first.startswith("3 of 5 ") and commonest.endswith(": dog (2), pink cup (1).")
