"""The phrases that the regression swell can propose, and how it chooses among them.

A phrase is judged by its terms, which are its content words and its pairs of neighbouring words.
So a rare phrase can be chosen on the evidence of its common words.
Shapes: B images, T terms, P phrases, C candidates, L terms or words of one phrase.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from phicap.chunking.pair import Pair
from phicap.text.function_words import AUXILIARIES, is_content_word

LEAST_IMAGES = 2  # A phrase that only one photo has would tell the shrink that photo's caption.
LEAST_SHARE = 0.002  # A share may be 0, which has no logarithm.
BONUS_PER_TERM = 0.2  # Without it, the shortest phrases would always win.
REPEAT_COST = 0.25  # A phrase pays this for each earlier use of its content words, on average.
CANDIDATES_PER_REGION = 20
OPEN_A_CLAUSE = frozenset("and while as of".split())  # The last is for "a close up of a dog".
Things = tuple[str, ...]
"""These are the noun phrases within a phrase. Its box lies around theirs."""


def terms_of(words: Sequence[str]) -> list[str]:
    words = [word for word in words if word not in AUXILIARIES]
    pairs = [pair for pair in pairwise(words) if any(map(is_content_word, pair))]
    return [*filter(is_content_word, words), *map(" ".join, pairs)]


def long_phrases(pair: Pair, max_length: int) -> Iterator[tuple[str, Things]]:
    """Yields each noun phrase alone, and with what follows it, as far as the next noun phrase.

    "a man is riding a horse" gives "a man", "a man riding", "a man riding a horse" and "a horse".
    A noun phrase that is no subject takes no verb, so "a man in a hat riding" gives no
    "a hat riding".
    """
    units = [unit for unit in pair.units if len(unit) > 1 or unit[0] not in AUXILIARIES]
    for start, first in enumerate(units):
        is_bare_subject = start == 0 and is_content_word(first[0])
        if not (is_bare_subject or (len(first) > 1 and any(map(is_content_word, first)))):
            continue
        words: list[str] = []
        things: Things = ()
        takes_verb = _may_be_subject(units, start)
        for unit in units[start:]:
            if words and not takes_verb and _is_active_verb(unit):
                break
            words += unit
            if len(words) > max_length or len(things) == 2:
                break
            if len(unit) > 1 or not things:
                things += (" ".join(unit),)
            if len(words) > 1 and is_content_word(unit[-1]):
                yield " ".join(words), things


def _may_be_subject(units: Sequence[Sequence[str]], place: int) -> bool:
    """Says whether a noun phrase is the first of its clause."""
    if place and units[place - 1][-1] in OPEN_A_CLAUSE:
        return True
    return not any(is_content_word(unit[-1]) for unit in units[:place])


def _is_active_verb(unit: Sequence[str]) -> bool:
    """A word that stands between noun phrases is taken for a verb by its ending."""
    return len(unit) == 1 and is_content_word(unit[0]) and unit[0].endswith(("ing", "s"))


class Counted(NamedTuple):
    things: dict[str, Sequence[str]]
    """These are the commonest phrases, each with the noun phrases within it."""
    barely_listed: set[str]
    """With one image fewer, each of these would not have been among them."""


def commonest_phrases(images: Iterable[Sequence[Pair]], most: int, max_length: int) -> Counted:
    """Returns the phrases that the captions of most images have."""
    counts: Counter[str] = Counter()
    things: dict[str, Things] = {}
    for pairs in images:
        found = phrases_of_image(pairs, max_length)
        counts.update(found.keys())
        things.update(found)
    kept = [text for text, count in counts.most_common(most) if count >= LEAST_IMAGES]
    barely_listed = {text for text in kept if counts[text] == counts[kept[-1]]}
    return Counted({text: things[text] for text in kept}, barely_listed)


def phrases_of_image(pairs: Sequence[Pair], max_length: int) -> dict[str, Things]:
    return dict(chain.from_iterable(long_phrases(pair, max_length) for pair in pairs))


class Chosen(NamedTuple):
    phrases_BR: Tensor
    """Each image has R places in the list of phrases, the most salient first."""
    confidences_BR: Tensor
    """A confidence of 0 says that no phrase was left."""


class PhraseList:
    def __init__(self, things: Mapping[str, Sequence[str]]) -> None:
        """`things` has the noun phrases within each phrase."""
        self.things = things
        self.texts = list(things)
        self.terms: dict[str, int] = {}
        ids = []
        for text in self.texts:
            terms = terms_of(text.split())
            ids.append([self.terms.setdefault(term, len(self.terms)) for term in terms])
        self._padding = len(self.terms)
        self._terms_PL = self._padded(ids)
        self._counts_P = torch.tensor(list(map(len, ids)))
        content_words = (filter(is_content_word, text.split()) for text in self.texts)
        self._words_PL = self._padded(map(self._ids, content_words))

    def shares(self, pairs: Sequence[Pair]) -> dict[int, float]:
        """Returns, for the terms of one image's captions, the share of them that has each."""
        counts: Counter[int] = Counter()
        for pair in pairs:
            counts.update(set(self._ids(terms_of(pair.tokens))))
        return {term: count / len(pairs) for term, count in counts.items()}

    def choose(self, shares_BT: Tensor, count: int, barred: Sequence[Sequence[int]] = ()) -> Chosen:
        """Takes the best phrases one by one, and passes over those that say little that is new.

        A phrase's confidence is the geometric mean of its terms' predicted shares.
        `barred` has, for each image, the places of phrases that it must not get.
        """
        logs_TB = functional.pad(shares_BT.clamp(LEAST_SHARE, 1).log(), (0, 1)).T.contiguous()
        means_BP = functional.embedding_bag(self._terms_PL, logs_TB, padding_idx=self._padding).T
        candidates = min(CANDIDATES_PER_REGION * count, len(self.texts))
        for image, places in enumerate(barred):
            means_BP[image, list(places)] = -torch.inf
        scores_BC, phrases_BC = (means_BP + BONUS_PER_TERM * self._counts_P).topk(candidates)

        words_BCL = self._words_PL[phrases_BC]
        lengths_BC = (words_BCL != self._padding).sum(2)
        uses_BT = torch.zeros(len(shares_BT), self._padding + 1)
        images_B = torch.arange(len(shares_BT))
        taken = []
        is_left = []
        for _ in range(min(count, candidates)):
            repeats_BC = uses_BT.gather(1, words_BCL.flatten(1)).view_as(words_BCL).sum(2)
            best_B = (scores_BC - REPEAT_COST * repeats_BC / lengths_BC).argmax(1)
            taken.append(phrases_BC[images_B, best_B])
            is_left.append(scores_BC[images_B, best_B].isfinite())
            scores_BC[images_B, best_B] = -torch.inf
            uses_BT[images_B[:, None], words_BCL[images_B, best_B]] += 1
            uses_BT[:, self._padding] = 0
        taken_BR = torch.stack(taken, dim=1)
        confidences_BR = means_BP.gather(1, taken_BR).exp() * torch.stack(is_left, dim=1)
        return Chosen(taken_BR, confidences_BR)

    def _ids(self, terms: Iterable[str]) -> list[int]:
        return [self.terms[term] for term in terms if term in self.terms]

    def _padded(self, ids: Iterable[list[int]]) -> Tensor:
        rows = [torch.tensor(row) for row in ids]
        return pad_sequence(rows, batch_first=True, padding_value=self._padding)
