"""Grounding finds the patches that make a phrase's words likelier. The paper does not do this.

Attention adds a patch's value to the phrase decoder's state, and so to each word's logit. The mean
of that over a phrase's words is the patch's vote for the phrase. Attention's own weights show less:
they are set before the word is chosen, and a look at the background can mean "no".
Shapes: R phrases, U images, P = G × G patches, K width.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from phicap.nn.attention import values_in
from phicap.nn.step_decoder import BITS_PER_NAT, EncodedImages, Sequences, StepDecoder

IMAGES_PER_GROUP = 16
BLUR = 1 / 12  # The blur's deviation is this share of the image's side.


def grounding_loss(
    decoder: StepDecoder, encoded: EncodedImages, phrases: Sequences, owners: Sequence[int]
) -> Tensor:
    """Returns the contrastive loss -Σ log₂ p(image | phrase), within groups of a batch's images."""
    rows_R = encoded.index[list(owners)]
    words_RK = _words(decoder, phrases)
    nats = words_RK.new_zeros(())
    for group, values_UPK in enumerate(values_in(encoded.keys_values).split(IMAGES_PER_GROUP)):
        inside = (rows_R // IMAGES_PER_GROUP == group).nonzero()[:, 0]
        group_words_RK = words_RK[decoder.moved(inside)]
        images_R = decoder.moved(rows_R[inside] % IMAGES_PER_GROUP)
        logits_RU = torch.einsum("rk,upk->rup", group_words_RK, values_UPK).logsumexp(2)
        nats = nats + functional.cross_entropy(logits_RU, images_R, reduction="sum")
    return nats * BITS_PER_NAT


def phrase_heatmaps(decoder: StepDecoder, image: EncodedImages, phrases: Sequences) -> Tensor:
    """Returns each phrase's distribution over the patches (R, P).

    The votes are blurred, because an object is known by its edges, which meet in its middle.
    """
    (values_PK,) = values_in(image.keys_values)
    side = math.isqrt(len(values_PK))
    middles_G = torch.arange(side, device=values_PK.device) / side
    blur_GG = (-(((middles_G[:, None] - middles_G) / BLUR) ** 2) / 2).exp()
    blur_GG = blur_GG / blur_GG.sum(1).max()
    # Beyond its border an image is taken to be like its mean, or peaks would drift out to there.
    mean_K = values_PK.mean(0)
    blurred_PK: Tensor = mean_K + torch.kron(blur_GG, blur_GG) @ (values_PK - mean_K)
    return (_words(decoder, phrases) @ blurred_PK.T).softmax(1)


def _words(decoder: StepDecoder, phrases: Sequences) -> Tensor:
    """Returns the mean of each phrase's rows of the output layer, as (R, K)."""
    # `embedding_bag` would do this too, but its gradient waits for the GPU.
    rows_SK = decoder.output.weight.index_select(0, decoder.ids(phrases))
    owners_S = decoder.ids([row] * len(phrase) for row, phrase in enumerate(phrases))
    sums_RK = rows_SK.new_zeros(len(phrases), rows_SK.shape[1]).index_add(0, owners_S, rows_SK)
    return sums_RK / decoder.ids([map(len, phrases)])[:, None]
