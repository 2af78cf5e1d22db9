"""METEOR 1.5, through pycocoevalcap's jar.

pycocoevalcap's own wrapper hangs when Java fails, so this one speaks to the jar itself.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycocoevalcap.meteor.meteor as wrapper
from numpy.typing import NDArray

from phicap.utils.java import JavaError, find_java, java

# The jar cannot find its paraphrase table below a path with a space, unless it is named.
ARGUMENTS = "-Xmx2G -Dfile.encoding=UTF-8 -jar meteor-1.5.jar - - -stdio -l en -norm".split()
PARAPHRASES = ["-a", "data/paraphrase-en.gz"]
START_SECONDS = 180.0
SECONDS_PER_IMAGE = 0.1
COUNTS = 23  # The jar answers with this many numbers for a caption.
CHUNKS = 20  # This column of the answer counts the runs of matched words.
# The jar's parameters for English. Its matchers are exact, stem, synonym and paraphrase.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = (1.0, 0.6, 0.8, 0.6)


log = logging.getLogger(__name__)


def warn_without_java() -> None:
    """Warns if Java is missing, so that a long job can say so at its start."""
    try:
        find_java()
    except JavaError as error:
        log.warning("METEOR will not be computed: %s.", error)


def meteor_counts(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> NDArray[np.float64]:
    """Returns the jar's counts of words and matches, with a row for each tokenized caption."""
    home = Path(wrapper.__file__).parent
    seconds = START_SECONDS + SECONDS_PER_IMAGE * len(captions)
    rows = []
    with java([*ARGUMENTS, *PARAPHRASES], home, seconds) as (questions, answers):
        for caption, texts in zip(captions, references, strict=True):
            print("SCORE", *texts, caption, sep=" ||| ", file=questions, flush=True)
            answer = answers.readline().strip()
            if len(answer.split()) != COUNTS:
                raise ValueError(answer or "it stopped")
            rows.append(list(map(float, answer.split())))
    counts = np.array(rows)
    # In a corpus score, the jar counts no chunk for a caption that matches its reference whole.
    whole = (counts[:, -2:] == counts[:, :2]).all(axis=1) & (counts[:, CHUNKS] == 1)
    counts[whole, CHUNKS] = 0
    return counts


def meteor_from_counts(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the score, from 0 to 1, of each row of summed counts.

    The jar's formula is repeated here, because the jar cannot score resampled sets of images.
    """
    # Each pair of columns is the caption's, then the reference's.
    lengths = counts[:, 0:2]
    function_words = counts[:, 2:4]
    matches = counts[:, 4:CHUNKS].reshape(len(counts), len(MATCHER_WEIGHTS), 2, 2)
    matched = np.einsum("smkp,m,k->sp", matches, MATCHER_WEIGHTS, [DELTA, 1 - DELTA])
    with np.errstate(invalid="ignore", divide="ignore"):
        weighted_lengths = DELTA * (lengths - function_words) + (1 - DELTA) * function_words
        precision, recall = (matched / weighted_lengths).T
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = counts[:, CHUNKS] / counts[:, -2:].mean(axis=1)
    scores: NDArray[np.float64] = np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))
    return scores
