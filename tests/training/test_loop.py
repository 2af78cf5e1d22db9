import copy
import math

import numpy as np
import pytest
import torch

from phicap.errors import PhicapError
from phicap.inputs.batch import ImageTable, feature_column
from phicap.runs.folder import RunFolder
from phicap.training.examples import Examples
from phicap.training.loop import fit
from phicap.training.settings import make_optimizer
from phicap.training.stage import Stage
from tests.helpers import FEATURE_WIDTH, make_config, tiny_model


def train(*overrides, ciders=(), scale=1, stage=None):
    """Returns the model, the best epoch's figures, and each epoch's figures and weights."""
    model, _ = tiny_model("model=flat")
    features = ImageTable(feature_column(np.eye(2, FEATURE_WIDTH) * scale, np.arange(2)))
    examples = Examples([(2, 3), (4,), (2, 3)], np.array([0, 1, 0]), features)
    epochs = []

    def record(figures):
        epochs.append((figures, copy.deepcopy(model.state_dict())))

    settings = make_config("train.batch_size=2", *overrides).train
    best = fit(model, examples, examples, iter(ciders).__next__, settings, record, stage)
    return model, best, epochs


def test_it_keeps_the_best_epoch_and_stops_early():
    model, best, epochs = train("train.epochs=9", "train.patience=2", ciders=[1, 0, 5, 4, 3, 9])
    assert (best["epoch"], len(epochs)) == (3, 5)
    torch.testing.assert_close(model.state_dict(), epochs[2][1], rtol=0, atol=0)
    assert not torch.equal(model.decoder.start, epochs[4][1]["decoder.start"])


def test_patience_counts_anew_when_a_run_is_lengthened_but_not_when_it_only_resumes(tmp_path):
    def epochs_trained(planned, ciders):
        stage = Stage(RunFolder(tmp_path), "model")
        _, _, epochs = train(
            f"train.epochs={planned}", "train.patience=3", ciders=ciders, stage=stage
        )
        return [figures["epoch"] for figures, _ in epochs]

    (tmp_path / "resume").mkdir()
    assert epochs_trained(3, [5, 4, 4]) == [1, 2, 3]
    assert epochs_trained(20, [2, 3, 6, 1, 1, 1]) == [4, 5, 6, 7, 8, 9]
    assert epochs_trained(20, []) == []


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop"])
@pytest.mark.parametrize("schedule", ["one_cycle", "constant"])
def test_each_optimiser_and_schedule_learns(optimizer, schedule):
    choices = [f"train.optimizer={optimizer}", f"train.schedule={schedule}", "train.monitor=loss"]
    _, best, epochs = train(*choices, "train.epochs=30", "train.patience=null")
    losses = [figures["val_loss"] for figures, _ in epochs]
    assert best["val_loss"] == min(losses) < 0.7 * losses[0]


@pytest.mark.parametrize(("optimizer", "root_mean_square"), [("adamw", 1), ("rmsprop", 0.1)])
def test_epsilon_is_added_to_the_divisor_of_a_step(optimizer, root_mean_square):
    model, _ = tiny_model("model=flat")
    keys = [f"train.optimizer={optimizer}", "train.epsilon=0.5", "train.weight_decay=0"]
    settings = make_config(*keys).train
    weights = model.decoder.start
    weights.grad = torch.ones_like(weights)
    expected = weights.detach() - settings.learning_rate / (root_mean_square + 0.5)
    make_optimizer(model, settings).step()
    torch.testing.assert_close(weights.detach(), expected, atol=1e-6, rtol=0)


def test_bfloat16_rounds_differently_but_learns_the_same():
    choices = ["train.epochs=10", "train.monitor=loss"]
    exact, rounded = (
        train(*choices, f"train.precision={precision}")[1]["val_loss"]
        for precision in ("float32", "bfloat16")
    )
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.02)


def test_a_single_step_is_a_whole_schedule():
    assert train("train.epochs=1", "train.batch_size=9", ciders=[1])[1]["epoch"] == 1


def test_a_nan_loss_stops_training():
    with pytest.raises(PhicapError, match=r"loss became nan\. Training stopped in epoch 1"):
        train(scale=math.nan)
