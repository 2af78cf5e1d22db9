import pytest
from PIL import Image

from phicap.checking.checker import Checker
from phicap.models.hub import HubCaptioner
from phicap.rerankers.trimmed import whole_sentences
from tests import tiny_hub
from tests.checking.fake_detector import FakeChecker
from tests.helpers import run_cli


@pytest.fixture
def detail(monkeypatch):
    """Returns what `--detail` makes of a given draft."""
    tiny_hub.save_chat_captioner("chat")
    Image.new("RGB", (40, 30)).save("a.jpg")
    monkeypatch.setattr(Checker, "load", lambda *_: FakeChecker())

    def run(draft, *arguments):
        def generate(self, images, options):
            assert "few sentences" in options.search.prompt
            return [[self._caption(draft, [])]]

        monkeypatch.setattr(HubCaptioner, "generate", generate)
        return run_cli("caption", "a.jpg", "--detail", "--run", "chat", *arguments)

    return run


def test_only_whole_and_supported_sentences_are_left(detail):
    draft = (
        "This is a photograph. A pink cup and a dog on a table. A giraffe sleeps. It is tall. "
        "A cat sits. A cat sits. In the corner there is a"
    )
    (line,) = detail(draft, "--json").lines
    assert line["caption"] == "This is a photograph. A cup on a table. A cat sits."
    assert not line["unsure"] and "a dog" not in [x["text"] for x in line["phrases"]]
    assert detail(draft, "--sidecars").status == 0
    with open("a.txt") as sidecar:
        assert sidecar.read().strip() == line["caption"]


def test_a_draft_with_nothing_supported_is_marked_unsure(detail):
    (line,) = detail("A dog runs. A bat flies.", "--json").lines
    assert line["unsure"] and line["caption"] in ("A dog runs.", "A bat flies.")


def test_a_run_cannot_draft(tiny_run):
    result = run_cli("caption", "a.jpg", "--detail", "--run", tiny_run)
    assert result.status == 2 and "hf:NAME" in result.err


def test_a_single_sentence_needs_no_full_stop():
    assert whole_sentences("a dog on a bed") == ["a dog on a bed"]
    assert whole_sentences("It is 2.5 m tall. And the") == ["It is 2.5 m tall."]
