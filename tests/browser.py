"""Opening pages in Chromium. One that logs, fails or loads anything fails its test."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def visit():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser, trouble = playwright.chromium.launch(executable_path=chromium), []

        def open_page(name, width=1200):
            page = browser.new_page(viewport={"width": width, "height": 800})
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: trouble.append(what))
            url = Path(name).resolve().as_uri()
            page.on("request", lambda x: x.url == url or trouble.append(x.url))
            page.goto(url)
            assert page.evaluate("[...document.images].every(x => x.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page
        browser.close()
    assert not trouble
