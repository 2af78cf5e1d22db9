import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from phicap.chunking.pair import Pair
from phicap.cli.main import main
from phicap.data.regions import Region
from phicap.runs.folder import RunFolder
from phicap.swell.alignment import Aligner
from phicap.swell.dense_captioner import DenseCaptioner
from phicap.text.vocabulary import Vocabulary
from phicap.training.across_ranks import gradient_for
from phicap.training.examples import Examples
from phicap.training.loader import parts_of
from phicap.utils import ranks
from phicap.utils.progress import shared_batches
from phicap.utils.row_store import ENTRY
from tests.helpers import (
    FEW_SCENES,
    REWARDED,
    STAGED,
    batch_of_maps,
    curves,
    random_images,
    run_cli,
    tiny_model,
    weights,
)
from tests.processes import as_ranks, command, signalled

# The first half has short captions and no phrase, and the second long ones.
CAPTIONS = [
    ("a", []),
    ("b c", []),
    ("a b c a b c a", [(0, 2), (3, 6)]),
    ("c b a c b", [(1, 4)]),
    ("b b a c c a b b", [(0, 3), (4, 6)]),
]
IN_PARTS = [*STAGED["flat"], "encoder.train=all", "train.accumulate=2", "train.epochs=2"]
BATCHES = [[0, 1, 2, 3, 4], [4, 3, 0], [2], [0, 1]]


def stages():
    """Everything that is ever trained, without dropout, and with examples for it."""
    pairs = [Pair.from_spans(text.split(), spans) for text, spans in CAPTIONS]
    images = list(range(len(pairs)))
    # Without grounding, whose rival images are those of a rank's own share.
    for choices in (["model.attention=true", "model.grounding=0"], ["model=transformer"]):
        model, _ = tiny_model(*choices)
        inputs = random_images(model, len(pairs))
        yield model, Examples([model.example(pair) for pair in pairs], np.array(images), inputs)
    for name in ("flat", "phi_lstm", "swell_shrink"):
        model, _ = tiny_model(f"model={name}", *["model.refine=true"] * (name == "phi_lstm"))
        inputs = random_images(model, len(pairs))
        examples = Examples([model.example(pair) for pair in pairs], np.array(images), inputs)
        yield model, examples
        if name == "phi_lstm":
            yield model.first_stage().eval(), examples
    settings, vocabulary = model.settings.swell, Vocabulary(["a", "b", "c"])
    maps = batch_of_maps(torch.randn(len(pairs), 4, 4, 4))
    phrases = [[text] * (1 + at) for at, (text, _) in enumerate(CAPTIONS)]
    yield Aligner(settings, vocabulary, 4).eval(), Examples(phrases, np.array(images), maps)
    regions = [
        [Region(text, (0.1 * at, 0.1, 0.5 + 0.1 * at, 0.9)) for at, text in enumerate(texts)]
        for texts in phrases
    ]
    # Its random choices of boxes and anchors become the first ones.
    torch.rand_like, torch.randperm = torch.zeros_like, lambda count, **_: torch.arange(count)
    swell = DenseCaptioner(settings, vocabulary, (4, 4, 4))
    swell.proposer.network.fg_bg_sampler.batch_size_per_image = 32  # A tiny map has few anchors.
    yield swell.eval(), Examples(regions, np.array(images), maps)


def save_gradients(name):
    found = {}
    with ranks.joined():
        for at, (model, examples) in enumerate(stages()):
            gradient = gradient_for(model, torch.float32, torch.GradScaler("cpu", enabled=False))
            for batch in BATCHES:
                model.zero_grad()
                if ranks.size() > 1 and at == 2:  # One model also accumulates.
                    loss = gradient.accumulate(parts_of(examples, batch, 2), len(batch))
                else:
                    loss = gradient.add(*parts_of(examples, batch))
                grads = {
                    x: torch.zeros_like(y) if y.grad is None else y.grad.clone()
                    for x, y in model.named_parameters()
                }
                found[f"{type(model).__name__} {at} {batch}"] = grads, sum(loss.parts.values())
        torch.save(found, f"{name}-{ranks.rank()}.pt")


@pytest.mark.parametrize("count", [2, 3])
def test_ranks_give_the_gradient_of_one_rank_on_the_same_batch(count):
    for job in as_ranks(1, save_gradients, "one") + as_ranks(count, save_gradients, "several"):
        job.succeed()
    expected = torch.load("one-0.pt")
    assert len(expected) == 8 * len(BATCHES)
    for rank in range(count):
        for name, (grads, loss) in torch.load(f"several-{rank}.pt").items():
            torch.testing.assert_close(
                grads, expected[name][0], rtol=1e-4, atol=1e-5, msg=lambda x, at=name: f"{at}: {x}"
            )
            # A rank without phrases still counts one token in the figure that is shown.
            if not name.startswith("PhraseStage"):
                assert loss == pytest.approx(expected[name][1], rel=1e-5), name


