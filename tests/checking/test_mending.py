import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.checking.mending import mended
from tests.checking.fake_detector import FakeChecker

CHECKER = FakeChecker()


def check(text):
    return CHECKER.check(None, text)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A cup and a dog on a table.", "A cup on a table."),
        ("A dog and a cup on a table.", "A cup on a table."),
        ("A cup and a dog are on a table.", "A cup is on a table."),
        ("There are a cup and a dog on a table.", "There is a cup on a table."),
        ("A table with a cup, a dog, and a spoon.", "A table with a cup and a spoon."),
        ("A table with a cup, a spoon and a dog.", "A table with a cup and a spoon."),
        ("A table with a fork and apple.", "A table with an apple."),
        ("A table with a cup , a dog and a spoon .", "A table with a cup and a spoon ."),
        ("A man with a dog sits on a bench.", "A man sits on a bench."),
        ("A man on a bench with a dog on a leash.", "A man on a bench."),
        ("a man on a field holding a bat", "a man on a field"),
        ("A cat is sleeping next to a dog.", "A cat is sleeping."),
        ("A cup.  A dog runs. It is brown.\n\nA spoon.", "A cup.\n\nA spoon."),
        ("A man on a horse and a dog running.", "A man."),
        ("A man is sitting on a giraffe and a cat.", "A man is sitting."),
        ("A purple apple on a table.", "An apple on a table."),
        ("Purple apples on a table.", "Apples on a table."),
        ("A purple and white bus.", "A white bus."),
        ("A white and purple bus.", "A white bus."),
        ("A cup and purple plates.", "A cup and plates."),
        ("A cat sits on a bed, likely hoping that a dog comes.", "A cat sits on a bed."),
        ("In addition to the dog, there is a cat.", "There is a cat."),
        # A rival takes the claim's place.
        ("A banana on a plate.", "An orange on a plate."),
        ("Bananas on a plate.", "Oranges on a plate."),
        ("A pink cup behind a table.", "An orange cup on a table."),
        ("Four birds flying on a wire.", "Two birds sitting on a wire."),
        ("Three old boats on a lake.", "An old boat on a lake."),
        # No sentence would be left, or one that says something new.
        ("A dog runs on a beach.", None),
        ("A man is with a dog.", None),
        ("A man is holding a bat.", None),
        ("A man rides a giraffe.", None),
        ("Near a tree, a dog.", None),
        ("A cup and a dog sit on a table.", None),
        ("A ball is between a cat and a dog.", None),
        ("A table without a cup.", None),
        ("Three boats are on a lake.", None),
        ("Three boats float on a lake.", None),
        ("A bird flies.", None),
    ],
)
def test_cuts(caption, expected):
    assert mended(caption, check, CHECKER.find_claims) == expected


PIECES = ["a dog", "a cup", "two cats", "and", ",", "with", "holding", "is", "are", ".", "of", "no"]


def test_a_rival_is_not_kept_in_a_sentence_that_stays_doubtful():
    caption = "A pink cup and a doubtful spoon."
    assert mended(caption, check, CHECKER.find_claims) == "A cup and a doubtful spoon."


def test_a_sentence_with_countless_faults_is_given_up_at_once():
    checked = []

    def counting(text):
        checked.append(text)
        return check(text)

    assert (
        mended("A cup with " + "a dog, " * 200 + "and a cat.", counting, CHECKER.find_claims)
        is None
    )
    assert len(checked) <= 2


@given(st.lists(st.sampled_from([*PIECES, "\n", "fork", "on", "There"]), max_size=12))
def test_a_mended_caption_passes_and_names_nothing_new(pieces):
    caption = " ".join(pieces)
    text = mended(caption, check, CHECKER.find_claims)
    if text is not None:
        assert check(text).supported
        assert set(text.lower().split()) <= {*caption.lower().split(), "is", "a"}
