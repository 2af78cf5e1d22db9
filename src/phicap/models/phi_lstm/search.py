"""The second half of search (section IV): weaving candidate phrases into sentences.

`papers_rule` is the paper's step. Each departure from it is a function of its own below it.
A choice's id is a word's id, or the vocabulary's size plus a phrase's place among those kept.
Shapes: B images, N unfinished hypotheses, P kept phrases, C likeliest words.
"""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE, Choices, Hypothesis
from phicap.decoding.word_search import PrimedDecoder, WordSearch
from phicap.models.phi_lstm.candidates import Candidates
from phicap.models.phi_lstm.repeats import banned_after
from phicap.models.phi_lstm.settings import PhiSearchSettings, PhiSettings
from phicap.models.phi_lstm.word_indicator import log2_prob_of_kind
from phicap.models.settings import CaptionOptions
from phicap.nn.step_decoder import DecoderState
from phicap.text.function_words import DETERMINERS, FUNCTION_WORDS
from phicap.text.vocabulary import Vocabulary

# The beam takes a choice of a later tier only if an image would otherwise have no hypothesis.
BY_THE_PAPER, ANY_PHRASE, BARE_WORD = range(3)


class Step(NamedTuple):
    """What the two decoders say of each hypothesis's next unit."""

    words: Choices
    """These are the AS decoder's likeliest words, best first."""
    indicated_N1: Tensor
    """This is true where the phrase indicator expects a phrase."""
    last_words_NP: Tensor
    last_word_log_probs_NP: Tensor
    """The AS decoder gives these to the phrases' last words."""
    phrase_log_probs_NP: Tensor
    """Each is a phrase's own log probability plus its last word's, since Eq. 16 counts both."""


class Allowed(NamedTuple):
    """Which words and phrases may come next."""

    words_NC: Tensor
    phrases_NP: Tensor


def papers_rule(step: Step) -> Allowed:
    """Section IV: the likeliest words come next, unless a phrase is indicated.

    Then each of them gives way to the candidate phrases that end in it.
    """
    is_likely_NP = step.last_word_log_probs_NP >= step.words.log_probs[:, -1:]
    return Allowed(
        words_NC=~step.indicated_N1.expand_as(step.words.ids),
        phrases_NP=step.indicated_N1 & is_likely_NP,
    )


# The departures from the paper


def without_repeats(step: Step, banned_NP: Tensor) -> Step:
    """For `search.ban_repeated`: rules out the phrases that repeat one which is said already."""
    log_probs_NP = step.phrase_log_probs_NP.masked_fill(banned_NP, IMPOSSIBLE)
    return step._replace(phrase_log_probs_NP=log_probs_NP)


def with_function_words(
    allowed: Allowed, step: Step, function_words: Tensor, unless_in_phrase: bool
) -> Allowed:
    """For `search.keep_function_words`: allows such words even where a phrase is indicated.

    The indicator does not know which word comes. After "in" it always expects a phrase, and so
    "front" would never follow.
    """
    is_kept_NC = torch.isin(step.words.ids, function_words)
    if unless_in_phrase:  # Otherwise "at the top" could come out as "at top".
        is_kept_NC &= ~_ends_a_phrase(step)
    return allowed._replace(words_NC=allowed.words_NC | is_kept_NC)


def with_bare_words(allowed: Allowed, step: Step) -> Allowed:
    """For `search.keep_bare_words`: a word gives way only if some candidate ends in it."""
    return allowed._replace(words_NC=allowed.words_NC | ~_ends_a_phrase(step))


def anything(step: Step) -> Allowed:
    """For `model.word_indicator`: words and phrases always compete, by their probabilities."""
    return Allowed(
        words_NC=torch.ones_like(step.words.ids, dtype=torch.bool),
        phrases_NP=torch.ones_like(step.last_words_NP, dtype=torch.bool),
    )


def with_last_resorts(allowed: Allowed) -> Tensor:
    """Returns each choice's tier (N, C + P). The paper's rule alone could empty an image's beam.

    Such an image may take any candidate phrase and, if none is left, a bare word.
    """
    word_tiers = torch.where(allowed.words_NC, BY_THE_PAPER, BARE_WORD)
    phrase_tiers = torch.where(allowed.phrases_NP, BY_THE_PAPER, ANY_PHRASE)
    return torch.cat([word_tiers, phrase_tiers], 1)


def sampling_weights(step: Step) -> Tensor:
    """For sampling: the phrases that have one last word share that word's probability."""
    log_probs_NP = step.phrase_log_probs_NP
    is_alike_NPP = step.last_words_NP[:, :, None] == step.last_words_NP[:, None]
    nats_NPP = (log_probs_NP[:, None] * math.log(2)).where(is_alike_NPP, IMPOSSIBLE)
    shared_NP = log_probs_NP - nats_NPP.logsumexp(2) / math.log(2) + step.last_word_log_probs_NP
    shared_NP = shared_NP.where(log_probs_NP > IMPOSSIBLE, IMPOSSIBLE)
    return torch.cat([step.words.log_probs, shared_NP], 1)


