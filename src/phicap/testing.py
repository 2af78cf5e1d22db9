"""The contract that every model keeps, as checks that can be run on a model of your own.

    @pytest.mark.parametrize("check", phicap.testing.MODEL_CHECKS)
    def test_contract(check):
        check({"model": "gru", "model.width": 8})

Each check builds an untrained model from the config, and raises `AssertionError` on a fault.
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import torch

from phicap.api import show_config
from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.inputs.batch import ImageBatch
from phicap.models.base import CaptionModel, InputShape
from phicap.models.registry import build_model, parse_model
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.nn.step_decoder import StepDecoder
from phicap.text.vocabulary import END, UNKNOWN, Vocabulary
from phicap.training.self_critical import takes_self_critical

__all__ = ["MODEL_CHECKS"]

Config = Mapping[str, Any]
SHAPE, PATCHES, SIDE = InputShape(features=5, channels=4), 9, 32
PAIRS = [Pair((("a", "b"), ("c",), ("a", "rare", "c"))), Pair((("b",),))]
SEEDS, WORDS = range(3), "a b c d e f g"


def random_model(
    config: Mapping[str, Any], words: str, seed: int = 0
) -> tuple[CaptionModel[Any], SearchSettings]:
    """Returns a model of a whole config, with weights that are large enough to prefer words."""
    settings, search = parse_model(config)
    torch.manual_seed(seed)
    model = build_model(settings, Vocabulary(words.split()), SHAPE).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.8)
    return model, search


@torch.no_grad()
def steady_model(config: Config, seed: int) -> tuple[CaptionModel[Any], SearchSettings]:
    """Returns a random model whose layers keep the size of their inputs, for comparing scores.

    Otherwise each layer enlarges them, until attention turns on their last bit. Two ways of
    rounding then give scores that differ as much as a fault would make them.
    """
    model, search = random_model(config, WORDS, seed)
    for weights in model.parameters():
        if weights.ndim > 1:
            weights.div_(math.sqrt(weights[0].numel()))
    return model, search


def random_images(model: CaptionModel[Any], count: int) -> ImageBatch:
    needs, read = model.settings.needs, dict[str, Any]()
    shapes = {
        "features": (SHAPE.features,),
        "patches": (PATCHES, SHAPE.channels),
        "pixels": (3, SIDE, SIDE),
    }
    read |= {name: torch.randn(count, *shape) for name, shape in shapes.items() if name in needs}
    if "regions" in needs:
        read["regions"] = [random_regions(model, 2 + image % 4) for image in range(count)]
    return ImageBatch(torch.randperm(count) if "patches" in needs else torch.arange(count), **read)


def random_regions(model: CaptionModel[Any], count: int) -> list[Region]:
    words, regions = model.vocabulary.words, []
    for at in range(count):
        text = " ".join(words[x] for x in torch.randint(len(words), [1 + at % 3]))
        left, top, right, bottom = torch.rand(2, 2).sort(dim=0).values.flatten().tolist()
        code = torch.randn(model.settings.region_width).half().numpy()
        regions.append(Region(text, (left, top, right, bottom), 1 / (at + 1), code))
    return regions


def every_weight_gets_a_finite_gradient(config: Config) -> None:
    model, _ = random_model(show_config(config), "a b c")
    examples = [model.example(pair) for pair in PAIRS]
    model.prepare(examples)
    model.train()(random_images(model, len(examples)), examples).mean.backward()
    for name, weights in model.named_parameters():
        found = weights.grad is not None and weights.grad.isfinite().all() and weights.grad.any()
        assert found or not weights.requires_grad, f"{name} got no gradient, or one with NaN"


def a_caption_is_the_same_alone_and_in_a_batch(config: Config) -> None:
    whole = show_config(config)
    for model, search in (steady_model(whole, seed) for seed in SEEDS):
        images = random_images(model, 7)
        captions = model.caption(images, search)
        assert len(captions) == len(images), "there must be one beam for each image"
        for at, batched in enumerate(captions):
            (alone,) = model.caption(images[at : at + 1], search)
            assert alone.text == batched.text, f"{alone.text!r} alone, {batched.text!r} in a batch"
            assert abs(alone.score - batched.score) < 1e-4, "its score depends on the batch"


def search_ends_with_real_words_whatever_the_model_prefers(config: Config) -> None:
    whole, preferences = show_config(config), [(UNKNOWN, 50), (END, 50), (END, -50)]
    for words, (token, bias) in product(("a", "a b c"), preferences):
        model, search = random_model(whole, words)
        if model.has_own_tokenizer:
            return
        decoders = [module for module in model.modules() if isinstance(module, StepDecoder)]
        for decoder in decoders:
            decoder.output.bias.data[token] = bias
        for caption in model.caption(random_images(model, 4), search):
            assert set(caption.text.split(" ")) <= set(words.split()), f"it wrote {caption.text!r}"
            assert math.isfinite(caption.score), f"a score is {caption.score}"
            if decoders and token == UNKNOWN:  # No caption without that word has any probability.
                assert caption.score < -30, "the unknown word's probability went to other words"


def teacher_forcing_gives_the_score_that_search_gave(config: Config) -> None:
    """This applies only to a model that takes self-critical training."""
    whole = show_config(config)
    for model, search in (steady_model(whole, seed) for seed in SEEDS):
        if not takes_self_critical(model):
            return
        images = random_images(model, 3)
        with torch.no_grad():
            beams = model.beam_examples(images, search)
        rows, texts, examples = zip(
            *((at, *x) for at, beam in enumerate(beams) for x in beam), strict=True
        )
        forced = zip(
            rows, texts, model.scores(images, examples, torch.tensor(rows)).tolist(), strict=True
        )
        searched = model.beams(images, CaptionOptions(search))
        found = [(at, x.text, x.score) for at, beam in enumerate(searched) for x in beam]
        for (*caption, score), (*same, expected) in zip(sorted(forced), sorted(found), strict=True):
            assert caption == same, "`beam_examples` and `generate` find other captions"
            assert abs(score - expected) < 1e-4, f"{caption[1]!r} scores {score}, not {expected}"


MODEL_CHECKS = (
    every_weight_gets_a_finite_gradient,
    a_caption_is_the_same_alone_and_in_a_batch,
    search_ends_with_real_words_whatever_the_model_prefers,
    teacher_forcing_gives_the_score_that_search_gave,
)
