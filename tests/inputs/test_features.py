import numpy as np
import torch

from phicap.inputs.batch import feature_column
from phicap.inputs.statistics import feature_statistics


def test_shuffling_gives_every_image_anothers_features():
    rows = feature_column(np.eye(50), np.arange(50)).shuffled(0).rows
    assert sorted(rows) == list(range(50)) and not (rows == np.arange(50)).any()


def test_mean_and_deviation_are_of_the_splits_own_rows():
    matrix = np.random.default_rng(0).normal(100, 3, (3000, 4)).astype(np.float32)
    mean, std = feature_statistics(feature_column(matrix, np.arange(500, 3000)))
    expected = torch.std_mean(torch.from_numpy(matrix[500:]), dim=0, correction=0)
    torch.testing.assert_close((std, mean), expected)
