"""The open-vocabulary swell. These tests download OWL-ViT."""

import json
from pathlib import Path

import matplotlib.cbook
import pytest
import torch
from PIL import Image

from phicap import Captioner
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.encoders.owlvit_base import WEIGHTS, detections
from phicap.swell.detector import calibration
from tests.helpers import encoder_settings, run_cli

PORTRAIT = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
DETECTING = ["model=swell_shrink", "encoder=owlvit_base", "encoder.size=96"]


def test_a_feature_map_gives_the_logits_and_boxes_of_transformers_own_pipeline():
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    photo, texts = Image.open(PORTRAIT), ["a hat", "A big, brown dog", "an american flag"]
    name, revision = WEIGHTS.repository, WEIGHTS.revision
    inputs = OwlViTProcessor.from_pretrained(name, revision=revision)(
        text=[texts], images=photo, return_tensors="pt"
    )
    with torch.no_grad():
        theirs = OwlViTForObjectDetection.from_pretrained(name, revision=revision)(**inputs)
    encoder = load_encoder(encoder_settings("owlvit_base", size=768), torch.device("cpu"))
    (feature_map,) = encoder.encode([encoder.preprocess(photo)])[1]
    boxes, logits = detections(feature_map, encoder.embed_texts(texts))

    torch.testing.assert_close(logits.sigmoid(), theirs.logits[0].sigmoid(), atol=0.01, rtol=0)
    centre, size = theirs.pred_boxes[0, logits[:, 0].argmax()].split(2)
    expected = torch.cat([centre - size / 2, centre + size / 2]).clamp(0, 1)
    torch.testing.assert_close(boxes[logits[:, 0].argmax()], expected, atol=0.01, rtol=0)
    hat, dog, flag = logits.amax(0)
    assert min(hat, flag) > dog + 1


def test_calibration_finds_the_true_log_odds_and_ignores_a_phrase_that_is_seen_everywhere():
    torch.manual_seed(0)
    said = torch.rand(50_000, 2) < 0.2
    logits = 2 * torch.randn(50_000, 2) + torch.tensor([-7.0, 3]) + said * torch.tensor([4.0, 0])
    slopes, biases = calibration(logits, said)
    prior = torch.tensor(0.2).logit().item()
    assert slopes.tolist() == pytest.approx([1, 0], abs=0.03)
    assert biases.tolist() == pytest.approx([prior + 5, prior], abs=0.12)


def test_a_run_on_the_detector_says_of_a_new_photo_what_it_said_in_validation(no_java):
    small = ["data.root=s", "data.scenes.train=16", "data.scenes.val=4", "data.scenes.test=1"]
    small += ["model.width=8", "train.epochs=1", "model.k=5", "model.swell.queries=12"]
    result = run_cli("train", *DETECTING, *small, "model.swell.min_confidence=0", "run_dir=r")
    assert result.status == 0, result.err
    queries = json.loads(Path("r/swell/vocabulary.json").read_text())
    first = json.loads(Path("r/captions-val.json").read_text())[0]
    (caption,) = Captioner.load("r").caption(next(Path("s").rglob(first["image_id"])))
    confidences = [phrase.confidence for phrase in caption.phrases]

    assert caption.text == first["caption"] and len(queries) == 12
    assert caption.phrases and {phrase.text for phrase in caption.phrases} <= set(queries)
    assert confidences == sorted(confidences, reverse=True) and all(x.box for x in caption.phrases)


def test_the_detector_has_no_vectors_for_summary_first():
    result = run_cli("train", *DETECTING, "model.arrangement=summary_first", "data.scenes.train=9")
    assert result.status == 2 and "pretrained detector" in result.err
