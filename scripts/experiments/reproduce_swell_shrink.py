"""Runs the swell-shrink paper's Tables 2 to 4, and writes a results page.

That is one swell and, for each seed, 21 summarizers. Runs that are there already are kept.

examples:
  python scripts/experiments/reproduce_swell_shrink.py data=flickr8k data.root=FOLDER --jobs 2
  python scripts/experiments/reproduce_swell_shrink.py data=flickr8k model.swell.reuse=RUN
"""

import sys
from argparse import Namespace

from reproduction import command
from reproduction.swell_shrink.page import write_page
from reproduction.swell_shrink.plan import PAPER, TABLE_2
from reproduction.swell_shrink.work import run_all


def reproduce(options: Namespace) -> None:
    seeds = range(1, options.seeds + 1)
    systems = list(TABLE_2 if options.table_2 else PAPER)
    files = run_all(systems, options.overrides, seeds, options.runs, options.split, options.jobs)
    write_page(options.page, files, options.split, options.overrides, options.note)


def main() -> int:
    parser = command.parser(__doc__, "runs/swell-shrink-tables", seeds=1)
    parser.add_argument("--table-2", action="store_true", help="only its four summarizers")
    return command.run(parser, reproduce)


if __name__ == "__main__":
    sys.exit(main())
