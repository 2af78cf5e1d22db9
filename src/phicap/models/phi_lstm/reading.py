"""Turning the ids that sentence search has chosen into words, phrases and captions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from phicap.chunking.pair import Units
from phicap.decoding.beam import Hypothesis
from phicap.models.phi_lstm.candidates import Candidates
from phicap.models.phi_lstm.repeats import lacks_a_noun, repeats_a_noun
from phicap.models.phi_lstm.settings import PhiSearchSettings
from phicap.text.caption import Caption, Phrase
from phicap.text.vocabulary import Vocabulary

Beams = list[list[Hypothesis]]


@dataclass(frozen=True)
class Reading:
    candidates: Candidates
    settings: PhiSearchSettings
    vocabulary: Vocabulary

    def captions(self, beams: Beams) -> list[Iterator[Caption]]:
        """Returns each image's captions, best first. Each is put together only when it is read."""
        return [self._captions(image, beam) for image, beam in enumerate(beams)]

    def examples(self, beams: Beams) -> list[list[tuple[str, Units]]]:
        """Returns each sentence's text, and the units that it was written in."""
        return [
            [self._example(image, sentence) for sentence in beam]
            for image, beam in enumerate(beams)
        ]

    def _example(self, image: int, sentence: Hypothesis) -> tuple[str, Units]:
        units = self._units(image, sentence)
        return self.vocabulary.decode(tuple(chain(*units))), units

    def _units(self, image: int, sentence: Hypothesis) -> Units:
        kept = self.candidates.kept[image]
        first_phrase_id = self.vocabulary.size
        return tuple(
            (choice,) if choice < first_phrase_id else tuple(kept[choice - first_phrase_id].ids)
            for choice in sentence.ids
        )

    def _captions(self, image: int, beam: list[Hypothesis]) -> Iterator[Caption]:
        offered = {tuple(phrase.ids) for phrase in self.candidates.kept[image]}
        proposed = [
            Phrase(
                self.vocabulary.decode(found.ids), found.score, tuple(found.ids) in offered, False
            )
            for found in self.candidates.proposed[image]
        ]
        if self.settings.ban_repeated == "noun":
            beam = [sentence for sentence in beam if self._has_sound_nouns(image, sentence)] or beam
        for sentence in self.settings.ranked(beam):
            yield self._caption(image, sentence, proposed)

    def _has_sound_nouns(self, image: int, sentence: Hypothesis) -> bool:
        words = [
            self.vocabulary.decode(ids).lower().split() for ids in self._units(image, sentence)
        ]
        return not (repeats_a_noun(words) or lacks_a_noun(words))

    def _caption(self, image: int, sentence: Hypothesis, proposed: list[Phrase]) -> Caption:
        kept = self.candidates.kept[image]
        typed = self.candidates.spelled[image]
        units = []
        used = []
        for choice, ids in zip(sentence.ids, self._units(image, sentence), strict=True):
            place = choice - self.vocabulary.size
            if 0 <= place < len(typed):
                words = typed[place]
            else:
                words = tuple(f"{self.vocabulary.decode([word])} " for word in ids)
            units.append(words)
            if len(ids) > 1:
                used.append(Phrase("".join(words).strip(), kept[place].score, True, True))

        candidates = {phrase.text: phrase for phrase in used}
        for phrase in proposed:
            candidates.setdefault(phrase.text, phrase)
        return Caption(
            text="".join(chain(*units)).strip(),
            score=sentence.score,
            sentence="".join(unit[-1] for unit in units).strip(),
            phrases=tuple(used),
            candidates=tuple(sorted(candidates.values(), key=lambda phrase: -phrase.score)),
        )
