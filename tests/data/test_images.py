from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from phicap.data.images import images_in, open_image
from phicap.errors import ImageError
from tests.helpers import SHARED, needs_shared


def test_exif_rotation_is_applied_to_files_and_to_pillow_images():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save("turned.jpg", exif=exif)
    with Image.open("turned.jpg") as image:
        assert open_image("turned.jpg").size == open_image(image).size == (2, 4)
        assert image.size == (4, 2)


@pytest.mark.parametrize(
    ("image", "shown"),
    [
        (Image.new("RGBA", (1, 1), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.new("L", (1, 1), 100), (100, 100, 100)),
        (Image.fromarray(np.array([[100 * 257]], np.uint16)), (100, 100, 100)),
    ],
)
def test_other_modes_give_what_a_viewer_shows(image, shown):
    image.save("a.png")
    assert open_image("a.png").getpixel((0, 0)) == shown


def test_unreadable_images_are_named():
    Image.effect_noise((64, 64), 50).save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:900])
    Path("text.jpg").write_text("hello")
    for name in ("cut.jpg", "text.jpg", "absent.jpg"):
        with pytest.raises(ImageError, match=f"Cannot read {name}"):
            open_image(name)


def test_folders_are_walked_in_order_past_hidden_and_other_files():
    for name in ("b.JPG", "a.png", "notes.txt", "._a.png", "sub/c.webp", ".git/d.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert images_in(Path()) == [Path("a.png"), Path("b.JPG"), Path("sub/c.webp")]


@needs_shared
def test_every_odd_image_opens():
    paths = sorted((SHARED / "samples/odd_images").iterdir())
    assert images_in(paths[0].parent) == paths
    assert {open_image(path).mode for path in paths} == {"RGB"}
