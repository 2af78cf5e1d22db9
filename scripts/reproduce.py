"""Runs the phi-LSTM paper's experiments, and writes a results page with its plots.

Runs and captions that are there already are kept, so it can be started again, or with more seeds.

examples:
  python scripts/reproduce.py data=flickr8k data.root=FOLDER --jobs 2
  python scripts/reproduce.py experiment=paper_coco data.root=FOLDER --spice --runs runs/coco
"""

import logging
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from phicap.errors import PhicapError
from reproduction.measure import measure
from reproduction.page import write_page
from reproduction.plan import plan
from reproduction.work import run_jobs, show_notes


def main() -> int:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="as for `phicap train`, for every run")
    add("--runs", type=Path, default=Path("runs/reproduction"), metavar="FOLDER")
    add("--page", type=Path, metavar="FILE.md", help="default: README.md among the runs")
    add("--seeds", type=int, default=3, metavar="N", help="seeds 1 to N; default: 3")
    add("--split", choices=["val", "test"], default="test", help="for the tables; default: test")
    add("--jobs", type=int, default=1, metavar="N", help="runs at once, which share the cores")
    add("--spice", action="store_true", help="add Table III, which takes minutes for each run")
    add("--note", default="", metavar="TEXT", help="for the page: your hardware, your data")
    options = parser.parse_intermixed_args()
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be 1 or more.")
    page = options.page or options.runs / "README.md"
    show_notes()
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        jobs = plan(options.overrides, range(1, options.seeds + 1), options.runs)
        done = run_jobs(jobs, options.split, options.jobs)
        write_page(
            page, measure(done, options.split, options.spice), options.overrides, options.note
        )
    except (PhicapError, OSError) as error:
        logging.getLogger("phicap").error("error: %s", error)
        return 2
    print(page)
    return 0


if __name__ == "__main__":
    sys.exit(main())
