"""Says what a photo shows of one noun, which no training caption need have.

It swells the noun into its likely modifiers, checks each against the photo, and joins those that
pass. A modifier's gain is by how many nats SigLIP prefers a text that has it to one that lacks it.
Shapes: M modifiers, K nouns that captions have, D features.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from scipy.special import expit
from torch import Tensor

from phicap.inputs.modifier_bank import ModifierBank
from phicap.inputs.noun_bank import LOGIT_SCALE, NounBank
from phicap.text.description import Description, Modifier

SHARPNESS = 12
"""A noun borrows the habits of another with a weight of e^(SHARPNESS × their likeness)."""
LEAST_SHARE = 3e-4
LEAST_HANDLING_SHARE = 0.005
"""SigLIP hardly sees who does what. So habit must rule out "a person wearing a fountain"."""
KINDS_OF_SETTINGS = ("medium", "quality")
"""SigLIP would accept "a library on a bench" for a bench in a library."""
IMPLIED = 0.35
"""This share of the noun is taken out of the photo, or any animal would be "at the zoo"."""
HABIT_WEIGHT = 0.15
"""A modifier needs a gain of this many nats for each nat by which captions find it unusual."""
LEAST_GAIN = 0.8
CROWDING = 0.7
"""Each modifier that passes raises the next one's bar, as SigLIP misreads long texts more."""
SLACK = 1.0
"""A gain is only estimated at first, so a modifier that falls this far short is still checked."""
MOST_CHECKS = 4
"""Each check runs SigLIP's text tower once."""
MOST_CHECKS_OF_A_KIND = 2


class Proposal(NamedTuple):
    modifier: Modifier
    gain: float
    needed: float
    """The least gain with which the modifier passes."""

    @property
    def lead(self) -> float:
        return self.gain - self.needed


class Described(NamedTuple):
    description: Description
    checked: list[Proposal]
    """These are the modifiers that were put to SigLIP, with their true gains, passed or not."""

    @property
    def chance(self) -> float:
        """Returns how likely all its modifiers are to be true, with each gain as log-odds."""
        passed = (x for x in self.checked if x.modifier in self.description.modifiers)
        return math.prod(float(expit(proposal.gain)) for proposal in passed)


class Describer:
    def __init__(self, modifiers: ModifierBank, embed: Callable[[Sequence[str]], Tensor]) -> None:
        self.bank = modifiers
        self.embed = embed
        kinds = [modifier.kind for modifier in modifiers.modifiers]
        self.is_handling_M = torch.tensor([kind == "handling" for kind in kinds])
        self.suits_settings_M = torch.tensor([kind in KINDS_OF_SETTINGS for kind in kinds])

    def describe(
        self,
        direction_D: Tensor,
        nouns: NounBank,
        noun: int,
        is_doubted: Callable[[str], bool] = lambda text: False,
    ) -> Described:
        """`direction_D` is the photo's embedding, and `noun` a place in `nouns`.

        A place is never said if `is_doubted` holds for its text.
        """
        description = Description(nouns.nouns[noun].phrase)
        cosine = float(nouns.embeddings_ND[noun] @ direction_D)
        checked: list[Proposal] = []
        for proposal in self.proposals(direction_D, nouns, noun):
            if len(checked) == MOST_CHECKS:
                break
            of_its_kind = sum(each.modifier.kind == proposal.modifier.kind for each in checked)
            if of_its_kind == MOST_CHECKS_OF_A_KIND or not description.takes(proposal.modifier):
                continue
            if proposal.modifier.kind == "place" and is_doubted(proposal.modifier.text):
                continue
            longer = description.with_modifier(proposal.modifier)
            longer_cosine = float(self.embed([longer.prompt])[0] @ direction_D)
            gain = LOGIT_SCALE * (longer_cosine - cosine)
            needed = proposal.needed + CROWDING * len(description.modifiers)
            checked.append(Proposal(proposal.modifier, gain, needed))
            if checked[-1].lead >= 0:
                description, cosine = longer, longer_cosine
        return Described(description, checked)

    def proposals(self, direction_D: Tensor, nouns: NounBank, noun: int) -> Iterator[Proposal]:
        """Yields the modifiers that are worth a check, with estimated gains, the best first."""
        likenesses_K = nouns.likenesses(noun, list(self.bank.mentions))
        shares_M = self.bank.shares((SHARPNESS * likenesses_K).softmax(0))
        needed_M = (-HABIT_WEIGHT * (shares_M + LEAST_SHARE).log()).clamp(min=LEAST_GAIN)
        needed_M[self.is_handling_M & (shares_M < LEAST_HANDLING_SHARE)] = torch.inf
        if nouns.nouns[noun].bare in self.bank.settings:
            needed_M[~self.suits_settings_M] = torch.inf

        rest_D = direction_D - IMPLIED * nouns.centred(noun)
        gains_M = LOGIT_SCALE * self.bank.shifts_MD @ rest_D
        for place in (gains_M - needed_M).argsort(descending=True).tolist():
            modifier = self.bank.modifiers[place]
            proposal = Proposal(modifier, float(gains_M[place]), float(needed_M[place]))
            if proposal.lead < -SLACK:
                return
            yield proposal
