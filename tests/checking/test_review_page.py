"""Reviewing captions on the report's page, in a real browser."""

import json
from pathlib import Path

import pytest

from phicap.reports import check_page
from phicap.text.checked import CheckedCaption, CheckedPhrase
from tests.checking.fake_detector import jpeg
from tests.data.own import write
from tests.helpers import run_cli

pytestmark = pytest.mark.usefixtures("fake_detector")

NASTY = "</script></template><img src=x onerror=alert(1)> {{ 7 * 7 }}"
# From the most doubtful to the least.
CAPTIONS = ["A cat and a dog on a bed.", f"A giraffe. {NASTY}", "A bat.", "A cup.", "A spoon."]


def check(*flags):
    rows = [{"image": "a.jpg", "caption": text} for text in CAPTIONS]
    write({"a.jpg": jpeg(0), "t.json": rows})
    result = run_cli("check", "own/t.json", *flags)
    assert result.status == 0, result.err


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save(page):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as("decisions.json")
    return json.loads(Path("decisions.json").read_text())


def decisions(page):
    return page.locator(".decision").all_text_contents()


@pytest.mark.parametrize("width", [1200, 360])
def test_a_review_by_keyboard_survives_a_reload_and_cleans_the_data_set(width, visit):
    check("--mend", "--report", "r.html")
    page = visit("r.html", width)
    assert page.locator(".caption").all_text_contents() == CAPTIONS
    assert page.locator("article").first.locator(".place:visible").count() == 2
    press(page, "e", "Enter", "e", "ControlOrMeta+a")  # The first takes the mended caption.
    page.keyboard.type("A <b>zebra</b> runs.")
    press(page, "Enter", "r", "u", "a", "r", "e", "x", "Escape")
    expected = [
        "Edited: A cat on a bed.",
        "Edited: A <b>zebra</b> runs.",
        "Accepted.",
        "Rejected.",
        "No decision, so it passes.",
    ]
    assert decisions(page) == expected
    page.reload()
    assert decisions(page) == expected
    assert page.locator(".current .caption").text_content() == "A spoon."

    saved = save(page)
    check("--decisions", "decisions.json", "--output", "clean.json", "--report", "again.html")
    rows = json.loads(Path("clean.json").read_text())
    assert [(row["caption"], row["model_labelled"]) for row in rows] == [
        ("A cat on a bed.", True),
        ("A <b>zebra</b> runs.", False),
        ("A bat.", False),
        ("A spoon.", False),
    ]
    # Another browser has nothing stored, and starts from the file.
    again = visit("again.html", width)
    assert decisions(again) == expected and save(again) == saved


def test_the_buttons_do_what_the_keys_do(visit):
    check("--report", "r.html")
    page = visit("r.html")
    for at, button in ((3, "Reject"), (1, "Accept"), (3, "Undo")):
        page.locator("article").nth(at).get_by_role("button", name=button).click()
    assert save(page) == [{"image": "own/a.jpg", "caption": CAPTIONS[1], "decision": "accept"}]


def test_ten_thousand_captions_are_shown_a_page_at_a_time(visit):
    write({"a.jpg": jpeg(0)})
    checked = [
        CheckedCaption(
            f"A dog {n}",
            (CheckedPhrase("A dog", n / 1e5, False, None, False, 0),),
            (),
            (1, 1),
            "own/a.jpg",
            support=n / 1e5,
        )
        for n in range(10_001)
    ]
    check_page.write_check_page(Path("r.html"), checked, [], {})
    assert Path("r.html").read_text().count("data:image/jpeg") == 1
    page = visit("r.html")
    press(page, *"r" * 21, "k", "k", "n")
    assert page.locator("article").count() == 20
    assert page.locator(".current .caption").text_content() == "A dog 21"
    assert page.locator("#progress").text_content() == "Caption 22 of 10,000. Decisions: 21."