def share_out():
    with ranks.joined():
        for count in range(14):
            for size in (1, 2, 5):
                own = []

                def work(batch, own=own):
                    own.extend(batch)
                    return [(item, batch[0]) for item in batch]

                results = shared_batches(work, range(count), size, "", "")
                assert results == [(item, item - item % size) for item in range(count)]
                assert sorted(x for each in ranks.gathered(own) for x in each) == list(range(count))


def test_shared_work_is_done_once_and_in_the_batches_of_one_rank():
    for job in as_ranks(3, share_out):
        job.succeed()


def on_two(*arguments, **variables):
    first, second = as_ranks(2, main, list(map(str, arguments)), **variables)
    output = first.succeed()
    assert second.succeed() == ""
    return output


@pytest.mark.parametrize(
    ("model", "step"), [("encoder", 20), ("phi_lstm", 20), ("swell_shrink", 10), ("rewarded", 19)]
)
def test_two_ranks_train_stop_and_resume_exactly(model, step, empty_cache):
    train = ["train", *(STAGED | {"rewarded": REWARDED, "encoder": IN_PARTS})[model]]
    assert "on 2 ranks of cpu" in on_two(*train, "run_dir=unbroken")
    first, second = as_ranks(2, signalled, [*train, "run_dir=r"], step, signal.SIGTERM, 1)
    assert (first.wait(), second.wait()) == (2, -signal.SIGTERM)
    assert "Saved the" in first.output and "Another rank has stopped" in first.output
    assert "Resuming" in on_two(*train, "run_dir=r")
    assert weights("r") == weights("unbroken") and curves("r") == curves("unbroken")

    scores = json.loads(on_two("eval", "r", "--json", "search.beams_per_batch=40").splitlines()[-1])
    shared = Path("r/captions-test.json").read_text()
    alone = command("eval", "r", "--json", "search.beams_per_batch=40").succeed()
    assert json.loads(alone.splitlines()[-1]) == scores and scores["images"] == 12
    assert Path("r/captions-test.json").read_text() == shared


def test_two_ranks_train_a_regression_swell_and_resume_within_its_aligner():
    train = ["train", *STAGED["swell_shrink"], "model.swell.name=regression"]
    on_two(*train, "run_dir=unbroken")
    first, second = as_ranks(2, signalled, [*train, "run_dir=r"], 2, signal.SIGTERM, 1)
    assert (first.wait(), second.wait()) == (2, -signal.SIGTERM)
    assert "Resuming the alignment" in on_two(*train, "run_dir=r")
    assert weights("r") == weights("unbroken") and weights("r/swell") == weights("unbroken/swell")


def test_a_run_goes_on_with_another_number_of_ranks():
    train = ["train", *STAGED["flat"], "run_dir=r"]
    command(*train, "train.epochs=1").succeed()
    assert "differs from the last in: ranks" in on_two(*train, "train.epochs=2")
    command(*train).succeed()
    assert [start["ranks"] for start in RunFolder(Path("r")).record()["starts"]] == [1, 2, 1]
    assert [epoch["step"] for epoch in curves("r")] == [15, 30, 45]


@pytest.mark.parametrize("attention", ["false", "true"])
def test_ranks_extract_each_photo_once_and_all_leave_out_a_broken_one(attention):
    scenes = [*FEW_SCENES, "data.root=own", f"model.attention={attention}"]
    run_cli("data", *scenes)
    next(Path("own").glob("*/train-00020.png")).write_text("no photo")  # The second rank's.
    assert command("features", *scenes, PHICAP_CACHE="one").wait() == 1
    jobs = as_ranks(2, main, ["features", *scenes], PHICAP_CACHE="two")
    assert [job.wait() for job in jobs] == [1, 1] and "train-00020.png" in jobs[0].output
    for name in ("keys.bin", "rows.f32"):
        one, two = (next(Path(x).glob(f"features/*/{name}")).read_bytes() for x in ("one", "two"))
        assert one == two
    assert (
        np.fromfile(next(Path("two").glob("features/*/keys.bin")), "u1").size == 83 * ENTRY.itemsize
    )


def test_all_ranks_stop_at_the_first_ones_refusal():
    with RunFolder(Path("busy")).locked():
        for job in as_ranks(2, main, ["train", *STAGED["flat"], "run_dir=busy"]):
            assert job.wait() == 2 and "Another job is training" in job.output


def test_a_sweep_is_refused_under_torchrun(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "does not go with torchrun" in run_cli("train", "-m", "seed=1,2").err


needs_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpus)])
def test_torchrun_makes_one_run_folder(device):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, *local, "-m", "phicap", "train", *STAGED["flat"], f"device={device}"],
        env={**os.environ, "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (run,) = Path("runs").iterdir()
    assert RunFolder(run).finished and done.stdout.count("CIDEr-D") == 1
