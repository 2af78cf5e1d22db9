"""The reports, in a real browser."""

import base64
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocoevalcap.cider.cider import Cider

from phicap import Caption, Phrase, SubCaption, Word
from phicap.metrics.ptb import ptb_tokenize
from phicap.models.phi_lstm.model import PhiLSTM
from phicap.reports import captions_page
from phicap.reports import page as page_parts
from tests.helpers import TINY, few_scenes, run_cli

NASTY = "<img src=x onerror=alert(1)> \"&amp;' {{ 7 * 7 }} $x^$"


def scene(name="scene.png"):
    return shutil.copy(few_scenes().splits["val"][0].path, name)


def lit_box(page):
    """In pixels of a photo that is 300 wide."""
    place, photo = (page.locator(x).bounding_box() for x in (".place:visible", "img"))
    scale = 300 / photo["width"]
    left, top = (place["x"] - photo["x"]) * scale, (place["y"] - photo["y"]) * scale
    box = [left, top, left + place["width"] * scale, top + place["height"] * scale]
    return pytest.approx(box, abs=1)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


@pytest.mark.parametrize("width", [1200, 360])
def test_a_phi_page_shows_what_json_says_and_text_stays_text(width, tiny_run, visit):
    photos = [scene(NASTY + "x" * 90 + ".png"), scene(os.fsdecode(b"caf\xe9.png")), NASTY + ".jpg"]
    flags = ["--run", tiny_run, "--include", "<b>hi</b> & co", "--count=2", "--json"]
    result = run_cli("caption", *photos, *flags, "--report", "r.html")
    assert result.status == 1
    line, page = result.lines[0], visit("r.html", width)
    assert texts(page, "figcaption") == [photos[0], "caf\\udce9.png"]
    assert NASTY in texts(page, ".error")[0] and page.locator("img").count() == 2
    first = page.locator("article").first
    assert texts(first, ".caption") == [line["caption"]] and "<b>hi</b> & co" in line["caption"]
    assert texts(first, "mark") == [phrase["text"] for phrase in line["phrases"]]
    assert texts(first, ".sentence") == [line["sentence"]]
    for kind, kept in ((".kept", True), (".dropped", False)):
        shown = [f"{x['score']:.2f}{x['text']}" for x in line["candidates"] if x["kept"] == kept]
        assert texts(first, f"{kind} li") == shown != []


@pytest.mark.parametrize("width", [1200, 360])
def test_a_region_is_lit_by_hover_or_focus_and_the_slider_steps(width, swell_run, visit):
    Image.open(scene()).resize((300, 180)).save("wide.png")
    flags = ["wide.png", "--run", swell_run, "--json"]
    assert "sub_captions" not in run_cli("caption", *flags, "--report", "r.html").lines[0]
    (line,), page = run_cli("caption", *flags, "--sub-captions").lines, visit("r.html", width)
    assert len(line["phrases"]) > 2 and not page.locator(".place:visible").count()

    page.locator("input").focus()
    page.keyboard.press("Tab")
    assert lit_box(page) == line["phrases"][0]["box"]
    page.locator(".regions li").nth(2).hover()
    assert lit_box(page) == line["phrases"][2]["box"]

    page.mouse.move(0, 0)
    for key, count in (("Home", 1), ("ArrowRight", 2)):
        page.locator("input").press(key)
        (shown,) = texts(page, ".steps li:visible")
        assert shown.endswith(line["sub_captions"][count - 1]["text"])
        assert shown.startswith(f"{count} region")
        assert page.locator(".place:visible").count() == count


def test_a_phrase_lights_its_box_and_heat_by_hover_or_focus(attention_run, visit, monkeypatch):
    # A model so little trained would not be sure to write two phrases.
    real = PhiLSTM.prime

    def always_a_phrase(model, images):
        phrases, sentences = real(model, images)
        return [phrases, sentences._replace(indicator=lambda hidden: hidden[:, :1].abs() + 1)]

    monkeypatch.setattr(PhiLSTM, "prime", always_a_phrase)
    Image.open(scene()).resize((300, 180)).save("wide.png")
    flags = ["wide.png", "--run", attention_run]
    (line,), page = run_cli("caption", *flags, "--json", "--report=r.html").lines, visit("r.html")
    assert not page.locator(".place:visible, .heat:visible").count()
    for at, point in enumerate(
        [lambda: page.keyboard.press("Tab"), page.locator("mark").nth(1).hover]
    ):
        point()
        phrase, heat = line["phrases"][at], page.locator(".heat:visible")
        assert lit_box(page) == phrase["box"] and heat.get_attribute("data-place") == str(at)
        assert heat.bounding_box() == page.locator("img").bounding_box()
        shade = base64.b64decode(heat.get_attribute("style").partition(",")[2][:-1])
        opacity = np.array(Image.open(io.BytesIO(shade)))[..., 1]
        assert (
            opacity.flat[np.argmax(phrase["heat"])] == 0 < opacity.flat[np.argmin(phrase["heat"])]
        )


