"""Sentence search that must say given phrases: Hokamp and Liu's grid beam search, over units.

A given text may be said in any cut into words and noun phrases, with a word such as "a" before
it, or inside one of the image's own phrases. The two decoders choose. The beam has a bank for each
number of given words that are said, so that hypotheses which have not yet paid for them cannot
crowd out those which have.
Shapes: B images, N unfinished hypotheses, P units on offer, G given texts, R phrases, K width.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis, beam_search
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.models.phi_lstm.candidates import Candidates, with_vectors
from phicap.models.phi_lstm.search import (
    ANY_PHRASE,
    BY_THE_PAPER,
    SentenceSearch,
    SentenceState,
)
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.models.phi_lstm.word_indicator import log2_prob_of_kind
from phicap.models.settings import CaptionOptions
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
    """Returns, for each image, every unit in which some of the given words could be said."""

    def spell(ids: Sequence[int]) -> tuple[str, ...]:
        return tuple(f"{vocabulary.decode([word])} " for word in ids)

    def of_text(number: int, openings: list[int], proposed: list[Hypothesis]) -> Iterator[Part]:
        typed = vocabulary.tokenize.typed(given[number])
        ids = vocabulary.encode("".join(vocabulary.tokenize(word)) for word in typed)
        size = len(typed)
        is_name = ids[0] == UNKNOWN and typed[0].istitle()
        if is_name or typed[0].lower().strip() in DETERMINERS:
            openings = []
        for start in range(size):
            for end in range(start + 1, min(start + longest, size) + 1):
                part = Part(ids[start:end], typed[start:end], number, start, end)
                yield part
                for word in openings if start == 0 else ():
                    yield Part((word, *part.ids), (*spell([word]), *part.spelled), number, 0, end)
        for phrase in proposed:
            words = tuple(phrase.ids)
            places = [place for place in range(len(words)) if words[place : place + size] == ids]
            if places:
                spelled = (*spell(words[: places[0]]), *typed, *spell(words[places[0] + size :]))
                yield Part(words, spelled, number, 0, size)

    first_words = WordSearch(phrases.decoder, OPENINGS, (1, 1)).choices(phrases.start, 0).ids
    parts = []
    for words, proposed in zip(first_words.tolist(), candidates.proposed, strict=True):
        openings = [word for word in words if word not in (END, UNKNOWN)]
        found = (of_text(number, openings, proposed) for number in range(len(given)))
        parts.append(list(dict.fromkeys(chain(*found))))
    return parts


def with_parts(
    candidates: Candidates, parts: list[list[Part]], decoders: Sequence[PrimedDecoder]
) -> Candidates:
    """Puts each image's parts before its kept phrases."""
    phrases, sentences = decoders
    embeddings = sentences.decoder.embeddings

    def as_unit(found: Hypothesis) -> Hypothesis:
        """A bare word enters the sentence as its embedding, and has no phrase's tokens."""
        is_phrase = len(found.ids) > 1
        return found if is_phrase else Hypothesis(found.ids, 0, 0, embeddings[found.ids[0]])

    forced = with_vectors(phrases, _forced(phrases, parts))
    kept = [
        [*map(as_unit, units), *own_phrases]
        for units, own_phrases in zip(forced, candidates.kept, strict=True)
    ]
    spelled = [[part.spelled for part in image_parts] for image_parts in parts]
    return Candidates.of(candidates.proposed, kept, spelled)


def _forced(phrases: PrimedDecoder, parts: list[list[Part]]) -> list[list[Hypothesis]]:
    """Scores each image's parts as if the phrase decoder had proposed them."""
    decoder = phrases.decoder
    state = phrases.start
    sequences = [part.ids for image_parts in parts for part in image_parts]
    found = [Hypothesis([], 0, 0)] * len(sequences)
    # These are the sequences that have not ended, and each one's row in `state`.
    live = list(range(len(sequences)))
    rows = [image for image, image_parts in enumerate(parts) for _ in image_parts]
    for step in count():
        words = [(*sequences[number], END)[step] for number in live]
        log_probs = decoder.log2_probs(state.hidden)[rows, words].tolist()
        for number, row, log_prob in zip(live, rows, log_probs, strict=True):
            total = found[number].log_prob + log_prob
            found[number] = Hypothesis(list(sequences[number]), total, step + 1, state.hidden[row])
        going_on = [place for place, word in enumerate(words) if word != END]
        if not going_on:
            break
        parents = state.images.new_tensor(rows)[going_on]
        inputs = state.images.new_tensor(words)[going_on]
        state = decoder.advance(state, parents, decoder.embeddings, inputs)
        live = [live[place] for place in going_on]
        rows = list(range(len(live)))
    remaining = iter(found)
    return [list(islice(remaining, len(image_parts))) for image_parts in parts]


