"""What a photo and the use of words say for a claim, and for each of its rivals.

Each kind of claim has its own cues. They are only measured here, and `judge.py` weighs them.
Shapes: C candidates, which are the claim and then its rivals, N nouns, F cues, D features.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area

from phicap.checking.eyes import Found, Sight, shared_areas
from phicap.checking.lexicon import shown
from phicap.checking.prompts import detector_prompt, matcher_prompt, of_several, of_thing
from phicap.chunking.claims import Claim
from phicap.text import word_groups as groups
from phicap.text.inflection import plural

RIVAL_NOUNS = 3
"""So many rivals of an object come from each of three sources."""
NOUNS_TRIED = 40
RELATIONS = sorted(set(groups.PREPOSITIONS.values()))
LEAST_SHARE = 0.01
LEAST_SIDE = 0.01
SHIFT = 0.75
"""The share of the mean embedding that is subtracted from each of SigLIP's embeddings.

This is distribution normalization (Zhou et al., 2023). Without it, some photos match any caption,
and some captions any photo.
"""


class Evidence(NamedTuple):
    rivals: list[str]
    cues_CF: Tensor


def evidence_for(claim: Claim, sight: Sight) -> Evidence:
    is_object = claim.kind == "object"
    rivals = _rival_nouns(claim, sight) if is_object else sight.eyes.lexicon.usage.rivals(claim)
    candidates = [claim, *map(claim.with_word, rivals)]
    measure = {
        "object": _object_cues,
        "attribute": _quality_cues,
        "count": _count_cues,
        "action": _quality_cues,
        "relation": _relation_cues,
        "scene": _scene_cues,
    }[claim.kind]
    usual = [sight.eyes.lexicon.usage.usualness(candidate) for candidate in candidates]
    columns = [*measure(candidates, sight), torch.tensor(usual)]
    return Evidence(rivals, torch.column_stack([_for_all(x, len(candidates)) for x in columns]))


def sentence_cues(text: str, sight: Sight) -> Tensor:
    """Returns how well a whole sentence fits the photo, and what makes any such fit higher."""
    lexicon = sight.eyes.lexicon
    text_D = sight.eyes.texts([text])[0]
    photo_D = sight.embedding_D
    fit = (photo_D - SHIFT * lexicon.usual_photo_D) @ (text_D - SHIFT * lexicon.usual_text_D)
    best_word = (lexicon.prompts_PD @ (photo_D - lexicon.usual_photo_D)).max()
    usual_parts = [photo_D @ lexicon.usual_text_D, photo_D @ lexicon.usual_photo_D]
    usual_parts += [text_D @ lexicon.usual_photo_D, text_D @ lexicon.usual_text_D]
    return torch.stack([fit, best_word, *usual_parts])


def _for_all(column: Tensor | list[float], count: int) -> Tensor:
    """A list holds cues that all candidates share."""
    return torch.tensor(column).expand(count, -1) if isinstance(column, list) else column


Columns = list[Tensor | list[float]]


def _rival_nouns(claim: Claim, sight: Sight) -> list[str]:
    """Returns nouns that contradict the claim's: the best for its box, and those most like it."""
    lexicon = sight.eyes.lexicon
    likeness_N = lexicon.noun_queries_ND @ sight.eyes.queries([of_thing(claim.word)])[0]
    own = [claim.word]
    if claim.word not in lexicon.usage.substitutes:  # A rare noun borrows from the most like it.
        own.append(lexicon.nouns[int(likeness_N.argmax())])
    by_box_N, by_region_N, by_photo_N = sight.noun_scores(sight.find(claim.word).patches[0])
    is_like_N = likeness_N >= likeness_N.topk(NOUNS_TRIED).values[-1]
    like_and_fitting_N = (by_region_N + by_photo_N).masked_fill(~is_like_N, -math.inf)
    rivals: list[str] = []
    for scores_N in (by_box_N, by_region_N, like_and_fitting_N):
        best = (lexicon.nouns[at] for at in scores_N.topk(NOUNS_TRIED).indices.tolist())
        new = (noun for noun in best if noun not in rivals)
        contrary = (x for x in new if not any(lexicon.usage.may_be_one(x, noun) for noun in own))
        rivals += list(islice(contrary, RIVAL_NOUNS))
    return rivals


def _object_cues(candidates: list[Claim], sight: Sight) -> Columns:
    found = sight.find(candidates[0].word)
    patch = found.patches[0]
    queries_CD = _queries(candidates, sight)
    logits_PC = sight.logits(queries_CD)
    lexicon = sight.eyes.lexicon
    texts_CD = sight.eyes.texts(list(map(matcher_prompt, candidates)))
    by_photo_C, by_region_C = sight.fits(texts_CD, patch)
    scores = logits_PC[patch], by_region_C, by_photo_C
    centred_CD = texts_CD - lexicon.usual_prompt_D
    among_nouns: Columns = []
    for scores_C, scores_N in zip(scores, sight.noun_scores(patch), strict=True):
        ranks_C = (scores_N > scores_C[:, None] + 1e-5).sum(1)
        among_nouns += [scores_C, ranks_C.log1p(), [float(scores_N.max())]]
    return [
        *among_nouns,
        logits_PC.amax(0),
        queries_CD @ lexicon.usual_logit_D,
        queries_CD @ queries_CD[0],
        functional.cosine_similarity(centred_CD, centred_CD[:1]),
        texts_CD @ lexicon.usual_photo_D,
        torch.tensor([float(x.word.split()[-1] in groups.PEOPLE) for x in candidates]),
        [_log_area(found)],
        _probes([shown(candidate.word) for candidate in candidates], sight),
    ]


