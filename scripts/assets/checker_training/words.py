"""Makes the checker's lexicon. Shapes: B photos, N nouns, W probed words, D features."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from checker_training.photos import Photo
from checker_training.wordnet import other_names
from phicap.checking.lexicon import Lexicon, shown
from phicap.checking.prompts import TEXTS_PER_BATCH, of_several, of_thing
from phicap.checking.usage import Usage, contexts
from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.claims import Claim
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.encoders.owlvit_base import detections
from phicap.inputs.maps import MapStore
from phicap.inputs.noun_bank import NounBank
from phicap.inputs.text_cache import TextStore, embedded_texts
from phicap.metrics.image_score import embedded_photos
from phicap.text import word_groups as groups
from phicap.text.tokens import tokenize

NOUNS = 700
BANK_NOUNS = 2500
"""So many more nouns come from the noun bank, for photos of things that COCO lacks."""
PLURALS = 250
OTHER_WORDS = 700
LEAST_COUNT = 2
LEAST_USES = 15
LEAST_COMPANY = 0.05
"""A word's companion stands in this share of the other captions of its photos, or more."""
SUBSTITUTION = 1.5
LEAST_PHOTOS = 6
RIDGE = 1.0
PHOTOS_FOR_LOGITS = 400
WordLists = dict[str, list[str]]


def claims_by_photo(text: Path) -> list[list[list[Claim]]]:
    """Returns the claims of each photo's captions, from a table of `image_id` and `caption`."""
    find = ClaimFinder()
    photos = defaultdict(list)
    with text.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            claims = [claim for sentence in find(row["caption"]) for claim in sentence.claims]
            photos[row["image_id"]].append([claim for claim in claims if not claim.negated])
    return list(photos.values())


def usage_of(photos: Sequence[Sequence[Sequence[Claim]]]) -> Usage:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for claims in (claims for captions in photos for claims in captions):
        for claim in [*claims, *_single_things(claims)]:
            for context in contexts(claim):
                counts[context][claim.word] += 1
    common = {
        context: {word: count for word, count in words.most_common() if count >= LEAST_COUNT}
        for context, words in sorted(counts.items())
    }
    return Usage({context: words for context, words in common.items() if words}, *_company(photos))


def _single_things(claims: Sequence[Claim]) -> Iterator[Claim]:
    """Yields the count of one for each thing in the singular, which captions seldom spell out."""
    counted = {claim.thing for claim in claims if claim.kind == "count"}
    for claim in claims:
        if claim.names_a_thing and claim.thing not in counted:
            yield Claim("count", "one", claim.thing)


def _company(photos: Sequence[Sequence[Sequence[Claim]]]) -> tuple[WordLists, WordLists]:
    """Returns each word's companions, and those of them that are its substitutes.

    A substitute turns up in the photo's other captions more often than beside the word itself.
    """
    chances: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    elsewhere: Counter[tuple[str, str]] = Counter()
    beside: Counter[tuple[str, str]] = Counter()
    for captions in photos:
        said = [{x.word for x in own if x.kind not in ("count", "relation")} for own in captions]
        totals = Counter(word for words in said for word in words)
        for words in said:
            uses.update(words)
            chances.update(dict.fromkeys(words, len(said) - 1))
            beside.update(product(words, words))
            for word, other in product(words, totals.keys() - words):
                elsewhere[word, other] += totals[other]
    companions: WordLists = {word: [] for word in sorted(uses) if uses[word] >= LEAST_USES}
    substitutes: WordLists = {word: [] for word in companions}
    for (word, other), count in sorted(elsewhere.items()):
        if word in companions and count >= LEAST_COMPANY * chances[word]:
            companions[word].append(other)
            if count / chances[word] > SUBSTITUTION * beside[word, other] / uses[word]:
                substitutes[word].append(other)
    return companions, substitutes


def probe_targets(photos: Sequence[Photo]) -> tuple[list[str], Tensor]:
    """Returns the probed words, and the share of each photo's captions that has each (B, W)."""
    rows = []
    for photo in photos:
        counts: Counter[str] = Counter()
        for caption, sentences in zip(photo.captions, photo.sentences, strict=True):
            things = (x for own in sentences for x in own.claims if x.names_a_thing)
            verbs = (x.word for own in sentences for x in own.claims if x.kind == "action")
            counts.update({*tokenize(caption), *verbs, *(shown(x.word) for x in things)})
        # One caption that has a word says far more than the fifth does.
        row = {word: (count / len(photo.captions)) ** 0.5 for word, count in counts.items()}
        rows.append(row | {shown(name): 1.0 for name in photo.plain_classes})
    photo_counts = Counter(word for row in rows for word in row)
    probed = sorted(word for word, count in photo_counts.items() if count >= LEAST_PHOTOS)
    return probed, torch.tensor([[row.get(word, 0.0) for word in probed] for row in rows])


