"""The baselines: the same models, written as the field's tutorials write them.

Batches are padded and go through an `LSTMCell` a step at a time, and search takes one image at a
time. They use a phicap model's own weights, so the tests hold the two to the same results.
Shapes: B sequences, T steps, N hypotheses, K width, V vocabulary.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from heapq import nlargest
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from phicap import ImageBatch
from phicap.models.flat import FlatLSTM
from phicap.models.phi_lstm.model import PhiLSTM
from phicap.models.phi_lstm.settings import MIN_PHRASE_LENGTH, PhiSearchSettings
from phicap.nn.lstm_decoder import LSTMDecoder
from phicap.text.vocabulary import END, UNKNOWN

PAD = -100  # What `cross_entropy` ignores.
State = tuple[Tensor, Tensor]


class Beam(NamedTuple):
    units: tuple[tuple[int, ...], ...] = ()
    log_prob: float = 0
    tokens: int = 0
    last: Tensor | None = None
    """The hidden state that ended it."""

    @property
    def score(self) -> float:
        return self.log_prob / self.tokens

    @property
    def words(self) -> tuple[int, ...]:
        return sum(self.units, ())


class Option(NamedTuple):
    beam: Beam
    parent: int
    next_input: Tensor | int | None
    """A phrase's vector, a word, or None for the end."""


