"""Caption a split with a trained run, and score it.

examples:
  phicap eval                                        the newest run, on the test split
  phicap eval runs/my-run --split val search.bs=5    another beam width, with no retraining
  phicap eval runs/my-run data.root=FOLDER           after the data set has moved
"""

import logging
from argparse import ArgumentParser, Namespace

from phicap.cli.job import as_rank
from phicap.cli.options import add_metric_options, extras_in
from phicap.errors import PhicapError

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="RUN | KEY=VALUE",
        help="a run folder (default: the newest under runs/), and overrides",
    )
    parser.add_argument("--split", choices=["train", "val", "test"], default="test")
    parser.add_argument(
        "--count",
        type=int,
        default=1,
        metavar="N",
        help="write up to N captions, and add diversity",
    )
    add_metric_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json, print_metrics
    from phicap.launch.overrides import override_values, separate
    from phicap.pipelines.evaluate import evaluate
    from phicap.runs.folder import newest_run
    from phicap.runs.shipped import run_path

    runs, overrides = separate(options.arguments)
    if len(runs) > 1:
        raise PhicapError(f"`eval` takes one run, but got {len(runs)}: {', '.join(runs)}.")
    path = run_path(runs[0]) if runs else newest_run()
    if not runs:
        log.info("Taking the newest run, %s.", path)
    values = override_values(overrides)
    with as_rank() as prints:
        metrics, unreadable = evaluate(
            path, options.split, values, extras_in(options), options.count
        )
    if prints:
        (print_json if options.json else print_metrics)(metrics)
    return 1 if unreadable else 0
