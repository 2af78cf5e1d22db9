"""The command line that both reproduction scripts have."""

import logging
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path

from phicap.errors import PhicapError
from reproduction import work


def parser(description: str | None, runs: str, seeds: int) -> ArgumentParser:
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="as for `phicap train`, for every run")
    add("--runs", type=Path, default=Path(runs), metavar="FOLDER", help=f"default: {runs}")
    add("--page", type=Path, metavar="FILE.md", help="default: README.md among the runs")
    add("--seeds", type=int, default=seeds, metavar="N", help=f"seeds 1 to N; default: {seeds}")
    add("--split", choices=["val", "test"], default="test", help="for the tables; default: test")
    add("--jobs", type=int, default=1, metavar="N", help="runs at once, which share the cores")
    add("--note", default="", metavar="TEXT", help="for the page: your hardware, your data")
    return parser


def run(parser: ArgumentParser, reproduce: Callable[[Namespace], None]) -> int:
    options = parser.parse_intermixed_args()
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be 1 or more.")
    options.page = options.page or options.runs / "README.md"
    work.show_notes()
    try:
        options.page.parent.mkdir(parents=True, exist_ok=True)
        reproduce(options)
    except (PhicapError, OSError) as error:
        logging.getLogger("phicap").error("error: %s", error)
        return 2
    print(options.page)
    return 0
