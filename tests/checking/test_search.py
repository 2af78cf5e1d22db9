"""`search.check`, with a stand-in detector that doubts chosen words."""

import math
from dataclasses import replace

import pytest
import torch

from phicap.checking.detector_check import DetectorCheck
from phicap.models.settings import CaptionOptions
from phicap.rerankers.base import Reranked
from phicap.rerankers.checked import Checked
from tests.helpers import few_scenes, random_images, run_cli, tiny_model
from tests.tiny_hub import save_encoder_decoder


class Doubting:
    def __init__(self, supports):
        self.supports = supports

    def prepare(self, texts):
        pass

    def support(self, map_CHW, text):
        own = self.supports[int(map_CHW)]
        return min(own.get(word, 1) for word in text.split())


def beams(model, search, supports):
    images = replace(random_images(model, len(supports)), detections=torch.arange(len(supports)))
    torch.manual_seed(0)
    both = (
        x.beams(images, CaptionOptions(search))
        for x in (model, Reranked(model, [Checked(Doubting(supports), model.vocabulary)]))
    )
    return [list(map(list, found)) for found in both]


def test_each_images_own_doubtful_phrases_leave_its_candidates():
    dropped = 0
    for seed in range(6):
        model, search = tiny_model(words="a b c d e", seed=seed)
        plain, checked = beams(model, search, [{word: 0.1} for word in "abcde"])
        for word, (before, *_), (after, *_) in zip("abcde", plain, checked, strict=True):
            if not all(word in x.text for x in after.candidates):
                assert not any(x.kept for x in after.candidates if word in x.text)
                dropped += any(x.kept for x in before.candidates if word in x.text)
    assert dropped > 5


@pytest.mark.parametrize("name", ["phi_lstm", "flat"])
def test_without_doubts_nothing_changes_and_with_only_doubts_a_caption_remains(name):
    model, search = tiny_model(f"model={name}")
    plain, checked = beams(model, search, [{}, dict.fromkeys("abc", 0.25)])
    assert checked[0] == plain[0]
    assert [x.text for x in checked[1]] == [x.text for x in plain[1]]
    assert checked[1][0].score == pytest.approx(plain[1][0].score + math.log2(0.25))


def test_a_flat_beam_loses_its_doubtful_captions():
    model, search = tiny_model("model=flat", "search.bs=20", words="a b c d e")
    (plain,), (checked,) = beams(model, search, [{"a": 0.1}])
    assert checked == [x for x in plain if "a" not in x.text.split()] and 0 < len(checked) < len(
        plain
    )


def test_caption_says_what_eval_scored(run, monkeypatch):
    from phicap.inputs.encoders.base import default_encoder

    checker = DetectorCheck(default_encoder("owlvit_base", torch.device("cpu"), size=64))
    monkeypatch.setattr(DetectorCheck, "load", lambda *_: checker)
    assert run_cli("eval", run, "search.check=true").status == 0
    photos = [image.path for image in few_scenes().splits["test"]]
    said = run_cli("caption", *photos, "--run", run, "search.check=true", "--json").lines
    plain = run_cli("caption", *photos, "--run", run, "--json").lines
    scored = (run / "captions-test-check=True.json").read_text()
    assert all(f'"{x["caption"]}"' in scored for x in said) and said != plain

    save_encoder_decoder("hub")
    assert run_cli("caption", photos[0], "--run", "hub", "search.check=true").status == 0
