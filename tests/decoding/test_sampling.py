from collections import Counter

import pytest
import torch

from phicap.decoding.beam import Choices
from phicap.decoding.sampling import Sampling
from phicap.models.settings import CaptionOptions
from tests.helpers import MODELS, few_scenes, random_images, run_cli, tiny_model


@pytest.mark.parametrize("how", [(0.7, 4, 1), (1.3, None, 0.8), (1, 6, 0.5)])
def test_the_probabilities_are_those_of_transformers(how):
    import transformers as hf

    torch.manual_seed(0)
    nats = (2 * torch.randn(20, 9)).log_softmax(1)
    ours = Sampling(*how, 0).probabilities(Choices(nats.long(), nats * 1.442695))
    nats = hf.TemperatureLogitsWarper(float(how[0]))(None, nats)
    nats = hf.TopPLogitsWarper(how[2])(None, hf.TopKLogitsWarper(how[1] or 9)(None, nats))
    assert torch.allclose(ours, nats.softmax(1), atol=1e-5)


def test_captions_are_drawn_as_often_as_they_are_likely():
    keys = ["model.max_length=1", "search.no_repeat_content_words=false", "search.bs=1000"]
    model, search = tiny_model("model=flat", "search.temperature=1", *keys, seed=1)
    images = random_images(model, 1)
    (samples,) = model.beams(images, CaptionOptions(search))
    counts, (primed,) = Counter(x.text for x in samples), model.prime(images)
    expected = primed.decoder.log2_probs(primed.start.hidden)[0, 2:].exp2()
    shares = (expected / expected.sum()).tolist()
    assert [counts[x] / 1000 for x in "abc"] == pytest.approx(shares, abs=0.05) and max(
        shares
    ) < 0.95


@pytest.mark.parametrize("name", ["flat", "phi_lstm", "swell_shrink", "transformer"])
def test_an_images_samples_depend_on_the_seed_and_not_on_the_batch_or_their_number(name):
    model, search = tiny_model(*MODELS[name], "search.temperature=3", words="a b c d e f")
    images = random_images(model, 6)

    def texts(images, **keys):
        return [x.text for x in model.caption(images, search.model_copy(update=keys))]

    alone = [text for at in range(6) for text in texts(images[at : at + 1], bs=1)]
    assert texts(images) == alone != texts(images, seed=1)
    if name != "phi_lstm":  # Its phrases share their last word's probability.
        assert texts(images, top_k=1) == texts(images, temperature=0, bs=1)


def test_from_the_command_line(tiny_run):
    call = ["caption", few_scenes().splits["val"][0].path, "--run", tiny_run, "search.top_p=0.95"]
    assert len({run_cli(*call, f"search.seed={seed}").out for seed in range(5)}) > 1
    assert run_cli(*call, "--count", 3).out.startswith(run_cli(*call).out)
    assert "search.seed" in run_cli(*call, "seed=1").err
    assert "needs beam search" in run_cli(*call, "--include", "a circle").err
