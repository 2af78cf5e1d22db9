"""A photo is known by its content."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, ImageOps

from phicap.data import copies
from phicap.data.copies import are_alike, copy_groups, found_among
from phicap.data.identity import IDENTITY, Kind, identify
from phicap.data.scenes import render, sample_scene
from phicap.data.sources import load_captions
from phicap.data.splits import first_names, split_by_name
from phicap.data.text_only import read_text_only
from tests.data.own import read, write
from tests.helpers import SHARED, few_scenes, make_config, needs_shared
from tests.photos import caption, copy_of, photo, save, write_set

CHANGES = {
    "again.jpg": lambda image: image,
    "half.jpg": lambda image: image.reduce(2),
    "stretched.webp": lambda image: image.resize((640, 640)),
    "large.png": lambda image: image.resize((1200, 900)),
}


def groups(paths):
    return copy_groups(identify(list(paths)))


@pytest.mark.parametrize("name", CHANGES)
def test_a_copy_is_found_and_no_other_photo(name):
    originals = identify([save(photo(n), f"{n}.png") for n in range(20)])
    changed = identify([save(CHANGES[name](photo(n)), f"{n}-{name}") for n in range(10, 30)])
    assert found_among(changed, originals).tolist() == [True] * 10 + [False] * 10


def test_pictures_that_look_much_alike_stay_apart():
    scenes = {x.shapes: x for x in (sample_scene(random.Random(n)) for n in range(1500))}
    pictures = list(map(render, scenes.values()))
    pictures += [Image.new("RGB", (32, 32), (n, 0, 0)) for n in range(20)]
    paths = [save(picture, f"{n}.png") for n, picture in enumerate(pictures)]
    paths += [save(ImageOps.expand(photo(n), 200, "white"), f"{n}.bmp") for n in range(20)]
    assert len(set(groups(paths))) == len(paths)


def screenshot(text):
    image = Image.new("RGB", (800, 600), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 800, 60), "navy")
    draw.rectangle((0, 60, 150, 600), "lightgray")
    draw.text((170, 100), text, "black", ImageFont.load_default(22))
    return image


@pytest.mark.parametrize("name", CHANGES)
def test_screenshots_differ_by_their_text_and_their_copies_are_found(name):
    texts = [*map(caption, range(12)), "Order 1041 has been sent.", "Order 1047 has been sent."]
    paths = [save(screenshot(text), f"{n}.png") for n, text in enumerate(texts)]
    changed = [save(CHANGES[name](screenshot(texts[n])), f"{n}-{name}") for n in range(4)]
    numbers = groups(paths + changed)
    assert len(set(numbers)) == len(paths) and (numbers[-4:] == numbers[:4]).all()


def test_pages_full_of_text_differ_by_one_line():
    pages = [Image.new("RGB", (800, 600), "white") for _ in range(6)]
    for n, page in enumerate(pages):
        for line in range(20):
            text = caption(n if line == 5 else line) * 4
            ImageDraw.Draw(page).text((10, 30 * line), text, "black", ImageFont.load_default(22))
    paths = [save(page, f"{n}.png") for n, page in enumerate(pages)]
    numbers = groups([*paths, save(pages[2].reduce(2), "copy.jpg")])
    assert len(set(numbers)) == 6 and numbers[-1] == numbers[2]


def test_a_small_copy_does_not_join_two_screenshots():
    first, second = screenshot("Order 1041"), screenshot("Order 1047")
    a, b, small = groups(map(save, [first, second, first.reduce(5)], ["a.png", "b.png", "c.png"]))
    assert a != b and small in (a, b)


def test_a_runs_screenshots_are_told_apart_where_their_files_are_at_hand():
    paths = [save(screenshot(caption(n)), f"{n}.png") for n in range(12)]
    rows = identify([*paths, save(screenshot(caption(0)).reduce(2), "copy.jpg")])
    assert found_among(rows, rows[:6], paths[:6]).tolist() == [True] * 6 + [False] * 6 + [True]
    assert found_among(rows, rows[:6])[-1]


def test_also_keeps_screenshots_with_one_layout():
    rows = [(f"{n}.png", screenshot(caption(n)), caption(n), "train") for n in range(16)]
    write_set("own", rows[:8])
    write_set("more", [*rows[8:], ("copy.jpg", *rows[0][1:])])
    assert {image.name for image in read(also=["more"]).images} == {name for name, *_ in rows}


def test_a_file_that_is_missing_or_empty_is_a_copy_of_nothing():
    write({"a.jpg": b"", "b.jpg": b"", "c.jpg": b"same", "d.jpg": b"same"}, ".")
    a, b, c, d, e, f = groups(Path(f"{name}.jpg") for name in "abcdef")
    assert c == d and len({a, b, c, e, f}) == 5


@needs_shared
def test_real_photos_are_apart_and_their_copies_are_found():
    paths = sorted((SHARED / "coco/val2014").iterdir())[:400]
    halved = [save(Image.open(path).reduce(2), path.name) for path in paths[:50]]
    numbers = groups(paths + halved)
    assert len(set(numbers)) == 400 and (numbers[400:] == numbers[:50]).all()


@given(st.integers(0, 10**6))
def test_the_index_finds_what_comparing_all_pairs_finds(seed):
    rng = np.random.default_rng(seed)
    rows = np.zeros(30, IDENTITY)
    rows["kind"], rows["digest"][:, 0] = Kind.DETAILED, np.arange(30)
    bits = rng.integers(0, 2, (8, 256))[rng.integers(0, 8, 30)]
    for own in bits:  # Two copies then differ in too few bits to touch every band.
        own[rng.choice(256, (copies.BANDS - 1) // 2)] ^= 1
    rows["hash"] = np.packbits(bits, axis=1)
    left, right = np.indices((30, 30)).reshape(2, -1)
    numbers = copies._groups(rows, copies._alike_pairs)
    assert ((numbers[left] == numbers[right]) == are_alike(rows[left], rows[right])).all()


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([None, "x", "y"])), max_size=12))
def test_images_that_belong_together_get_their_first_name(labels):
    names = [f"{n * 7 % 13}.jpg" for n in range(len(labels))]
    linked = np.array([[a == c or (b and b == d) or False for c, d in labels] for a, b in labels])
    reached = np.linalg.matrix_power(linked.reshape(len(names), len(names)).astype(float), 12) > 0
    expected = [min(np.array(names)[row].tolist()) for row in reached]
    assert first_names(names, [x for x, _ in labels], [y for _, y in labels]) == expected


def twice_stored():
    rows = [(f"a{n}.png", photo(n), caption(n)) for n in range(40)]
    write_set("own", rows + [(f"b{n}.jpg", copy_of(n), caption(n)) for n in range(40)])


def splits_by_name(captions):
    return {image.name: split for split, images in captions.splits.items() for image in images}


def test_a_split_that_phicap_makes_keeps_copies_together():
    twice_stored()
    splits = splits_by_name(read())
    assert set(splits.values()) == {"train", "val", "test"}
    for n in range(40):
        assert splits[f"b{n}.jpg"] == splits[f"a{n}.png"] == split_by_name(f"a{n}.png", 0.1, 0.1)


def test_a_stored_runs_version_keeps_the_splits_by_name_alone():
    twice_stored()
    splits = splits_by_name(read(version=1))
    assert splits == {name: split_by_name(name, 0.1, 0.1) for name in splits}


def test_no_scene_is_in_two_splits():
    scenes = load_captions(make_config("data.scenes.train=600").data)
    by_split = [{image.path.read_bytes() for image in x} for x in scenes.splits.values()]
    assert len(set().union(*by_split)) == sum(map(len, by_split))
    assert list(map(len, scenes.splits.values())) == [600, 200, 200]


def test_also_drops_copies_and_no_photo_for_its_name():
    write_set("own", [(f"20240601_15{n:04d}.jpg", photo(n), caption(n)) for n in range(10)])
    rows = [(f"20240601_15{n:04d}.jpg", photo(100 + n), caption(n)) for n in range(10)]
    write_set("more", [*rows, ("copy.jpg", copy_of(3), caption(3))])
    added = [image for image in read(also=["more"]).images if "more" in image.path.parts]
    assert sorted(image.path.name for image in added) == [name for name, *_ in rows]


def test_also_goes_by_name_only_for_a_photo_that_is_not_here():
    write_set("own", [(f"{n}.jpg", photo(n), caption(n)) for n in range(2)])
    shutil.copytree("own", "more")
    Path("own/0.jpg").unlink()
    assert len(read(also=["more"]).images) == 2


def test_held_out_captions_are_left_out_of_the_text():
    scenes, data = few_scenes(), make_config().data
    val, test = scenes.splits["val"][0].captions, scenes.splits["test"][0].captions
    Path("lines.txt").write_text(f"A tall ship.\n{val[0].upper()}\n{test[1].rstrip('.')} !\n")
    assert read_text_only(Path("lines.txt"), data, scenes) == [("A tall ship.",)]
    write({"t.json": {"x.jpg": [*val[:2], "Its own words."], "y.jpg": [val[0], "A ship."]}}, ".")
    assert read_text_only(Path("t.json"), data, scenes) == [("A ship.",)]
