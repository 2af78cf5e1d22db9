import numpy as np
import pytest
from score_scene_attention import main, on_named, trials

from phicap import Phrase
from phicap.data.regions import Region

OBJECTS = [
    Region("a small red circle", (0, 0, 0.3, 0.3)),
    Region("a big blue circle", (0.5, 0, 0.75, 0.5)),
    Region("a small red square", (0.75, 0.75, 1, 1)),
]


@pytest.mark.parametrize(
    ("text", "patches"),
    [
        ("a red circle", [0]),
        ("two circles", [0, 2, 6]),
        ("a red square", [15]),
        ("a blue square", []),
    ],
)
def test_a_patch_must_lie_on_an_object_of_that_shape_and_colour(text, patches):
    phrase = Phrase(text, 0, True, True, heat=((1 / 16,) * 4,) * 4)
    assert np.flatnonzero(on_named(phrase, OBJECTS)).tolist() == patches


def test_hits_are_counted_and_a_run_without_attention_is_refused(attention_run, tiny_run, capsys):
    main(attention_run)
    hits = [hit for hit, _ in trials(attention_run)]
    assert capsys.readouterr().out.startswith(f"{sum(hits)} of {len(hits)} phrases")
    with pytest.raises(SystemExit, match=r"model\.attention=true"):
        main(tiny_run)
