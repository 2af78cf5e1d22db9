"""Each result finds its own image, whatever its file calls it."""

from pathlib import Path

import pytest

from phicap.data.references import References
from phicap.data.results import ResultsKeys, read_results
from phicap.errors import PhicapError
from tests.data.own import coco, write

SAID = {"owl": "A bird on a pole.", "red fox": "A dog on a street."}
RIGHT = list(SAID.values())
REFERENCES = coco("owl.jpg", "red fox.jpg")


def matched(results, references=REFERENCES, **keys):
    write({"results": results, "references.json": references}, ".")
    found = read_results(Path("results"), ResultsKeys(**keys))
    return list(References.read(Path("references.json")).match(found).captions.values())


def counted(id_key, key, template, ids=(2, 1)):
    names = [stem.replace(" ", "%20") if "://" in template else stem for stem in SAID]
    rows = zip(ids, names, RIGHT, strict=True)
    return [{id_key: n, key: template.format(name), "caption": text} for n, name, text in rows]


@pytest.mark.parametrize("id_key", ["id", "image_id"])
@pytest.mark.parametrize(
    ("key", "template"),
    [
        ("file_name", "{}"),
        ("path", "photos/{}"),
        ("url", "http://x.org/a/{}.jpg"),
        ("url", "http://x.org/a/{}.jpg?w=3"),
        ("image_url", "http://x.org/a/{}#top"),
    ],
)
def test_a_name_wins_over_a_counter(id_key, key, template):
    records = counted(id_key, key, template)
    assert matched(records) == RIGHT
    rows = [records[0].keys(), *(record.values() for record in records)]
    assert matched("\n".join(",".join(map(str, row)) for row in rows)) == RIGHT


def test_another_column_that_contradicts_the_ids_is_a_choice():
    records = counted("image_id", "stem", "{}")
    with pytest.raises(PhicapError, match=r"'stem'.*results\.image_column"):
        matched(records)
    assert matched(records, image_column="stem") == RIGHT
    assert matched(records, image_column="image_id") == RIGHT[::-1]


def test_an_address_that_the_references_do_not_know_leaves_the_ids():
    assert matched(counted("image_id", "flickr_url", "http://x.org/9{}_z.jpg", (1, 2))) == RIGHT


@pytest.mark.parametrize("references", [REFERENCES, {"1.jpg": "A dog.", "2.jpg": "A dog."}])
def test_ids_that_are_written_as_floats(references):
    assert matched(f"image_id,caption\n2.0,{RIGHT[1]}\n1.0,{RIGHT[0]}\n", references) == RIGHT
