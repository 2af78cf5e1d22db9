import random
from pathlib import Path

import pytest

from phicap.data import scenes
from phicap.text.tokens import tokenize


def test_the_same_seed_draws_the_same_files():
    settings = scenes.SceneSettings(train=3, val=1, test=1, seed=0)

    def drawn(settings, root):
        folder = scenes.draw_scenes(settings, Path(root), 2).parent
        return {path.name: path.read_bytes() for path in folder.glob("*.*")}

    assert drawn(settings, "a") == drawn(settings, "b")
    assert drawn(settings, "a") != drawn(settings.model_copy(update={"seed": 1}), "a")


@pytest.mark.parametrize("seed", range(25))
def test_captions_are_varied_and_true_of_the_picture(seed):
    rng = random.Random(seed)
    scene = scenes.sample_scene(rng)
    image, captions = scenes.render(scene), scenes.describe(scene, rng)
    assert len(set(captions)) == 5
    centres = {group.colour: group.centres for group in scene.groups}
    for colour, places in centres.items():
        assert {image.getpixel(place) for place in places} == {scenes.COLOURS[colour]}
    for words in map(tokenize, captions):
        named = [word for word in words if word in scenes.COLOURS]
        assert sorted(named) == sorted(centres)
        counts = [{"two": 2, "three": 3}[word] for word in words if word in ("two", "three")]
        assert counts == [len(centres[colour]) for colour in named if len(centres[colour]) > 1]
        (x, y), (other_x, other_y) = centres[named[0]][0], centres[named[-1]][0]
        truth = {
            "above": y < other_y,
            "below": y > other_y,
            "left": x < other_x,
            "right": x > other_x,
        }
        assert all(truth[word] for word in words if word in truth)
