"""Compare runs, sweeps and results files, with intervals and paired tests.

Runs that differ only in their seed share a row. Each row is tested against the first.

examples:
  phicap compare runs/my-sweep --report sweep.html
  phicap compare runs/my-run theirs.json --split test --markdown
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from phicap.cli.options import add_metric_options, extras_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("arguments", nargs="+", metavar="RUN | SWEEP | RESULTS | data.KEY=VALUE")
    parser.add_argument("--references", type=Path, metavar="FILE", help="default: the first run's")
    parser.add_argument(
        "--split",
        choices=["train", "val", "test"],
        help="of the runs; default: test if all have been scored on it, else val",
    )
    parser.add_argument("--resamples", type=int, default=1000, metavar="N", help="default: 1000")
    add_metric_options(parser)
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page, with curves and images"
    )
    form = parser.add_mutually_exclusive_group()
    for name in ("json", "markdown", "latex"):
        form.add_argument(f"--{name}", action="store_true", help=f"print {name} in place of text")


def run(options: Namespace) -> int:
    from dataclasses import asdict

    from phicap.cli.output import print_json
    from phicap.launch.overrides import separate
    from phicap.launch.references import data_keys, named_references
    from phicap.pipelines.compare import compare

    paths, overrides = separate(options.arguments)
    table, whole = compare(
        list(map(Path, paths)),
        named_references(options.references, overrides),
        options.split,
        options.resamples,
        extras_in(options),
        options.report,
        data_keys(overrides),
    )
    if options.json:
        print_json(asdict(table))
    elif options.markdown:
        print(table.as_markdown())
    else:
        print(table.as_latex() if options.latex else table.as_text())
    return 0 if whole else 1
