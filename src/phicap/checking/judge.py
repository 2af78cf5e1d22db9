"""The small networks that turn evidence into probabilities. `build_checker.py` trains them.

Shapes: B claims, C candidates, which are a claim and then its R rivals, F cues, K kinds.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self, cast, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from phicap.checking.lexicon import FOLDER
from phicap.text.checked import ClaimKind
from phicap.utils.tensors import read_tensors

JUDGE_FILE = FOLDER / "judge.safetensors"
KINDS: tuple[ClaimKind, ...] = get_args(ClaimKind)
HIDDEN = 64
DROPOUT = 0.2
GAIN_WEIGHT = 50.0
"""Turns a gain in cosine into log odds. It was tuned on the `dev` part of the foils."""
MOST_CLAIMS = 22
"""No sentence in training had more, so a still longer one makes its claims no safer."""
NO_SCORE = -30.0
MOST_DEVIATIONS = 5.0
"""A cue counts for no more than this, so that a strange photo gets no certain verdict from it."""


class Standardised(nn.Module):
    mean_F: Tensor
    deviation_F: Tensor

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.register_buffer("mean_F", torch.zeros(cues))
        self.register_buffer("deviation_F", torch.ones(cues))

    def forward(self, cues: Tensor) -> Tensor:
        return ((cues - self.mean_F) / self.deviation_F).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)


class Scorer(nn.Module):
    def __init__(self, cues: int) -> None:
        super().__init__()
        self.direct = nn.Linear(cues, 1)
        self.layers = nn.Sequential(
            nn.Linear(cues, HIDDEN), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(HIDDEN, 1)
        )

    def forward(self, cues: Tensor) -> Tensor:
        scores: Tensor = self.direct(cues) + self.layers(cues)
        return scores[..., 0]


class ClaimJudge(nn.Module):
    """Scores claims of one kind, by their own cues and by how far their rivals beat them."""

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.standardised = Standardised(cues)
        self.alone = Scorer(cues)
        self.duel = Scorer(2 * cues)

    def forward(self, cues_BCF: Tensor, is_real_BC: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each claim's log odds, were half of all claims true, and its rivals' leads."""
        cues_BCF = self.standardised(cues_BCF)
        own_B1F, rivals_BRF = cues_BCF[:, :1], cues_BCF[:, 1:]
        leads_BR = self.duel(torch.cat([rivals_BRF, rivals_BRF - own_B1F], dim=2))
        leads_BR = leads_BR.masked_fill(~is_real_BC[:, 1:], NO_SCORE)
        # The added zero is the claim's lead over itself, so rivals that lose cost it nothing.
        loss_to_rivals_B = functional.pad(leads_BR, (1, 0)).logsumexp(1)
        return self.alone(own_B1F[:, 0]) - loss_to_rivals_B, leads_BR


class InSentence(NamedTuple):
    """Claims, each with what is known of its sentence."""

    logits_B: Tensor
    kinds_B: Tensor
    cues_BF: Tensor
    """How well the whole sentence fits the photo."""
    sizes_B: Tensor
    """How many claims the sentence makes."""
    gains_B: Tensor
    """How much better the sentence fits with the claim than with its rival, or 0 if not tried."""


class SentenceJudge(nn.Module):
    """Calibrates claims within their sentences, by a logistic regression."""

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.standardised = Standardised(cues)
        self.fit = nn.Linear(cues, 1, bias=False)
        self.slopes_K = nn.Parameter(torch.ones(len(KINDS)))
        self.biases_K = nn.Parameter(torch.zeros(len(KINDS)))
        # A caption with more claims is hardly likelier to be false, so each claim is the safer.
        self.size_weight = nn.Parameter(torch.tensor(0.0))

    def forward(self, claims: InSentence) -> Tensor:
        """Returns the claims' log odds."""
        own_B = self.slopes_K[claims.kinds_B] * claims.logits_B + self.biases_K[claims.kinds_B]
        fits_B: Tensor = self.fit(self.standardised(claims.cues_BF))[:, 0]
        sizes_B = claims.sizes_B.clamp(max=MOST_CLAIMS)
        gains_B = GAIN_WEIGHT * claims.gains_B
        return own_B + fits_B + gains_B + self.size_weight * sizes_B.log()


class Judge(nn.Module):
    def __init__(self, claims: Mapping[str, ClaimJudge], sentence: SentenceJudge) -> None:
        super().__init__()
        self.claims = nn.ModuleDict(claims)
        self.sentence = sentence

    @property
    def by_kind(self) -> Mapping[str, ClaimJudge]:
        return cast(Mapping[str, ClaimJudge], self.claims)

    @classmethod
    def read(cls, path: Path = JUDGE_FILE) -> Self:
        weights, _ = read_tensors(path)

        def cues_of(name: str) -> int:
            return len(weights[f"{name}.standardised.mean_F"])

        with torch.device("meta"):  # Initial weights would draw on the caller's random numbers.
            claims = {str(kind): ClaimJudge(cues_of(f"claims.{kind}")) for kind in KINDS}
            judge = cls(claims, SentenceJudge(cues_of("sentence")))
        judge.load_state_dict(weights, assign=True)
        return judge.requires_grad_(False).eval()
