"""Building the noun bank: WordNet's concrete nouns, each with a prior and an embedding."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch
from wordfreq import zipf_frequency
from wordnet_nouns import concrete_nouns

from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import Noun, NounBank
from phicap.inputs.text_cache import embedded_texts
from phicap.utils.files import write_bytes
from phicap.utils.progress import in_batches

THINGS = 6500
LANGUAGE_MODEL, REVISION = "distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"
PHRASE_ENDS = (".", ",", " in", " on", " with", " at", " and")
# Whole priors would match COCO's captions best, but would call every parrot a bird.
MODEL_WEIGHT, FREQUENCY_WEIGHT = 0.5, 0.25
COMPOUND_NATS = 4  # wordfreq gives a compound nearly the frequency of its rarer word.
PEOPLE = ("a person", "a man", "a woman", "a child", "a boy", "a girl", "people")
PERSON_LIKENESS = 0.37
PICTURES = (
    *("a plain black image", "a plain white image", "a plain image of one color", "random noise"),
    *("a page of text", "a page of handwriting", "a screenshot", "a chart", "a diagram", "a logo"),
)


def build_noun_bank(
    wordnet: Path, texts: Sequence[str], usual_D: torch.Tensor, encoder: Encoder, into: Path
) -> None:
    """`usual_D` is the mean direction of everyday photos."""
    weights = concrete_nouns(wordnet, texts)
    things = []
    for phrase, nats in zip(weights, _log_probabilities(list(weights)), strict=True):
        noun = Noun(phrase, "thing", 0)
        usage = MODEL_WEIGHT * nats + FREQUENCY_WEIGHT * _log_frequency(noun.bare)
        things.append(noun._replace(log_prior=usage + math.log(weights[phrase])))
    things = sorted(things, key=lambda noun: -noun.log_prior)[:THINGS]
    common = things[THINGS // 20].log_prior
    nouns = [
        *sorted(things, key=lambda noun: noun.bare),
        *(Noun(phrase, "person", -math.inf) for phrase in PEOPLE),
        *(Noun(phrase, "picture", common) for phrase in PICTURES),
    ]
    into.mkdir(exist_ok=True)
    embeddings_ND = embedded_texts(encoder, [noun.prompt for noun in nouns])
    _without_words_for_people(NounBank(nouns, embeddings_ND, usual_D)).write(into)
    head = (wordnet / "data.noun").read_text().splitlines()
    licence = (line.strip().partition(" ")[2] for line in head if line.startswith(" "))
    write_bytes(into / "LICENSE-WordNet", "".join(f"{line}\n" for line in licence).encode())


def _without_words_for_people(bank: NounBank) -> NounBank:
    """To SigLIP, "a supporter" and "a commuter" are people, so they would fit any crowd."""

    def is_taken_for_a_person(place: int) -> bool:
        likeness = max(bank.likeness(place, person) for person in bank.people)
        return bank.nouns[place].kind == "thing" and likeness >= PERSON_LIKENESS

    kept = [place for place in range(len(bank.nouns)) if not is_taken_for_a_person(place)]
    return NounBank([bank.nouns[at] for at in kept], bank.embeddings_ND[kept], bank.usual_D)


def _log_frequency(noun: str) -> float:
    return float(zipf_frequency(noun, "en")) * math.log(10) - COMPOUND_NATS * (" " in noun)


@torch.no_grad()
def _log_probabilities(phrases: Sequence[str]) -> list[float]:
    """That "A photo of" goes on with just this phrase."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL, revision=REVISION)
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, revision=REVISION).eval()
    start, ends = tokenizer.encode("A photo of"), [tokenizer.encode(x)[0] for x in PHRASE_ENDS]
    ids, found = {x: tokenizer.encode(f" {x}") for x in phrases}, dict[str, float]()
    for length, alike in groupby(sorted(ids, key=lambda x: len(ids[x])), lambda x: len(ids[x])):
        for batch in in_batches(list(alike), 64, "weighing nouns", "nouns"):
            tokens = torch.tensor([start + ids[phrase] for phrase in batch])
            nats = model(tokens, logits_to_keep=length + 1).logits.log_softmax(2)
            of_words = nats[:, :-1].gather(2, tokens[:, -length:, None]).sum((1, 2))
            totals = of_words + nats[:, -1, ends].logsumexp(1)
            found.update(zip(batch, totals.tolist(), strict=True))
    return [found[phrase] for phrase in phrases]
