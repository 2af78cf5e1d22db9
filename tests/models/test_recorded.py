"""Each model, held to what it gave at commit 25281da. `recorded.json` is never regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from phicap import CaptionOptions, ImageBatch, Pair
from phicap.data.regions import Region
from phicap.inference.boxes import with_boxes
from phicap.inference.options import with_alternatives
from phicap.launch.overrides import compose_config
from phicap.models.ensemble import Ensemble
from tests.helpers import CHANNELS, FEATURE_WIDTH, tiny_model

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())
WORDS = "a dog dogs red in front runs".split()
PAIRS = [
    Pair((("a", "red", "dog"), ("runs",), ("a", "rare", "dog"))),
    Pair((("dogs",),)),
    Pair((("in",), ("a", "dog"))),
]
RECORDED_SHRINK = [f"model.{key}=bilstm" for key in ("region_encoder", "summarizer")]
RECORDED_SHRINK += [f"model.{key}=false" for key in ("attention", "tie_embeddings")]
pytestmark = pytest.mark.parametrize("recorded", RECORDED.values(), ids=RECORDED)


def seeded(recorded, seed=0):
    """NumPy's numbers are the same in every release."""
    keys = [*recorded["overrides"], "model.max_length=6"]
    if "model=swell_shrink" in keys:
        keys = [*RECORDED_SHRINK, *keys]
    if "max_phrase_length" in compose_config(keys)["model"]:
        keys.append("model.max_phrase_length=7")
    model, search = tiny_model(*keys, words=" ".join(WORDS))
    rng = np.random.RandomState(seed)
    for name in recorded["parameters"]:
        weights = model.get_parameter(name)
        weights.data = torch.tensor(rng.normal(0, 0.8, weights.shape)).float()
    return model, search


def images_for(model):
    rng, shapes = np.random.RandomState(0), ((3, FEATURE_WIDTH), (3, 9, CHANNELS))
    features, patches = (torch.tensor(rng.normal(size=shape)).float() for shape in shapes)
    if "regions" not in model.settings.needs:
        return ImageBatch(torch.arange(3), features, patches=patches)

    def region(at):
        text, box = " ".join(rng.choice(WORDS, 1 + at % 3)), (0.1 * at, 0.2, 0.5 + 0.1 * at, 0.9)
        return Region(
            text, box, 1 / (at + 1), rng.normal(size=model.settings.swell.width).astype("f2")
        )

    return ImageBatch.of_regions([[region(at) for at in range(2 + image)] for image in range(3)])


def test_the_weights_names_loss_and_gradients(recorded):
    model, _ = seeded(recorded)
    loss = model(images_for(model), [model.example(pair) for pair in PAIRS])
    loss.mean.backward()
    norms = {name: weights.grad.norm().item() for name, weights in model.named_parameters()}
    assert norms.keys() == recorded["parameters"].keys()
    assert {name for name, _ in model.named_buffers()} == set(recorded["buffers"])
    assert norms == pytest.approx(recorded["parameters"], rel=1e-3, abs=1e-4)
    parts = {name: part.item() for name, part in loss.parts.items()}
    assert (parts, loss.tokens) == (pytest.approx(recorded["loss"], rel=1e-4), recorded["tokens"])


def test_the_captions_scores_and_boxes(recorded):
    model, search = seeded(recorded)
    images, ensemble = images_for(model), Ensemble([model, seeded(recorded, 1)[0]])
    for name in recorded.keys() & {"captions", "including", "ensemble", "ensemble including"}:
        generator = ensemble if "ensemble" in name else model
        options = CaptionOptions(search, ("red dog",) * ("including" in name))
        count = 1 + (name == "captions")
        firsts = with_alternatives(generator, images, options, count, model.reads_phrases)
        boxed = (with_boxes(generator, images[[at]], x, (1, 1)) for at, x in enumerate(firsts))
        found = [
            [
                x.text,
                pytest.approx(x.score, abs=1e-4),
                x.sentence,
                list(map(text_and_box, x.phrases)),
            ]
            for first in boxed
            for x in (first, *first.alternatives)
        ]
        assert found == recorded[name], name


def text_and_box(phrase):
    return [phrase.text, phrase.box and [round(edge, 4) for edge in phrase.box]]
