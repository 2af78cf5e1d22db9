"""Scores that look at the photos: SigLIP's match with the caption, and the checker's verdicts.

Shapes: N images, R references, D features.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phicap.checking.checker import Checker
from phicap.checking.evidence import SHIFT
from phicap.checking.judge import JUDGE_FILE
from phicap.checking.lexicon import FOLDER, TENSORS_FILE, Lexicon, shown
from phicap.chunking.claim_finder import ClaimFinder
from phicap.chunking.language import require_english
from phicap.inputs.cache import FeatureStore
from phicap.inputs.encoders.base import Encoder, default_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.text_cache import embedded_texts
from phicap.inputs.weights import checksum
from phicap.metrics.scores import Texts
from phicap.metrics.statistics import Array, as_mean
from phicap.utils.files import BUNDLED, read_json

SIGLIP = WEIGHTS.repository
MEANS_FILE = BUNDLED / "image_score.json"
REFERENCE_WEIGHT = 0.2
WORD_WEIGHT = 0.3
"""With this weight, the words' part spreads half as widely as the cosine does."""
USUAL_SHARE = 0.1


class ImageScore:
    """Scores how well a caption matches its photo in SigLIP's embedding space, and word by word.

    Unlike CLIPScore it is not clamped, because SigLIP's cosines are often negative.
    """

    def __init__(self, photos: Sequence[Path], device: torch.device) -> None:
        self.encoder = default_encoder("siglip_base", device)
        self._means = {kind: torch.tensor(mean) for kind, mean in read_json(MEANS_FILE).items()}
        self._photos_ND = embedded_photos(self.encoder, photos)
        self._lexicon = Lexicon.read()
        self._find_claims = ClaimFinder()
        learned = f"{checksum(MEANS_FILE)}-{checksum(FOLDER / TENSORS_FILE)}"
        self.signature = f"image_score:siglip_base-{learned}"

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]:
        """Returns the image score and, if every image has references, the score that uses them."""
        captions_ND = self._texts(captions)
        matches_N = (captions_ND * (self._photos_ND - SHIFT * self._means["image"])).sum(1)
        words_N = torch.tensor(list(map(self._word_fit, captions, self._photos_ND)))
        scores_N = matches_N + WORD_WEIGHT * words_N
        if not all(references):
            return {"image_score": as_mean(scores_N)}
        all_references = list(chain.from_iterable(references))
        references_RD = functional.normalize(self._texts(all_references))
        by_image = references_RD.split([len(texts) for texts in references])
        means_ND = torch.stack([embeddings.mean(0) for embeddings in by_image])
        with_references_N = (functional.normalize(captions_ND) * means_ND).sum(1)
        both_N = matches_N + REFERENCE_WEIGHT * with_references_N
        return {"image_score": as_mean(scores_N), "ref_image_score": as_mean(both_N)}

    def _word_fit(self, caption: str, photo_D: Tensor) -> float:
        """Returns how much more than usual people would use the caption's words for the photo.

        It gives a caption that is partly right its part. Words that have no probe do not count.
        """
        claims = (claim for part in self._find_claims(caption) for claim in part.claims)
        asserted = (x for x in claims if x.kind != "relation" and not x.negated)
        words = (shown(x.word) if x.names_a_thing else x.word for x in asserted)
        probed = self._lexicon.probe_places
        places = [probed[word] for word in words if word in probed]
        if not places:
            return 0.0
        return float(self._lexicon.predicted_shares(photo_D, places).mean()) - USUAL_SHARE

    def _texts(self, texts: Sequence[str]) -> Tensor:
        """Returns the texts' embeddings, shifted away from the mean text."""
        return embedded_texts(self.encoder, texts) - SHIFT * self._means["text"]


def embedded_photos(encoder: Encoder, photos: Sequence[Path]) -> Tensor:
    """Returns the photos' features as unit vectors (N, D), through the feature cache."""
    return functional.normalize(FeatureStore(encoder).features(photos)[range(len(photos))])


class Supported:
    """Scores the share of the captions' phrases that `phicap check` supports."""

    def __init__(self, photos: Sequence[Path], device: torch.device) -> None:
        self.photos = photos
        self.checker = Checker.load({"device": device})
        self.signature = f"check:claims-{checksum(JUDGE_FILE)}"

    def ratios(self, captions: Sequence[str], references: Texts) -> dict[str, Array]:
        require_english(captions, "--check", "Score without it, or translate the captions.")
        by_photo = defaultdict(list)
        for photo, caption in zip(self.photos, captions, strict=True):
            by_photo[photo].append(caption)
        sights = map(self.checker.fill_cache(by_photo), self.photos)
        counts = []
        for checked in map(self.checker.check, sights, captions):
            supported = sum(phrase.supported for phrase in checked.phrases)
            counts.append((supported, len(checked.phrases)))
        return {"supported": np.array(counts, float)}
