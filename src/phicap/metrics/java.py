"""Running a metric's jar, so that a Java that is missing, dies or hangs costs only that metric."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

NO_JAVA = "it needs Java, and there is no `java` on the PATH"

log = logging.getLogger(__name__)


class MetricError(Exception):
    """One metric could not run. The other scores stand."""


def warn_without_java() -> None:
    """Warns if Java is missing, so that a long job can say so at its start."""
    if shutil.which("java") is None:
        log.warning("METEOR will not be computed: %s.", NO_JAVA)


@contextmanager
def java(
    arguments: Sequence[str | Path], folder: Path, seconds: float
) -> Iterator[tuple[IO[str], IO[str]]]:
    """Yields Java's standard input and output. No process outlives the block, or `seconds`.

    The block raises `ValueError` or `OSError` if Java's answer is wrong or missing.
    """
    program = shutil.which("java")
    if program is None:
        raise MetricError(NO_JAVA)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            process = subprocess.Popen(
                [os.path.abspath(program), *arguments],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                encoding="utf-8",
                start_new_session=True,
            )
        except OSError as error:
            raise MetricError(f"{program} did not start: {error.strerror}") from error
        watchdog = threading.Timer(seconds, _kill, [process])
        deadline = time.monotonic() + seconds
        watchdog.start()
        try:
            yield cast(IO[str], process.stdin), cast(IO[str], process.stdout)
        except (OSError, ValueError) as error:
            if time.monotonic() >= deadline:
                raise MetricError(f"Java gave no answer in {seconds:.0f} seconds") from error
            errors.seek(0)
            raise MetricError(f"Java failed: {_cause(errors.read()) or error}") from error
        finally:
            watchdog.cancel()
            _kill(process)
            with suppress(OSError, ValueError):
                process.communicate()


def _cause(errors: str) -> str:
    """Returns the line of Java's standard error that best says why it failed.

    That is the last line that names an exception: progress notes come first, and an exception's
    innermost cause comes last.
    """
    lines = [line for line in errors.splitlines() if line and not line[0].isspace()]
    thrown = [line for line in lines if "Exception" in line or "Error" in line]
    return (thrown or lines or [""])[-1].removeprefix("Caused by: ").rstrip(".")


def _kill(process: "subprocess.Popen[str]") -> None:
    """Kills the process with its children, since `java` is often a script that starts Java."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
