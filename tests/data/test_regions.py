import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from phicap.data.annotations import load_annotations
from phicap.data.images import open_image
from phicap.data.readers.densecap import DenseCapFile
from phicap.data.readers.entities import read_entities, with_relations
from phicap.data.readers.visual_genome import read_visual_genome
from phicap.data.regions import RegionMaker
from phicap.data.scene_regions import scene_objects
from phicap.data.scenes import COLOURS, SIDE
from phicap.errors import PhicapError
from tests.helpers import SHARED, few_scenes, flickr8k, make_config, needs_shared, write_densecap

SAMPLES = SHARED / "samples"


def test_boxes_are_clipped_and_empty_regions_are_counted():
    make = RegionMaker()
    assert make(" a dog ", (-5, 10, 250, 50), (200, 100))[0][:2] == ("a dog", (0, 0.1, 1, 0.5))
    empty = [("a", (5, 5, 5, 9)), ("a", (9, 5, 5, 9)), ("a", (201, 0, 300, 9)), (".", (0, 0, 9, 9))]
    assert [make(*each, (200, 100)) for each in empty] == [[]] * 4 and make.dropped == 4


def test_a_scenes_boxes_are_tight_around_its_objects():
    for image in few_scenes().splits["val"]:
        pixels = np.array(Image.open(image.path), int)
        for thing in scene_objects(0, image.name):
            x1, y1, x2, y2 = (round(SIDE * at) for at in thing.box)
            painted = np.abs(pixels[y1:y2, x1:x2] - COLOURS[thing.text.split()[2]]).max(2) < 60
            assert min(painted.any(0).mean(), painted.any(1).mean()) > 0.75


@needs_shared
def test_both_versions_of_visual_genome_read_alike():
    make, folder = RegionMaker(), SAMPLES / "visual_genome"
    images = read_visual_genome(folder / "region_descriptions.json", Path("p"), make)
    assert sum(len(image.regions) for image in images) + make.dropped == 1278
    first = json.loads((folder / "region_descriptions.json").read_text())[0]["regions"][0]
    x, y, width, height = (first[key] for key in ("x", "y", "width", "height"))
    box = pytest.approx((x / 800, y / 600, (x + width) / 800, (y + height) / 600))
    assert images[0].regions[0][:2] == (first["phrase"], box)
    assert images[0].path == Path("p/VG_100K_2/1.jpg")
    older = read_visual_genome(folder / "region_descriptions_v1.json", Path("p"), make)
    assert [image.path for image in older] == [image.path for image in images]
    assert images[0].regions[0] in older[0].regions


@needs_shared
def test_an_entity_gets_the_box_around_its_chain():
    images = read_entities(SAMPLES / "flickr30k_entities", Path("p"), RegionMaker(), True)
    assert len(images) == 20 and all(image.regions for image in images)
    assert not any(set("[]/") & set(x.text) for image in images for x in image.regions)
    assert (images[0].path, images[0].benchmark_ids) == (
        Path("p/1000092795.jpg"),
        {"flickr:1000092795"},
    )

    for name in ("Sentences", "Annotations"):
        Path(name).mkdir()
    Path("Sentences/1.txt").write_text("[/EN#1/people/other Two men] in [/EN#2/scene a park] .")
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>10</ymax></bndbox>"
    things = [f"<name>3</name><name>1</name>{box.format(x, x + 9)}" for x in (11, 41)]
    things = "".join(f"<object>{x}</object>" for x in (*things, "<name>2</name><scene>1</scene>"))
    size = "<size><width>100</width><height>20</height></size>"
    Path("Annotations/1.xml").write_text(f"<annotation>{size}{things}</annotation>")
    ((region,),) = (image.regions for image in read_entities(Path(), Path(), RegionMaker(), False))
    assert region[:2] == ("Two men", (0.1, 0, 0.5, 0.5))
    Path("Annotations/1.xml").write_text("<annotation>")
    with pytest.raises(PhicapError, match=r"1\.xml is no Flickr30k Entities annotation"):
        read_entities(Path(), Path(), RegionMaker(), True)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (
            "[1 A boy] in [2 a helmet] is riding [3 a bike] .",
            ["1 A boy in a helmet", "1 A boy riding a bike", "2 a helmet", "3 a bike"],
        ),
        ("[1 A dog] runs while [2 a man] sits .", ["1 A dog runs", "2 a man sits"]),
        ("[1 A dog] and [2 a cat]", ["1 A dog", "2 a cat"]),
        ("[0 There] is [1 a man] looking down .", ["0 There", "1 a man looking"]),
        (
            "[1 A very small boy] crawls through [2 a large white tube] .",
            ["1 A very small boy crawls", "2 a large white tube"],
        ),
        ("No phrase at all .", []),
    ],
)
def test_an_entity_takes_in_its_verb_or_relation(sentence, expected):
    marked = re.sub(r"\[(\d) ", r"[/EN#\1/other ", sentence)
    assert [" ".join(mention) for mention in with_relations(marked)] == expected


@needs_shared
def test_entities_finds_flickr8ks_photos_under_their_longer_names():
    data = make_config("data=flickr8k", f"data.regions={SHARED / 'entities'}").data
    captions = flickr8k()
    annotated = load_annotations(data, captions).images
    assert len(annotated) > 7_950
    assert {image.path for image in annotated} <= {image.path for image in captions.images}
    assert annotated[0].path.name == "1000268201_693b08cb0e.jpg"
    assert "A child in a pink dress" in [region.text for region in annotated[0].regions]


@needs_shared
def test_densecaps_boxes_lie_alike_in_a_photo_of_any_size():
    file, photo = DenseCapFile(SAMPLES / "densecap/results.json"), SAMPLES / "densecap/elephant.jpg"
    regions = file.regions(photo)
    assert len(regions) == 89 and all(0 <= at <= 1 for x in regions for at in x.box)
    assert regions[0].confidence == pytest.approx(1 / (1 + math.exp(-7.93)), abs=1e-4)
    Image.open(photo).resize((240, 160)).save("elephant.jpg")
    assert file.regions(Path("elephant.jpg")) == regions


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_imported_box_turns_with_its_photo(orientation):
    stored, exif = Image.new("RGB", (40, 20)), Image.Exif()
    stored.paste("white", (4, 2, 16, 8))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save("a.png", exif=exif)
    write_densecap("results.json", {"a.png": [("white", (40, 20, 120, 60))]}, 400)
    (region,), shown = (
        DenseCapFile(Path("results.json")).regions(Path("a.png")),
        open_image("a.png"),
    )
    assert np.multiply(region.box, shown.size * 2) == pytest.approx(shown.getbbox())
