"""Runs the phi-LSTM paper's experiments, and writes a results page with its plots.

Runs and captions that are there already are kept, so it can be started again, or with more seeds.

examples:
  python scripts/reproduce.py data=flickr8k data.root=FOLDER --jobs 2
  python scripts/reproduce.py experiment=paper_coco data.root=FOLDER --spice --runs runs/coco
"""

import sys
from argparse import Namespace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("experiments")))

from reproduction import command
from reproduction.measure import measure
from reproduction.page import write_page
from reproduction.plan import plan
from reproduction.trials import measure_trials
from reproduction.work import run_jobs


def reproduce(options: Namespace) -> None:
    jobs = plan(options.overrides, range(1, options.seeds + 1), options.runs)
    trials = measure_trials(options.trials)
    measured = measure(run_jobs(jobs, options.split, options.jobs), options.split, options.spice)
    flags = ["--spice"] if options.spice else []
    if trials:
        flags += ["--trials", "RUNS"]
    write_page(options.page, measured, trials, [*options.overrides, *flags], options.note)


def main() -> int:
    parser = command.parser(__doc__, "runs/reproduction", seeds=3)
    parser.add_argument("--spice", action="store_true", help="add Table III: minutes for each run")
    parser.add_argument(
        "--trials",
        nargs="+",
        type=Path,
        default=[],
        metavar="RUN_OR_SWEEP",
        help="add a table that compares these runs with the first of their model",
    )
    return command.run(parser, reproduce)


if __name__ == "__main__":
    sys.exit(main())
