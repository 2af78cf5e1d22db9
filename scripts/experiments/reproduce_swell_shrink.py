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
from reproduction.swell_shrink.plan import PARTS
from reproduction.swell_shrink.work import run_all


def reproduce(options: Namespace) -> None:
    seeds = range(1, options.seeds + 1)
    systems = PARTS[options.part]
    files = run_all(systems, options.overrides, seeds, options.runs, options.split, options.jobs)
    write_page(options.page, files, options.split, options.overrides, options.note)


def main() -> int:
    parser = command.parser(__doc__, "runs/swell-shrink-tables", seeds=1)
    parts = parser.add_mutually_exclusive_group()
    for flag, about in (
        ("--table-2", "only its four summarizers"),
        ("--claims", "only the 11 summarizers that suffice to judge the paper's claims"),
    ):
        parts.add_argument(flag, dest="part", action="store_const", const=flag, help=about)
    return command.run(parser, reproduce)


if __name__ == "__main__":
    sys.exit(main())