def fit_probes(embeddings_BD: Tensor, targets_BW: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the probes (W, D), and each photo's shares as predicted without that photo (B, W)."""
    centred_BD = embeddings_BD - embeddings_BD.mean(0)
    ridge_DD = RIDGE * torch.eye(centred_BD.shape[1])
    solver_DB = torch.linalg.solve(centred_BD.T @ centred_BD + ridge_DD, centred_BD.T)
    centred_BW = targets_BW - targets_BW.mean(0)
    probes_DW = solver_DB @ centred_BW
    leverages_B1 = (centred_BD * solver_DB.T).sum(1, keepdim=True) + 1 / len(centred_BD)
    errors_BW = (centred_BW - centred_BD @ probes_DW) / (1 - leverages_B1)
    return probes_DW.T, targets_BW - errors_BW


def make_lexicon(
    usage: Usage,
    wordnet: Path,
    photos: Sequence[Photo],
    seen: Sequence[Photo],
    detector: Encoder,
    matcher: Encoder,
) -> Lexicon:
    """`seen` are those of the training photos that go through the detector."""
    counts = Counter(usage.counts["object"])
    common = [noun for noun, _ in counts.most_common(NOUNS)]
    from_bank = _bank_embeddings(common)
    nouns = [*common, *from_bank]
    embeddings = {of_thing(noun): embedding_D for noun, embedding_D in from_bank.items()}
    prompts = list(dict.fromkeys([*map(of_thing, nouns), *_common_prompts(usage, common)]))
    new = [prompt for prompt in prompts if prompt not in embeddings]
    embeddings.update(zip(new, _embedded(matcher, new), strict=True))
    substitutes = dict(usage.substitutes)
    for noun, names in other_names(wordnet, {*nouns, *counts}).items():
        substitutes[noun] = sorted({*substitutes.get(noun, ()), *names})
    queries_ND = _embedded(detector, [of_thing(noun) for noun in nouns])
    embeddings_BD = embedded_photos(matcher, [photo.path for photo in photos])
    probed, targets_BW = probe_targets(photos)
    some_captions = [photo.sentences[0][0].text for photo in seen[:PHOTOS_FOR_LOGITS]]
    return Lexicon(
        usage=replace(usage, substitutes=substitutes),
        nouns=nouns,
        noun_queries_ND=queries_ND,
        prompts=prompts,
        prompts_PD=torch.stack([embeddings[prompt] for prompt in prompts]),
        probed=probed,
        probes_WD=fit_probes(embeddings_BD, targets_BW)[0],
        base_rates_W=targets_BW.mean(0),
        usual_photo_D=embeddings_BD.mean(0),
        usual_text_D=embedded_texts(matcher, some_captions).mean(0),
        usual_logit_D=_usual_logit(queries_ND, seen[:PHOTOS_FOR_LOGITS], detector),
    )


def _bank_embeddings(known: Sequence[str]) -> dict[str, Tensor]:
    """Returns SigLIP's embeddings of the bank's commonest things, but for the `known` ones."""
    bank = NounBank.read()
    in_order = bank.log_priors_N.argsort(descending=True, stable=True).tolist()
    things = (at for at in in_order if bank.nouns[at].kind == "thing")
    new = [at for at in things if bank.nouns[at].bare not in known][:BANK_NOUNS]
    return {bank.nouns[at].bare: bank.embeddings_ND[at] for at in new}


def _embedded(encoder: Encoder, texts: Sequence[str]) -> Tensor:
    store = TextStore(encoder, TEXTS_PER_BATCH)
    store.fill(texts)
    return functional.normalize(store.read(texts))


def _common_prompts(usage: Usage, nouns: Sequence[str]) -> Iterable[str]:
    yield from map(of_thing, sorted(groups.PLACES))
    yield from map(of_several, nouns[:PLURALS])
    yield from (*groups.NUMBERS, groups.SEVERAL)
    yield from (word for group in groups.ATTRIBUTES + groups.SCENES for word in group)
    others: Counter[str] = Counter()
    for kind in ("attribute", "action", "scene"):
        others.update(usage.counts[kind])
    yield from (word for word, _ in others.most_common(OTHER_WORDS))


def _usual_logit(queries_ND: Tensor, photos: Sequence[Photo], detector: Encoder) -> Tensor:
    """Regresses each noun's median best logit, over the photos, on its query."""
    maps = MapStore(detector).maps([photo.path for photo in photos])
    best = [detections(maps[[at]][0], queries_ND)[1].amax(0) for at in range(len(photos))]
    medians_N = torch.stack(best).median(0).values
    ridge_DD = 0.01 * torch.eye(queries_ND.shape[1])
    weights_D: Tensor = torch.linalg.solve(
        queries_ND.T @ queries_ND + ridge_DD, queries_ND.T @ medians_N
    )
    return weights_D