def test_the_words_of_one_region_are_marked_together_even_across_punctuation():
    regions = [Phrase(text, 0, True, False) for text in ("a dog", "The grass.", "a big, wet dog")]
    sources = [2, 2, 2, 2, 2, None, 1, 1]
    words = tuple(map(Word, "a big , wet dog on the grass".split(), sources))
    caption = Caption("a big, wet dog on the grass", 0, "", regions, words=words)
    pieces = [piece for piece in captions_page.marked(caption) if piece[0]]
    assert pieces == [("a big, wet dog", 2), (" on ", None), ("the grass", 1)]


def test_a_thousand_busy_photos_with_thirty_regions_take_under_50_mb(monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(750, 1000, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((2000, 1500), Image.Resampling.NEAREST).save("a.jpg")
    url = page_parts.thumbnail("a.jpg", page_parts.bytes_per_photo(1000))
    monkeypatch.setattr(captions_page, "thumbnail", lambda *_: url)
    text = "a black and white dog is running through the grass"
    regions = [Phrase("a black and white dog", -1, True, True, (1, 2, 333, 444), 0.5)] * 30
    parts = [SubCaption(at + 1, 0.5, text) for at in range(30)]
    caption = Caption(text, -1, text, regions, size=(777, 999), sub_captions=parts)
    captions_page.write_captions_page(Path("r.html"), "run", [("a.jpg", caption)] * 1000, [])
    assert 20e6 < Path("r.html").stat().st_size < 50e6


@pytest.mark.parametrize(
    ("target", "cause"), [("scene.png", "FILE.html"), ("no/r.html", "no is no folder")]
)
def test_a_report_is_refused_before_the_work(target, cause, tiny_run):
    before = Path(scene()).read_bytes()
    for command in (["caption", "scene.png", "--run", tiny_run], ["compare", tiny_run]):
        result = run_cli(*command, "--report", target)
        assert (result.status, result.out) == (2, "") and cause in result.err
    assert Path("scene.png").read_bytes() == before


@pytest.mark.parametrize("width", [1200, 360])
def test_a_comparison_has_the_table_curves_and_the_images_that_differ_most(width, run, visit):
    assert run_cli("train", *TINY, "model=flat", "train.monitor=loss", "run_dir=flat").status == 0
    images = few_scenes().splits["val"]
    theirs = [{"image_id": x.image_id, "caption": f"{x.captions[0]} {NASTY}"} for x in images]
    Path(NASTY + ".json").write_text(json.dumps(theirs))
    result = run_cli("compare", run, "flat", NASTY + ".json", "--json", "--report", "r.html")
    page, rows = visit("r.html", width), result.lines[0]["rows"]
    assert texts(page, "tbody th") == [row["name"] for row in rows] and NASTY in rows[2]["name"]
    low, high = rows[0]["scores"]["cider"]["interval"]
    assert texts(page, "tbody tr:first-child td")[-1].endswith(f"({low:.1f}, {high:.1f})")
    assert page.locator(".plots img").count() == 3

    references = {at: list(map(ptb_tokenize, x.captions)) for at, x in enumerate(images)}
    files = (Path(x, "captions-val.json").read_text() for x in (run, "flat"))
    systems = [[x["caption"] for x in its] for its in (*map(json.loads, files), theirs)]
    ciders = [
        Cider().compute_score(references, {at: [ptb_tokenize(x)] for at, x in enumerate(its)})[1]
        for its in systems
    ]
    at, first = np.ptp(ciders, axis=0).argmax(), page.locator("article").first
    assert texts(first, "figcaption") == [images[at].name] and first.locator("img").count() == 1
    assert texts(first, ".references li") == list(images[at].captions)
    shown = [f"{100 * x[at]:.0f}{y[at]}" for x, y in zip(ciders, systems, strict=True)]
    assert texts(first, ".captions li") == shown
