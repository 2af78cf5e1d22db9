"""A cell may hold several captions, or a decoder's markers around one."""

from pathlib import Path

import pytest

from phicap.data.results import read_results
from phicap.errors import PhicapError
from tests.data.own import read, table, texts, write

OWL, FOX = "An owl sits on a post.", "A fox crosses the road."


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\n\n", "|", " | ", " ||| "])
def test_the_user_says_whether_a_cell_holds_several_captions(separator):
    write({"c.csv": f'image,captions\n1.jpg,"{OWL}{separator}{FOX}"\n2.jpg,{FOX}\n'})
    with pytest.raises(PhicapError, match=r"1\.jpg.*data\.parts=several.*data\.parts=one"):
        read()
    several = read(parts="several")
    assert texts(several) == {"1.jpg": [OWL, FOX], "2.jpg": [FOX]}
    assert not any("one caption" in line for line in several.problems)
    assert len(texts(read(parts="one"))["1.jpg"]) == 1


def test_a_rare_bar_is_part_of_its_caption():
    write({"c.csv": table(*(f"{n}.jpg" for n in range(20))) + f"x.jpg,{OWL} | {FOX}\n"})
    captions = read()
    assert texts(captions)["x.jpg"] == [f"{OWL} | {FOX}"]
    assert "data.parts=several" in captions.problems[0]


def test_paragraphs_are_one_caption():
    text = f"{OWL}\nIt looks to the left."
    write({"c.json": {"1.jpg": text}})
    assert texts(read()) == {"1.jpg": [text]}


def test_a_systems_answer_may_have_lines():
    write({"r.json": {"1.jpg": f"{OWL}\n{FOX}"}}, ".")
    assert [x.caption for x in read_results(Path("r.json")).captions] == [f"{OWL}\n{FOX}"]


@pytest.mark.parametrize(
    "marker",
    [
        "<end_of_utterance>",
        "<end_of_turn>",
        "<|end_of_text|>",
        "<|im_end|>",
        "<｜end▁of▁sentence｜>",
    ],
)
def test_a_chat_models_marker_is_taken_out(marker):
    write({"c.json": [{"image_id": "1.jpg", "caption": OWL + marker}]})
    assert read_results(Path("own/c.json")).captions[0].caption == OWL
    assert texts(read()) == {"1.jpg": [OWL]}
    assert texts(read(version=1)) == {"1.jpg": [OWL + marker]}