class ConstrainedState(NamedTuple):
    sentence: SentenceState
    said_NG: Tensor
    """This counts the words of each given text that a hypothesis has said."""


class ConstrainedSearch:
    def __init__(self, search: SentenceSearch, parts: list[list[Part]]) -> None:
        self.search = search
        self.candidates = search.candidates
        places = search.places_P
        # The image's own phrases say nothing that was given, and neither does padding.
        padding = [(0, 0, 0)] * len(places)
        spans = [[part[2:] for part in image_parts] + padding for image_parts in parts]
        table_BP3 = places.new_tensor([image_spans[: len(places)] for image_spans in spans])
        self.given_BP, self.starts_BP, self.ends_BP = table_BP3.unbind(2)
        sizes = {part.given: part.end for part in sorted(parts[0], key=lambda part: part.end)}
        self.sizes_G = places.new_tensor([sizes[number] for number in range(len(sizes))])

    @classmethod
    def of(
        cls,
        decoders: Sequence[PrimedDecoder],
        model: PhiSettings,
        options: CaptionOptions[PhiSearchSettings],
        vocabulary: Vocabulary,
    ) -> "ConstrainedSearch":
        phrases, sentences = decoders
        own = Candidates.generate(phrases, options, model.longest_phrase, vocabulary)
        parts = parts_of(options.include, phrases, own, vocabulary, model.longest_phrase)
        candidates = with_parts(own, parts, decoders)
        search = SentenceSearch(sentences, candidates, options.search, model.max_length, vocabulary)
        return cls(search, parts)

    def beams(self) -> list[list[Hypothesis]]:
        search = self.search
        is_part_BP = self.ends_BP > 0
        # The given phrases take the place of the image's own that they would repeat.
        is_whole_BP = (self.ends_BP == self.sizes_G[self.given_BP]) & is_part_BP
        banned_BP = is_part_BP | (search.banned_after_BPP & is_whole_BP[:, :, None]).any(1)
        said_BG = self.sizes_G.new_zeros(len(banned_BP), len(self.sizes_G))
        start = ConstrainedState(search.start._replace(banned_NP=banned_BP), said_BG)
        banks = int(self.sizes_G.sum()) + 1
        # By the mean, sentences would ramble to thin out what the given words cost.
        return beam_search(self, start, len(said_BG), search.settings.bs, "sum", banks)

    def choices(self, state: ConstrainedState, step: int) -> Choices:
        search = self.search
        candidates = self.candidates
        decoder = state.sentence.decoder
        images_N = decoder.images
        said_NG = state.said_NG
        free = search.choices(state.sentence, step)
        unsaid_NG = said_NG < self.sizes_G
        banks_N1 = said_NG.sum(1, keepdim=True)
        amid_N1 = (unsaid_NG & (said_NG > 0)).any(1, keepdim=True)
        too_soon = (free.ids == END) & unsaid_NG.any(1, keepdim=True)
        log_probs = free.log_probs.masked_fill(amid_N1 | too_soon, IMPOSSIBLE)
        banks = banks_N1.expand_as(free.ids)
        if free.tiers is None:  # The sentences have reached the length limit.
            return free._replace(log_probs=log_probs, banks=banks)

        starts_NP, ends_NP = self.starts_BP[images_N], self.ends_BP[images_N]
        last_words_NP = candidates.last_words_BP[images_N]
        _, last_word_NP = search.words.choices_and(decoder, step, last_words_NP)
        is_next_NP = (ends_NP > 0) & (starts_NP == said_NG.gather(1, self.given_BP[images_N]))
        is_next_NP &= (starts_NP > 0) | ~amid_N1
        is_phrase_NP = candidates.tokens_BP[images_N] > 0
        if search.word_indicator:
            log_odds_NP = search.word_indicator(decoder.hidden, last_words_NP)
            last_word_NP += log2_prob_of_kind(log_odds_NP, is_phrase_NP)
            fits_NP = torch.ones_like(is_phrase_NP)
        else:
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
