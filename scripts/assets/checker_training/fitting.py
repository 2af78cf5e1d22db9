"""Trains the judges. Shapes: B claims, C candidates, F cues, S sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from checker_training.falsehoods import Falsehoods
from checker_training.photos import Photo
from phicap.checking.evidence import evidence_for
from phicap.checking.eyes import Eyes, Sight
from phicap.checking.judge import KINDS, ClaimJudge, InSentence, SentenceJudge, Standardised
from phicap.checking.weighing import WeighedSentence
from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.claims import Sentence
from phicap.utils.progress import in_batches

EPOCHS = 30
BATCH = 256
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
PAIR_WEIGHT = 3.0
"""How much it counts that a true sentence ranks above its false twin."""
OBJECT_DOUBT = 0.5
"""Objects lose these log odds, which was tuned on the `dev` part of the foils."""
FALSE_WEIGHT = 0.5
"""A false sentence counts so much against a true one, so a third of all captions are false."""


class Examples(NamedTuple):
    cues_BCF: Tensor
    is_real_BC: Tensor
    labels_B: Tensor


def claim_examples(
    photos: Sequence[Photo], shares_BW: Tensor | None, eyes: Eyes, falsehoods: Falsehoods
) -> dict[str, Examples]:
    """`shares_BW` takes the probes' place for photos that the probes have learned from."""
    labelled = [list(falsehoods.labelled_claims(photo)) for photo in photos]
    eyes.prepare((claim for own in labelled for claim, _ in own), (), stores=True)
    sight_of = eyes.see_files([photo.path for photo in photos])
    cues = defaultdict(list)
    labels = defaultdict(list)
    for (at,) in in_batches(range(len(photos)), 1, "claims", "photos"):
        sight = sight_of(at)
        if shares_BW is not None:
            sight.shares_W = shares_BW[at]
        for claim, is_true in labelled[at]:
            cues[claim.kind].append(evidence_for(claim, sight).cues_CF)
            labels[claim.kind].append(float(is_true))
    return {kind: Examples(*_padded(cues[kind]), torch.tensor(labels[kind])) for kind in KINDS}


def _padded(cues: list[Tensor]) -> tuple[Tensor, Tensor]:
    is_real = [torch.ones(len(cues_CF), dtype=torch.bool) for cues_CF in cues]
    return pad_sequence(cues, batch_first=True), pad_sequence(is_real, batch_first=True)


def _standardise(layer: Standardised, cues_BF: Tensor) -> None:
    layer.mean_F = cues_BF.mean(0)
    layer.deviation_F = cues_BF.std(0).clamp(min=1e-3)


