"""Carries an earlier run's weights over into a new model, for fine-tuning."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from phicap.errors import PhicapError, some
from phicap.nn.tied_embedding import SCALE

OPTIONAL_LAYERS = {"attention", "patch_input", "word_indicator"}
POSITIONS = ".position.weight"  # This table has a row for each word of the longest caption.


@torch.no_grad()
def carry_over(model: nn.Module, weights: Mapping[str, Tensor], new_words: int) -> None:
    """Copies `weights` into `model`, whose vocabulary has `new_words` more words.

    The new words' ids follow the old ones', and their rows keep their starting values.
    """
    state = model.state_dict()
    weights = dict(weights)
    for name in state.keys() - weights.keys():  # Tied embeddings may be untied.
        output = name.replace(".embedding.", ".output.")
        if output in weights:
            weights[name] = SCALE * weights[output]
    # These layers only add to what others compute, so they may be taken up or left behind.
    unshared = state.keys() ^ weights.keys()
    unlike = [name for name in unshared if OPTIONAL_LAYERS.isdisjoint(name.split("."))]
    for name in state.keys() & weights.keys():
        new, old = state[name], weights[name]
        if new.shape == old.shape:
            new.copy_(old)
        elif new.shape[1:] == old.shape[1:] and len(new) - len(old) == new_words:
            new[: len(old)] = old
        elif name.endswith(POSITIONS) and new.shape[1:] == old.shape[1:]:
            new[: len(old)] = old[: len(new)]
        else:
            unlike.append(name)
    if unlike:
        raise PhicapError(
            f"The run of init_from has another shape, in {some(sorted(unlike), 1)}. "
            "Leave model.width and the model's other sizes as they are in its config.yaml."
        )
