"""A run goes on with its stored config, plus what is typed."""

from pathlib import Path

import pytest

from phicap.runs.folder import RunFolder
from tests.helpers import TINY, contents, run_cli

BEGIN = [*TINY, "model=flat", "seed=3", "train.schedule=constant", "train.learning_rate=0.02"]


def test_the_folder_alone_is_enough_to_go_on():
    assert run_cli("train", *BEGIN, "train.epochs=2", "run_dir=whole").status == 0
    assert run_cli("train", *BEGIN, "train.epochs=1", "run_dir=r").status == 0
    assert "done already" in run_cli("train", "run_dir=r").err
    result = run_cli("train", "run_dir=r", "train.epochs=2")
    assert result.status == 0 and "seed=3" in result.err
    whole, resumed = (RunFolder(Path(name)) for name in ("whole", "r"))
    assert resumed.weights_checksums() == whole.weights_checksums()


@pytest.mark.parametrize(
    "typed", ["seed=0", "model=phi_lstm", "data=custom", "encoder=vgg16", "experiment=best_coco"]
)
def test_a_typed_choice_that_differs_is_refused(typed):
    assert run_cli("train", *BEGIN, "train.epochs=1", "run_dir=r").status == 0
    before = contents(Path("r"))
    assert run_cli("train", "run_dir=r", typed).status == 2
    assert contents(Path("r")) == before


def test_a_job_that_joins_a_sweep_has_the_same_splits():
    sweep = ["train", "-m", *TINY, "model=flat", "train.epochs=1", "run_dir=s"]
    assert run_cli(*sweep, "seed=1", "data.version=1").status == 0
    assert run_cli(*sweep, "seed=1,2").status == 0
    first, second = (RunFolder(Path("s", job)) for job in "01")
    assert first.record()["data"] == second.record()["data"]
    assert second.config()["data"]["version"] == 1

    result = run_cli("train", *TINY, "run_dir=s")
    assert result.status == 2 and "holds other runs" in result.err


def test_a_sweep_leaves_a_users_file_of_hydras_name():
    Path("s").mkdir()
    Path("s/multirun.yaml").write_text("mine: true\n")
    assert run_cli("train", "-m", *TINY, "seed=1,2", "run_dir=s").status == 2
    assert Path("s/multirun.yaml").read_text() == "mine: true\n"
