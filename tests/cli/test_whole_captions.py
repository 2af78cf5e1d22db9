"""A caption that was learned by heart comes out whole, and other languages are refused."""

from pathlib import Path

import pytest

import phicap
from phicap.chunking.language import other_language
from tests.helpers import SHARED, flickr8k, needs_shared, run_cli
from tests.photos import SMALL, photo, write_set

LONG = [
    "a man wears a red and white striped long sleeve cotton shirt",
    "two goats wait by the gate while one farmer slowly walks up a steep hill to his barn and "
    "then calls out loudly for them to come home before it gets dark or starts to rain again",
]
FOREIGN = ["Ein Hund läuft am Strand.", "Un chien court sur la plage.", "Собака бежит по пляжу"]
FOREIGN += ["Een hond is in de tuin", "A menina come a maçã", "一只狗在跑"]


def rows(texts):
    splits = ["train"] * 8 + ["val"]
    return [
        (f"{n}-{at}.png", photo(n), text, split)
        for n, text in enumerate(texts)
        for at, split in enumerate(splits)
    ]


@pytest.mark.parametrize("model", ["phi_lstm", "flat", "transformer"])
def test_long_phrases_and_captions_come_out_whole(model):
    keys = ["encoder=pixels", "model.width=48", "model.dropout=0", "train.learning_rate=0.02"]
    keys += ["train.epochs=60", "train.patience=null", f"model={model}", "run_dir=run"]
    assert run_cli("train", *write_set("own", rows(LONG)), *keys).status == 0
    assert [x.text for x in phicap.Captioner.load("run").caption([photo(0), photo(1)])] == LONG


def test_training_refuses_another_language_and_the_way_on_works():
    data = write_set("own", rows(FOREIGN[:3]))
    for model in ("phi_lstm", "swell_shrink"):
        refused = run_cli("train", *data, *SMALL, f"model={model}")
        assert refused.status == 2 and "only English" in refused.err and "model=flat" in refused.err
    assert not Path("runs").exists()
    assert run_cli("train", *data, *SMALL, "model=flat", "run_dir=run").status == 0
    with pytest.raises(phicap.PhicapError, match=r"search\.check reads only English"):
        phicap.Captioner.load("run", {"search.check": True})


@pytest.mark.parametrize("text", FOREIGN)
def test_chunk_and_check_refuse_it_too(text):
    for call in (lambda: phicap.chunk(text), lambda: phicap.check(photo(0), text)):
        with pytest.raises(phicap.PhicapError, match="only English"):
            call()


def test_short_and_odd_english_is_english():
    texts = ["Two skateboarders.", "a pizza", "Dog yawns", "1girl, solo, long hair", "", "3.5"]
    assert not any(map(other_language, texts))


@needs_shared
def test_no_real_english_caption_is_refused():
    lines = (SHARED / "coco-text/captions.tsv").read_text().splitlines()[1::8]
    texts = [*flickr8k().captions("val"), *(line.partition("\t")[2] for line in lines)]
    assert all(set(text) == {"k", " "} for text in filter(other_language, texts))  # One is no text.
