from itertools import product

import pytest
import torch

from phicap import CaptionOptions
from phicap.text.vocabulary import END, UNKNOWN
from tests.helpers import FEATURE_WIDTH, batch_of, tiny_model
from tests.models import literal


def test_the_loss_is_the_mean_bits_of_all_tokens():
    model, _ = tiny_model("model=flat")
    images, captions = torch.randn(3, FEATURE_WIDTH), [(2, 3, 4, 1), (4,), (3, 3)]
    pairs = zip(images, captions, strict=True)
    terms = [
        t for image, words in pairs for t in literal.read_words(model.decoder, image, words)[0]
    ]
    torch.testing.assert_close(model(batch_of(images), captions).mean, -sum(terms) / len(terms))


@pytest.mark.parametrize("exponent", [0.7, 1])
@pytest.mark.parametrize("seed", range(5))
@torch.no_grad()
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, exponent):
    wide = ["search.bs=200", f"search.length_exponent={exponent}"]
    model, search = tiny_model("model=flat", "model.max_length=4", *wide, seed=seed)
    image = torch.randn(FEATURE_WIDTH)
    sums = {
        words: float(sum(literal.read_words(model.decoder, image, words)[0]))
        for length in range(1, 5)
        for words in product([2, 3, 4], repeat=length)
    }
    words = max(sums, key=lambda words: sums[words] / (len(words) + 1) ** exponent)
    score = sums[words] / (len(words) + 1)
    (caption,) = model.caption(batch_of(image[None]), search)
    assert caption.text == model.vocabulary.decode(words)
    assert caption.score == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
@torch.no_grad()
def test_a_beam_of_one_is_greedy(seed):
    model, search = tiny_model("model=flat", "search.bs=1", seed=seed)
    decoder, image, words = model.decoder, torch.randn(FEATURE_WIDTH), []
    while len(words) < model.settings.max_length:
        logits = decoder.output(literal.read_words(decoder, image, words)[1])
        logits[[UNKNOWN] if words else [UNKNOWN, END]] = -torch.inf
        if logits.argmax() == END:
            break
        words.append(int(logits.argmax()))
    assert model.caption(batch_of(image[None]), search)[0].text == model.vocabulary.decode(words)


@pytest.mark.parametrize(
    ("size", "content"), [(1, False), (2, False), (3, False), (0, True), (2, True)]
)
@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_a_guarded_beam_holds_exactly_the_captions_without_such_a_repeat(seed, size, content):
    guard = [f"search.no_repeat_ngram_size={size}", f"search.no_repeat_content_words={content}"]
    wide = ["model=flat", "model.max_length=5", "search.bs=400"]
    model, search = tiny_model(*wide, *guard, words="a in dog", seed=seed)

    def allowed(words):
        ngrams = [words[at : at + size] for at in range(len(words) - size + 1)] if size else []
        return len(set(ngrams)) == len(ngrams) and not (content and words.count("dog") > 1)

    every = (x for n in range(1, 6) for x in product(["a", "in", "dog"], repeat=n))
    expected = sorted(" ".join(words) for words in every if allowed(words))
    for beam in model.beams(batch_of(torch.randn(2, FEATURE_WIDTH)), CaptionOptions(search)):
        assert sorted(caption.text for caption in beam) == expected