class CellDecoder:
    def __init__(self, decoder: LSTMDecoder) -> None:
        self.layers, width = decoder, decoder.settings.width
        self.cell = nn.LSTMCell(width, width)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            setattr(self.cell, name, decoder.lstm.get_parameter(f"{name}_l0"))

    def drop(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.layers.settings.dropout, self.layers.training)

    def begin(self, features_BD: Tensor) -> tuple[State, Tensor]:
        image_BK = self.layers.image(features_BD)
        context_BK = self.layers.context(features_BD) if self.layers.context else 0 * image_BK
        state = self.cell(self.drop(image_BK))
        return self.cell(self.drop(self.layers.start + context_BK), state), context_BK

    def read(
        self, features_BD: Tensor, words: Sequence[Sequence[int]], inputs_BTK: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The bits of `words` and their end tokens, and the hidden states (B, T + 1, K)."""
        inputs_BTK = self.embed(words) if inputs_BTK is None else inputs_BTK
        state, context_BK = self.begin(features_BD)
        hidden = [state[0]]
        for inputs_BK in inputs_BTK.unbind(1):
            state = self.cell(self.drop(inputs_BK + context_BK), state)
            hidden.append(state[0])
        logits_BTV = torch.stack([self.layers.output(self.drop(each)) for each in hidden], 1)
        targets_BT = padded([(*each, END) for each in words], PAD)
        nats = functional.cross_entropy(
            logits_BTV.flatten(0, 1), targets_BT.flatten(), reduction="sum"
        )
        return nats / math.log(2), torch.stack(hidden, 1)

    def embed(self, words: Sequence[Sequence[int]]) -> Tensor:
        inputs_BTK: Tensor = self.layers.embedding(padded(words, END))
        return inputs_BTK

    def search(
        self,
        feature_D: Tensor,
        width: int,
        lengths: range,
        *tiers: Callable[[list[Beam], Tensor, Tensor, int], Iterable[Option]],
    ) -> list[Beam]:
        """The finished beam, best first. A later tier is asked only if it would be empty."""
        (hidden_NK, cell_NK), context_1K = self.begin(feature_D[None])
        live, done = [Beam()], list[Option]()
        for step in range(lengths.stop):
            log_probs_NV = self.layers.output(hidden_NK).log_softmax(1) / math.log(2)
            log_probs_NV[:, UNKNOWN] = -math.inf
            if step < lengths.start:
                log_probs_NV[:, END] = -math.inf
            if step == lengths[-1]:
                log_probs_NV[:, END + 1 :] = -math.inf
            for options in tiers:
                found = [*done, *options(live, log_probs_NV, hidden_NK, step)]
                if possible := [each for each in found if each.beam.log_prob > -math.inf]:
                    break
            best = nlargest(width, possible, key=lambda each: each.beam.score)
            done = [each for each in best if each.next_input is None]
            if not (going := [each for each in best if each.next_input is not None]):
                break
            live, parents = [each.beam for each in going], [each.parent for each in going]
            table = self.layers.embedding.weight
            inputs = [table[x] if isinstance(x, int) else x for *_, x in going if x is not None]
            state = hidden_NK[parents], cell_NK[parents]
            hidden_NK, cell_NK = self.cell(torch.stack(inputs) + context_1K, state)
        return [each.beam for each in done]

    def search_words(self, feature_D: Tensor, width: int, lengths: range) -> list[Beam]:
        def options(live: list[Beam], log_probs_NV: Tensor, hidden: Tensor, _: int) -> list[Option]:
            totals_NV = torch.tensor([[beam.log_prob] for beam in live]) + log_probs_NV
            best = totals_NV.flatten().topk(min(width, totals_NV.numel()))
            places = (divmod(at, totals_NV.shape[1]) for at in best.indices.tolist())
            return [
                after_word(live[row], row, word, total, hidden)
                for total, (row, word) in zip(best.values.tolist(), places, strict=True)
            ]

        return self.search(feature_D, width, lengths, options)


def after_word(beam: Beam, row: int, word: int, log_prob: float, hidden_NK: Tensor) -> Option:
    if word == END:
        return Option(Beam(beam.units, log_prob, beam.tokens + 1, hidden_NK[row]), row, None)
    return Option(Beam((*beam.units, (word,)), log_prob, beam.tokens + 1), row, word)


def padded(rows: Sequence[Sequence[float]], padding: float) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], True, padding)


def standardised(model: FlatLSTM | PhiLSTM, features_BD: Tensor) -> Tensor:
    standard_BD = (features_BD - model.feature_input.mean) / model.feature_input.std
    return functional.dropout(standard_BD, model.settings.feature_dropout, model.training)


class Flat:
    def __init__(self, model: FlatLSTM) -> None:
        self.model, self.decoder = model, CellDecoder(model.decoder)

    def loss(self, images: ImageBatch, captions: Sequence[Any]) -> Tensor:
        bits, _ = self.decoder.read(standardised(self.model, images.features), captions)
        return bits / sum(len(words) + 1 for words in captions)

    def beam(self, feature_D: Tensor, settings: Any) -> list[Beam]:
        lengths = range(1, self.model.settings.max_length + 1)
        return self.decoder.search_words(standardised(self.model, feature_D), settings.bs, lengths)


class Phi:
    """With the default readings of the paper."""

    def __init__(self, model: PhiLSTM) -> None:
        self.model = model
        self.phrases, self.sentences = map(
            CellDecoder, (model.phrase_decoder, model.sentence_decoder)
        )

    def loss(self, images: ImageBatch, captions: Sequence[Any]) -> Tensor:
        features_BD = standardised(self.model, images.features)
        places = [(x, y) for x, its in enumerate(captions) for y, u in enumerate(its) if len(u) > 1]
        rows, steps = map(list, zip(*places, strict=True))
        phrases = [captions[row][step] for row, step in places]
        phrase_bits, hidden = self.phrases.read(features_BD[rows], phrases)
        last_words = [[unit[-1] for unit in units] for units in captions]
        inputs_BTK = self.sentences.embed(last_words)
        inputs_BTK[rows, steps] = hidden[range(len(phrases)), list(map(len, phrases))]
        sentence_bits, hidden = self.sentences.read(features_BD, last_words, inputs_BTK)

        signs = [[1 if len(unit) > 1 else -1 for unit in units] + [-1] for units in captions]
        kappas = [[len(ys) / len(set(ys)) / ys.count(y) for y in ys] for ys in signs]
        margins_BT = padded(signs, 0) * self.model.indicator(hidden)[..., 0]
        hinge = (padded(kappas, 0) * torch.relu(1 - margins_BT)).sum()
        tokens = sum(len(each) + 1 for each in (*captions, *phrases))
        loss: Tensor = (phrase_bits + sentence_bits + hinge) / tokens
        return loss

    def beam(self, feature_D: Tensor, settings: PhiSearchSettings) -> list[Beam]:
        feature_D, longest = standardised(self.model, feature_D), self.model.settings.max_length
        lengths = range(MIN_PHRASE_LENGTH, self.model.settings.longest_phrase + 1)
        by_last_word: dict[int, list[Beam]] = {}
        for phrase in self.phrases.search_words(feature_D, settings.bp, lengths):
            alike = by_last_word.setdefault(phrase.words[-1], [])
            if not alike or phrase.score >= (settings.threshold_log2 or -math.inf):
                alike.append(phrase)

        def ways(
            live: list[Beam], log_probs_NV: Tensor, hidden: Tensor, step: int, tier: int
        ) -> Iterator[Option]:
            """At tier 1 any phrase will do where one is indicated, and at tier 2 a bare word."""
            best = log_probs_NV.topk(min(settings.bs, log_probs_NV.shape[1]))
            indicated = (self.model.indicator(hidden)[:, 0] > 0).tolist()
            rows = zip(live, best.indices.tolist(), best.values.tolist(), indicated, strict=True)
            for row, (beam, words, log_probs, wants_phrase) in enumerate(rows):
                used = {unit[-1] for unit in beam.units if len(unit) > 1}
                if tier == 1:
                    words = list(by_last_word)
                    log_probs = log_probs_NV[row, words].tolist()
                for word, log_prob in zip(words, log_probs, strict=True):
                    total = beam.log_prob + log_prob
                    if not wants_phrase or step == longest or tier == 2:
                        yield after_word(beam, row, word, total, hidden)
                    elif word not in used:
                        for x in by_last_word.get(word, ()):
                            units, tokens = (*beam.units, x.words), beam.tokens + 1 + x.tokens
                            yield Option(Beam(units, total + x.log_prob, tokens), row, x.last)

        tiers = [partial(ways, tier=tier) for tier in range(3)]
        return self.sentences.search(feature_D, settings.bs, range(1, longest + 1), *tiers)


def of(model: FlatLSTM | PhiLSTM) -> Flat | Phi:
    return Flat(model) if isinstance(model, FlatLSTM) else Phi(model)


def train_epoch(model: FlatLSTM | PhiLSTM, examples: Any, settings: Any) -> None:
    plain, weights = of(model.train()), list(model.parameters())
    optimizer = torch.optim.AdamW(weights, settings.learning_rate)
    for batch in torch.randperm(len(examples)).split(settings.batch_size):
        optimizer.zero_grad()
        plain.loss(*examples.batch(batch.tolist(), model.device)).backward()
        nn.utils.clip_grad_norm_(weights, settings.max_gradient_norm)
        optimizer.step()


@torch.no_grad()
def captions(model: FlatLSTM | PhiLSTM, images: ImageBatch, settings: Any) -> list[str]:
    plain, power = of(model.eval()), settings.length_exponent
    beams = (plain.beam(feature_D, settings) for feature_D in images.features)
    best = (max(beam, key=lambda each: each.log_prob / each.tokens**power) for beam in beams)
    return [model.vocabulary.decode(each.words) for each in best]
