import pytest
import torch

from phicap.chunking.pair import Pair
from phicap.errors import PhicapError
from phicap.training.transfer import carry_over
from tests.helpers import random_images, tiny_model


def test_an_untied_copy_has_the_same_loss_and_the_two_halves_of_the_gradient():
    (tied, _), (untied, _) = tiny_model("model.tie_embeddings=true"), tiny_model(seed=1)
    carry_over(untied, tied.state_dict(), 0)
    images, examples = random_images(tied, 1), [tied.example(Pair((("a", "b"), ("c",))))]
    losses = [model(images, examples).mean for model in (tied, untied)]
    torch.testing.assert_close(*losses)

    sum(losses).backward()
    halves = untied.sentence_decoder
    whole = halves.output.weight.grad + 8 * halves.embedding.weight.grad
    torch.testing.assert_close(tied.sentence_decoder.output.weight.grad, whole)


def test_untied_weights_cannot_be_tied():
    with pytest.raises(PhicapError, match="embedding"):
        carry_over(tiny_model("model.tie_embeddings=true")[0], tiny_model()[0].state_dict(), 0)
