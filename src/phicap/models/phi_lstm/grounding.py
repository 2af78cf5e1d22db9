"""Grounding a phrase: finding the patches that make its words likelier. The paper has none.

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
BLUR = 1 / 12  # Of the image's side.


def grounding_loss(
    decoder: StepDecoder, encoded: EncodedImages, phrases: Sequences, owners: Sequence[int]
) -> Tensor:
    """A contrastive loss: -Σ log₂ p(image | phrase), among a group of the batch's images."""
    rows_R, words_RK, size = encoded.index[list(owners)], _words(decoder, phrases), IMAGES_PER_GROUP
    nats = words_RK.new_zeros(())
    for group, values_UPK in enumerate(values_in(encoded.keys_values).split(size)):
        inside = (rows_R // size == group).nonzero()[:, 0]
        own_RK, images_R = words_RK[decoder.moved(inside)], decoder.moved(rows_R[inside] % size)
        logits_RU = torch.einsum("rk,upk->rup", own_RK, values_UPK).logsumexp(2)
        nats = nats + functional.cross_entropy(logits_RU, images_R, reduction="sum")
    return nats * BITS_PER_NAT


def phrase_heatmaps(decoder: StepDecoder, image: EncodedImages, phrases: Sequences) -> Tensor:
    """(R, P). The votes are blurred: an object is known by its edges, which meet in its middle."""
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
    """(R, K): the mean of each phrase's rows of the output layer."""
    # Not `embedding_bag`, whose gradient waits for the GPU.
    rows_SK = decoder.output.weight.index_select(0, decoder.ids(phrases))
    owners_S = decoder.ids([at] * len(phrase) for at, phrase in enumerate(phrases))
    sums_RK = rows_SK.new_zeros(len(phrases), rows_SK.shape[1]).index_add(0, owners_S, rows_SK)
    return sums_RK / decoder.ids([map(len, phrases)])[:, None]
