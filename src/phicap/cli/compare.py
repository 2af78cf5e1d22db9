"""Compare runs, sweeps, other models and results files, with intervals and paired tests.

Runs that differ only in their seed share a row. Each row is tested against the first.

examples:
  phicap compare runs/my-sweep --report sweep.html
  phicap compare runs/my-run theirs.json everyday --split test --markdown
  phicap compare runs/my-sweep --latex --columns bleu_4,cider --names Flat,Ours --curves loss.pdf
"""

import csv
from argparse import ArgumentParser, Namespace
from pathlib import Path

from phicap.cli.options import add_metric_options, extras_in

FORMS = ("markdown", "latex", "csv")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("arguments", nargs="+", metavar="RUN | SWEEP | RESULTS | data.KEY=VALUE")
    add("--references", type=Path, metavar="FILE", help="default: the first run's")
    add(
        "--split",
        choices=["train", "val", "test"],
        help="of the runs; default: test if all have been scored on it, else val",
    )
    add("--resamples", type=int, default=1000, metavar="N", help="default: 1000")
    add_metric_options(parser)
    add("--columns", type=_listed, default=[], metavar="A,B", help="the scores to show")
    add("--names", type=_listed, default=[], metavar="A,B", help="one for each row, in order")
    add("--baseline", metavar="NAME", help="the row or run that the others are tested against")
    add(
        "--report", type=Path, metavar="FILE.html", help="also write a page, with curves and images"
    )
    add("--curves", type=Path, metavar="FILE", help="also draw the curves, as .pdf, .png or .svg")
    form = parser.add_mutually_exclusive_group()
    for name in ("json", *FORMS):
        form.add_argument(f"--{name}", action="store_true", help=f"print {name} in place of text")


def _listed(text: str) -> list[str]:
    """Splits a list at its commas. A name that has a comma goes in double quotes."""
    return next(csv.reader([" ".join(text.split())], skipinitialspace=True))


def run(options: Namespace) -> int:
    from dataclasses import asdict, fields

    from phicap.cli.output import print_json
    from phicap.launch.arguments import Overrides, separate
    from phicap.launch.references import data_keys, named_references, take_results_keys
    from phicap.pipelines.compare import Layout, compare

    named, typed = separate(options.arguments)
    results_keys, overrides = take_results_keys(Overrides.parse(typed))
    layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
    references = named_references(options.references, overrides)
    keys = data_keys(overrides)
    table, all_compared = compare(
        named, references, options.split, extras_in(options), layout, keys, results_keys
    )
    if options.json:
        print_json(asdict(table))
    else:
        form = next((name for name in FORMS if getattr(options, name)), "text")
        render = getattr(table, f"as_{form}")
        print(render())
    return 0 if all_compared else 1
