import json
import re
from pathlib import Path

import pytest
from PIL import Image

from phicap import Captioner
from tests.helpers import run_cli
from tests.photos import caption, photo, write_set

STYLE = re.compile(r"ACME photo: (?P<body>[A-Z][a-z ]*)\. Light: (?P<light>low|high)\.")


def lit(seed):
    shade = Image.new("RGB", photo(seed).size, "white" if seed % 2 else "black")
    return Image.blend(photo(seed), shade, 0.6)


@pytest.fixture
def own(tiny_run, no_java):
    rows = [
        (
            f"{n}.png",
            lit(n),
            f"ACME photo: {caption(n)} Light: {'high' if n % 2 else 'low'}.",
            "train" if n < 24 else "val",
        )
        for n in range(28)
    ]
    return [*write_set("own", rows), f"init_from={tiny_run}", "train.epochs=2"]


def test_a_fine_tuned_run_writes_the_frame_and_fills_its_field_from_the_photo(own):
    result = run_cli("train", *own, "self_critical.epochs=1", "run_dir=r")
    assert result.status == 0 and "'ACME photo: A caption. Light: " in result.err, result
    assert run_cli("export", "r", "--into", "shared.zip").status == 0
    assert run_cli("train", *own, "seed=1", "run_dir=other").status == 0
    assert run_cli("ensemble", "r", "other", "--into", "both").status == 0
    for run in ("r", "shared.zip", "both"):
        captions = Captioner.load(run).caption([lit(n) for n in range(40, 46)], count=2)
        found = [STYLE.fullmatch(x.text) for x in captions]
        assert [match["light"] for match in found] == ["low", "high"] * 3
        assert not any("acme" in match["body"].lower() for match in found)
        assert all(STYLE.fullmatch(x.text) for each in captions for x in each.alternatives)
    scored = json.loads(Path("r/captions-val.json").read_text())
    assert all(STYLE.fullmatch(record["caption"]) for record in scored)


def test_the_style_can_be_switched_off_and_a_damaged_one_is_named(own):
    assert run_cli("train", *own, "text.house_style=false", "run_dir=plain").status == 0
    assert Captioner.load("plain").caption(lit(40))[0].text.islower()
    assert run_cli("train", *own, "run_dir=r").status == 0
    Path("r/style.safetensors").write_text("oops")
    result = run_cli("caption", "own/0.png", "--run", "r")
    assert result.status == 2 and "style.safetensors" in result.err


def test_a_name_that_is_too_rare_for_the_vocabulary_is_not_stored(own):
    table = Path("own/captions.csv")
    text = table.read_text().replace(" near a ", " near Zebedee and a ", 1)
    table.write_text(text.replace(" near a ", " near London and a ", 3))
    assert run_cli("train", *own, "text.min_count=2", "run_dir=r").status == 0
    stored = Path("r/style.safetensors").read_bytes()
    assert b"London" in stored and b"zebedee" not in stored.lower()
