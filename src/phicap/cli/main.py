"""The `phicap` command. Commands import their work only when run, so that `--help` is quick."""

import argparse
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from phicap import __version__
from phicap.cli import caption, chunk, compare, data, evaluate, features, score, train
from phicap.errors import PhicapError

COMMANDS = {
    "train": train,
    "eval": evaluate,
    "caption": caption,
    "chunk": chunk,
    "data": data,
    "features": features,
    "score": score,
    "compare": compare,
}
WRONG_CALL, INTERRUPTED, READER_GONE = 2, 130, 141

log = logging.getLogger("phicap")


class _Notes(logging.Handler):
    """Writes to standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(level + record.getMessage(), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    name, options = _parse(list(sys.argv[1:] if arguments is None else arguments))
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    gc.set_threshold(100_000)  # By default, it walks a large set's millions of captions many times.
    warnings.filterwarnings("ignore", module="PIL")  # Of odd tags in photos that open all the same.
    try:
        status: int = COMMANDS[name].run(options)
    except PhicapError as error:
        log.error("%s", error)
        return WRONG_CALL
    except BrokenPipeError:  # As after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_GONE
    except OSError as error:  # A full disk, or a folder that cannot be written.
        log.error("%s: %s.", error.filename or "Cannot write", error.strerror or error)
        return WRONG_CALL
    except MemoryError:
        log.error("There is not enough memory for this input.")
        return WRONG_CALL
    except KeyboardInterrupt:
        log.info("Interrupted.")
        return INTERRUPTED
    return status


def _parse(arguments: list[str]) -> tuple[str, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        prog="phicap",
        description="Image captioning through phrases.",
        epilog="Start with `phicap caption photo.jpg` or `phicap train`. "
        "`phicap COMMAND --help` explains each command.",
    )
    parser.add_argument("--version", action="version", version=f"phicap {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    parsers = {}
    for name, module in COMMANDS.items():
        parsers[name] = commands.add_parser(
            name,
            help=str(module.__doc__).splitlines()[0],
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(parsers[name])
    if not arguments or arguments[0] not in parsers:
        parser.parse_args(arguments[:1] or ["--help"])  # Prints help, the version or an error.
    # Only a command's own parser lets options stand between its other arguments.
    return arguments[0], parsers[arguments[0]].parse_intermixed_args(arguments[1:])
