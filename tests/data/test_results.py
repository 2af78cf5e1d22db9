"""Results and references are told apart, as people save them."""

from pathlib import Path

import pytest

from phicap.data.references import References
from phicap.data.results import ResultsKeys, read_results
from phicap.errors import PhicapError
from tests.data.own import read, texts, write

TRUTH = {
    "owl.jpg": ["An owl's post is tall .", "A bird sits on a post ."],
    "fox.jpg": ["A fox crosses the road .", "A red fox is running ."],
}
SAID = {"owl.jpg": "A bird on a pole.", "fox.jpg": "A dog on a street."}
RIGHT = list(SAID.values())


def records(make):
    return [{"image": name} | make(TRUTH[name], text) for name, text in SAID.items()]


def matched(results, references=TRUTH, data=None, **keys):
    write({"results.json": results, "references.json": references}, ".")
    found = read_results(Path("results.json"), ResultsKeys(**keys))
    return list(References.read(Path("references.json"), data).match(found).captions.values())


@pytest.mark.parametrize(
    "change",
    [
        lambda truth: truth[0].lower().removesuffix(" ."),
        lambda truth: truth[0].replace("'s", " 's").replace(" .", "."),
        " | ".join,
        "\n".join,
        "; ".join,
        lambda truth: " ".join(reversed(truth)),
    ],
)
def test_changed_or_joined_references_are_not_scored_as_results(change):
    results = records(lambda truth, text: {"caption": change(truth), "blip": text})
    with pytest.raises(PhicapError, match=r"'blip'.*results\.caption_column"):
        matched(results)
    assert matched(results, caption_column="blip") == RIGHT


def test_a_result_that_goes_beyond_a_reference_is_no_copy():
    results = records(lambda truth, text: {"caption": f"{truth[0]} Nice", "blip": text})
    assert matched(results) == [record["caption"] for record in results]


@pytest.mark.parametrize("key", ["references", "refs", "gt", "ground_truth", "sentences"])
def test_results_are_not_taken_as_references(key):
    both = records(lambda truth, text: {key: truth, "caption": text})
    for results in (SAID, both):
        with pytest.raises(PhicapError, match=rf"'{key}'.*data\.caption_column"):
            matched(results, both)
        assert matched(results, both, {"caption_column": key}) == RIGHT


def test_version_1_reads_the_caption_beside_references():
    write({"c.json": records(lambda truth, text: {"references": truth, "caption": text})})
    assert texts(read(version=1)) == {name: [text] for name, text in SAID.items()}


def test_numbered_columns_are_offered_together():
    source = {"caption_source": "written by crowd workers"}
    write({"c.json": records(lambda x, _: {"caption_0": x[0], "caption_1": x[1]} | source)})
    with pytest.raises(PhicapError, match=r"'caption_0' to 'caption_1', set \S+_column=caption\."):
        read()
    assert texts(read(caption_column="caption")) == TRUTH


@pytest.mark.parametrize(
    "output",
    [
        lambda text: [{"generated_text": text}],
        lambda text: [[{"input_text": "Say what you see.", "generated_text": text}]],
        lambda text: [{"generated_text": [{"role": "assistant", "content": text}]}],
    ],
)
def test_the_output_of_a_transformers_pipeline(output):
    assert matched({name: output(text) for name, text in SAID.items()}) == RIGHT