def _ends_a_phrase(step: Step) -> Tensor:
    """Says of each word whether it is the last of a phrase that its hypothesis may take."""
    is_offered_N1P = (step.phrase_log_probs_NP > IMPOSSIBLE)[:, None]
    is_last_NCP = step.words.ids[:, :, None] == step.last_words_NP[:, None]
    return (is_last_NCP & is_offered_N1P).any(dim=2)


class SentenceState(NamedTuple):
    decoder: DecoderState
    banned_NP: Tensor


class SentenceSearch:
    """Offers the beam search the choices that the rule and its departures allow."""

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
        self.word_indicator = sentences.word_indicator
        self.candidates = candidates
        self.settings = settings
        width = sys.maxsize if settings.sampling else settings.bs
        self.words = WordSearch(sentences.decoder, width, (1, max_length))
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
        """Returns each image's sentences, whose scores are those of Eq. 16."""
        return self.settings.run(self, self.start, self.start.decoder.hidden)

    def choices(self, state: SentenceState, length: int) -> Choices:
        if length >= self.words.max_length:  # Only the end may come.
            return self._as_bare_words(self.words.choices(state.decoder, length), state.decoder)
        step = without_repeats(self._step(state.decoder, length), state.banned_NP)
        phrase_ids_NP = (self.first_phrase_id + self.places_P).expand_as(step.last_words_NP)
        phrase_tokens_NP = self.candidates.tokens_BP[state.decoder.images]
        return Choices(
            ids=torch.cat([step.words.ids, phrase_ids_NP], 1),
            log_probs=torch.cat([step.words.log_probs, step.phrase_log_probs_NP], 1),
            tokens=1 + torch.cat([torch.zeros_like(step.words.ids), phrase_tokens_NP], 1),
            tiers=with_last_resorts(self._allowed(step)),
            weights=sampling_weights(step) if self.settings.sampling else None,
        )

    def _allowed(self, step: Step) -> Allowed:
        if self.word_indicator:
            return anything(step)
        allowed = papers_rule(step)
        if keep := self.settings.keep_function_words:
            unless_in_phrase = keep == "unless_in_phrase"
            allowed = with_function_words(allowed, step, self.function_words, unless_in_phrase)
        if self.settings.keep_bare_words:
            allowed = with_bare_words(allowed, step)
        return allowed

    def _step(self, state: DecoderState, length: int) -> Step:
        last_words_NP = self.candidates.last_words_BP[state.images]
        words, last_word_log_probs_NP = self.words.choices_and(state, length, last_words_NP)
        words = self._as_bare_words(words, state)
        if self.word_indicator:
            log_odds_NP = self.word_indicator(state.hidden, last_words_NP)
            last_word_log_probs_NP += log2_prob_of_kind(log_odds_NP, True)
            indicated_N1 = torch.ones_like(state.hidden[:, :1], dtype=torch.bool)
        else:
            indicated_N1 = self.indicator(state.hidden) > 0
        phrase_log_probs_NP = last_word_log_probs_NP + self.candidates.log_probs_BP[state.images]
        phrase_log_probs_NP.masked_fill_(~indicated_N1, IMPOSSIBLE)
        return Step(words, indicated_N1, last_words_NP, last_word_log_probs_NP, phrase_log_probs_NP)

    def _as_bare_words(self, words: Choices, state: DecoderState) -> Choices:
        """For `model.word_indicator`: charges each word for not being the end of a phrase."""
        if not self.word_indicator:
            return words
        log_odds_NC = self.word_indicator(state.hidden, words.ids)
        return words._replace(log_probs=words.log_probs + log2_prob_of_kind(log_odds_NC, False))

    def advance(self, state: SentenceState, rows: Tensor, ids: Tensor) -> SentenceState:
        images_N = state.decoder.images[rows]
        is_phrase_N = ids >= self.first_phrase_id
        places_N = (ids - self.first_phrase_id).clamp(min=0)
        newly_banned_NP = is_phrase_N[:, None] & self.banned_after_BPP[images_N, places_N]
        # In `inputs`, each image's phrases follow those of the image before it.
        inputs_N = torch.where(is_phrase_N, ids + images_N * len(self.places_P), ids)
        decoder_state = self.words.decoder.advance(state.decoder, rows, self.inputs, inputs_N)
        return SentenceState(decoder_state, state.banned_NP[rows] | newly_banned_NP)
