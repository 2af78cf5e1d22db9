"""A checker that needs no network: every photo shows every thing but purple and `ABSENT` ones."""

import io

import pytest
import torch
from PIL import Image

from phicap.checking.checker import Calibration, Checker
from phicap.inputs.encoders.base import default_encoder

ABSENT = {"dog": -4.0, "giraffe": -3.0, "bat": -1.0, "fork": -4.0}


class FakeChecker(Checker):
    calibration = Calibration(1.0, 0.0, [0.0])

    def prepare(self, captions):
        pass

    def maps_of_images(self, images):
        return torch.zeros(len(images), 1, 1, 1)

    def look_for(self, map_CHW, things):
        logits = torch.tensor(
            [-2.0 if "purple" in x.description else ABSENT.get(x.noun, 3.0) for x in things]
        )
        boxes = torch.tensor([[0.25, 0.25, 0.75, 0.5]]).expand(len(things), 4)
        return boxes, logits, torch.zeros(len(things), 1)


@pytest.fixture
def fake_detector(monkeypatch):
    checker = FakeChecker(default_encoder("owlvit_base", torch.device("cpu")))
    monkeypatch.setattr("phicap.pipelines.check._checker", lambda _: checker)
    monkeypatch.setattr("phicap.pipelines.check.FEW_PHOTOS", 10**6)
    return checker


def jpeg(shade):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), (shade, 90, 200)).save(file, "JPEG")
    return file.getvalue()
