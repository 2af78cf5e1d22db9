import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pycocoevalcap.cider.cider import Cider

from phicap.metrics.faults import dangles, faults, repeats
from phicap.metrics.scores import Scorer
from phicap.runs.folder import RunFolder
from phicap.training.self_critical import SelfCritical
from tests.helpers import MODELS, TINY, curves, random_images, run_cli, tiny_model, weights

WORDS = "a red dog cat runs with"
REFERENCES = [["a red dog runs", "dog runs"], ["a cat runs", "red cat"], ["cat with a dog"]]
CRITICAL = ["self_critical.epochs=2", "self_critical.batch_size=30"]


@pytest.mark.parametrize(
    ("text", "dangling", "repeating"),
    [
        ("a dog runs with a", True, False),
        ("a man is", True, False),
        ("a black dog and a black dog", False, True),
        ("a red red ball", False, True),
        ("a black dog and a brown dog", False, False),
        ("a man in a hat in a park", False, False),
        ("", False, False),
    ],
)
def test_faults(text, dangling, repeating):
    assert (dangles(text.split()), repeats(text.split())) == (dangling, repeating)
    expected = {"dangling": 50 * dangling, "repeating": 50 * repeating}
    assert faults([f"{text.title()}.", "a dog"]) == expected


def test_the_reward_is_pycocoevalcaps_cider_unless_the_caption_is_faulty():
    model, search = tiny_model("model=flat", words=WORDS)
    critic = SelfCritical(model, REFERENCES, search, 3)
    for texts, sound in (
        (["a dog runs", "a red cat", "with a dog"], 1),
        (["a red dog runs with", "red cat cat", "cat with a"], 0),
    ):
        captions = {at: [text] for at, text in enumerate(texts)}
        _, ciders = Cider().compute_score(dict(enumerate(REFERENCES)), captions)
        assert ciders.all()
        assert critic.rewards(texts[::-1], [2, 1, 0]) == pytest.approx(sound * ciders[::-1])


@pytest.mark.parametrize("variant", MODELS.values(), ids=MODELS)
def test_a_step_moves_each_beam_towards_its_better_captions(variant):
    calm = ["model.dropout=0", "model.feature_dropout=0", "model.max_length=4"]
    model, search = tiny_model(*variant, *calm, words=WORDS)
    critic, inputs = SelfCritical(model, REFERENCES, search, 6).eval(), random_images(model, 3)
    critic.rewards = lambda texts, _: np.array([len(text) / 10 for text in texts])
    beams = critic._beams(inputs)

    def advantage_times_score():
        total = 0
        for at, beam in enumerate(beams):
            examples = [example for _, example in beam]
            rewards = torch.tensor(critic.rewards([text for text, _ in beam], None))
            scores = model.scores(inputs, examples, torch.full([len(beam)], at))
            total += ((rewards - rewards.mean()) * scores).mean() / len(beams)
        return total

    loss, named = critic(inputs, [0, 1, 2]).mean, dict(model.named_parameters())
    mean_rewards = [np.mean([len(text) / 10 for text, _ in beam]) for beam in beams]
    assert loss.item() == pytest.approx(-np.mean(mean_rewards))
    if not getattr(model, "word_indicator", None):
        named.pop("indicator.weight", None)  # Its choice is a hard one.
    ours, plain = (torch.autograd.grad(x, named.values()) for x in (loss, -advantage_times_score()))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-3)
    assert [name for name, gradient in zip(named, ours, strict=True) if not gradient.any()] == []


def test_a_finished_run_takes_the_stage_as_if_it_had_been_asked_for_at_once(run):
    assert run_cli("train", *TINY, *CRITICAL, "run_dir=whole").status == 0
    assert run_cli("train", *TINY, *CRITICAL, f"run_dir={run}").status == 0
    assert weights(run) == weights("whole") and curves(run) == curves("whole")
    assert [line["stage"] for line in curves(run)] == ["model"] * 3 + ["self_critical"] * 2
    assert {"dangling", "repeating"} <= json.loads(Path(run, "metrics-val.json").read_text()).keys()

    for change in ("train.epochs=4", "self_critical.learning_rate=0.1", "self_critical.epochs=0"):
        refused = run_cli("train", *TINY, *CRITICAL, change, f"run_dir={run}")
        assert refused.status == 2 and "only self_critical.epochs may grow" in refused.err
    assert (
        run_cli("train", *TINY, *CRITICAL, "self_critical.epochs=3", f"run_dir={run}").status == 0
    )
    assert len(curves(run)) == 6


@pytest.mark.parametrize("gains", [True, False])
def test_the_stage_is_kept_only_if_validation_gains(run, tiny_run, monkeypatch, gains):
    """Whether so small a model gains is luck, so the stage is told its score."""
    before = RunFolder(tiny_run).val_cider()
    monkeypatch.setattr(Scorer, "cider", lambda *_: before + (1 if gains else -1))
    result = run_cli("train", *TINY, *CRITICAL, f"run_dir={run}")
    assert result.status == 0 and ("did worse" in result.err) != gains
    assert (weights(run) != weights(tiny_run)) == gains
    assert gains or RunFolder(Path(run)).val_cider() == before
