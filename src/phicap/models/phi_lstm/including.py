"""Sentence search that must say given phrases: Hokamp and Liu's grid beam search, over units.

A given text may be said in any cut into words and noun phrases, with a word such as "a" before
it, or inside one of the image's own phrases. The two decoders choose. The beam has a bank for each
number of given words that are said, so that hypotheses which have not yet paid for them cannot
crowd out those which have.
Shapes: B images, N unfinished hypotheses, P units on offer, G given texts, R phrases, K width.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.layers.decoder import Decoder
from phicap.layers.word_search import WordSearch
from phicap.layers.writer import Seen
from phicap.models.phi_lstm.candidates import Candidates, encode_phrases
from phicap.models.phi_lstm.sentence_search import (
    ANY_PHRASE,
    BY_THE_PAPER,
    SentenceSearch,
    SentenceState,
)
from phicap.search.beam import IMPOSSIBLE, Choices, Hypothesis, beam_search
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
    decoder: Decoder,
    seen: Seen,
    candidates: Candidates,
    vocabulary: Vocabulary,
    longest: int,
) -> list[list[Part]]:
    """For each image. `decoder` is the phrase decoder."""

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

    first = WordSearch(decoder, OPENINGS, 1, 1).choices(decoder.begin(seen), 0).ids.tolist()
    return [
        list(dict.fromkeys(x for at in range(len(given)) for x in of_text(at, openings, proposed)))
        for words, proposed in zip(first, candidates.proposed, strict=True)
        for openings in [[word for word in words if word not in (END, UNKNOWN)]]
    ]


def with_parts(
    candidates: Candidates,
    parts: list[list[Part]],
    decoders: tuple[Decoder, Decoder],
    seen: Seen,
) -> Candidates:
    """Each image's parts, and then its kept phrases. A bare word has no phrase's tokens."""
    (phrase_decoder, sentence_decoder), kept, vectors = decoders, [], []
    for image, (its, own) in enumerate(zip(parts, candidates.kept, strict=True)):
        phrases, alone = [part.ids for part in its], seen[image : image + 1]
        hidden, vectors_RK = encode_phrases(phrase_decoder, alone, phrases, [0] * len(its))
        targets = phrase_decoder.targets(phrases)
        log_probs = phrase_decoder.log2_probs_after(hidden).gather(1, targets[:, None])
        units = []
        for at, steps in enumerate(log_probs.split([len(ids) + 1 for ids in phrases])):
            if len(ids := list(phrases[at])) > 1:
                units.append(Hypothesis(ids, float(steps.sum()), len(steps)))
            else:
                units.append(Hypothesis(ids, 0, 0))
                vectors_RK[at] = sentence_decoder.embedding.weight[ids[0]]
        kept.append(units + own)
        vectors += [vectors_RK, candidates.vectors_BPK[image, : len(own)]]
    spelled = [[part.spelled for part in its] for its in parts]
    return Candidates.of(candidates.proposed, kept, torch.cat(vectors), spelled)


class IncludingState(NamedTuple):
    sentence: SentenceState
    said_NG: Tensor
    """How many words of each given text."""


class IncludingSearch:
    def __init__(self, search: SentenceSearch, parts: list[list[Part]]) -> None:
        """`search` has the candidates that `with_parts` made."""
        self.search, places = search, search.places_P
        # For the image's own phrases, which say nothing given, and for padding.
        spans = [[part[2:] for part in its] + [(0, 0, 0)] * len(places) for its in parts]
        table_BP3 = places.new_tensor([its[: len(places)] for its in spans])
        self.given_BP, self.starts_BP, self.ends_BP = table_BP3.unbind(2)
        sizes = {part.given: part.end for part in sorted(parts[0], key=lambda part: part.end)}
        self.sizes_G = places.new_tensor([sizes[at] for at in range(len(sizes))])

    def beams(self, seen: Seen) -> list[list[Hypothesis]]:
        search, settings = self.search, self.search.settings
        state, is_part_BP = search.begin(seen), self.ends_BP > 0
        # The given phrases take the place of the image's own that they would repeat.
        is_whole_BP = (self.ends_BP == self.sizes_G[self.given_BP]) & is_part_BP
        banned_BP = is_part_BP | (search.banned_after_BPP & is_whole_BP[:, :, None]).any(1)
        said_BG = self.sizes_G.new_zeros(len(seen), len(self.sizes_G))
        start = IncludingState(state._replace(banned_NP=banned_BP), said_BG)
        banks = int(self.sizes_G.sum()) + 1
        # By the mean, sentences would ramble to thin out what the given words cost.
        return beam_search(self, start, len(said_BG), settings.bs, "sum", banks)

    def choices(self, state: IncludingState, step: int) -> Choices:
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

        def for_parts(values_NC: Tensor, theirs_NP: Tensor) -> Tensor:
            words, phrases = values_NC.tensor_split([-theirs_NP.shape[1]], dim=1)
            return torch.cat([words, torch.where(is_next_NP, theirs_NP, phrases)], dim=1)

        return free._replace(
            log_probs=for_parts(log_probs, last_word_NP + candidates.log_probs_BP[images_N]),
            tiers=for_parts(free.tiers, torch.where(fits_NP, BY_THE_PAPER, ANY_PHRASE)),
            banks=for_parts(banks, banks_N1 + ends_NP - starts_NP),
        )

    def advance(self, state: IncludingState, rows: Tensor, ids: Tensor) -> IncludingState:
        sentence = self.search.advance(state.sentence, rows, ids)
        places_N = ids - self.search.first_phrase_id
        at = sentence.decoder.images, places_N.clamp(min=0)
        words_N = (self.ends_BP[at] - self.starts_BP[at]) * (places_N >= 0)
        said_NG = state.said_NG[rows].scatter_add(1, self.given_BP[at][:, None], words_N[:, None])
        return IncludingState(sentence, said_NG)
