"""METEOR 1.5, through pycocoevalcap's jar.

pycocoevalcap's own wrapper hangs when Java fails, so this one speaks to the jar itself.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import numpy as np
import pycocoevalcap.meteor.meteor as wrapper
from numpy.typing import NDArray

# The jar cannot find its paraphrase table below a path with a space, unless it is named.
ARGUMENTS = "-Xmx2G -Dfile.encoding=UTF-8 -jar meteor-1.5.jar - - -stdio -l en -norm".split()
PARAPHRASES = ["-a", "data/paraphrase-en.gz"]
START_SECONDS, SECONDS_PER_IMAGE = 180.0, 0.1
COUNTS, CHUNKS = 23, 20
# The jar's parameters for English. Its matchers are exact, stem, synonym and paraphrase.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = (1.0, 0.6, 0.8, 0.6)


class MeteorError(Exception):
    """METEOR could not run. The other scores stand."""


def meteor_counts(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> NDArray[np.float64]:
    """The jar's counts of words and matches for each tokenized caption."""
    java = shutil.which("java")
    if java is None:
        raise MeteorError("it needs Java, and there is no `java` on the PATH")
    limit = START_SECONDS + SECONDS_PER_IMAGE * len(captions)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            process = subprocess.Popen(
                [java, *ARGUMENTS, *PARAPHRASES],
                cwd=Path(wrapper.__file__).parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                encoding="utf-8",
                start_new_session=True,
            )
        except OSError as error:
            raise MeteorError(f"{java} did not start: {error.strerror}") from error
        watchdog = threading.Timer(limit, _kill, [process])
        deadline = time.monotonic() + limit
        watchdog.start()
        try:
            return _converse(process, captions, references)
        except (OSError, ValueError) as error:
            if time.monotonic() >= deadline:
                raise MeteorError(f"Java gave no answer in {limit:.0f} seconds") from error
            errors.seek(0)
            raise MeteorError(f"Java failed: {errors.readline().strip() or error}") from error
        finally:
            watchdog.cancel()
            _kill(process)
            with suppress(OSError, ValueError):
                process.communicate()


def _kill(process: "subprocess.Popen[str]") -> None:
    """With its children, because `java` is often a script that starts the real one."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _converse(
    process: "subprocess.Popen[str]", captions: Sequence[str], references: Sequence[Sequence[str]]
) -> NDArray[np.float64]:
    questions, answers = cast(IO[str], process.stdin), cast(IO[str], process.stdout)
    rows = []
    for caption, its_references in zip(captions, references, strict=True):
        print("SCORE", *its_references, caption, sep=" ||| ", file=questions, flush=True)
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
    """The score, from 0 to 1, of each row of summed counts. The jar's own sum cannot resample."""
    # Each pair of columns is the caption's, then the reference's.
    lengths, function_words = counts[:, 0:2], counts[:, 2:4]
    matches = counts[:, 4:CHUNKS].reshape(len(counts), len(MATCHER_WEIGHTS), 2, 2)
    matched = np.einsum("smkp,m,k->sp", matches, MATCHER_WEIGHTS, [DELTA, 1 - DELTA])
    with np.errstate(invalid="ignore", divide="ignore"):
        weighted_lengths = DELTA * (lengths - function_words) + (1 - DELTA) * function_words
        precision, recall = (matched / weighted_lengths).T
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = counts[:, CHUNKS] / counts[:, -2:].mean(axis=1)
    scores: NDArray[np.float64] = np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))
    return scores
