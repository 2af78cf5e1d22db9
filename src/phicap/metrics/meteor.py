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

import pycocoevalcap.meteor.meteor as wrapper

# The jar cannot find its paraphrase table below a path with a space, unless it is named.
ARGUMENTS = "-Xmx2G -Dfile.encoding=UTF-8 -jar meteor-1.5.jar - - -stdio -l en -norm".split()
PARAPHRASES = ["-a", "data/paraphrase-en.gz"]
START_SECONDS, SECONDS_PER_IMAGE = 180.0, 0.1


class MeteorError(Exception):
    """METEOR could not run. The other scores stand."""


def meteor(captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The corpus score, from 0 to 1, of tokenized captions."""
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
) -> float:
    questions, answers = cast(IO[str], process.stdin), cast(IO[str], process.stdout)

    def ask(*fields: str) -> None:
        print(" ||| ".join(fields), file=questions, flush=True)

    def answer() -> str:
        line = answers.readline().strip()
        if not line or line.strip("0123456789.E- "):
            raise ValueError(line or "it stopped")
        return line

    statistics = []
    for caption, its_references in zip(captions, references, strict=True):
        ask("SCORE", *its_references, caption)
        statistics.append(answer())
    ask("EVAL", *statistics)
    # One line for each image, then the corpus score.
    return float([answer() for _ in range(len(captions) + 1)][-1])
