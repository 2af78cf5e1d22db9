"""Where in its image a phrase is: on the patches that speak for its words.

Attention adds a patch's value to the phrase decoder's state, and so to each word's logit. The mean
of that over a phrase's words is the patch's vote for the phrase. Attention's own weights show less:
they are set before the word is chosen, and a look at the background can mean "no".
Shapes: R phrases, U images, P = G × G patches, K width.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from phicap.layers.attention import values_in
from phicap.layers.decoder import Decoder
from phicap.layers.writer import BITS_PER_NAT
from phicap.text.caption import Box, Caption, Heat
from phicap.text.vocabulary import Vocabulary
from phicap.vision.views import View

RIVALS = 16
SPREAD = 1 / 12  # Of the image's side.
LEAST_OF_PEAK = 0.3
Phrases = Sequence[Sequence[int]]


def grounding_bits(decoder: Decoder, seen: View, phrases: Phrases, owners: Sequence[int]) -> Tensor:
    """-Σ log₂ p(image | phrase), by the votes, among a group of the batch's images."""
    rows_R, words_RK = seen.rows_B[list(owners)], _words(decoder, phrases)
    nats = words_RK.new_zeros(())
    for group, values_UPK in enumerate(values_in(seen.patches).split(RIVALS)):
        theirs = (rows_R // RIVALS == group).nonzero()[:, 0]
        logits_RU = torch.einsum("rk,upk->rup", words_RK[theirs], values_UPK).logsumexp(2)
        nats = nats + functional.cross_entropy(logits_RU, rows_R[theirs] % RIVALS, reduction="sum")
    return nats * BITS_PER_NAT


def with_places(
    captions: list[Caption], lookers: Sequence[tuple[Decoder, View]], vocabulary: Vocabulary
) -> list[Caption]:
    """`captions` has one for each image, and `lookers` one for each member of an ensemble."""

    def placed(image: int, caption: Caption) -> Caption:
        others = tuple(placed(image, other) for other in caption.alternatives)
        if not (
            ids := [
                vocabulary.encode(vocabulary.tokenize(phrase.text)) for phrase in caption.phrases
            ]
        ):
            return replace(caption, alternatives=others)
        gazes = [_gaze(decoder, seen[image : image + 1], ids) for decoder, seen in lookers]
        found = zip(caption.phrases, _places(torch.stack(gazes).mean(0).cpu()), strict=True)
        own = tuple(replace(phrase, box=box, heat=heat) for phrase, (box, heat) in found)
        return replace(caption, phrases=own, alternatives=others)

    return [placed(image, caption) for image, caption in enumerate(captions)]


def _words(decoder: Decoder, phrases: Phrases) -> Tensor:
    """(R, K): the mean of each phrase's rows of the output layer."""
    lengths_R = decoder.ids([map(len, phrases)])
    starts_R = lengths_R.cumsum(0) - lengths_R
    return functional.embedding_bag(decoder.ids(phrases), decoder.output.weight, starts_R)


def _smoothed_values(seen: View) -> Tensor:
    """(U, P, K). An object is known by its edges, whose votes then meet in its middle."""
    values_UPK = values_in(seen.patches)
    side = math.isqrt(values_UPK.shape[1])
    middles_G = torch.arange(side, device=values_UPK.device) / side
    blur_GG = (-(((middles_G[:, None] - middles_G) / SPREAD) ** 2) / 2).exp()
    blur_GG = blur_GG / blur_GG.sum(1).max()
    # Beyond its border an image is taken to be like its mean, or peaks would drift out to there.
    mean_U1K = values_UPK.mean(1, keepdim=True)
    return mean_U1K + torch.kron(blur_GG, blur_GG) @ (values_UPK - mean_U1K)


def _gaze(decoder: Decoder, alone: View, phrases: Phrases) -> Tensor:
    return (_words(decoder, phrases) @ _smoothed_values(alone)[0].T).softmax(1)


def _places(gazes_RP: Tensor) -> Iterator[tuple[Box, Heat]]:
    side = math.isqrt(gazes_RP.shape[1])
    for heat in gazes_RP.view(-1, side, side):
        above = heat - heat.median()
        rows, columns = (above >= LEAST_OF_PEAK * above.max()).nonzero().T.tolist()
        box = min(columns), min(rows), max(columns) + 1, max(rows) + 1
        left, top, right, bottom = (edge / side for edge in box)
        rounded = tuple(tuple(round(x, 4) for x in row) for row in heat.tolist())
        yield (left, top, right, bottom), rounded
