"""The second stage of search: sentences woven from the candidate phrases (paper, section IV).

A choice's id is a word's id, or the vocabulary's size plus a phrase's place among those kept.
Shapes: N unfinished hypotheses, P kept phrases, C likeliest words, V vocabulary.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.layers.word_search import WordSearch
from phicap.layers.writer import Seen, Writer, WriterState
from phicap.models.phi_lstm.candidates import Candidates
from phicap.models.phi_lstm.repeats import banned_after
from phicap.models.phi_lstm.settings import PhiSearchSettings
from phicap.search.beam import IMPOSSIBLE, Choices, Hypothesis, beam_search, best_first
from phicap.text.caption import Caption, Phrase
from phicap.text.function_words import DETERMINERS, FUNCTION_WORDS
from phicap.text.vocabulary import Vocabulary

# Where a phrase is indicated, the paper takes those that end in one of the likeliest words.
# If that would leave an image with no hypothesis, any phrase will do, and at last a bare word.
BY_THE_PAPER, ANY_PHRASE, BARE_WORD = range(3)


class SentenceState(NamedTuple):
    decoder: WriterState
    banned_NP: Tensor


class SentenceSearch:
    def __init__(
        self,
        decoder: Writer,
        indicator: Callable[[Tensor], Tensor],
        candidates: Candidates,
        settings: PhiSearchSettings,
        max_length: int,
        vocabulary: Vocabulary,
    ) -> None:
        self.vocabulary = vocabulary
        self.decoder = decoder
        self.indicator = indicator
        self.candidates = candidates
        self.settings = settings
        self.words = WordSearch(decoder, settings.bs, 1, max_length)
        self.first_phrase_id = decoder.embedding.num_embeddings
        self.places_P = torch.arange(
            candidates.tokens_BP.shape[1], device=candidates.tokens_BP.device
        )
        self.inputs = torch.cat([decoder.embedding.weight, candidates.vectors_BPK.flatten(0, 1)])
        self.banned_after_BPP = banned_after(candidates, settings.ban_repeated, vocabulary)
        # A determiner is left out: it would only begin the phrase that is indicated.
        known = filter(vocabulary.__contains__, FUNCTION_WORDS - DETERMINERS)
        self.function_words = decoder.ids([vocabulary.encode(known)])

    def begin(self, seen: Seen) -> SentenceState:
        banned = torch.zeros_like(self.candidates.tokens_BP, dtype=torch.bool)
        return SentenceState(self.decoder.begin(seen), banned)

    def beams(self, seen: Seen) -> list[list[Hypothesis]]:
        state, settings = self.begin(seen), self.settings
        return beam_search(self, state, len(seen), settings.bs, settings.prune_by)

    def choices(self, state: SentenceState, step: int) -> Choices:
        images_N = state.decoder.images
        last_words_NP = self.candidates.last_words_BP[images_N]
        words, last_word_NP = self.words.choices_and(state.decoder, step, last_words_NP)
        if step >= self.words.max_length:
            return words
        indicated_N1 = self.indicator(state.decoder.hidden) > 0

        # Equation 16 scores a phrase's last word twice, once by each decoder.
        phrase_NP = last_word_NP + self.candidates.log_probs_BP[images_N]
        phrase_NP.masked_fill_(state.banned_NP | ~indicated_N1, IMPOSSIBLE)
        phrase_tiers = torch.where(
            last_word_NP >= words.log_probs[:, -1:], BY_THE_PAPER, ANY_PHRASE
        )
        word_tiers = torch.where(indicated_N1, BARE_WORD, BY_THE_PAPER).expand_as(words.ids)
        if self.settings.keep_function_words:
            # The indicator does not know which word comes. After "in" it always expects a phrase,
            # and "front" would never follow.
            word_tiers = word_tiers.where(~torch.isin(words.ids, self.function_words), BY_THE_PAPER)
        if self.settings.keep_bare_words:
            last_words_N1P = last_words_NP[:, None]
            offered_N1P = (phrase_NP > IMPOSSIBLE)[:, None]
            ends_one_NC = ((words.ids[:, :, None] == last_words_N1P) & offered_N1P).any(dim=2)
            word_tiers = word_tiers.where(ends_one_NC, BY_THE_PAPER)
        return Choices(
            torch.cat([words.ids, (self.first_phrase_id + self.places_P).expand_as(phrase_NP)], 1),
            torch.cat([words.log_probs, phrase_NP], 1),
            1 + torch.cat([torch.zeros_like(words.ids), self.candidates.tokens_BP[images_N]], 1),
            torch.cat([word_tiers, phrase_tiers], 1),
        )

    def advance(self, state: SentenceState, rows: Tensor, ids: Tensor) -> SentenceState:
        images_N, banned_NP = state.decoder.images[rows], state.banned_NP[rows]
        is_phrase_N1 = (ids >= self.first_phrase_id)[:, None]
        places_N = (ids - self.first_phrase_id).clamp(min=0)
        banned_NP |= is_phrase_N1 & self.banned_after_BPP[images_N, places_N]
        inputs_N = ids + is_phrase_N1[:, 0] * images_N * len(self.places_P)
        decoder_state = self.decoder.branch(state.decoder, rows, self.inputs, inputs_N)
        return SentenceState(decoder_state, banned_NP)

    def captions(self, image: int, beam: list[Hypothesis]) -> Iterator[Caption]:
        offered = {tuple(phrase.ids) for phrase in self.candidates.kept[image]}
        proposed = [
            Phrase(self.vocabulary.decode(x.ids), x.score, tuple(x.ids) in offered, False)
            for x in self.candidates.proposed[image]
        ]
        for sentence in best_first(beam, self.settings.length_exponent):
            yield self._caption(image, sentence, proposed)

    def _caption(self, image: int, sentence: Hypothesis, proposed: list[Phrase]) -> Caption:
        vocabulary = self.vocabulary
        kept, typed = self.candidates.kept[image], self.candidates.spelled[image]
        units, used = [], []
        for choice in sentence.ids:
            place = choice - self.first_phrase_id
            ids = kept[place].ids if place >= 0 else [choice]
            is_typed = 0 <= place < len(typed)
            units.append(typed[place] if is_typed else [f"{vocabulary.decode([x])} " for x in ids])
            if len(ids) > 1:
                used.append(Phrase("".join(units[-1]).strip(), kept[place].score, True, True))

        candidates = {phrase.text: phrase for phrase in used}
        for phrase in proposed:
            candidates.setdefault(phrase.text, phrase)
        return Caption(
            text="".join(word for unit in units for word in unit).strip(),
            score=sentence.score,
            sentence="".join(unit[-1] for unit in units).strip(),
            phrases=tuple(used),
            candidates=tuple(sorted(candidates.values(), key=lambda phrase: -phrase.score)),
        )
