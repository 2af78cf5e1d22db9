import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from phicap.data.folders import images_in
from phicap.data.images import check_image, open_image
from phicap.errors import ImageError
from tests.helpers import SHARED, needs_shared

ODD = SHARED / "samples/odd_images"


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


@pytest.mark.parametrize(
    ("levels", "kind", "shown"),
    [
        ([0, 100, 200], np.uint16, [0, 100, 200]),
        ([0, 200, 1000], np.uint16, [0, 51, 255]),
        ([0, 257, 25700], np.int32, [0, 1, 100]),
        ([0, 0.2, np.nan], np.float32, [0, 51, 0]),
    ],
)
def test_deep_grey_is_neither_white_nor_black(levels, kind, shown):
    Image.fromarray(np.array([levels], kind)).save("a.tif")
    assert np.asarray(open_image("a.tif"))[0, :, 0].tolist() == shown


def test_an_animation_gives_its_first_frame():
    first, second = (Image.new("RGB", (2, 2), colour) for colour in ("red", "blue"))
    first.save("a.gif", save_all=True, append_images=[second])
    assert open_image("a.gif").getpixel((0, 0)) == (255, 0, 0)


def test_a_colour_profile_is_applied_unless_it_is_unusable():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = srgb.replace("sRGB".encode("utf-16-be"), "oRGB".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for profile, shown in ((swapped, (0, 0, 255)), (b"damaged", (255, 0, 0))):
        Image.new("RGB", (1, 1), "red").save("a.png", icc_profile=profile)
        assert open_image("a.png").getpixel((0, 0)) == pytest.approx(shown, abs=2)


def test_heic_needs_the_extra_and_then_opens(monkeypatch):
    pillow_heif.from_pillow(Image.new("RGB", (64, 32), "red")).save("a.heic")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        with pytest.raises(ImageError, match=r"HEIC needs pillow-heif.*\[heic\]"):
            open_image("a.heic")
    image = open_image("a.heic")
    assert image.size == (64, 32) and image.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize("read", [open_image, check_image])
def test_unreadable_images_are_named(read):
    Image.effect_noise((64, 64), 50).save("whole.jpg")
    read("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:900])
    Path("text.jpg").write_text("hello")
    for name in ("cut.jpg", "text.jpg", "absent.jpg"):
        with pytest.raises(ImageError, match=f"Cannot read {name}"):
            read(name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("size", "message"),
    [
        ((16320, 12240), "truncated"),  # A phone's largest is let through.
        ((17000, 17000), "the limit is 256,000,000 pixels"),
        ((60000, 60000), "the limit is 256,000,000 pixels"),
        ((1, 70000), "65,535 a side"),
    ],
)
def test_an_image_past_the_limit_is_refused_by_its_header(size, message):
    Image.new("1", (1, 1)).save("a.png")
    content = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", *size) + content[24:29]
    crc = struct.pack(">I", zlib.crc32(header))
    Path("a.png").write_bytes(content[:12] + header + crc + content[33:-20])
    with pytest.raises(ImageError, match=message):
        open_image("a.png")


def test_folders_are_walked_in_order_past_hidden_files_and_through_links_once():
    for name in ("in/b.JPG", "in/a.png", "in/a.txt", "in/._a.png", "in/.git/d.png", "out/c.webp"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("in/sub").symlink_to("../out")
    Path("in/loop").symlink_to(".")
    assert images_in(Path("in")) == ["a.png", "b.JPG", "sub/c.webp"]


def small(name):
    return np.asarray(open_image(ODD / name).resize((16, 16)), float)


@needs_shared
def test_every_odd_image_gives_a_picture():
    names = sorted(path.name for path in ODD.iterdir())
    assert images_in(ODD) == names
    flat = [name for name in names if small(name).reshape(-1, 3).std() < 5]
    assert flat == []


@needs_shared
def test_odd_images_of_one_picture_look_alike():
    portraits = [("Portrait_1.jpg", f"Portrait_{number}.jpg") for number in range(2, 9)]
    hoppers = [("hopper.bmp", f"hopper{x}") for x in (".webp", "_orientation_6.webp", "_rle8.bmp")]
    others = [("16bit.cropped.tif", "16bit.MM.cropped.tif"), ("pil123p.png", "pil123rgba.png")]
    for first, second in portraits + hoppers + others:
        assert np.abs(small(first) - small(second)).mean() < 5, second


def test_a_png_with_a_long_text_opens():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "x" * 2_000_000, zip=True)
    Image.new("RGB", (4, 2), "red").save("a.png", pnginfo=notes)
    assert open_image("a.png").getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.jpg"])
@pytest.mark.parametrize("exif", [b"no TIFF header", b"MM\0*\xff\xff\xff\xff", b"II*\0"])
def test_a_photo_with_broken_exif_opens_as_it_is_stored(name, exif):
    Image.new("RGB", (4, 2)).save(name, exif=b"Exif\0\0" + exif)
    assert open_image(name).size == (4, 2)
