"""With `model.phrases`, a classifier picks common training phrases for an image's prompt.

Shapes: U distinct images, D features, Q phrases to choose from, T tokens of a phrase, M prompt
positions, R phrases that a batch's captions mention.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phicap.decoding.subwords import Subwords, Tokens
from phicap.models.lm.prompt import PAD
from phicap.nn.step_decoder import BITS_PER_NAT
from phicap.text.caption import Caption, Phrase
from phicap.utils.devices import on_device

PHRASE_TOKENS = 5  # A phrase may have this many tokens, counting the comma after it.
EMPTY_LOGIT = -1e4  # A row of the table that holds no phrase gets this logit.


def empty_table(choices: int) -> Tensor:
    """Returns a table (Q, T) for the tokens of the phrases to choose from."""
    return torch.full((choices, PHRASE_TOKENS), PAD)


def table_rows(phrases: Iterable[str], subwords: Subwords) -> tuple[Tokens, ...]:
    """Returns each phrase as the table would hold it. Those that are too long are left out."""
    rows = []
    for phrase in phrases:
        tokens = subwords.tokenize(f" {phrase},")
        if len(tokens) <= PHRASE_TOKENS:
            rows.append(tokens + (PAD,) * (PHRASE_TOKENS - len(tokens)))
    return tuple(rows)


class PhraseClassifier(NamedTuple):
    """Works on a model's layer and table, which the model itself holds and stores."""

    scores: nn.Linear
    table_QT: Tensor
    per_prompt: int
    """A prompt holds so many phrases."""

    def start_at_prior(self, mentions: Iterable[Tokens]) -> None:
        """Fills the table with the commonest phrases, and starts each score at its frequency."""
        common = Counter(mentions).most_common(len(self.table_QT))
        if not common:
            return
        rows, counts = zip(*common, strict=True)
        self.table_QT[: len(common)] = torch.tensor(rows)
        self.scores.bias.data[: len(common)] = torch.tensor(counts).log()

    def choose(self, features_UD: Tensor) -> "ChosenPhrases":
        is_empty_Q = self.table_QT[:, 0] == PAD
        logits_UQ = self.scores(features_UD).masked_fill(is_empty_Q, EMPTY_LOGIT)
        likeliest = logits_UQ.topk(min(self.per_prompt, len(self.table_QT))).indices
        log_probs_UQ = logits_UQ.float().log_softmax(1) * BITS_PER_NAT
        return ChosenPhrases(self.table_QT, log_probs_UQ, likeliest)


class ChosenPhrases(NamedTuple):
    table_QT: Tensor
    log_probs_UQ: Tensor
    likeliest: Tensor
    """Each image has the table's rows that its prompt holds, the likeliest first."""

    @property
    def tokens_UM(self) -> Tensor:
        return self.table_QT[self.likeliest].flatten(1)

    def log2_loss(self, index: Sequence[int], mentions: Sequence[Sequence[Tokens]]) -> Tensor:
        """Returns -Σ log₂ p of the table's phrases that the captions mention.

        `index` has each caption's image, and `mentions` has each caption's phrases.
        """
        rows = []
        for image, phrases in zip(index, mentions, strict=True):
            rows += [(image, *phrase) for phrase in phrases]
        mentioned = torch.tensor(rows).long().view(-1, 1 + PHRASE_TOKENS)
        mentioned = on_device(mentioned, self.table_QT.device)
        images_R = mentioned[:, 0]
        matches_RQ = (mentioned[:, None, 1:] == self.table_QT).all(2)
        return -(self.log_probs_UQ.index_select(0, images_R) * matches_RQ).sum()

    def offered(self, image: int, subwords: Subwords) -> dict[str, float]:
        """Returns the phrases in an image's prompt, with their log probabilities."""
        offered = {}
        for row in self.likeliest[image].tolist():
            tokens = [token for token in self.table_QT[row].tolist() if token != PAD]
            if tokens:
                text = subwords.text_of(tokens).strip(" ,")
                offered[text] = float(self.log_probs_UQ[image, row])
        return offered


def caption_with_phrases(text: str, score: float, offered: dict[str, float]) -> Caption:
    """Returns a caption whose candidates are the `offered` phrases, marked if the text has them."""
    lowered = text.lower()
    candidates = [
        Phrase(words, log_prob, kept=True, used=words in lowered)
        for words, log_prob in offered.items()
    ]
    used = [phrase for phrase in candidates if phrase.used]
    used.sort(key=lambda phrase: lowered.index(phrase.text))
    return Caption(text, score, text, tuple(used), tuple(candidates))
