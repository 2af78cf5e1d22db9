"""No file of the user's is lost, no result goes stale, and nothing private is passed on."""

import json
import multiprocessing
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

import phicap
from phicap.training import loop
from phicap.utils import new_folder
from phicap.utils.row_store import RowStore
from phicap.utils.sharing import short_paths, without_folders
from tests.helpers import TINY, contents, needs_java, run_cli, weights
from tests.photos import SMALL, caption, photo, save, write_set
from tests.processes import Process

CONFIG = dict(key.split("=") for key in TINY)
CONFIG = {key: int(value) for key, value in CONFIG.items()}


@pytest.fixture(scope="module")
def seeds(private_cache, tmp_path_factory):
    path = tmp_path_factory.mktemp("seeds") / "sweep"
    assert run_cli("train", "-m", *TINY, "model=flat", "seed=1,2", f"run_dir={path}").status == 0
    return path


@pytest.fixture
def sweep(seeds):
    return shutil.copytree(seeds, Path("sweep"))


@pytest.mark.parametrize("name", ["index.html", "a.png", "a.pdf", "a.svg"])
def test_only_phicaps_own_page_or_figure_is_replaced(sweep, name):
    call = ["compare", sweep, "--report" if "html" in name else "--curves", name]
    Path(name).write_text("mine")
    refused = run_cli(*call)
    assert refused.status == 2 and "did not write it" in refused.err
    assert Path(name).read_text() == "mine"
    Path(name).unlink()
    assert [run_cli(*call).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("command", ["export", "ensemble"])
@pytest.mark.parametrize("into", ["link", ".", "dangling", "new/deeper"])
def test_a_folder_is_filled_however_it_is_named(sweep, command, into, monkeypatch):
    source = (sweep / "0" if command == "export" else sweep).resolve()
    Path("empty").mkdir()
    Path("link").symlink_to("empty"), Path("dangling").symlink_to("absent")
    monkeypatch.chdir("empty" if into == "." else ".")
    assert run_cli(command, source, "--into", into).status == 0
    assert phicap.Captioner.load(into).caption(photo(0))[0].text
    assert not list(Path(into).glob(".*"))


@pytest.mark.parametrize("into", ["m.onnx", "m.PT", "m.tar.gz", "m.safetensors"])
def test_a_files_name_makes_no_folder(sweep, into):
    for call in (["export", sweep / "0"], ["ensemble", sweep]):
        assert run_cli(*call, "--into", into).status == 2 and not Path(into).exists()
    assert run_cli("export", sweep / "0", "--into", "model-v1.2").status == 0


def test_an_ensemble_leaves_its_sweep_as_it_is(sweep):
    before = contents(sweep)
    assert run_cli("ensemble", sweep, "--into", sweep).status == 2 and contents(sweep) == before
    assert run_cli("ensemble", sweep, "--into", sweep / "joined").status == 0
    assert "Joined 2 models" in run_cli("ensemble", sweep, "--into", "again").err


def killed_ensemble(moves):
    rename, left = Path.rename, iter(range(moves, -1, -1))

    def dying(path, target):
        if new_folder.UNFINISHED in path.parts and next(left) == 0:
            os._exit(9)
        return rename(path, target)

    with patch.object(Path, "rename", dying):
        phicap.ensemble("sweep", "joined")


@pytest.mark.parametrize("moves", [0, 3])
def test_a_killed_ensemble_is_made_by_its_rerun(sweep, moves):
    assert Process(killed_ensemble, moves).wait() == 9
    assert run_cli("ensemble", sweep, "--into", "joined").status == 0
    assert run_cli("eval", "joined").status == 0


@needs_java
def test_a_plain_eval_keeps_the_scores_of_an_earlier_one(run):
    (first,) = run_cli("eval", run, "--human", "--count", 2, "--json", java=True).lines
    captions = (run / "captions-test.json").read_text()
    assert first["meteor"] and first["human"]["meteor"] and first["mbleu"] is not None
    for flags in (["--no-meteor"], ["--no-meteor", "--human"]):
        assert run_cli("eval", run, *flags).status == 0
        assert json.loads((run / "metrics-test.json").read_text()) == first
        assert (run / "captions-test.json").read_text() == captions


def test_scores_of_other_captions_are_not_kept(run):
    run_cli("eval", run, "--human")
    results = json.loads((run / "captions-test.json").read_text())
    results[0]["caption"] = "something else"
    (run / "captions-test.json").write_text(json.dumps(results))
    run_cli("eval", run)
    assert "human" not in json.loads((run / "metrics-test.json").read_text())


def test_training_leaves_a_users_results_alone(run):
    (mine := run / "captions-val-edited.json").write_text("[]")
    assert run_cli("train", *TINY, "train.epochs=8", f"run_dir={run}").status == 0
    assert mine.exists()
    Path("results").mkdir(), Path("results/captions-val.json").write_text("[]")
    assert run_cli("train", *TINY, "run_dir=results").status == 2


def test_a_copied_run_is_no_further_seed(sweep):
    shutil.copytree(sweep / "0", sweep / "copy")
    result = run_cli("compare", sweep, "--json")
    assert len(result.lines[0]["rows"][0]["sources"]) == 2 and "copy has the seed" in result.err


def test_a_store_whose_cache_was_deleted_gives_each_key_its_own_row():
    store = RowStore(Path("cache/rows"), np.dtype("u1"), "rows.bin")

    def stored(numbers, by=store):
        keys = [bytes([n]) * 16 for n in numbers]

        def make(batches):
            return ({at: numbers[at] for at in batch} for batch in batches)

        by.fill(keys, lambda _: make, "")
        matrix, rows = by.table(keys)
        return matrix[rows].tolist()

    assert stored([1, 2, 3]) == [1, 2, 3]
    shutil.rmtree("cache")
    assert stored([4, 5, 6]) == [4, 5, 6] and stored([1, 2, 3]) == [1, 2, 3]
    shutil.rmtree("cache")
    stored([9, 8, 7, 6, 5, 4, 3], RowStore(store.folder, np.dtype("u1"), "rows.bin"))
    assert stored([1, 4]) == [1, 4]


class Blocks(phicap.Encoder):
    takes_weights, width, size = False, 48, 16

    def build(self, weights):
        return torch.nn.Sequential(torch.nn.AvgPool2d(4), torch.nn.Flatten())


def test_a_run_refuses_an_encoder_that_now_makes_other_features(monkeypatch, no_java):
    monkeypatch.setattr("phicap.utils.registry._registered", {})
    phicap.register("blocks", Blocks)
    run = phicap.train(CONFIG | {"encoder": "blocks", "model": "flat", "train.epochs": 1})
    before = phicap.evaluate(run)["cider"]
    monkeypatch.setattr(Blocks, "forward", lambda self, x: (self.network(x + 0), None))
    assert phicap.evaluate(run)["cider"] == before
    monkeypatch.setattr(Blocks, "forward", lambda self, x: (self.network(x.flip(1)), None))
    with pytest.raises(phicap.PhicapError, match="The code of encoder=blocks has changed"):
        phicap.evaluate(run)


def test_threads_that_train_and_load_do_not_change_a_seeds_weights(tiny_run, no_java):
    with ThreadPoolExecutor(3) as threads:
        runs = [threads.submit(phicap.train, CONFIG | {"run_dir": name}) for name in "ab"]
        loads = [threads.submit(phicap.Captioner.load, tiny_run) for _ in range(10)]
    assert all(load.result() for load in loads)
    assert {weights(run.result()) for run in runs} == {weights(tiny_run)}


def test_no_worker_outlives_an_error_in_training(monkeypatch, no_java):
    monkeypatch.setattr(loop, "train_step", lambda *_: 1 / 0)
    before = set(multiprocessing.active_children())
    with pytest.raises(ZeroDivisionError) as held:  # As a script's last traceback is held.
        phicap.train(CONFIG | {"train.workers": 1})
    assert held.traceback and set(multiprocessing.active_children()) <= before


def test_pages_and_tables_hold_no_folder_of_this_machine(tmp_path):
    home = tmp_path / "my private folder"
    for name in "ab":
        rows = [(f"{n}.png", photo(n), caption(n)) for n in range(30)]
        data = write_set(home / name / "set", rows)
        assert run_cli("train", *data, *SMALL, f"run_dir={home / name / 'run'}").status == 0
    runs = [home / name / "run" for name in "ab"]
    (home / "broken.jpg").write_text("no photo")
    photos = [home / "a/set/0.png", home / "b/set/0.png", home / "broken.jpg", home / "gone.jpg"]
    run_cli("caption", *photos, "--run", runs[0], "--report", "captions.html")
    shared = [run_cli("compare", *runs, form).out for form in ("--markdown", "--latex", "--csv")]
    shared += [run_cli("compare", *runs, "--report", "compare.html", "--curves", "curves.svg").out]
    shared += [run_cli("eval", *runs).out]
    shared += [Path(name).read_text() for name in ("captions.html", "compare.html", "curves.svg")]
    assert all(shared) and not any("private" in text for text in shared)
    assert "data.root=a/set" in shared[0] and "b/set/0.png" in shared[5]
    assert "Cannot read broken.jpg" in shared[5]


def test_short_paths_stay_distinct_and_relative_ones_stay_as_typed(tmp_path):
    assert short_paths(["/a/x/1", "/a/y/1", "/a/x/1", "../z"]) == ["x/1", "y/1", "x/1", "../z"]
    assert short_paths(["/a/x/1", "1"]) == ["x/1", "1"]
    assert without_folders(f"Of {tmp_path}/a.json, 1/2 is in b/c.") == "Of a.json, 1/2 is in b/c."


def test_control_characters_do_not_reach_the_terminal(tiny_run):
    name, text = "a\x1b]0;b\x07\n.png", "A red \x1b[2J kite \x9b\u202e flies."
    save(photo(0), Path("own", name)), Path("own/\x1b[31m.png").write_text("no photo")
    Path("own/captions.json").write_text(json.dumps({name: [text]}))
    captioned = run_cli("caption", "own", "--run", tiny_run)
    assert captioned.out.count("\n") == 1 and "a\\x1b]0;b\\x07\\n.png\t" in captioned.out
    others = [["data", "data=custom", "data.root=own"], ["chunk", text], ["chunk", "--\x1b[2J"]]
    for result in (captioned, *(run_cli(*call) for call in others)):
        shown = result.out + result.err
        assert "\\x1b" in shown and not set(shown) & set("\x1b\x07\x9b\u202e")


def test_the_loggers_follow_their_own_variables(monkeypatch, tmp_path):
    mlflow, _ = pytest.importorskip("mlflow"), pytest.importorskip("wandb")
    variables = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    variables |= {"WANDB_RUN_ID": "mine", "WANDB_NAME": "my-own-name", "WANDB_DIR": str(tmp_path)}
    variables |= {
        "MLFLOW_TRACKING_URI": (tmp_path / "ml").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    experiment = mlflow.create_experiment("mine")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    assert run_cli("train", *TINY, "loggers=[wandb,mlflow]", "run_dir=run").status == 0
    ids = json.loads(Path("run/run.json").read_text())["loggers"]
    assert mlflow.get_run(ids["mlflow"]).info.experiment_id == experiment
    (file,) = tmp_path.glob("wandb/offline-*/run-mine.wandb")
    assert b"my-own-name" in file.read_bytes()


def test_wandb_keeps_the_curves_of_runs_that_start_in_different_folders(monkeypatch, tmp_path):
    pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        assert run_cli("train", *TINY, "loggers=[wandb]", "run_dir=run").status == 0
        (file,) = folder.glob("run/wandb/offline-*/*.wandb")
        assert b"model/val/loss" in file.read_bytes()
