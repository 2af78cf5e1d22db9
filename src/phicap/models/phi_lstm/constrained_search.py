"""Sentence search that must say given phrases: Hokamp and Liu's grid beam search, over units.

A given text may be said in any cut into words and noun phrases, with a word such as "a" before
it, or inside one of the image's own phrases. The two decoders choose. The beam has a bank for each
number of given words that are said, so that hypotheses which have not yet paid for them cannot
crowd out those which have.
Shapes: B images, N unfinished hypotheses, P units on offer, G given texts, R phrases, K width.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis, beam_search
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.models.phi_lstm.search import (
    ANY_PHRASE,
    BY_THE_PAPER,
    Candidates,
    SentenceSearch,
    SentenceState,
)
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.models.settings import CaptionOptions
from phicap.text.caption import Caption
from phicap.text.function_words import DETERMINERS
from phicap.text.vocabulary import END, UNKNOWN, Vocabulary

OPENINGS = 4


class Part(NamedTuple):
    """A unit that says the words of one given text from `start` to `end`."""

    ids: tuple[int, ...]
    spelled: tuple[str, ...]
    given: int
    start: int
    end: int


def parts_of(
    given: Sequence[str],
    phrases: PrimedDecoder,
    candidates: Candidates,
    vocabulary: Vocabulary,
    longest: int,
) -> list[list[Part]]:
    """For each image."""

    def spell(ids: Sequence[int]) -> tuple[str, ...]:
        return tuple(f"{vocabulary.decode([word])} " for word in ids)

    def of_text(at: int, openings: list[int], proposed: list[Hypothesis]) -> Iterator[Part]:
        typed = vocabulary.tokenize.typed(given[at])
        ids = vocabulary.encode("".join(vocabulary.tokenize(x)) for x in typed)
        size = len(typed)
        is_name = ids[0] == UNKNOWN and typed[0].istitle()
        openings = [] if is_name or typed[0].lower().strip() in DETERMINERS else openings
        for start in range(size):
            for end in range(start + 1, min(start + longest, size) + 1):
                yield (part := Part(ids[start:end], typed[start:end], at, start, end))
                for word in openings if start == 0 else ():
                    yield Part((word, *part.ids), (*spell([word]), *part.spelled), at, 0, end)
        for own in (tuple(phrase.ids) for phrase in proposed):
            if found := [x for x in range(len(own)) if own[x : x + size] == ids]:
                spelled = (*spell(own[: found[0]]), *typed, *spell(own[found[0] + size :]))
                yield Part(own, spelled, at, 0, size)

    first = WordSearch(phrases.decoder, OPENINGS, (1, 1)).choices(phrases.start, 0).ids.tolist()
    return [
        list(dict.fromkeys(x for at in range(len(given)) for x in of_text(at, openings, proposed)))
        for words, proposed in zip(first, candidates.proposed, strict=True)
        for openings in [[word for word in words if word not in (END, UNKNOWN)]]
    ]


def with_parts(
    candidates: Candidates, parts: list[list[Part]], decoders: Sequence[PrimedDecoder]
) -> Candidates:
    """Each image's parts, and then its kept phrases. A bare word has no phrase's tokens."""
    (phrases, sentences), kept = decoders, []
    owned = [(image, part.ids) for image, each in enumerate(parts) for part in each]
    forced, words = iter(_forced(phrases, owned)), sentences.decoder.embeddings
    for each, own in zip(parts, candidates.kept, strict=True):
        units = islice(forced, len(each))
        bare = (x if len(x.ids) > 1 else Hypothesis(x.ids, 0, 0, words[x.ids[0]]) for x in units)
        kept.append([*bare, *own])
    return Candidates.of(candidates.proposed, kept, [[x.spelled for x in each] for each in parts])


def _forced(phrases: PrimedDecoder, owned: list[tuple[int, tuple[int, ...]]]) -> list[Hypothesis]:
    """Each image's given words, as if the phrase decoder had proposed them."""
    decoder, state, found = phrases.decoder, phrases.start, [Hypothesis([], 0, 0)] * len(owned)
    live, tensor = [(at, image) for at, (image, _) in enumerate(owned)], state.images.new_tensor
    for step in count():
        rows, words = [row for _, row in live], [(*owned[at][1], END)[step] for at, _ in live]
        log_probs = decoder.log2_probs(state.hidden)[rows, words].tolist()
        for (at, row), log_prob in zip(live, log_probs, strict=True):
            total = found[at].log_prob + log_prob
            found[at] = Hypothesis(list(owned[at][1]), total, step + 1, state.hidden[row])
        if not (going := [x for x, word in enumerate(words) if word != END]):
            break
        state = decoder.advance(
            state, tensor(rows)[going], decoder.embeddings, tensor(words)[going]
        )
        live = [(live[x][0], row) for row, x in enumerate(going)]
    return found


