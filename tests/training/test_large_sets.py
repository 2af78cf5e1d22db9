"""What a large set keeps in the cache, and where its photos lie, change nothing in a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from phicap.pipelines import fingerprints, pairs, word_counts
from phicap.utils.tensors import read_tensors
from tests import processes
from tests.helpers import curves, run_cli, weights
from tests.shards import samples, write_loose, write_parquets, write_tars

QUICK = ["data=custom", "model.width=16", "train.epochs=2", "train.batch_size=16"]
PIXELS = [*QUICK, "encoder=pixels"]
SAME_FILES = ["weights.safetensors", "trained_on.json", "trained_on.safetensors"]


def trained(name, *keys, status=0):
    result = run_cli("train", *keys, f"run_dir={name}")
    assert result.status == status, result.err
    record = json.loads(Path(name, "run.json").read_text())
    files = [Path(name, file).read_bytes() for file in (*SAME_FILES, "captions-val.json")]
    return files, curves(name), record["data"], record["inputs"]


def all_count_as_large(monkeypatch):
    monkeypatch.setattr("phicap.data.stored.LEAST_STORED", 0)


def with_features():
    names = [name for name, _, _ in samples()]
    features = np.random.default_rng(0).random((len(names), 8), np.float32)
    np.savez_compressed("features", names=names[::-1], features=features)
    return [*QUICK, "encoder=external", "data.features=features.npz", "model=flat"]


@pytest.mark.parametrize(
    "keys", [lambda: PIXELS, lambda: [*PIXELS, "model.attention=true"], with_features]
)
def test_a_stored_set_trains_the_very_same_run(keys, monkeypatch, empty_cache):
    keys = [*keys(), f"data.root={write_loose()}"]
    expected = trained("plain", *keys)
    all_count_as_large(monkeypatch)
    assert run_cli("features", *keys).status == 0

    def never(*_, **__):
        raise AssertionError("`features` has done this already")

    monkeypatch.setattr("phicap.data.sources.assemble", never)
    monkeypatch.setattr("phicap.data.digests._keys", never)
    monkeypatch.setattr("phicap.inputs.feature_files.base.match_names", never)
    monkeypatch.setattr(fingerprints, "identify", never)
    monkeypatch.setattr(word_counts, "by_blocks", lambda work, texts, *_: texts and never())
    monkeypatch.setattr(pairs, "by_blocks", lambda work, texts, *_: texts and never())
    assert trained("stored", *keys) == expected


def test_chunking_in_several_processes_trains_the_same_run(monkeypatch, empty_cache):
    keys = [*PIXELS, f"data.root={write_loose()}"]
    expected = trained("plain", *keys)
    shutil.rmtree(empty_cache / "chunks")
    monkeypatch.setattr("phicap.utils.parallel.allowed_cpus", lambda: 2)
    monkeypatch.setattr(pairs, "CAPTIONS_PER_CACHE_FILE", 7)
    for module in (pairs, word_counts):
        monkeypatch.setattr(module, "CAPTIONS_WORTH_PROCESSES", 0)
    assert trained("parallel", *keys) == expected


@pytest.mark.parametrize("write", [write_tars, write_parquets])
def test_shards_train_the_same_run_as_loose_files(write, monkeypatch):
    listed = samples()
    listed[5] = listed[5][0], b"no photo", listed[5][2]
    expected = trained("plain", *PIXELS, f"data.root={write_loose(listed=listed)}", status=1)
    all_count_as_large(monkeypatch)
    assert trained("packed", *PIXELS, f"data.root={write(listed=listed)}", status=1) == expected
    assert run_cli("eval", "packed", "--json").lines == run_cli("eval", "plain", "--json").lines


def test_a_run_that_began_on_a_small_sets_path_resumes_on_a_large_ones(monkeypatch):
    keys = [*PIXELS, f"data.root={write_tars()}"]
    trained("whole", *keys)
    stopped = processes.Process(processes.signalled, ["train", *keys, "run_dir=r"], 7)
    assert stopped.wait() != 0
    stored, _ = read_tensors(Path("r/resume/model.safetensors"))
    assert [key for key in stored if key.startswith("epoch/")] == ["epoch/generator"]
    assert stored["epoch/generator"].shape == torch.get_rng_state().shape
    all_count_as_large(monkeypatch)
    assert run_cli("train", "run_dir=r").status == 0
    assert weights("r") == weights("whole")


def train_as_large(arguments):
    with pytest.MonkeyPatch.context() as patch:
        all_count_as_large(patch)
        return processes.main(arguments)


def test_two_ranks_share_a_stored_set(empty_cache):
    keys = ["train", *PIXELS, f"data.root={write_tars()}"]
    for work, name in ((train_as_large, "stored"), (processes.main, "plain")):
        for rank in processes.as_ranks(2, work, [*keys, f"run_dir={name}"]):
            rank.succeed()
        if name == "stored":
            shutil.rmtree(empty_cache / "tables")
    assert weights("stored") == weights("plain")


def test_training_validates_on_at_most_so_many_photos_and_eval_on_all():
    keys = [*PIXELS, f"data.root={write_loose()}", "data.val_share=0.3", "train.val_images=5"]
    trained("r", *keys)
    assert json.loads(Path("r/metrics-val.json").read_text())["images"] == 5
    result = run_cli("eval", "r", "--split", "val", "--json")
    assert result.lines[0]["images"] > 15 and "These are not the" not in result.err


def test_consensus_draws_on_a_sample_of_very_many_photos(monkeypatch):
    monkeypatch.setattr("phicap.pipelines.text_only.MOST_CONSENSUS_PHOTOS", 20)
    result = run_cli(
        "train", *PIXELS, f"data.root={write_loose()}", "search.consensus=1", "run_dir=r"
    )
    assert "Consensus draws on 20 of the" in result.err
    assert len(read_tensors(Path("r/neighbours.safetensors"))[0]["features"]) == 20