def _quality_cues(candidates: list[Claim], sight: Sight) -> Columns:
    """Returns the cues of an attribute or an action, which add a word to a thing's name."""
    claim = candidates[0]
    found = sight.find(claim.thing)
    logits_PC = sight.logits(_queries(candidates, sight))
    columns: Columns = [
        logits_PC[found.patches[0]] - found.logits[0],
        logits_PC.amax(0) - found.logits[0],
        [found.logits[0] - found.usual_logit, found.logits[1] - found.logits[0], _log_area(found)],
        *_fits(list(map(matcher_prompt, candidates)), sight, found.patches[0]),
        _probes([candidate.word for candidate in candidates], sight),
    ]
    if claim.kind == "action":
        layout = _layout(found, sight.find(claim.other or claim.thing))
        columns.append([float(bool(claim.other)), *layout])
    return columns


def _count_cues(candidates: list[Claim], sight: Sight) -> Columns:
    noun = candidates[0].thing
    found = sight.find(noun)
    best = found.logits[0]
    soft_count = sum(1 / (1 + math.exp(3 * (best - logit - 1))) for logit in found.logits)
    rows = []
    for candidate in candidates:
        is_several = candidate.word == groups.SEVERAL
        number = 2 if is_several else groups.NUMBERS.index(candidate.word) + 1
        last, following = found.logits[number - 1 : number + 1]
        gap = 0 if is_several else last - following
        surplus = math.log(soft_count / number)
        rows.append([is_several, number == 1, math.log(number), last - best, gap, surplus])
    whole_2, region_2 = _fits([of_thing(noun), of_several(noun)], sight, found.patches[0])
    forms = _probes([noun.split()[-1], plural(noun).split()[-1]], sight)
    return [
        torch.tensor(rows),
        [best - found.usual_logit, *(logit - best for logit in found.logits[1:4])],
        [_log_area(found), float(whole_2[1] - whole_2[0]), float(region_2[1] - region_2[0])],
        forms.flatten().tolist(),
        _fits(list(map(matcher_prompt, candidates)), sight, found.patches[0])[0],
        _probes([candidate.word for candidate in candidates], sight),
    ]


def _relation_cues(candidates: list[Claim], sight: Sight) -> Columns:
    claim = candidates[0]
    places = torch.tensor([RELATIONS.index(candidate.word) for candidate in candidates])
    return [
        functional.one_hot(places, len(RELATIONS)).float(),
        _layout(sight.find(claim.thing), sight.find(claim.other)),
        _probes([candidate.word.removeprefix("in ").split()[0] for candidate in candidates], sight),
    ]


def _scene_cues(candidates: list[Claim], sight: Sight) -> Columns:
    queries_CD = _queries(candidates, sight)
    names = [shown(x.word) if x.names_a_thing else x.word for x in candidates]
    return [
        sight.logits(queries_CD).amax(0) - queries_CD @ sight.eyes.lexicon.usual_logit_D,
        [float(candidates[0].names_a_thing)],
        *_fits(list(map(matcher_prompt, candidates)), sight),
        _probes(names, sight),
    ]


def _queries(candidates: Sequence[Claim], sight: Sight) -> Tensor:
    return sight.eyes.queries([str(detector_prompt(candidate)) for candidate in candidates])


def _fits(prompts: Sequence[str], sight: Sight, patch: int | None = None) -> list[Tensor]:
    return sight.fits(sight.eyes.texts(prompts), patch)


def _probes(words: Sequence[str], sight: Sight) -> Tensor:
    """Returns, for each word, whether it has a probe, its predicted share and its usual share."""
    lexicon = sight.eyes.lexicon
    places_C = torch.tensor([lexicon.probe_places.get(word, -1) for word in words])
    is_probed_C = places_C >= 0
    shares_C = sight.shares_W[places_C] * is_probed_C
    usual_C = lexicon.base_rates_W[places_C] * is_probed_C
    logs = [(shares_C / LEAST_SHARE).asinh(), (usual_C / LEAST_SHARE).asinh()]
    return torch.column_stack([is_probed_C.float(), *logs])


def _log_area(found: Found) -> float:
    return math.log(max(float(box_area(found.boxes_K4[:1])), LEAST_SIDE**2))


def _layout(first: Found, second: Found) -> list[float]:
    """Returns where the first thing's box lies against the second's, and how sure each box is."""
    boxes_24 = torch.stack([first.boxes_K4[0], second.boxes_K4[0]])
    sides_22 = (boxes_24[:, 2:] - boxes_24[:, :2]).clamp(min=LEAST_SIDE)
    covered_2 = shared_areas(boxes_24[:1], boxes_24[1:])[0] / sides_22.prod(1)
    (left, top, right, bottom), (left_2, top_2, right_2, bottom_2) = boxes_24.tolist()
    sideways = abs(left + right - left_2 - right_2) / 2
    heights = [top - top_2, bottom - bottom_2, bottom - top_2, top - bottom_2]
    sureness = [found.logits[0] - found.usual_logit for found in (first, second)]
    return [*covered_2.tolist(), sideways, *heights, _log_area(first), _log_area(second), *sureness]
