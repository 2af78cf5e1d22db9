"""The baselines and phicap's fast paths are held to each other, and the counts to torch's own."""

import sys

import benchmark
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarking import arithmetic, jobs, timing, tutorial
from phicap.chunking.pair import Pair
from phicap.decoding import word_search
from tests.helpers import TINY, batch_of, needs_java, random_images, run_cli, tiny_model

WORDS = "a b c d e f g"


def examples_for(model, lengths):
    words = WORDS.split()
    captions = ([words[x] for x in torch.randint(7, [length])] for length in lengths)
    return [model.example(Pair.from_spans(x, [(0, 2), (3, 6)][: len(x) // 3])) for x in captions]


@pytest.mark.parametrize("name", ["flat", "phi_lstm"])
@pytest.mark.parametrize("every_step", [True, False])
def test_the_loss_and_gradients_are_the_same(name, every_step):
    model, _ = tiny_model(f"model={name}", f"model.image_every_step={every_step}", words=WORDS)
    batch, weights = (random_images(model, 5), examples_for(model, [3, 9, 1, 6, 7])), []
    for loss in (model(*batch).mean, tutorial.of(model).loss(*batch)):
        weights.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("beams", ["model=flat search.bs=3", "search.bp=6 search.bs=4"])
def test_the_captions_are_the_same_in_blocks_and_batches(beams, seed, monkeypatch):
    monkeypatch.setattr(word_search, "ROWS_PER_BLOCK", 7)
    overrides = [*beams.split(), "search.beams_per_batch=30", "model.max_length=6"]
    model, search = tiny_model(*overrides, words=WORDS, seed=seed)
    features = batch_of(2 * random_images(model, 12).features)
    found = [caption.text for caption in model.caption(features, search)]
    assert len(set(found)) > 1 and found == tutorial.captions(model, features, search)


def test_the_arithmetic_is_torchs_count_of_a_batch_without_padding():
    model, _ = tiny_model("model=flat", words=WORDS)
    examples = examples_for(model, [5] * 4)
    with FlopCounterMode(display=False) as counter:
        tutorial.of(model).loss(random_images(model, 4), examples).backward()
    # An `LSTMCell` also multiplies its first, zero, state: forwards, and for the weight.
    needless = 2 * 2 * len(examples) * model.decoder.lstm.weight_hh_l0.numel()
    assert arithmetic.of_training(model, examples) == counter.get_total_flops() - needless


@needs_java
def test_the_table_has_a_row_for_each_job(monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "apart", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(jobs, "_call", lambda _, __, *command: run_cli(*command))
    monkeypatch.setattr(timing, "MOST_REPEATS", 1)
    monkeypatch.setattr(arithmetic, "SIDE", 32)
    names = ["phi-epoch", "phi-search", "scores", "features"]
    monkeypatch.setattr(sys, "argv", ["script", *TINY, "--photos", "2", "--only", *names])
    assert benchmark.main() == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    header, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    table = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert table["phi-search"]["Same results"] == "12 of 12"
    assert table["scores"]["Same results"] == "3 of 3"
    assert "%" in table["phi-epoch, float32"]["Share of it"] and "features" in table
