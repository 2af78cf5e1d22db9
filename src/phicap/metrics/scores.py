"""BLEU, METEOR, ROUGE-L and CIDEr-D, as pycocoevalcap computes them, times 100."""

import logging
from collections.abc import Sequence
from importlib.metadata import version

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from phicap import __version__
from phicap.metrics.meteor import MeteorError, meteor
from phicap.metrics.ptb import ptb_tokenize

log = logging.getLogger(__name__)


class Scorer:
    """Scores one caption for each image against the same references, tokenized once."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self.references = {
            image: [ptb_tokenize(text) for text in texts] for image, texts in enumerate(references)
        }

    def cider(self, captions: Sequence[str]) -> float:
        return 100 * float(Cider().compute_score(self.references, self._tokenized(captions))[0])

    def scores(self, captions: Sequence[str]) -> dict[str, float | None]:
        """METEOR is None if it could not run, and the log says why."""
        tokenized = self._tokenized(captions)
        bleu, _ = Bleu(4).compute_score(self.references, tokenized, verbose=0)
        rouge, _ = Rouge().compute_score(self.references, tokenized)
        return {
            **{f"bleu_{order}": 100 * score for order, score in enumerate(bleu, 1)},
            "meteor": self._meteor([text for (text,) in tokenized.values()]),
            "rouge_l": 100 * float(rouge),
            "cider": self.cider(captions),
        }

    def signature(self, split: str) -> str:
        """What must agree for two scores to be comparable."""
        counts = [len(texts) for texts in self.references.values()]
        spread = "-".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"phicap:{__version__}|pycocoevalcap:{version('pycocoevalcap')}|tokenizer:ptb"
            f"|split:{split}|images:{len(counts)}|references:{spread}"
        )

    def _tokenized(self, captions: Sequence[str]) -> dict[int, list[str]]:
        pairs = zip(self.references, captions, strict=True)
        return {image: [ptb_tokenize(caption)] for image, caption in pairs}

    def _meteor(self, tokenized: list[str]) -> float | None:
        try:
            return 100 * meteor(tokenized, list(self.references.values()))
        except MeteorError as error:
            log.warning("METEOR was not computed: %s.", error)
            return None
