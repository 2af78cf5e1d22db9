"""Search (section IV): first each image's candidate phrases, then sentences woven from them.

A choice's id is a word's id, or the vocabulary's size plus a phrase's place among those kept.
Shapes: B images, N unfinished hypotheses, P kept phrases, R all images' phrases, C likeliest words.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from phicap.chunking.pair import Units
from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.models.phi_lstm.repeats import banned_after, lacks_a_noun, repeats_a_noun
from phicap.models.phi_lstm.settings import MIN_PHRASE_LENGTH, PhiSearchSettings, PhiSettings
from phicap.models.settings import CaptionOptions
from phicap.nn.step_decoder import DecoderState
from phicap.text.caption import Caption, Phrase
from phicap.text.function_words import DETERMINERS, FUNCTION_WORDS
from phicap.text.vocabulary import END, Vocabulary

# Where a phrase is indicated, the paper takes those that end in one of the likeliest words.
# If that would leave an image with no hypothesis, any phrase will do, and at last a bare word.
BY_THE_PAPER, ANY_PHRASE, BARE_WORD = range(3)
Spellings = Sequence[Sequence[tuple[str, ...]]]


def propose_phrases(
    phrases: PrimedDecoder, search: PhiSearchSettings, max_length: int
) -> list[list[Hypothesis]]:
    """Best first by their score, Eq. 15. Each comes with its last hidden state: z of Eq. 9."""
    lengths = MIN_PHRASE_LENGTH, max_length
    words = WordSearch(phrases.decoder, search.bp, lengths, keeps_hidden=True)
    return words.run(phrases.start, search.prune_by)


def above_threshold(phrases: list[Hypothesis], threshold: float | None) -> list[Hypothesis]:
    """Of `phrases`, best first: the best for each last word, and all that score T or more."""
    kept, last_words = [], set()
    for phrase in phrases:
        if phrase.ids[-1] not in last_words or threshold is None or phrase.score >= threshold:
            kept.append(phrase)
            last_words.add(phrase.ids[-1])
    return kept


@dataclass(frozen=True)
class Candidates:
    """The tensors hold the kept phrases, padded with impossible ones."""

    proposed: list[list[Hypothesis]]
    kept: list[list[Hypothesis]]
    vectors_BPK: Tensor
    last_words_BP: Tensor
    log_probs_BP: Tensor
    tokens_BP: Tensor
    spelled: Spellings
    """The words of each image's first kept units, where the user typed them."""

    @classmethod
    def generate(
        cls,
        phrases: PrimedDecoder,
        options: CaptionOptions[PhiSearchSettings],
        max_length: int,
        vocabulary: Vocabulary,
    ) -> "Candidates":
        proposed, kept = propose_phrases(phrases, options.search, max_length), []
        for image, found in enumerate(proposed):
            if options.supports:
                supports = options.supports(image, [vocabulary.decode(x.ids) for x in found])
                least = min(options.search.check_threshold, max(supports))  # One always stays.
                found = [x for x, y in zip(found, supports, strict=True) if y >= least]
            kept.append(above_threshold(found, options.search.threshold_log2))
        return cls.of(proposed, kept, [[]] * len(kept))

    @classmethod
    def of(
        cls, proposed: list[list[Hypothesis]], kept: list[list[Hypothesis]], spelled: Spellings
    ) -> "Candidates":
        phrases = [phrase for image_phrases in kept for phrase in image_phrases]
        vectors_RK = torch.stack([x.hidden for x in phrases if x.hidden is not None])

        def by_image(values: Tensor | Sequence[float], padding: float) -> Tensor:
            values_R = torch.as_tensor(values, device=vectors_RK.device)
            rows = list(values_R.split_with_sizes([len(image_phrases) for image_phrases in kept]))
            return pad_sequence(rows, batch_first=True, padding_value=padding)

        return cls(
            proposed,
            kept,
            by_image(vectors_RK, 0),
            by_image([phrase.ids[-1] for phrase in phrases], END),
            by_image([phrase.log_prob for phrase in phrases], IMPOSSIBLE),
            by_image([phrase.tokens for phrase in phrases], 0),
            spelled,
        )