def fit_claim_judge(examples: Examples) -> ClaimJudge:
    cues_BCF, is_real_BC, labels_B = examples
    torch.manual_seed(0)
    judge = ClaimJudge(cues_BCF.shape[2])
    _standardise(judge.standardised, cues_BCF[is_real_BC])
    true_share = labels_B.mean()
    weights_B = torch.where(labels_B > 0, 0.5 / true_share, 0.5 / (1 - true_share))
    optimizer = torch.optim.AdamW(judge.parameters(), weight_decay=WEIGHT_DECAY)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(labels_B)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, len(batches))
    for rows in batches:
        logits_B, _ = judge(cues_BCF[rows], is_real_BC[rows])
        loss = functional.binary_cross_entropy_with_logits(
            logits_B, labels_B[rows], weights_B[rows]
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return judge.requires_grad_(False).eval()


class JudgedSentence(NamedTuple):
    claims: InSentence
    is_new_B: Tensor
    """Which claims the true sentence of the pair does not make."""


def sentence_pairs(
    photos: Sequence[Photo], eyes: Eyes, falsehoods: Falsehoods, judges: dict[str, ClaimJudge]
) -> list[tuple[JudgedSentence, JudgedSentence]]:
    """Returns each caption of one sentence beside a false twin, as the claims' judges see them."""
    pairs = [list(_twins(photo, falsehoods)) for photo in photos]
    sentences = [sentence for own in pairs for pair in own for sentence in pair]
    claims = (claim for sentence in sentences for claim in sentence.claims)
    eyes.prepare(claims, (sentence.text for sentence in sentences), stores=True)
    sight_of = eyes.see_files([photo.path for photo in photos])
    weighed: list[list[tuple[WeighedSentence, ...]]] = []
    for (at,) in in_batches(range(len(photos)), 1, "sentences", "photos"):
        weigh = partial(WeighedSentence, sight=sight_of(at), judges=judges)
        weighed.append([tuple(map(weigh, pair)) for pair in pairs[at]])
    rewordings = (x.rewordings.values() for own in weighed for pair in own for x in pair)
    eyes.texts.store(chain.from_iterable(rewordings))
    judged = []
    for at, own in enumerate(weighed):
        sight = sight_of(at)
        judged += [(_judged(true, true, sight), _judged(false, true, sight)) for true, false in own]
    return judged


def _twins(photo: Photo, falsehoods: Falsehoods) -> Iterator[tuple[Sentence, Sentence]]:
    find = ClaimFinder()
    for caption, sentences in zip(photo.captions, photo.sentences, strict=True):
        true = sentences[0]
        if len(sentences) > 1 or not true.claims or any(claim.negated for claim in true.claims):
            continue
        changed = falsehoods.false_sentence(caption, true, photo)
        if changed and (false := find(changed)[0]).claims:
            yield true, false
    if recounted := falsehoods.recounted(photo.captions[0], photo.sentences[0][0], photo):
        true, false = (find(caption)[0] for caption in recounted)
        if true.claims and false.claims:
            yield true, false


def _judged(weighed: WeighedSentence, true: WeighedSentence, sight: Sight) -> JudgedSentence:
    said = {claim.text for claim in true.sentence.claims}
    is_new_B = torch.tensor([claim.text not in said for claim in weighed.sentence.claims])
    return JudgedSentence(weighed.in_sentence(sight), is_new_B)


def fit_sentence_judge(pairs: Sequence[tuple[JudgedSentence, JudgedSentence]]) -> SentenceJudge:
    """Fits the product of a sentence's claims to its truth, and to beating its false twin."""
    sentences = [sentence for pair in pairs for sentence in pair]
    sizes_S = torch.tensor([len(sentence.is_new_B) for sentence in sentences])
    owners_B = torch.arange(len(sentences)).repeat_interleave(sizes_S)
    is_new_B = torch.cat([sentence.is_new_B for sentence in sentences])
    fields = zip(*(sentence.claims for sentence in sentences), strict=True)
    claims = InSentence(*map(torch.cat, fields))
    # The gains' weight is set on real foils, of which they tell more than of ours.
    claims = claims._replace(gains_B=torch.zeros_like(claims.gains_B))
    judge = SentenceJudge(claims.cues_BF.shape[1])
    _standardise(judge.standardised, claims.cues_BF)
    torch.nn.init.zeros_(judge.fit.weight)
    optimizer = torch.optim.LBFGS(judge.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        log_supports_B = functional.logsigmoid(judge(claims))
        nothing_S = torch.zeros(len(sentences))
        true_P, false_P = _log_odds(nothing_S.index_add(0, owners_B, log_supports_B)).view(-1, 2).T
        # A false sentence's blame belongs with what was changed in it.
        changed_P = nothing_S.index_add(0, owners_B, log_supports_B * is_new_B)[1::2]
        kept_P = nothing_S.index_add(0, owners_B, log_supports_B * ~is_new_B)[1::2]
        blame_P = torch.where(changed_P < 0, functional.softplus(_log_odds(changed_P)) - kept_P, 0)
        total = functional.softplus(-true_P).mean() + FALSE_WEIGHT * blame_P.mean()
        total = total + PAIR_WEIGHT * functional.softplus(false_P - true_P).mean()
        total.backward()
        return total

    optimizer.step(loss)
    judge.requires_grad_(False)
    judge.biases_K[KINDS.index("object")] -= OBJECT_DOUBT
    return judge.eval()


def _log_odds(log_probabilities: Tensor) -> Tensor:
    return log_probabilities - (-log_probabilities.clamp(max=-1e-6).expm1()).log()
