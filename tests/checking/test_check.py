"""With the real encoders, on the README's cup of coffee."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image

import phicap
from phicap.checking.checker import Checker
from phicap.inputs.encoders import base
from tests import tiny_hub
from tests.data.own import write
from tests.helpers import ROOT, run_cli

COFFEE = ROOT / "docs/figures/coffee.jpg"
LONG = "The image shows a cup and a dog on the left side.\nThere are no people, and no spoon. <b>"


@pytest.fixture(scope="module", autouse=True)
def one_checker():
    """It is loaded once, and a photo that it has seen is not encoded again."""
    checker, seen = Checker.load({"device": "cpu"}), {}

    def encode(encoder, pixels):
        key = tuple(float(x.sum()) for x in pixels)
        if key not in seen:
            seen[key] = base.Encoder.encode(encoder, pixels)
        return seen[key]

    for encoder in (checker.eyes.detector, checker.eyes.matcher):
        encoder.encode = partial(encode, encoder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checker, "load", lambda *_: checker)
        yield checker
    phicap.pipelines.verdicts._checker.cache_clear()


@pytest.fixture
def photos():
    Path("photos/val").mkdir(parents=True)
    shutil.copy(COFFEE, "photos/val/COCO_val2014_000000000007.jpg")
    Path("photos/broken.jpg").write_text("no photo")
    return "photos"


def test_true_false_denied_and_unboxable_phrases():
    result = run_cli("check", COFFEE, "--caption", LONG, "--json")
    (line,) = result.lines
    assert (result.status, line["image"], line["caption"]) == (0, str(COFFEE), LONG)
    found = {x["text"]: (x["supported"], bool(x["box"])) for x in line["phrases"]}
    assert found == {
        "a cup": (True, True),
        "a dog": (False, False),
        "no people": (True, False),
        "no spoon": (False, True),
    }
    assert line["unchecked"][0] == "The image" and "the left side" in line["unchecked"]
    assert line["phrases"][0]["box"] == pytest.approx([101, 10, 253, 149], abs=15)
    assert all((x["support"] >= 0.4) == x["supported"] for x in line["phrases"])


@pytest.mark.parametrize(
    ("true", "false", "kind", "instead"),
    [
        ("A red cup of coffee.", "A blue cup of coffee.", "attribute", {"red", "orange", "brown"}),
        ("One cup on a saucer.", "Three cups on a saucer.", "count", {"one"}),
        ("A cup and a spoon.", "A cup and a knife.", "object", {"spoon"}),
        ("A cup on a table.", "A cup under a table.", "relation", {"on"}),
    ],
)
def test_a_false_claim_is_found_and_its_rival_named(true, false, kind, instead):
    right, wrong = phicap.check(COFFEE, [true, false])
    assert right.supported and not wrong.supported
    (fault,) = wrong.faults
    assert fault.kind == kind and fault.instead in instead


def test_a_region_that_is_the_whole_photo_is_siglips_own_embedding(one_checker):
    matcher = one_checker.eyes.matcher
    image = Image.open(COFFEE)
    (expected,), _ = matcher.encode([matcher.pixels(image)])
    assert torch.cosine_similarity(one_checker.eyes.see(image).embedding_D, expected, 0) > 0.999


def test_a_further_judge_moves_every_claim_by_its_answer():
    from phicap.inference.hub_judge import HubJudge

    tiny_hub.save_chat_captioner("chat")
    caption = "A cup <image> and a dog."
    opinion = HubJudge("chat", "cpu").opinion(Image.open(COFFEE), caption.lower()[:-1])
    alone, asked = (phicap.check(COFFEE, caption, model=model) for model in (None, "chat"))
    before, after = (torch.tensor([x.support for x in y.claims]).logit() for y in (alone, asked))
    assert opinion != 0 and (after - before).tolist() == pytest.approx([opinion] * 2, abs=1e-2)

    tiny_hub.save_encoder_decoder("mute")
    with pytest.raises(phicap.PhicapError, match="has no chat"):
        phicap.check(COFFEE, caption, model="mute")


def test_python_gives_the_same_for_a_file_and_for_an_image():
    one = phicap.check(COFFEE, "A cup and a dog.")
    first, second = phicap.check(Image.open(COFFEE), ["A cup and a dog.", "Hello."])
    assert first.phrases == one.phrases and first.image is None and one.support < 0.1
    assert second.phrases == () and "not found" in one._repr_html_()
    with pytest.raises(phicap.ImageError):
        phicap.check("gone.jpg", "A cup.")
    with pytest.raises(phicap.PhicapError, match="2 photos and 3 captions"):
        phicap.check([COFFEE] * 2, ["a"] * 3)


@pytest.mark.parametrize("few", [0, 8])
def test_a_results_file_and_its_report(photos, few, monkeypatch):
    monkeypatch.setattr("phicap.pipelines.verdicts.FEW_PHOTOS", few)
    texts = {7: "A cup.", "broken": "A cat.", "gone.jpg": "A cat.", "7": LONG}
    results = [{"image_id": x, "caption": text} for x, text in texts.items()]
    Path("r.json").write_text(json.dumps(results))
    result = run_cli("check", "r.json", "--images", photos, "--report", "r.html", "--json")
    assert result.status == 1 and [x["caption"] for x in result.lines] == ["A cup.", LONG]
    assert "(gone.jpg) are not in photos" in result.err and "broken.jpg" in result.err
    page = Path("r.html").read_text()
    assert page.index('class="doubtful">a dog') < page.index(">A cup</mark>") and "<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r.json"], "--images FOLDER"),
        (["r.json", "--images", "nowhere"], "nowhere is none"),
        (["r.json", "--caption", "A cat."], "one results file alone"),
        ([COFFEE, "--caption", "a " * 6000], "the limit is 10,000"),
        ([COFFEE, "--caption", "A cat.", "--report", "cup.jpg"], "FILE.html"),
    ],
)
def test_wrong_calls(arguments, message):
    Path("r.json").write_text('[{"image_id": 7, "caption": "A cup."}]')
    result = run_cli("check", *arguments)
    assert result.status == 2 and message in result.err


def test_a_run_writes_the_captions_where_none_are_given(tiny_run):
    said = run_cli("caption", COFFEE, "--run", tiny_run, "--json").lines[0]["caption"]
    assert run_cli("check", COFFEE, "--run", tiny_run, "--json").lines[0]["caption"] == said


def test_the_scores_that_need_no_references(photos):
    for name, text in {"true": "A cup of coffee and a spoon.", "false": "A cup and a dog."}.items():
        Path(f"{name}.json").write_text(json.dumps([{"image_id": 7, "caption": text}]))
    result = run_cli("compare", "true.json", "false.json", "--images", photos, "--check", "--json")
    true, false = (row["scores"] for row in result.lines[0]["rows"])
    assert (true["supported"]["mean"], false["supported"]["mean"]) == (100, 50)
    assert true["image_score"]["mean"] > false["image_score"]["mean"] and "cider" not in true
    assert "|references:0|image_score:siglip_base-" in result.lines[0]["signature"]

    absurd = phicap.score({7: "A skier on a snowy slope."}, {7: ["An espresso."]}, images=photos)
    assert absurd["image_score"] < min(0, absurd["ref_image_score"])  # Nothing is clamped.


def test_check_takes_the_captions_that_lie_with_the_photos():
    coffee = (ROOT / "docs/figures/coffee.jpg").read_bytes()
    write({"a.jpg": coffee, "a.txt": "A cup.\nA giraffe.", "b.jpg": coffee}, "texts")
    write({"a.jpg": coffee, "captions.csv": "image,caption\na.jpg,A giraffe."}, "table")
    for named, captions in {
        "texts/a.jpg": ["A cup.", "A giraffe."],
        "table": ["A giraffe."],
    }.items():
        assert [x["caption"] for x in run_cli("check", named, "--json").lines] == captions
        assert [x.caption for x in phicap.check(named)] == captions
    result = run_cli("check", Path("texts").resolve(), "--json", "--report", "page.html")
    assert len(result.lines) == 2 and result.status == 1 and "b.jpg" in result.err
    assert str(Path.cwd()) not in Path("page.html").read_text()


def test_one_caption_in_another_language_is_named_and_the_rest_are_checked():
    texts = ["A cup.", "A spoon.", "Eine Tasse Kaffee auf einem Tisch."]
    flags = [part for text in texts for part in ("--caption", text)]
    result = run_cli("check", ROOT / "docs/figures/coffee.jpg", *flags, "--json")
    assert result.status == 1 and len(result.lines) == 2 and "only English" in result.err
