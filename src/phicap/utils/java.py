"""Running a Java program, so that a Java that is missing, dies or hangs gives a clear error."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

NO_JAVA = "it needs Java, and there is no `java` on the PATH"


class JavaError(Exception):
    """A Java program could not run. Its message completes a sentence about what needed it."""


def find_java() -> str:
    program = shutil.which("java")
    if program is None:
        raise JavaError(NO_JAVA)
    return os.path.abspath(program)


class Java:
    """A running Java program. It ends at `close`, or when nothing refers to this object."""

    def __init__(self, arguments: Sequence[str | Path], folder: Path) -> None:
        program = find_java()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [program, *arguments],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                encoding="utf-8",
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise JavaError(f"{program} did not start: {error.strerror}") from error
        self.input = cast(IO[str], self._process.stdin)
        self.output = cast(IO[str], self._process.stdout)
        self.close = weakref.finalize(self, _close, self._process, self._errors, os.getpid())

    def kill(self) -> None:
        _kill(self._process)

    def failure(self, error: Exception) -> JavaError:
        """Returns the error to raise when the program's answer was wrong or missing."""
        self._errors.seek(0)
        return JavaError(f"Java failed: {_cause(self._errors.read()) or error}")


@contextmanager
def java(
    arguments: Sequence[str | Path], folder: Path, seconds: float
) -> Iterator[tuple[IO[str], IO[str]]]:
    """Yields Java's standard input and output. No process outlives the block, or `seconds`.

    The block raises `ValueError` or `OSError` if Java's answer is wrong or missing.
    """
    running = Java(arguments, folder)
    watchdog = threading.Timer(seconds, running.kill)
    deadline = time.monotonic() + seconds
    watchdog.start()
    try:
        yield running.input, running.output
    except (OSError, ValueError) as error:
        if time.monotonic() >= deadline:
            raise JavaError(f"Java gave no answer in {seconds:.0f} seconds") from error
        raise running.failure(error) from error
    finally:
        watchdog.cancel()
        running.close()


def _cause(errors: str) -> str:
    """Returns the line of Java's standard error that best says why it failed.

    That is the last line that names an exception: progress notes come first, and an exception's
    innermost cause comes last.
    """
    lines = [line for line in errors.splitlines() if line and not line[0].isspace()]
    thrown = [line for line in lines if "Exception" in line or "Error" in line]
    cause = (thrown or lines or [""])[-1]
    # CoreNLP writes a prompt for each caption, and no line break after it.
    return cause.rpartition("NLP> ")[2].removeprefix("Caused by: ").rstrip(".")


def _close(process: "subprocess.Popen[str]", errors: IO[str], owner: int) -> None:
    if os.getpid() != owner:  # A forked worker must not end its parent's program.
        return
    _kill(process)
    with suppress(OSError, ValueError):
        process.communicate()
    errors.close()


def _kill(process: "subprocess.Popen[str]") -> None:
    """Kills the process with its children, since `java` is often a script that starts Java."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
