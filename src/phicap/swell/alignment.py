"""The aligner learns regions from captions alone: a phrase's hidden place grows into a box.

Shapes: B images, C channels, H × W patches, N cells, P phrases, L words, V vocabulary.
"""

import math
from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import masks_to_boxes

from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.inputs.batch import ImageBatch
from phicap.models.swell_shrink.settings import SwellSettings
from phicap.nn.fast_cpu import Dropout
from phicap.nn.feature_input import FeatureInput
from phicap.nn.step_decoder import BITS_PER_NAT
from phicap.nn.trainable import Loss, Trainable
from phicap.text.function_words import AUXILIARIES
from phicap.text.vocabulary import END, Vocabulary
from phicap.utils.devices import on_device

CELLS_ACROSS = 8
# A patch supports a phrase if it gives the phrase's words this much less than the best, or better.
SUPPORT_NATS_PER_WORD = 0.25
NOT_ACTIONS = frozenset(
    "a about above across after against all along alongside amid among an and another around as at "
    "atop before behind below beneath beside between both but by down during each for from has "
    "have he her his in inside into it its near nearby next of off on one onto or out outdoors "
    "outside over past s she the their there they through to together toward towards under "
    "underneath up upon when where which while whilst with within without "
    "dressed wearing".split()
)


def phrases_to_align(pair: Pair, verbs: bool) -> list[str]:
    """Returns the noun phrases. With `verbs`, the verb after one joins it, to say what is done.

    The first verb goes to the subject: in "a boy in a helmet rides", the helmet does not ride.
    """
    phrases = []
    subject_waits = bool(pair.units) and len(pair.units[0]) > 1
    for place, unit in enumerate(pair.units):
        if len(unit) <= 1:
            continue
        phrases.append(unit)
        later_units = pair.units[place + 1 :]
        following = next((later for later in later_units if later[0] not in AUXILIARIES), ())
        if verbs and len(following) == 1 and following[0] not in NOT_ACTIONS:
            phrases[0 if subject_waits else -1] += following
            subject_waits = False
    return list(map(" ".join, phrases))


