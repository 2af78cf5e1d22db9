"""Attention, label smoothing and grounding, against plain code."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional

from phicap.chunking.pair import Pair
from phicap.inference.boxes import with_boxes
from phicap.inputs.batch import Column, ImageTable, feature_column
from phicap.inputs.maps import compact, expand, pooled_patches
from phicap.models.phi_lstm import grounding
from phicap.nn.attention import attend
from phicap.nn.step_decoder import EncodedImages
from phicap.text.caption import Caption, Phrase
from tests.helpers import CHANNELS, FEATURE_WIDTH, random_images, tiny_model

ATTENTION = "model.attention=true"


@pytest.mark.parametrize("seed", range(4))
def test_each_query_attends_to_its_own_image_as_in_torch(seed):
    torch.manual_seed(seed)
    patches, queries = torch.randn(4, 2, 3, 9, 2), torch.randn(11, 6)
    images = torch.randint(1, 4, [11])
    keys, values = patches[images].unbind(1)
    plain = functional.scaled_dot_product_attention(queries.view(11, 3, 1, 2), keys, values)
    torch.testing.assert_close(attend(queries, patches, images), plain.flatten(1))


@pytest.mark.parametrize("grid", [2, 3, 7, 20])
def test_a_batch_holds_each_images_pooled_map_once(grid):
    rows, order = compact(torch.randn(5, CHANNELS, 7, 7)), np.arange(5)
    vectors = np.random.default_rng(0).random((5, 3), np.float32)
    views = ImageTable(
        feature_column(vectors, order),
        patches=Column(rows, order, partial(pooled_patches, grid=grid)),
    )
    pooled = functional.adaptive_avg_pool2d(expand(rows), min(grid, 7)).flatten(2).mT
    view = views[[3, 3, 0, 4, 3]]
    assert len(view.patches) == 3 and len(view[:2].patches) == 1
    torch.testing.assert_close(view.patches[view.index], pooled[[3, 3, 0, 4, 3]])
    shuffled = views.shuffled(0)
    assert (shuffled.features.rows == shuffled.patches.rows).all()
    assert (shuffled.features.rows != order).all()


@pytest.mark.parametrize("name", ["flat", "transformer"])
def test_labels_are_smoothed_as_in_torch_and_only_in_training(name):
    overrides = ["model.dropout=0", "model.feature_dropout=0", "model.label_smoothing=0.2"]
    model, _ = tiny_model(f"model={name}", *overrides)
    decoder, hidden, targets = model.decoder, torch.randn(7, 6), torch.tensor([2, 4, 1, 3, 3, 2, 0])
    for training, smoothing in ((True, 0.2), (False, 0.0)):
        logits = decoder.train(training).output(hidden)
        nats = functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
        losses = decoder.log2_loss(hidden, [targets[:-1].tolist()], 0.2), nats / math.log(2)
        torch.testing.assert_close(*losses)
        weights = list(decoder.output.parameters())
        torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in losses))
    inputs, examples = random_images(model, 1), [(2, 3)]
    assert model.train()(inputs, examples).mean != model.eval()(inputs, examples).mean


def test_grounding_asks_each_phrase_for_its_image_within_its_group(monkeypatch):
    monkeypatch.setattr(grounding, "IMAGES_PER_GROUP", 3)
    model, _ = tiny_model(ATTENTION, "model.grounding=0.25")
    inputs, phrases = random_images(model, 5), ["a b", "c c a", "b a", "a c", "b b"]
    examples = [model.example(Pair((tuple(text.split()), ("a",)))) for text in phrases]
    values, expected = model.encode(inputs).keys_values[:, 1].transpose(1, 2).flatten(2), 0
    for (ids, _), row in zip(examples, inputs.index, strict=True):
        votes = values @ model.phrase_decoder.output.weight[list(ids)].mean(0)
        weights = votes.exp().sum(1)
        expected -= (weights[row] / (weights[:3] if row < 3 else weights[3:]).sum()).log2()
    torch.testing.assert_close(model(inputs, examples).parts["grounding"], expected / 4)


def test_a_phrase_is_placed_on_the_patch_that_speaks_for_its_words():
    model, _ = tiny_model(ATTENTION, words="a b c d")
    decoder, patches = model.phrase_decoder, torch.zeros(1, 2, 2, 36, 3)
    decoder.output.weight.data = torch.eye(6)
    patches[0, 1, 0, 1 * 6 + 4, 2] = patches[0, 1, 1, 5 * 6 + 0, 2] = 30  # For "a", and for "d".
    phrases = tuple(Phrase(text, 0, True, True) for text in ("A a", "d d"))
    caption = Caption("", 0, "", phrases, alternatives=(Caption("", 0, "", phrases[::-1]),))
    model.encode = lambda _: EncodedImages(torch.zeros(1, FEATURE_WIDTH), patches)
    placed = with_boxes(model, random_images(model, 1), caption, (1, 1))
    first, second = placed.phrases
    assert (first.box, second.box) == ((4 / 6, 1 / 6, 5 / 6, 2 / 6), (0, 5 / 6, 1 / 6, 1))
    assert np.argmax(first.heat) == 10 and np.sum(first.heat) == pytest.approx(1, abs=0.01)
    assert placed.alternatives[0].phrases == (second, first)
