import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.chunking.claim_finder import ClaimFinder
from phicap.text.inflection import participles, plural

find = ClaimFinder()


def claims(caption):
    return [f"{x.kind}: {x.text}" for sentence in find(caption) for x in sentence.claims]


def test_each_kind_of_claim():
    assert claims("Three red boats are floating under a bridge on a sunny day.") == [
        "count: three boats",
        "attribute: red boat",
        "object: boat",
        "action: boat floating",
        "relation: boat under bridge",
        "object: bridge",
        "scene: sunny",
        "scene: day",
    ]


@pytest.mark.parametrize(
    ("caption", "made", "not_made"),
    [
        ("A football on the grass.", "object: football", "scene: football"),
        ("Two men playing football.", "scene: football", "object: football"),
        ("A dog looks at the camera.", "action: dog looking", "object: camera"),
        ("A man holding the camera.", "object: camera", "scene: camera"),
        ("A man rides a horse.", "action: man riding horse", "action: horse riding"),
        ("A cat on a bed is sleeping.", "action: cat sleeping", "action: bed sleeping"),
        ("A woman smiles while holding a cup.", "action: woman holding cup", "object: while"),
        ("Four men ski over a cliff.", "action: man skiing", "object: ski"),
        ("The doors are open.", "attribute: open door", "action: door open"),
        ("A young man.", "attribute: young man", "object: young man"),
        ("A grey cat beside a box.", "relation: cat next to box", "attribute: grey cat"),
        ("Exactly one dog.", "count: one dog", "count: several dogs"),
        ("A single dog.", "count: one dog", "attribute: single dog"),
        ("A number of dogs.", "count: several dogs", "scene: number"),
        ("2 sheep.", "count: two sheep", "count: several sheep"),
        ("A two story house.", "object: house", "count: two houses"),
        ("Two slices of pizza.", "object: pizza", "count: two pizzas"),
        ("A man holding up a pizza.", "object: pizza", "relation: man up pizza"),
        ("A street with no red cars.", "object: no red car", "attribute: red car"),
        ("Fruit including one banana, oranges and apples.", "object: banana", "count: one orange"),
        ("Someone is cooking.", "object: person", "count: several people"),
    ],
)
def test_rules(caption, made, not_made):
    assert made in claims(caption) and not_made not in claims(caption)


@pytest.mark.parametrize(
    ("caption", "unchecked"),
    [
        ("A cat on the left side.", ("the left side",)),
        ("A cat is not sleeping.", ("sleeping",)),
        ("A cat is not on a bed.", ("on",)),
        ("A cat runs quickly.", ("quickly",)),
        ("A black man.", ("black",)),
        ("A woman in white.", ("white",)),
        ("Two slices of pizza.", ("Two slices",)),
        ("25 cats.", ("25",)),
        ("Twelve cats.", ("Twelve",)),
    ],
)
def test_what_is_not_checked_is_listed_and_claims_nothing(caption, unchecked):
    (sentence,) = find(caption)
    assert sentence.unchecked == unchecked
    assert {claim.word for claim in sentence.claims}.isdisjoint(x.lower() for x in unchecked)


PIECES = "a two no not red dog cats of with on top in front is running and , . he İ 7 day".split()


@given(st.lists(st.sampled_from([*PIECES, "\n", "while", "ski", "the camera"]), max_size=14))
def test_claims_point_into_the_caption_and_at_its_phrases(pieces):
    caption = " ".join(pieces)
    for sentence in find(caption):
        assert all(caption.startswith(x.text, x.start) for x in sentence.phrases)
        assert all(0 <= x.start <= x.end <= len(caption) and x.word for x in sentence.claims)
        about = {place for claim in sentence.claims for place in claim.phrases}
        assert about == set(range(len(sentence.phrases)))


def test_inflections():
    nouns = ["bus", "puppy", "toy", "woman", "human", "bookshelf", "person", "tomato", "piano"]
    plurals = "buses puppies toys women humans bookshelves people tomatoes pianos".split()
    assert list(map(plural, nouns)) == plurals
    for verb, form in {"sits": "sitting", "lies": "lying", "flies": "flying"}.items():
        assert form in participles(verb)
