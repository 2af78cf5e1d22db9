"""From a sweep to a table, and from a config file to a run."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import phicap
from tests.helpers import TINY, run_cli, weights

PDFLATEX = shutil.which("pdflatex")
QUICK = [*TINY, "train.epochs=1"]
pytestmark = pytest.mark.usefixtures("no_java")


@pytest.fixture(scope="module")
def sweep(private_cache, tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "sweep"
    swept = ["model=flat,phi_lstm", "seed=1,2", f"run_dir={path}"]
    assert "mostly chance" in run_cli("train", "-m", *QUICK, *swept).err.splitlines()[-1]
    return path


def test_eval_scores_every_run_and_goes_past_one_that_fails(sweep):
    copy = shutil.copytree(sweep, "sweep")
    Path("sweep/1/weights.safetensors").unlink()
    result = run_cli("eval", copy)
    assert result.status == 1 and "sweep/1" in result.err and "mostly chance" in result.out
    assert [x.split()[0] for x in result.out.splitlines()[:4]] == [
        "test",
        *(f"sweep/{x}" for x in "023"),
    ]
    lines = run_cli("eval", "sweep/0", "sweep/2", "--json").lines
    assert [line.pop("run") for line in lines] == ["sweep/0", "sweep/2"]
    assert lines[1] == json.loads(Path("sweep/2/metrics-test.json").read_text())


def test_the_table_says_what_it_can_tell(sweep):
    seeds, single = run_cli("compare", sweep).out, run_cli("compare", sweep / "0", sweep / "2").out
    assert [x.split("  ")[0] for x in seeds.splitlines()[:3]] == [
        "val split",
        "model=flat",
        "model=phi_lstm",
    ]
    assert "images and seeds" in seeds and "model.max_length" in seeds.split("also differ in")[1]
    assert "cannot tell a method from a seed" in single and "cannot tell" not in seeds


def test_columns_names_baseline_and_csv(sweep):
    call = ["compare", sweep, "--columns", "CIDEr-D,bleu_4", "--names", '=1+1,"Ours, tuned"']
    rows = list(
        csv.DictReader(run_cli(*call, "--baseline", "Ours, tuned", "--csv").out.splitlines())
    )
    assert [(x["system"], bool(x["cider_p"])) for x in rows] == [
        ("Ours, tuned", False),
        ("'=1+1", True),
    ]
    own = [json.loads((sweep / x / "metrics-val.json").read_text())["cider"] for x in "23"]
    assert float(rows[0]["cider"]) == pytest.approx(sum(own) / 2) and "rouge_l" not in rows[0]
    assert phicap.compare(sweep, baseline=sweep / "3").rows[0].name == "model=phi_lstm"
    for flag, named in {
        "--columns": "rouge_l",
        "--names": "model=flat",
        "--baseline": "model=flat",
    }.items():
        result = run_cli("compare", sweep, flag, "x")
        assert result.status == 2 and named in result.err


def test_latex_has_the_best_in_bold_and_curves_are_saved(sweep):
    table = phicap.compare(sweep, columns=["cider"], names=["$a_", "_b"], curves="c.pdf")
    best = max(row.scores["cider"].mean for row in table.rows)
    assert table.as_latex().count(r"\textbf") == 1 and rf"\textbf{{{best:.1f}}}" in table.as_latex()
    assert run_cli("compare", sweep, "--curves", "c.PNG").status == 0
    assert Path("c.pdf").read_bytes()[:4] == b"%PDF" and Path("c.PNG").read_bytes()[1:4] == b"PNG"


@pytest.mark.skipif(not PDFLATEX, reason="needs pdflatex, with booktabs")
def test_latex_compiles_and_fits_a_column(sweep):
    table = phicap.compare(sweep, names=["[a] 5% & #1_b^~\\", "*<x>|{$}"], human=True).as_latex()
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("t.tex").write_text(f"{start}\\begin{{table}}\n{table}\n\\end{{table}}\\end{{document}}")
    log = subprocess.check_output([PDFLATEX, "-halt-on-error", "t.tex"], text=True)
    assert "Overfull" not in log


def test_a_runs_saved_config_trains_it_again(sweep):
    assert run_cli("train", "--config-dir", sweep / "1", "run_dir=again").status == 0
    assert weights("again") == weights(sweep / "1")
    shown = run_cli("train", "-cn", sweep / "1/config.yaml", "model=transformer", "--show-config")
    config = yaml.safe_load(shown.out)
    assert (config["model"]["layers"], config["seed"], config["run_dir"]) == (2, 2, None)


def test_an_old_runs_config_keeps_its_values():
    old = Path(__file__).parents[1] / "runs/stored/v1/phi_lstm"
    config = yaml.safe_load(run_cli("train", "--config-path", old, "--show-config").out)
    assert config["text"]["tokenizer"] == "alphanumeric" and not config["encoder"]["reduce_jpegs"]


def test_a_users_own_groups_and_primary_configs():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\ntrain: {epochs: 7}")
    defaults = "defaults: [config, _self_, {override model: flat}]"
    Path("conf/top.yaml").write_text(f"{defaults}\nmodel: {{width: 9}}")
    Path("conf/plain.yaml").write_text("model: flat\ntrain: {epoch: 3}")

    def shown(*arguments):
        result = run_cli("train", "--config-dir", "conf", *arguments, "--show-config")
        return yaml.safe_load(result.out) or result.err

    assert shown("experiment=mine")["train"]["epochs"] == 7
    top = shown("--config-name", "top", "seed=4")
    assert (top["model"]["name"], top["model"]["width"], top["seed"]) == ("flat", 9, 4)
    assert "Did you mean train.epochs?" in shown("-cn", "plain") and "gone.yaml" in shown(
        "-cn", "gone"
    )
    swept = ["-m", "--config-dir", "conf", "experiment=mine", *QUICK, "seed=1", "run_dir=s"]
    assert run_cli("train", *swept).status == 0


def test_a_limit_makes_a_smoke_run():
    assert "Read 9 training and 9 validation" in run_cli("train", *QUICK, "data.limit=9").err


@pytest.mark.parametrize(("rate", "is_better"), [(30, False), (0.01, True)])
def test_a_fine_tuned_run_captions_with_what_it_learned(tiny_run, rate, is_better):
    keys = [*TINY, "data.scenes.seed=3"]
    call = ["train", *keys, f"init_from={tiny_run}", f"train.learning_rate={rate}", "run_dir=tuned"]
    result = run_cli(*call, "train.epochs=6")
    tuned = json.loads(Path("tuned/run.json").read_text())["fine_tuning"]
    assert (
        tuned["after"] > tuned["before"]
    ) == is_better and f"{tuned['before']:.1f} before, {tuned['after']:.1f} after" in result.out
    data = ["data=scenes", *(x for x in keys if x.startswith("data."))]
    phicap.export(tiny_run, "first"), phicap.export("tuned", "last")
    scores = [
        run_cli("eval", x, *data, "--split", "val", "--json").lines[0]["cider"]
        for x in ("first", "tuned", "last")
    ]
    assert scores == pytest.approx([tuned["before"], tuned["after"], tuned["after"]])
    assert phicap.compare("tuned", split="val").rows[0].scores["cider"].mean == scores[1]


def test_the_loggers_get_the_curves_offline(monkeypatch, tmp_path):
    mlflow, _ = pytest.importorskip("mlflow"), pytest.importorskip("wandb")
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    offline |= {
        "MLFLOW_TRACKING_URI": (tmp_path / "ml").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    for epochs in (1, 2):
        result = run_cli(
            "train", *TINY, f"train.epochs={epochs}", "loggers=[wandb,mlflow]", "run_dir=run"
        )
        assert result.status == 0, result.err
    ids, client = json.loads(Path("run/run.json").read_text())["loggers"], mlflow.MlflowClient()
    history = [
        json.loads(x)["val_loss"] for x in Path("run/history.jsonl").read_text().splitlines()
    ]
    assert [x.value for x in client.get_metric_history(ids["mlflow"], "model/val/loss")] == history
    assert client.get_run(ids["mlflow"]).data.params["model.width"] == "24"
    files = list(Path("run/wandb").glob(f"offline-*/run-{ids['wandb']}.wandb"))
    assert files and all(b"model/val/loss" in file.read_bytes() for file in files)