def _ends_a_phrase(words_NC: Tensor, last_words_NP: Tensor, log_probs_NP: Tensor) -> Tensor:
    """Says of each word whether it is the last of a phrase that its hypothesis may take."""
    is_offered_N1P = (log_probs_NP > IMPOSSIBLE)[:, None]
    return ((words_NC[:, :, None] == last_words_NP[:, None]) & is_offered_N1P).any(dim=2)


class SentenceState(NamedTuple):
    decoder: DecoderState
    banned_NP: Tensor


class SentenceSearch:
    def __init__(
        self,
        sentences: PrimedDecoder,
        candidates: Candidates,
        settings: PhiSearchSettings,
        max_length: int,
        vocabulary: Vocabulary,
    ) -> None:
        assert sentences.indicator
        self.indicator = sentences.indicator
        width = sys.maxsize if settings.sampling else settings.bs
        self.words = WordSearch(sentences.decoder, width, (1, max_length))
        self.candidates, self.settings, self.vocabulary = candidates, settings, vocabulary
        tokens_BP = candidates.tokens_BP
        self.start = SentenceState(sentences.start, torch.zeros_like(tokens_BP, dtype=torch.bool))
        self.first_phrase_id = vocabulary.size
        self.places_P = torch.arange(tokens_BP.shape[1], device=tokens_BP.device)
        self.inputs = torch.cat([self.words.embeddings, candidates.vectors_BPK.flatten(0, 1)])
        self.banned_after_BPP = banned_after(
            candidates.kept, candidates.last_words_BP, settings.ban_repeated, vocabulary
        )
        # A determiner would only begin the indicated phrase, and "other" only end "each other".
        known = filter(vocabulary.__contains__, FUNCTION_WORDS - DETERMINERS - {"other"})
        self.function_words = tokens_BP.new_tensor(vocabulary.encode(known))

    @classmethod
    def of(
        cls,
        decoders: Sequence[PrimedDecoder],
        model: PhiSettings,
        options: CaptionOptions[PhiSearchSettings],
        vocabulary: Vocabulary,
    ) -> "SentenceSearch":
        phrases, sentences = decoders
        candidates = Candidates.generate(phrases, options, model.longest_phrase, vocabulary)
        return cls(sentences, candidates, options.search, model.max_length, vocabulary)

    def beams(self) -> list[list[Hypothesis]]:
        """A hypothesis's score is Eq. 16: the mean over its sentence's and its phrases' tokens."""
        return self.settings.run(self, self.start, self.start.decoder.hidden)

    def choices(self, state: SentenceState, step: int) -> Choices:
        images_N = state.decoder.images
        last_words_NP = self.candidates.last_words_BP[images_N]
        words, last_word_NP = self.words.choices_and(state.decoder, step, last_words_NP)
        if step >= self.words.max_length:
            return words
        indicated_N1 = self.indicator(state.decoder.hidden) > 0

        # Eq. 16 scores a phrase's last word twice, once by each decoder.
        phrase_NP = last_word_NP + self.candidates.log_probs_BP[images_N]
        phrase_NP.masked_fill_(state.banned_NP | ~indicated_N1, IMPOSSIBLE)
        phrase_tiers = torch.where(
            last_word_NP >= words.log_probs[:, -1:], BY_THE_PAPER, ANY_PHRASE
        )
        word_tiers = torch.where(indicated_N1, BARE_WORD, BY_THE_PAPER).expand_as(words.ids)
        if self.settings.keep_function_words:
            # The indicator does not know which word comes. After "in" it always expects a phrase,
            # and "front" would never follow.
            is_kept_NC = torch.isin(words.ids, self.function_words)
            if self.settings.keep_function_words == "unless_in_phrase":
                # Or "at the top" could come out as "at top".
                is_kept_NC &= ~_ends_a_phrase(words.ids, last_words_NP, phrase_NP)
            word_tiers = word_tiers.where(~is_kept_NC, BY_THE_PAPER)
        if self.settings.keep_bare_words:
            ends_one_NC = _ends_a_phrase(words.ids, last_words_NP, phrase_NP)
            word_tiers = word_tiers.where(ends_one_NC, BY_THE_PAPER)
        weights = None
        if self.settings.sampling:
            shared_NP = self._shared(phrase_NP, last_word_NP, last_words_NP)
            weights = torch.cat([words.log_probs, shared_NP], 1)
        return Choices(
            torch.cat([words.ids, (self.first_phrase_id + self.places_P).expand_as(phrase_NP)], 1),
            torch.cat([words.log_probs, phrase_NP], 1),
            1 + torch.cat([torch.zeros_like(words.ids), self.candidates.tokens_BP[images_N]], 1),
            torch.cat([word_tiers, phrase_tiers], 1),
            weights=weights,
        )

    def _shared(self, phrase_NP: Tensor, last_word_NP: Tensor, last_words_NP: Tensor) -> Tensor:
        """For sampling: the phrases with one last word share that word's probability."""
        is_alike_NPP = last_words_NP[:, :, None] == last_words_NP[:, None]
        nats_NPP = (phrase_NP[:, None] * math.log(2)).where(is_alike_NPP, IMPOSSIBLE)
        shared_NP = phrase_NP - nats_NPP.logsumexp(2) / math.log(2) + last_word_NP
        return shared_NP.where(phrase_NP > IMPOSSIBLE, IMPOSSIBLE)

    def advance(self, state: SentenceState, rows: Tensor, ids: Tensor) -> SentenceState:
        images_N, banned_NP = state.decoder.images[rows], state.banned_NP[rows]
        is_phrase_N1 = (ids >= self.first_phrase_id)[:, None]
        places_N = (ids - self.first_phrase_id).clamp(min=0)
        banned_NP |= is_phrase_N1 & self.banned_after_BPP[images_N, places_N]
        inputs_N = ids + is_phrase_N1[:, 0] * images_N * len(self.places_P)
        decoder_state = self.words.decoder.advance(state.decoder, rows, self.inputs, inputs_N)
        return SentenceState(decoder_state, banned_NP)

    def captions(self, beams: list[list[Hypothesis]] | None = None) -> list[Iterator[Caption]]:
        return [self._captions(image, beam) for image, beam in enumerate(beams or self.beams())]

    def units(self) -> list[list[tuple[str, Units]]]:
        """Each sentence's text, and the units that it was written in."""
        beams = ([self._units(at, x) for x in beam] for at, beam in enumerate(self.beams()))
        return [[(self.vocabulary.decode(sum(x, ())), x) for x in beam] for beam in beams]

    def _units(self, image: int, sentence: Hypothesis) -> Units:
        kept, first = self.candidates.kept[image], self.first_phrase_id
        return tuple(tuple(kept[x - first].ids) if x >= first else (x,) for x in sentence.ids)

    def _words(self, image: int, sentence: Hypothesis) -> list[list[str]]:
        return [self.vocabulary.decode(ids).lower().split() for ids in self._units(image, sentence)]

    def _captions(self, image: int, beam: list[Hypothesis]) -> Iterator[Caption]:
        offered = {tuple(phrase.ids) for phrase in self.candidates.kept[image]}
        proposed = [
            Phrase(self.vocabulary.decode(x.ids), x.score, tuple(x.ids) in offered, False)
            for x in self.candidates.proposed[image]
        ]
        if self.settings.ban_repeated == "noun":
            both = ((x, self._words(image, x)) for x in beam)
            beam = [x for x, y in both if not (repeats_a_noun(y) or lacks_a_noun(y))] or beam
        for sentence in self.settings.ranked(beam):
            yield self._caption(image, sentence, proposed)

    def _caption(self, image: int, sentence: Hypothesis, proposed: list[Phrase]) -> Caption:
        vocabulary = self.vocabulary
        kept, typed = self.candidates.kept[image], self.candidates.spelled[image]
        units, used = [], []
        for choice, ids in zip(sentence.ids, self._units(image, sentence), strict=True):
            place = choice - self.first_phrase_id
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
