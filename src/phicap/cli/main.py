"""Runs the `phicap` command. Commands import their work only when run, so `--help` is quick."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout

from phicap import __version__
from phicap.cli import (
    caption,
    check,
    chunk,
    compare,
    data,
    ensemble,
    evaluate,
    export,
    features,
    score,
    train,
)
from phicap.cli.job import PrintableStream, set_up_process
from phicap.errors import PhicapError

COMMANDS = {
    "train": train,
    "eval": evaluate,
    "caption": caption,
    "check": check,
    "chunk": chunk,
    "data": data,
    "features": features,
    "score": score,
    "compare": compare,
    "ensemble": ensemble,
    "export": export,
}
# These are exit statuses. The last two are those that a shell gives for SIGINT and SIGPIPE.
WRONG_CALL = 2
INTERRUPTED = 130
READER_GONE = 141

log = logging.getLogger("phicap")


def main(arguments: Sequence[str] | None = None) -> int:
    with redirect_stderr(PrintableStream(sys.stderr)):  # argparse quotes a wrong argument.
        name, options = _parse(list(sys.argv[1:] if arguments is None else arguments))
    set_up_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with redirect_stdout(PrintableStream(sys.stdout)):
            status: int = COMMANDS[name].run(options)
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_GONE
    except (PhicapError, OSError, MemoryError) as error:
        from phicap.utils.files import explained

        log.error("%s", explained(error))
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
        # This prints the help, the version or an error, and exits.
        parser.parse_args(arguments[:1] or ["--help"])
    # Only a command's own parser lets options stand between its other arguments.
    return arguments[0], parsers[arguments[0]].parse_intermixed_args(arguments[1:])
