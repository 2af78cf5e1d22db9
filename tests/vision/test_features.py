import numpy as np
import torch

from phicap.vision.features import Features


def test_shuffling_gives_every_image_anothers_features():
    rows = Features(np.eye(50), np.arange(50)).shuffled(0).rows
    assert sorted(rows) == list(range(50)) and not (rows == np.arange(50)).any()


def test_mean_and_deviation_are_of_the_splits_own_rows():
    matrix = np.random.default_rng(0).normal(100, 3, (3000, 4)).astype(np.float32)
    mean, std = Features(matrix, np.arange(500, 3000)).mean_and_std()
    expected = torch.std_mean(torch.from_numpy(matrix[500:]), dim=0, correction=0)
    torch.testing.assert_close((std, mean), expected)
