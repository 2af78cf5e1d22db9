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
from pathlib import Path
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
    from phicap.cli.output import print_json, print_metrics, print_table
    from phicap.launch.arguments import separate
    from phicap.launch.overrides import stored_run_values
    from phicap.pipelines.evaluate import evaluate
    from phicap.runs.finding import runs_named
    from phicap.runs.folder import newest_run

    named, overrides = separate(options.arguments)
    runs, is_one = runs_named(named) if named else ({"": newest_run()}, True)
    if not named:
        log.info("Taking the newest run, %s.", runs[""])
    values, extras = stored_run_values(overrides), extras_in(options)

    def scored(path: Path) -> tuple[dict[str, Any], int]:
        return evaluate(path, options.split, values, extras, options.count)

    done, faults = {}, 0
    with as_rank() as prints:
        for number, (name, path) in enumerate(runs.items(), 1):
            if not is_one:
                log.info("Run %d of %d: %s", number, len(runs), name)
            try:
                done[name], unreadable = scored(path)
            except PhicapError as error:
                if is_one:
                    raise
                log.error("%s: %s", name, error)  # The others go on.
                unreadable = 1
            faults += unreadable
            if prints and options.json and name in done:
                print_json(done[name] if is_one else {"run": name, **done[name]})
    if prints and done and not options.json:
        print_metrics(*done.values()) if is_one else print_table(done, options.split)
    return 2 if not done else 1 if faults else 0
