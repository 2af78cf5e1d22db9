import math
from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from phicap import Caption, ImageBatch
from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.models.swell_shrink.summarizers import SUMMARIZERS, Conv
from phicap.models.swell_shrink.support import by_support
from phicap.text.vocabulary import END
from tests.helpers import random_images, random_regions, tiny_model

PAPER = ["model=swell_shrink", "model.image_every_step=false", "model.standardise=false"]
PAPER += ["model.shortcut=false", "model.attention=false", "model.tie_embeddings=false"]
PAPER += ["model.region_encoder=bilstm", "model.summarizer=bilstm"]
VARIANTS = [f"model.summarizer={name}" for name in SUMMARIZERS]
VARIANTS += ["model.arrangement=summary_first", "model.order=random", "model.order=adjacent_first"]
VARIANTS += ["model.attention=false", "model.region_encoder=bilstm"]


def both_ways(layer, vectors):
    return layer.forwards(vectors)[0][-1] + layer.backwards(vectors.flip(0))[0][-1]


def test_the_loss_is_section_3_2_written_out():
    model, _ = tiny_model(*PAPER, "model.k=3")
    generator, encode = model.generator, model.vocabulary.encode
    first, second = random_regions(model, 5), random_regions(model, 1)
    images, captions, bits = [first, second, first], [(2, 3, 4), (4,), (3, 3)], 0
    for regions, words in zip(images, captions, strict=True):
        embedded = [generator.embedding(torch.tensor(encode(x.text.split()))) for x in regions[:3]]
        phrases = torch.stack([both_ways(model.region_encoder, x) for x in embedded])
        summary = generator.image(both_ways(model.summarizer, phrases))
        inputs = torch.stack([summary, generator.start, *generator.embedding(torch.tensor(words))])
        chances = generator.output(generator.lstm(inputs)[0][1:]).softmax(dim=1)
        bits -= sum(math.log2(chances[at, word].item()) for at, word in enumerate((*words, END)))
    batch = ImageBatch(torch.tensor([0, 1, 0]), regions=[first, second])
    assert model(batch, captions).mean.item() == pytest.approx(bits / 9, rel=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_trains_and_summarizes_an_image_alike_in_any_batch(variant):
    model, search = tiny_model("model=swell_shrink", variant)
    images = [*random_images(model, 4).regions, [], random_regions(model, 40)]
    alone = torch.cat([model.summaries([regions]) for regions in images])
    torch.testing.assert_close(model.summaries(images), alone, atol=1e-4, rtol=1e-4)
    captions = model.caption(batch := ImageBatch.of_regions(images), search)
    assert all(x.text for x in captions) and [len(x.phrases) for x in captions[-2:]] == [0, 30]
    examples = [model.example(Pair((("a",), ("c",))))] * len(images)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.train()(batch, examples)
    loss.mean.backward()
    assert all(x.grad.isfinite().all() and x.grad.any() for x in model.parameters())


@pytest.mark.parametrize(
    ("variant", "reads"),
    [
        ("model.summarizer=bilstm", {"text", "order"}),
        ("model.summarizer=lstm", {"text", "order"}),
        ("model.summarizer=mean", {"text"}),
        ("model.summarizer=conv", {"text", "box"}),
        ("model.arrangement=summary_first", {"code", "order"}),
    ],
)
def test_a_summary_depends_on_what_the_paper_says_and_nothing_else(variant, reads):
    model, _ = tiny_model(*PAPER, variant)
    for norm in (x for x in model.modules() if isinstance(x, torch.nn.BatchNorm2d)):
        norm.reset_parameters()
    regions, others = random_regions(model, 4), random_regions(model, 8)[4:]
    changed = {"order": regions[::-1]}
    for key in ("text", "box", "confidence", "code"):
        pairs = zip(regions, others, strict=True)
        changed[key] = [x._replace(**{key: getattr(y, key)}) for x, y in pairs]
    summary = model.summaries([regions])
    same = {key: summary.allclose(model.summaries([x]), 1e-3, 1e-5) for key, x in changed.items()}
    assert {key for key in same if not same[key]} == reads


def test_the_shortcut_adds_the_mean_of_the_phrases_vectors():
    model, _ = tiny_model(*PAPER, "model.shortcut=true")
    regions, encode = random_regions(model, 3), model.vocabulary.encode
    embedded = [model.generator.embedding(torch.tensor(encode(x.text.split()))) for x in regions]
    phrases = torch.stack([both_ways(model.region_encoder, x) for x in embedded])
    expected = both_ways(model.summarizer, phrases) + phrases.mean(dim=0)
    torch.testing.assert_close(model.summaries([regions])[0], expected, atol=1e-4, rtol=1e-4)


def test_conv_puts_a_vector_at_its_boxs_place():
    conv, grids = Conv(1).eval(), []
    conv.layers.register_forward_pre_hook(lambda _, given: grids.append(given[0]))
    conv(torch.tensor([[2.0], [4.0]]), [[0, 1]], [(0.5, 0, 1, 1 / 6), (5 / 6, 0, 1, 1 / 3)])
    expected = torch.zeros(6, 6)
    expected[0, 3:], expected[1, 5] = torch.tensor([2, 2, 3]), 4
    torch.testing.assert_close(grids[0][0, 0], expected)


def test_a_phrase_is_used_only_if_the_caption_holds_its_whole_words():
    model, search = tiny_model("model=swell_shrink", words="hotdog")
    regions = [Region(text, (0, 0, 1, 1), 0.0) for text in ("dog", "Hotdog.", "?")]
    (caption,) = model.caption(ImageBatch.of_regions([regions]), search)
    assert [x.used for x in caption.phrases] == [False, True, False]
    assert all(math.isfinite(x.score) for x in caption.phrases)


def test_the_prior_weight_is_a_search_of_the_model_with_a_larger_output_bias():
    model, plain = tiny_model("model=swell_shrink", "search.prior_weight=0")
    images = random_images(model, 4)
    before = model.caption(images, plain)
    tilted = model.caption(images, plain.model_copy(update={"prior_weight": 1}))
    model.generator.output.bias.data *= 2
    assert before != tilted == model.caption(images, plain)


def test_attending_and_copying_are_the_modules_formulas_written_out():
    model, _ = tiny_model("model=swell_shrink", "model.image_every_step=false", words="a b c d")
    model.double()
    generator, memory, ids = model.generator, model.memory, model.vocabulary.encode
    regions = [Region("a b", (0, 0, 1, 1), 0.5), Region("b c b", (0, 0, 1, 1), 0.2)]
    words = ids(["b", "d", "a"])
    table = generator.embeddings

    def standard(vectors):
        return torch.nn.functional.layer_norm(vectors, vectors.shape[-1:])

    means = torch.stack([table[list(ids(region.text.split()))].mean(0) for region in regions])
    vectors = memory.weighed(standard(means), [regions])
    summary = generator.image(standard(vectors.mean(0)))
    states = generator.lstm(torch.stack([summary, generator.start, *table[list(words)]]))[0][1:]
    keys, values = (
        standard(half).view(2, 2, 3) for half in memory.keys_values(vectors).chunk(2, 1)
    )
    queries, gates = generator.attention.query_and_gate(states).chunk(2, 1)
    weights = (torch.einsum("shj,rhj->shr", queries.view(4, 2, 3), keys) / 3**0.5).softmax(2)
    states = states + gates.sigmoid() * torch.einsum("shr,rhj->shj", weights, values).flatten(1)

    multiples = torch.ones(4, len(table), dtype=torch.double)
    as_word, as_word_before = generator.slot_words(table).chunk(2, 1)
    for vector, region in zip(vectors, regions, strict=True):
        for before, word in pairwise((END, *ids(region.text.split()))):
            key = as_word[word] + as_word_before[before] + generator.slot_region(vector)
            multiples[:, word] += (generator.slot_query(states) @ key / 8).clamp(max=20).exp()
    odds = generator.output(states).exp() * multiples
    chances = (odds / odds.sum(1, keepdim=True))[range(4), [*words, END]]

    # Beside an image with more regions, so that these are padded.
    batch = ImageBatch(torch.tensor([1]), regions=[random_regions(model, 5), regions])
    assert model(batch, [words]).mean.item() == pytest.approx(-chances.log2().mean().item())


@pytest.mark.parametrize("order", ["salient_first", "inverse_salient_first", "random"])
def test_a_words_source_is_the_phrase_that_pulled_hardest_for_it(order):
    model, search = tiny_model("model=swell_shrink", f"model.order={order}", words="dog")
    confidences = (0.2, 0.9, 0.01)
    regions = [Region("dog", (0, 0, 1, 1), confidence) for confidence in confidences]
    with torch.no_grad():  # Now a slot pulls the harder, the more confident its region is.
        for weights in [*model.memory.parameters(), *model.generator.parameters()]:
            weights.zero_()
        model.memory.standing.weight[0, 0] = 1
        model.generator.slot_region.weight[0, 0] = 1
        model.generator.slot_query.bias[0] = 1
    (caption,) = model.caption(ImageBatch.of_regions([regions]), search)
    assert {(word.text, word.phrase) for word in caption.words} == {("dog", 1)}


def test_the_shrink_never_sees_the_photo():
    model, search = tiny_model("model=swell_shrink")
    images = random_images(model, 4)
    with_photo = replace(images, features=torch.randn(4, 5), patches=torch.randn(4, 9, 4))
    assert model.caption(with_photo, search) == model.caption(images, search)


def test_a_word_costs_by_how_far_its_best_phrase_is_from_confident():
    _, search = tiny_model("model=swell_shrink", "search.support_weight=0.5")
    confidences = {"A dog.": 0.9, "a cat": 0.04, "the cat": 0.09}
    regions = [Region(text, (0, 0, 1, 1), confidence) for text, confidence in confidences.items()]
    # The costs are 0, 0.5 × log₂(0.2 / 0.1) = 0.5, and 0.5 × log₂(0.2 / 0.01) = 2.16.
    scores = {"a clock": -1.0, "a cat": -2.7, "on the dog": -3.19, "a dog": -3.21}
    beam = [Caption(text, score, text) for text, score in scores.items()]
    assert [x.text for x in by_support(beam, regions, search)] == [
        *("a clock", "on the dog", "a cat", "a dog")
    ]
    beam[0] = replace(beam[0], score=-1.06)
    last = list(by_support(beam, regions, search))[-1]
    assert (last.text, last.score) == ("a clock", pytest.approx(-1.06 - 2.16, abs=0.01))
    for unranked in ({"support_weight": 0}, {"temperature": 1}):
        assert list(by_support(beam, regions, search.model_copy(update=unranked))) == beam
