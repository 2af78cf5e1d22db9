"""What SigLIP makes of one photo, by comparing it with every noun of the bank.

Shapes: N nouns, D features.
"""

from itertools import pairwise

from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from phicap.inputs.noun_bank import Noun, NounBank
from phicap.text import word_groups as groups
from phicap.text.caption import Caption
from phicap.text.function_words import is_content_word
from phicap.text.inflection import singulars
from phicap.text.tokens import tokenize

LEAST_PERSON_SUPPORT = 1.0
EVEN_SUPPORT, LOG_ODDS_PER_SUPPORT = 1.7, 1.6
"""A thing with this support is as likely to be there as not. The two figures were fitted to the
COCO objects that the model's beams name on validation photos."""
GUESS_LIKENESS = 0.3
BEFORE_NOUNS = frozenset({"of", "with"})


class SeenNouns:
    """A text's support is its cosine with the photo, in deviations above the bank's mean."""

    def __init__(self, bank: NounBank, features_D: Tensor) -> None:
        self.bank = bank
        self.direction_D = functional.normalize(features_D.float().cpu(), dim=0)
        self.cosines_N = bank.embeddings_ND @ self.direction_D
        self._mean = float(self.cosines_N.mean())
        self._std = float(self.cosines_N.std())
        nats_N = bank.log_posteriors(self.cosines_N)
        self.best = int(nats_N.argmax())
        """This is the place of the likeliest noun."""
        self.nats = float(nats_N[self.best])
        """This is that noun's log posterior."""
        self._person_support = self.support(float(self.cosines_N[bank.people].max()))

    @property
    def noun(self) -> Noun:
        return self.bank.nouns[self.best]

    @property
    def shows_people(self) -> bool:
        return self._person_support >= LEAST_PERSON_SUPPORT

    def support(self, cosine: float) -> float:
        return (cosine - self._mean) / self._std

    def support_of_word(self, word: str) -> float | None:
        """Returns None for a word that names nothing which the bank can look for."""
        if is_person(word):
            return self._person_support
        place = self.bank.find(word)
        if place is None or word in groups.UNSEEN_NOUNS or not is_content_word(word):
            return None
        return self.support(float(self.cosines_N[place]))

    def chance_of_word(self, word: str) -> float | None:
        """Returns how likely the photo is to show a thing. SigLIP's support says less of people."""
        support = None if is_person(word) else self.support_of_word(word)
        if support is None:
            return None
        return float(expit(LOG_ODDS_PER_SUPPORT * (support - EVEN_SUPPORT)))

    def chances_of_things(self, caption: Caption) -> dict[str, float]:
        chances = {word: self.chance_of_word(word) for word in self.nouns_of(caption)}
        return {word: chance for word, chance in chances.items() if chance is not None}

    def doubts(self, text: str) -> bool:
        """Says whether the photo probably lacks what the text's last word names."""
        word = "".join(tokenize(text)[-1:])
        if is_person(word):
            return not self.shows_people
        chance = self.chance_of_word(word)
        return chance is not None and chance < 0.5

    def is_a_guess_at_the_noun(self, word: str) -> bool:
        """Says whether a word is much like the likeliest noun, as "bird" is like "goose"."""
        place = self.bank.find(word)
        return place is not None and self.bank.likeness(place, self.best) >= GUESS_LIKENESS

    def nouns_of(self, caption: Caption) -> list[str]:
        """Returns the words of a caption that surely stand as nouns. "Stands" may be a verb."""
        words = tokenize(caption.text)
        heads = [word for phrase in caption.phrases for word in tokenize(phrase.text)[-1:]]
        after_links = [word for link, word in pairwise(words) if link in BEFORE_NOUNS]
        return list(dict.fromkeys([*heads, *filter(is_person, words), *after_links, *words[-1:]]))

    def weakest_support(self, caption: Caption) -> float | None:
        """Returns the support of the caption's most doubtful noun, if the bank has any of them."""
        supports = map(self.support_of_word, self.nouns_of(caption))
        return min((support for support in supports if support is not None), default=None)


def is_person(word: str) -> bool:
    return word == "people" or not groups.PEOPLE.isdisjoint(singulars(word))


def says(text: str, noun: Noun) -> bool:
    words = tokenize(text)
    return all(any(x in singulars(word) for word in words) for x in tokenize(noun.bare))
