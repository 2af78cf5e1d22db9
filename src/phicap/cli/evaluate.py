"""Caption a split with trained runs, and score it.

examples:
  phicap eval                                        the newest run, on the test split
  phicap eval runs/my-run --split val search.bs=5    another beam width, with no retraining
  phicap eval runs/my-run data.root=FOLDER           after the data set has moved
  phicap eval runs/my-sweep                          each of its runs
  phicap eval everyday data=custom data.root=FOLDER  on another data set
"""

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from phicap.cli.job import as_rank
from phicap.cli.options import add_metric_options, extras_in
from phicap.errors import PhicapError

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="RUN | SWEEP | KEY=VALUE",
        help="what `caption --run` takes (default: the newest under runs/), and overrides",
    )
    parser.add_argument("--split", choices=["train", "val", "test"], default="test")
    parser.add_argument("--count", type=int, default=1, metavar="N", help="adds their diversity")
    add_metric_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each run")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json
    from phicap.launch.arguments import Overrides, separate
    from phicap.launch.overrides import stored_run_values
    from phicap.pipelines.evaluate import evaluate
    from phicap.runs.finding import runs_named
    from phicap.runs.folder import newest_run

    named, overrides = separate(options.arguments)
    if named:
        runs, is_one = runs_named(named)
    else:
        runs = {"": newest_run()}
        is_one = True
        log.info("Taking the newest run, %s.", runs[""])
    values = stored_run_values(Overrides.parse(overrides))
    extras = extras_in(options)

    done = {}
    faults = 0
    with as_rank() as prints:
        for number, (name, path) in enumerate(runs.items(), 1):
            if not is_one:
                log.info("Run %d of %d: %s", number, len(runs), name)
            try:
                done[name], unreadable = evaluate(
                    path, options.split, values, extras, options.count
                )
            except PhicapError as error:
                if is_one:
                    raise
                log.error("%s: %s", name, error)  # The other runs are still scored.
                unreadable = 1
            faults += unreadable
            if prints and options.json and name in done:
                print_json(done[name] if is_one else {"run": name, **done[name]})
    if prints and done and not options.json:
        _print_scores(done, is_one, options.split)
    if not done:
        return 2
    return 1 if faults else 0


def _print_scores(by_run: dict[str, dict[str, Any]], is_one: bool, split: str) -> None:
    from phicap.cli.output import print_metrics, print_table

    if is_one:
        print_metrics(*by_run.values())
    else:
        print_table(by_run, split)