class Aligner(Trainable[Sequence[str]]):
    """Each cell has a confidence, and a distribution from which a phrase draws its words."""

    def __init__(self, settings: SwellSettings, vocabulary: Vocabulary, channels: int) -> None:
        super().__init__()
        self.settings = settings.align
        self.vocabulary = vocabulary
        self.input = FeatureInput(channels, 0)
        self.hidden = nn.Sequential(
            Dropout(settings.feature_dropout), nn.Linear(channels, settings.width), nn.ReLU()
        )
        self.confidence = nn.Linear(settings.width, 1, bias=False)
        self.words = nn.Linear(settings.width, vocabulary.size)

    @torch.no_grad()
    def prepare(self, examples: Sequence[Sequence[str]]) -> None:
        ids: list[int] = []
        for phrases in examples:
            ids += self.vocabulary.encode(" ".join(phrases).split())
        counts = torch.tensor(ids).bincount(minlength=self.vocabulary.size) + 1
        self.words.bias.copy_((counts / counts.sum()).log())

    def forward(self, images: ImageBatch, examples: Sequence[Sequence[str]]) -> Loss:
        """Returns the sum over phrases of -log₂ Σ confidence(cell) · p(phrase | cell)."""
        cells = _cells(self.input.of_maps(images.maps))
        confidences_BN, supports_BPN, lengths_BP = self._scores(cells, examples)
        nats_BP = -(confidences_BN[:, None] + supports_BPN).logsumexp(dim=2)
        bits = (nats_BP * (lengths_BP > 0)).sum() * BITS_PER_NAT
        word_count = sum(len(phrase.split()) for phrase in chain.from_iterable(examples))
        return Loss({"phrases": bits}, word_count)

    @torch.no_grad()
    def label(self, maps_BCHW: Tensor, examples: Sequence[Sequence[str]]) -> list[list[Region]]:
        """Returns a box for each phrase, around its best cell and the like patches joined to it."""
        self.eval()
        maps_BCHW = self.input.of_maps(maps_BCHW.to(self.input.mean.device))
        cells_BChw = _cells(maps_BCHW)
        confidences_BN, supports_BPN, lengths_BP = self._scores(cells_BChw, examples)
        labelled = []
        for image, phrases in enumerate(examples):
            boxes_P4 = self._boxes(
                maps_BCHW[image],
                cells_BChw[image],
                confidences_BN[image],
                supports_BPN[image, : len(phrases)],
                lengths_BP[image, : len(phrases)],
            )
            boxed = zip(phrases, boxes_P4.tolist(), strict=True)
            labelled.append([Region(phrase, tuple(box)) for phrase, box in boxed])
        return labelled

    def _boxes(
        self,
        map_CHW: Tensor,
        cells_Chw: Tensor,
        confidences_N: Tensor,
        supports_PN: Tensor,
        lengths_P: Tensor,
    ) -> Tensor:
        """Returns the boxes (P, 4) of one image's phrases."""

        def on_patches(mask_PN: Tensor) -> Tensor:
            mask_1Phw = mask_PN.view(1, -1, *cells_Chw.shape[1:]).float()
            mask_PHW: Tensor = functional.interpolate(mask_1Phw, map_CHW.shape[1:])[0]
            return mask_PHW > 0

        best_P = (confidences_N + supports_PN).argmax(dim=1)
        seeds_PHW = on_patches(functional.one_hot(best_P, supports_PN.shape[1]))
        margins_PN = supports_PN - supports_PN.gather(1, best_P[:, None])
        supported_PHW = on_patches(margins_PN >= -SUPPORT_NATS_PER_WORD * lengths_P[:, None])
        # What all patches of an image share says nothing of where one thing ends.
        mean_C = map_CHW.mean((1, 2))
        likeness_PHW = torch.einsum(
            "pc,chw->phw",
            functional.normalize(cells_Chw.flatten(1).T[best_P] - mean_C, dim=1),
            functional.normalize(map_CHW - mean_C[:, None, None], dim=0),
        )
        resembles_PHW = likeness_PHW >= self.settings.resemblance
        return grown_boxes(seeds_PHW, resembles_PHW | (supported_PHW & (likeness_PHW > 0)))

    def _scores(
        self, cells_BChw: Tensor, examples: Sequence[Sequence[str]]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns ln confidence (B, N), ln p(phrase | cell) (B, P, N), and lengths (B, P).

        An image with fewer than P phrases is padded with phrases of length 0.
        """
        hidden_BNK = self.hidden(cells_BChw.flatten(2).mT)
        encode = self.vocabulary.encode
        words = [torch.tensor(encode(text.split())) for text in chain.from_iterable(examples)]
        rows = pad_sequence(words, batch_first=True).split([len(phrases) for phrases in examples])
        ids_BPL = on_device(pad_sequence(list(rows), batch_first=True), hidden_BNK.device)
        wanted = ids_BPL.flatten(1)[:, None].expand(-1, hidden_BNK.shape[1], -1)
        log_probs = self.words(hidden_BNK).float().log_softmax(dim=2).gather(2, wanted)
        is_word_BPL = ids_BPL != END
        supports_BNP = (log_probs.unflatten(2, ids_BPL.shape[1:]) * is_word_BPL[:, None]).sum(dim=3)
        confidences_BN = self.confidence(hidden_BNK)[..., 0].float().log_softmax(dim=1)
        return confidences_BN, supports_BNP.mT, is_word_BPL.sum(dim=2)


def grown_boxes(seeds_PHW: Tensor, allowed_PHW: Tensor) -> Tensor:
    """Returns a box around the allowed patches that join each seed, in fractions of the image."""
    # A seed cell may reach past its thing, so its other patches count only if none is allowed.
    inside_PHW = seeds_PHW & allowed_PHW
    grown = torch.where(inside_PHW.flatten(1).any(dim=1)[:, None, None], inside_PHW, seeds_PHW)
    while True:
        near = functional.max_pool2d(grown.float(), 3, stride=1, padding=1) > 0
        wider = grown | (near & allowed_PHW)
        if torch.equal(wider, grown):
            last_inside: Tensor = masks_to_boxes(grown)
            return (last_inside + last_inside.new_tensor([0, 0, 1, 1])) / seeds_PHW.shape[-1]
        grown = wider


def _cells(maps_BCHW: Tensor) -> Tensor:
    patches_per_cell = math.ceil(maps_BCHW.shape[-1] / CELLS_ACROSS)
    return functional.avg_pool2d(maps_BCHW, patches_per_cell, ceil_mode=True)
