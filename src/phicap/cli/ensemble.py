"""Join runs of one model into an ensemble, which is then used like any run.

examples:
  phicap ensemble runs/sweep --into runs/joined
  phicap eval runs/joined
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN | SWEEP", help="usually one config's seeds"
    )
    parser.add_argument("--into", type=Path, required=True, metavar="FOLDER", help="a new folder")


def run(options: Namespace) -> int:
    from phicap.pipelines.ensemble import make_ensemble

    members = make_ensemble(options.runs, options.into)
    log.info("Joined %d models in %s. `phicap eval` scores it.", members, options.into)
    return 0