class ConstrainedState(NamedTuple):
    sentence: SentenceState
    said_NG: Tensor
    """How many words of each given text."""


class ConstrainedSearch:
    def __init__(
        self,
        decoders: Sequence[PrimedDecoder],
        model: PhiSettings,
        options: CaptionOptions[PhiSearchSettings],
        vocabulary: Vocabulary,
    ) -> None:
        (phrases, sentences), longest = decoders, model.longest_phrase
        own = Candidates.generate(phrases, options, longest, vocabulary)
        parts = parts_of(options.include, phrases, own, vocabulary, longest)
        candidates = with_parts(own, parts, decoders)
        self.search = SentenceSearch(
            sentences, candidates, options.search, model.max_length, vocabulary
        )
        places = self.search.places_P
        # For the image's own phrases, which say nothing given, and for padding.
        spans = [[part[2:] for part in each] + [(0, 0, 0)] * len(places) for each in parts]
        table_BP3 = places.new_tensor([each[: len(places)] for each in spans])
        self.given_BP, self.starts_BP, self.ends_BP = table_BP3.unbind(2)
        sizes = {part.given: part.end for part in sorted(parts[0], key=lambda part: part.end)}
        self.sizes_G = places.new_tensor([sizes[at] for at in range(len(sizes))])

    def captions(self) -> list[Iterator[Caption]]:
        search, settings = self.search, self.search.settings
        state, is_part_BP = search.start, self.ends_BP > 0
        # The given phrases take the place of the image's own that they would repeat.
        is_whole_BP = (self.ends_BP == self.sizes_G[self.given_BP]) & is_part_BP
        banned_BP = is_part_BP | (search.banned_after_BPP & is_whole_BP[:, :, None]).any(1)
        said_BG = self.sizes_G.new_zeros(len(banned_BP), len(self.sizes_G))
        start = ConstrainedState(state._replace(banned_NP=banned_BP), said_BG)
        banks = int(self.sizes_G.sum()) + 1
        # By the mean, sentences would ramble to thin out what the given words cost.
        return search.captions(beam_search(self, start, len(said_BG), settings.bs, "sum", banks))

    def choices(self, state: ConstrainedState, step: int) -> Choices:
        search, decoder, said_NG = self.search, state.sentence.decoder, state.said_NG
        free, images_N = search.choices(state.sentence, step), decoder.images
        unsaid_NG, banks_N1 = said_NG < self.sizes_G, said_NG.sum(1, keepdim=True)
        amid_N1 = (unsaid_NG & (said_NG > 0)).any(1, keepdim=True)
        too_soon = (free.ids == END) & unsaid_NG.any(1, keepdim=True)
        log_probs = free.log_probs.masked_fill(amid_N1 | too_soon, IMPOSSIBLE)
        banks = banks_N1.expand_as(free.ids)
        if free.tiers is None:  # At the length limit.
            return free._replace(log_probs=log_probs, banks=banks)

        starts_NP, ends_NP = self.starts_BP[images_N], self.ends_BP[images_N]
        last_words_NP = (candidates := search.candidates).last_words_BP[images_N]
        _, last_word_NP = search.words.choices_and(decoder, step, last_words_NP)
        is_next_NP = (ends_NP > 0) & (starts_NP == said_NG.gather(1, self.given_BP[images_N]))
        is_next_NP &= (starts_NP > 0) | ~amid_N1
        is_phrase_NP = candidates.tokens_BP[images_N] > 0
        fits_NP = is_phrase_NP == (search.indicator(decoder.hidden) > 0)

        def for_parts(values_NC: Tensor, parts_NP: Tensor) -> Tensor:
            words, phrases = values_NC.tensor_split([-parts_NP.shape[1]], dim=1)
            return torch.cat([words, torch.where(is_next_NP, parts_NP, phrases)], dim=1)

        return free._replace(
            log_probs=for_parts(log_probs, last_word_NP + candidates.log_probs_BP[images_N]),
            tiers=for_parts(free.tiers, torch.where(fits_NP, BY_THE_PAPER, ANY_PHRASE)),
            banks=for_parts(banks, banks_N1 + ends_NP - starts_NP),
        )

    def advance(self, state: ConstrainedState, rows: Tensor, ids: Tensor) -> ConstrainedState:
        sentence = self.search.advance(state.sentence, rows, ids)
        places_N = ids - self.search.first_phrase_id
        at = sentence.decoder.images, places_N.clamp(min=0)
        words_N = (self.ends_BP[at] - self.starts_BP[at]) * (places_N >= 0)
        said_NG = state.said_NG[rows].scatter_add(1, self.given_BP[at][:, None], words_N[:, None])
        return ConstrainedState(sentence, said_NG)
