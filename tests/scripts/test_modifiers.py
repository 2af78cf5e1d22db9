"""Finding in captions what people say of things."""

import pytest
from modifiers import modifiers_in
from wordnet_files import kinds_of

from phicap.chunking.tagger import bundled_tagger


@pytest.mark.parametrize(
    ("caption", "noun", "expected"),
    [
        ("a red boat sitting on a beach", "boat", {"red", "on a beach"}),
        ("two dogs are running in the snow", "dogs", {"two", "in the snow"}),
        ("a cat sitting on top of a table", "cat", {"on a table"}),
        ("a cat sitting on top of a table", "table", set()),
        ("a man is playing a guitar", "guitar", {"playing"}),
        ("a dog chasing a ball", "ball", set()),
        ("a big cake next to a knife", "cake", set()),
    ],
)
def test_a_things_modifiers_are_found(caption, noun, expected):
    found = dict(modifiers_in(bundled_tagger().chunk(caption)))
    assert {modifier.text for modifier in found[noun]} == expected


def test_a_noun_is_of_a_kind_only_by_its_commonest_sense(tmp_path):
    (tmp_path / "data.noun").write_text(
        "01 06 n 01 building 0 000 | a structure\n"
        "02 06 n 01 library 0 001 @ 01 n 0000 | a building for books\n"
        "03 06 n 01 reading_room 0 001 @ 02 n 0000 | a small library\n"
        "04 06 n 01 stack 0 000 | a pile\n"
    )
    (tmp_path / "index.noun").write_text(
        "library n 2 1 @ 2 0 02 04\nreading_room n 1 1 @ 1 0 03\nstack n 2 1 @ 2 0 04 02\n"
    )
    assert kinds_of(tmp_path, ["building"]) == {"library", "reading room"}
