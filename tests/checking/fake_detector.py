"""A checker that needs no network. Every photo bears out every claim but those in `FALSE`."""

import io
from types import SimpleNamespace

import pytest
from PIL import Image

from phicap.checking.checker import Checker

FALSE = {"dog": 0.02, "giraffe": 0.05, "bat": 0.27, "fork": 0.02, "purple": 0.12}
FALSE |= {"banana": 0.1, "pink": 0.1, "three": 0.1, "four": 0.1, "behind": 0.1, "flying": 0.1}
FALSE |= {"doubtful": 0.5}
RIVALS = {"banana": "orange", "pink": "orange", "three": "one", "four": "two"}
RIVALS |= {"behind": "on", "flying": "sitting"}
TRUE = 0.99


class FakeChecker(Checker):
    def __init__(self):
        detector = SimpleNamespace(least_side=None, device="cpu")
        super().__init__(SimpleNamespace(detector=detector, see=lambda image: None))

    def start_job(self):
        pass

    def prepare(self, captions, stores=False):
        pass

    def chances(self, sentence, sight, more_logit):
        there = [FALSE.get(claim.word, TRUE) for claim in sentence.claims]
        return [
            1 - x if claim.negated else x for x, claim in zip(there, sentence.claims, strict=True)
        ]

    def rival(self, claim, sight, named):
        return RIVALS.get(claim.word)

    def box(self, noun, sight):
        return 0.25, 0.25, 0.75, 0.5


@pytest.fixture
def fake_detector(monkeypatch):
    checker = FakeChecker()
    monkeypatch.setattr("phicap.pipelines.verdicts._checker", lambda _: checker)
    monkeypatch.setattr("phicap.pipelines.verdicts.FEW_PHOTOS", 10**6)
    return checker


def jpeg(shade):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), (shade, 90, 200)).save(file, "JPEG")
    return file.getvalue()
